"""Swarm optimisers as Optuna samplers.

Each setting is one coordinate from -1 to 1. Some moves pull toward zero, so zero must be the middle.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, exp, log
from secrets import randbits
from typing import Any
from zlib import crc32

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from kilovar.arrays import Floats

_LEADERS = 3
_DRAWS = 6

_Space = dict[str, BaseDistribution]

_INERTIA, _PULL = 0.5, 1.5
_HUNTING = 0.1

__all__ = ["SWARMS", "GwoSampler", "HpoSampler", "OhpoSampler", "PsoSampler", "SwarmSampler"]


def to_value(coordinate: float, distribution: Any) -> Any:
    """The setting at this coordinate. It is always one that the distribution allows."""
    first, last = _ends(distribution)
    number = first + (last - first) * (float(coordinate) + 1) / 2
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[min(max(round(number), 0), len(distribution.choices) - 1)]
    low, high, step = distribution.low, distribution.high, distribution.step
    number = exp(number) if distribution.log else number
    if step:
        number = low + step * round((number - low) / step)
    return min(max(number, low), high)


def to_coordinate(value: Any, distribution: Any) -> float:
    first, last = _ends(distribution)
    number = distribution.to_internal_repr(value)
    number = log(number) if getattr(distribution, "log", False) else number
    return min(max(2 * (number - first) / (last - first) - 1, -1), 1)


def draws(seed: int, generation: int, name: str, agents: int) -> Floats:
    """Rows of one uniform number an agent. A setting's do not depend on which other settings there are."""
    return np.random.default_rng([seed, generation, crc32(name.encode())]).random((_DRAWS, agents))


@dataclass(frozen=True)
class Places:
    #: Rows of coordinates.
    at: Floats
    #: Infinite where a trial gave no value.
    losses: Floats

    def best(self, others: "Places", count: int) -> "Places":
        """Of both, the best first. In a tie, ours come first."""
        losses = np.concatenate([self.losses, others.losses])
        kept = np.argsort(losses, kind="stable")[:count]
        return Places(np.vstack([self.at, others.at])[kept], losses[kept])

    def improved(self, others: "Places") -> "Places":
        """Row by row, the better of the two."""
        ours = (self.losses <= others.losses) & (self.losses < np.inf)
        return Places(np.where(ours[:, None], self.at, others.at), np.minimum(self.losses, others.losses))


@dataclass(frozen=True)
class Flock:
    """What a swarm knows after some generations."""

    #: Where each agent is, and its best place.
    agents: Places
    own_best: Places
    #: The best three places so far.
    leaders: Places
    #: The last move of each agent, if there has been one.
    velocities: Floats | None = None

    @classmethod
    def of(cls, agents: Places) -> "Flock":
        return cls(agents, agents, agents.best(Places(agents.at[:0], agents.losses[:0]), _LEADERS))

    def moved_to(self, agents: Places) -> "Flock":
        leaders = self.leaders.best(agents, _LEADERS)
        return Flock(agents, self.own_best.improved(agents), leaders, agents.at - self.agents.at)


@dataclass(frozen=True)
class _Rebuilt:
    """The flock after some trials that can no longer change. It only saves going over them again."""

    trials: list[FrozenTrial] = field(default_factory=list)
    space: _Space = field(default_factory=dict)
    flock: Flock | None = None


class SwarmSampler(BaseSampler):
    """Trial n is agent n % `agents` of generation n // `agents`, and moves by the generations before it.

    `trials` is the whole budget, over which the swarm turns from exploring to closing in. A trial that
    failed, was pruned or is still running counts as worse than any other. To resume a study, give a new
    sampler the same arguments.
    """

    #: The generations that are placed without looking at any result.
    _first_generations = 1

    def __init__(self, *, trials: int, agents: int = 5, seed: int | None = None) -> None:
        if trials < 1 or agents < 3:
            raise ValueError(
                f"A swarm needs 1 or more trials and 3 or more agents, not {trials} and {agents}."
            )
        if seed is not None and seed < 0:
            raise ValueError(f"seed must be 0 or more, not {seed}.")
        self.trials, self.agents, self.seed = trials, agents, randbits(32) if seed is None else seed
        self._rebuilt = _Rebuilt()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> _Space:
        if len(study.directions) > 1:
            raise ValueError(f"{type(self).__name__} takes a study with one objective.")
        earlier, rebuilt = self._earlier(study, trial)
        space = dict(rebuilt.space)
        for one in earlier[len(rebuilt.trials) :]:
            space |= {name: kind for name, kind in one.distributions.copy().items() if not kind.single()}
        return dict(sorted(space.items()))

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: _Space) -> dict[str, Any]:
        if not search_space:
            return {}
        earlier, rebuilt = self._earlier(study, trial)
        if rebuilt.space != search_space:
            rebuilt = _Rebuilt()
        flock, settled = rebuilt.flock, len(rebuilt.trials)
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        for first in range(settled, len(earlier), self.agents):
            trials, generation = earlier[first : first + self.agents], first // self.agents
            planned = self._positions(flock, generation, list(search_space))
            flock = self._settle(flock, _places(trials, planned, search_space, sign), generation)
            if settled == first and all(one.state.is_finished() for one in trials):
                settled += self.agents
                rebuilt = _Rebuilt(earlier[:settled], search_space, flock)
        self._rebuilt = rebuilt
        generation, agent = divmod(trial.number, self.agents)
        position = self._positions(flock, generation, list(search_space))[agent]
        return {
            name: to_value(coordinate, kind)
            for coordinate, (name, kind) in zip(position, search_space.items(), strict=True)
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a setting that no earlier generation had."""
        generation, agent = divmod(trial.number, self.agents)
        return to_value(self._scattered(generation, param_name)[agent], param_distribution)

    def _move(self, flock: Flock, step: int, steps: int, uniform: Floats, own: Floats) -> Floats:
        """The positions after move `step` of `steps`, counted from 1.

        `uniform` holds tables of agents by coordinates, and `own` tables of one number an agent.
        """
        raise NotImplementedError

    def _settle(self, flock: Flock | None, tried: Places, generation: int) -> Flock:
        return Flock.of(tried) if flock is None else flock.moved_to(tried)

    def _scattered(self, generation: int, name: str) -> Floats:
        return 2 * draws(self.seed, generation, name, self.agents)[0] - 1

    def _positions(self, flock: Flock | None, generation: int, names: Sequence[str]) -> Floats:
        if flock is None or (generation >= self._first_generations and flock.leaders.losses[0] == np.inf):
            return np.column_stack([self._scattered(generation, name) for name in names])
        steps = max(ceil(self.trials / self.agents) - self._first_generations, 1)
        step = min(generation + 1 - self._first_generations, steps)
        tables = np.stack([draws(self.seed, generation, name, self.agents) for name in ("", *names)], axis=2)
        return self._move(flock, step, steps, tables[..., 1:], tables[..., :1]).clip(-1, 1)

    def _earlier(self, study: Study, trial: FrozenTrial) -> tuple[list[FrozenTrial], _Rebuilt]:
        """The trials of the generations before this one's, and what has been worked out from them."""
        earlier = study.get_trials(deepcopy=False)[: trial.number - trial.number % self.agents]
        rebuilt = self._rebuilt  # read once, as another thread may replace it
        return earlier, rebuilt if earlier[: len(rebuilt.trials)] == rebuilt.trials else _Rebuilt()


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


SWARMS: dict[str, type[SwarmSampler]] = {
    "pso": PsoSampler,
    "gwo": GwoSampler,
    "hpo": HpoSampler,
    "ohpo": OhpoSampler,
}


def _ends(distribution: Any) -> tuple[float, float]:
    """Half a step beyond the bounds, so that the first and last values get as much room as the others."""
    if isinstance(distribution, CategoricalDistribution):
        return -0.5, len(distribution.choices) - 0.5
    margin = (distribution.step or 0) / 2
    first, last = distribution.low - margin, distribution.high + margin
    return (log(first), log(last)) if distribution.log else (first, last)


def _places(trials: Sequence[FrozenTrial], planned: Floats, space: _Space, sign: int) -> Places:
    """Where the trials were. One that went as planned keeps the fractions that its integers lost."""
    at, losses = planned.copy(), np.full(len(trials), np.inf)
    for row, trial in enumerate(trials):
        for column, (name, kind) in enumerate(space.items()):
            if name in trial.params and trial.params[name] != to_value(at[row, column], kind):
                at[row, column] = to_coordinate(trial.params[name], kind)
        if trial.state == TrialState.COMPLETE:
            losses[row] = sign * trial.values[0]
    return Places(at, losses)
