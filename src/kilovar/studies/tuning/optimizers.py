"""The optimisers by name, each asked for a generation of settings at a time and told how they did."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from kilovar.errors import InputError
from kilovar.learners.presets import Preset
from kilovar.learners.spaces import Choice, Range, Values, space_of, untuned_point, values_at
from kilovar.learners.swarms import SWARMS
from kilovar.load.options import names_in
from kilovar.studies.tuning.trial import FAILED, Verdict

OPTIMIZERS = (*SWARMS, "tpe", "random")
DEFAULT_OPTIMIZER = "tpe"


def chosen_optimizers(option: str | Sequence[str] | None) -> list[str]:
    given = [name.lower() for name in names_in(option)] or [DEFAULT_OPTIMIZER]
    names = [name for one in given for name in (OPTIMIZERS if one == "all" else [one])]
    for name in names:
        if name not in OPTIMIZERS:
            close = "".join(f" Did you mean {one}?" for one in get_close_matches(name, OPTIMIZERS, n=1))
            raise InputError(
                f"There is no optimiser {name!r}.{close} Give --optimizer some of: {', '.join(OPTIMIZERS)}."
            )
    return list(dict.fromkeys(names))


class Optimizer:
    """Its first trial is the untuned model, so that no search ends on worse settings than it began with."""

    def __init__(self, name: str, preset: Preset, *, agents: int, trials: int, seed: int) -> None:
        self._space = space_of(preset)
        self._distributions = {name: _distribution(scope) for name, scope in self._space.items()}
        with _quietly():
            self._study = optuna.create_study(sampler=_sampler(name, agents, trials, seed))
            self._study.enqueue_trial(untuned_point(preset))
        self._asked: list[optuna.Trial] = []

    def ask(self, count: int) -> list[Values]:
        with _quietly():
            self._asked = [self._study.ask(self._distributions) for _ in range(count)]
        return [values_at(self._space, trial.params) for trial in self._asked]

    def tell(self, verdicts: Sequence[Verdict]) -> None:
        with _quietly():
            for trial, verdict in zip(self._asked, verdicts, strict=True):
                if verdict.state == FAILED:
                    self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    self._study.tell(trial, verdict.objective)


def _sampler(name: str, agents: int, trials: int, seed: int) -> optuna.samplers.BaseSampler:
    if name == "tpe":
        # The liar keeps the trials of one generation apart.
        return optuna.samplers.TPESampler(
            n_startup_trials=agents, multivariate=True, constant_liar=True, seed=seed
        )
    if name == "random":
        return optuna.samplers.RandomSampler(seed)
    return SWARMS[name](agents=agents, trials=trials, seed=seed)


def _distribution(scope: Range | Choice) -> BaseDistribution:
    if isinstance(scope, Choice):
        return CategoricalDistribution(scope.options)
    if scope.is_whole:
        return IntDistribution(int(scope.low), int(scope.high), log=scope.log)
    return FloatDistribution(scope.low, scope.high, log=scope.log)


@contextmanager
def _quietly() -> Iterator[None]:
    """Optuna logs each study to the terminal. The caller's own studies still may."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)
