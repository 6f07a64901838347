"""The equations of each swarm, on coordinates from -1 to 1."""

import numpy as np

from kilovar.arrays import Floats
from kilovar.learners.swarms.flock import Flock, Places
from kilovar.learners.swarms.sampler import SwarmSampler

_INERTIA, _PULL = 0.5, 1.5
_HUNTING = 0.1


class PsoSampler(SwarmSampler):
    """Particle swarm optimisation (Kennedy and Eberhart, 1995), with an inertia weight."""

    def _move(self, flock: Flock, step: int, steps: int, uniform: Floats, own: Floats) -> Floats:
        x = flock.agents.at
        velocities = uniform[2] - 0.5 if flock.velocities is None else flock.velocities
        pull = uniform[0] * (flock.own_best.at - x) + uniform[1] * (flock.leaders.at[0] - x)
        return x + _INERTIA * velocities + _PULL * pull


class GwoSampler(SwarmSampler):
    """The grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014). A wolf keeps only a move that pays."""

    def _move(self, flock: Flock, step: int, steps: int, uniform: Floats, own: Floats) -> Floats:
        a = 2 * (1 - step / (steps + 1))
        leaders = flock.leaders.at[:, None]
        distances = np.abs(2 * uniform[3:] * leaders - flock.own_best.at)
        return (leaders - a * (2 * uniform[:3] - 1) * distances).mean(axis=0)


class HpoSampler(SwarmSampler):
    """Hunter-prey optimisation (Naruei, Keynia and Molahosseini, doi:10.1007/s00500-021-06401-0).

    The prey flee in the form of Mani et al. (doi:10.11591/ijece.v14i6.pp7080-7089).
    """

    def _move(self, flock: Flock, step: int, steps: int, uniform: Floats, own: Floats) -> Floats:
        x, best = flock.agents.at, flock.leaders.at[0]
        c = 1 - 0.98 * step / steps
        z = np.where(uniform[0] < c, uniform[1], own[0])
        mean = x.mean(axis=0)
        by_distance = np.argsort(np.linalg.norm(x - mean, axis=1), kind="stable")
        prey = x[by_distance[max(round(c * len(x)), 1) - 1]]
        hunting = z * (c * prey + (1 - c) * mean)
        fleeing = best + c * z * np.cos(2 * np.pi * (2 * uniform[2] - 1)) * (best - x)
        return np.where(own[1] < _HUNTING, hunting, fleeing)


class OhpoSampler(HpoSampler):
    """Mani et al.'s opposition-based HPO: a second generation mirrors the first. The best half stays."""

    _first_generations = 2

    def _move(self, flock: Flock, step: int, steps: int, uniform: Floats, own: Floats) -> Floats:
        return super()._move(flock, step, steps, uniform, own) if step else -flock.agents.at

    def _settle(self, flock: Flock | None, tried: Places, generation: int) -> Flock:
        if flock is not None and generation == 1:
            return Flock.of(flock.agents.best(tried, self.agents))
        return super()._settle(flock, tried, generation)

    def _scattered(self, generation: int, name: str) -> Floats:
        return -super()._scattered(0, name) if generation == 1 else super()._scattered(generation, name)
