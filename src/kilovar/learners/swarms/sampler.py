"""What the swarms share: an Optuna sampler that rebuilds its flock from the study's trials and the seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from secrets import randbits
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from kilovar.arrays import Floats
from kilovar.learners.swarms.coordinates import to_coordinate, to_value
from kilovar.learners.swarms.flock import Flock, Places, draws

_Space = dict[str, BaseDistribution]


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
