"""Swarm optimisers as Optuna samplers."""

from kilovar.learners.swarms.methods import GwoSampler, HpoSampler, OhpoSampler, PsoSampler
from kilovar.learners.swarms.sampler import SwarmSampler

__all__ = ["SWARMS", "GwoSampler", "HpoSampler", "OhpoSampler", "PsoSampler", "SwarmSampler"]

SWARMS: dict[str, type[SwarmSampler]] = {
    "pso": PsoSampler,
    "gwo": GwoSampler,
    "hpo": HpoSampler,
    "ohpo": OhpoSampler,
}
