"""Runs the optimisers a generation at a time. What they are told never depends on which trial ends first.

A search is deterministic, so one that is run again asks for the same settings, finds them here, and goes on
from where it was killed.
"""

import hashlib
import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from kilovar.arrays import Floats
from kilovar.errors import InputError, KilovarError
from kilovar.execution.parallel import DONE, Task, TaskResult
from kilovar.learners.presets import Preset
from kilovar.learners.settings import Choice, Range, Values, space_of, untuned_point, values_at, with_values
from kilovar.learners.swarms import SWARMS
from kilovar.load.options import names_in
from kilovar.studies.tuning.task import Fold, TuningTask, score

COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"
#: An LSTM's first epochs say more of its pace than of where it will end.
_FREE_EPOCHS = 8
#: By how much a trial may trail. Some of the rows can favour other settings than all of them do.
_MARGIN = 1.02


@dataclass
class Curve:
    """How far a trial has come. Its settings alone decide these numbers, so they can be judged again."""

    #: An LSTM's least loss so far on its own held-out rows, after each epoch of the first fold.
    epochs: list[float] = field(default_factory=list)
    #: The objective over all folds so far, after each stage.
    stages: list[float] = field(default_factory=list)
    is_whole: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Verdict:
    state: str
    #: For a pruned trial, an estimate that is never better than the median of the complete ones.
    objective: float = np.nan
    note: str = ""


@dataclass(frozen=True)
class Pace:
    """The median curve of an optimiser's complete trials. Empty before there are any."""

    epochs: Sequence[float] = ()
    stages: Sequence[float] = ()

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> "Pace":
        if not curves:
            return cls()
        longest = max(len(curve.epochs) for curve in curves)
        epochs = [curve.epochs + curve.epochs[-1:] * (longest - len(curve.epochs)) for curve in curves]
        return cls(*(np.median(rows, axis=0).tolist() for rows in (epochs, [one.stages for one in curves])))

    def judge(self, curve: Curve) -> Verdict | None:
        """None where the curve has not gone far enough to tell."""
        for epoch, (loss, usual) in enumerate(zip(curve.epochs, self.epochs, strict=False), 1):
            if epoch >= _FREE_EPOCHS and loss > _MARGIN * usual > 0:
                return Verdict(PRUNED, self.stages[-1] * (loss / usual) ** 0.5, f"behind after epoch {epoch}")
        for stage, (value, usual) in enumerate(zip(curve.stages, self.stages[:-1], strict=False), 1):
            if value > _MARGIN * usual > 0:
                return Verdict(PRUNED, self.stages[-1] * value / usual, f"behind after fold {stage}")
        return Verdict(COMPLETE, curve.stages[-1]) if curve.is_whole else None


class _Hopeless(Exception):
    """Leaves the fit from wherever it is."""


def run_trial(task: TuningTask, preset: Preset, seed: int, objective: str, paces: Sequence[Pace]) -> Curve:
    """`paces` are those of the optimisers that asked for these settings. It ends when it trails them all."""
    curve, start = Curve(), perf_counter()

    def stop_if_hopeless() -> None:
        if all(pace.judge(curve) for pace in paces):
            raise _Hopeless

    def after_epoch(epoch: int, loss: float) -> None:
        if not np.isfinite(least := min([*curve.epochs[-1:], loss])):
            raise KilovarError("the training diverged")
        curve.epochs.append(least)
        stop_if_hopeless()

    folds: list[Fold] = []
    predictions: list[Floats] = []
    with suppress(_Hopeless):
        for stage in task.stages:
            stop_if_hopeless()
            for fold in stage:
                predictions.append(fold.predict(fold.fit(preset, seed, None if folds else after_epoch)))
                folds.append(fold)
            curve.stages.append(score(objective, folds, predictions))
            if not np.isfinite(np.concatenate([*predictions, curve.stages])).all():
                raise KilovarError("the predictions or their score are not finite")
        curve.is_whole = True
    curve.seconds = perf_counter() - start
    return curve


FILE_NAME = ".kilovar-search.jsonl"


def fingerprint(task: TuningTask, preset: Preset, seed: int, objective: str) -> str:
    """Of all that a curve depends on, beside its settings."""
    digest = hashlib.sha256(repr((version("kilovar"), preset, seed, objective, len(task.stages))).encode())
    for fold in (fold for stage in task.stages for fold in stage):
        for values in (fold.x, fold.y, *fold.asked, fold.actual):
            digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()[:32]


def key_of(values: Values) -> str:
    return json.dumps(values, sort_keys=True)


class Journal:
    """Without a folder, it only remembers."""

    def __init__(self, folder: Path | None, search: str) -> None:
        self._path = None if folder is None else folder / FILE_NAME
        self._search = search
        lines = self._read()
        if lines and lines[-1].get("search") != search and not lines[-1].get("finished"):
            raise InputError(
                f"{folder} holds an unfinished search with other data or options. Run that one again to "
                f"finish it, name another folder with --out, or delete {self._path}."
            )
        self.curves: dict[str, Curve] = {}
        for line in lines:
            with suppress(KeyError, TypeError):
                if line["search"] == search:
                    self.curves[key_of(line["settings"])] = Curve(**line["curve"])
        #: The settings that an earlier run fitted.
        self.earlier = frozenset(self.curves)
        self._mode = "a" if self.curves else "w"

    def add(self, values: Values, curve: Curve) -> None:
        self.curves[key_of(values)] = curve
        self._write({"settings": values, "curve": asdict(curve)})

    def finish(self) -> None:
        """From now on, another search may take the folder."""
        self._write({"finished": True})

    def _read(self) -> list[dict[str, Any]]:
        lines = []
        with suppress(OSError):
            for text in self._path.read_bytes().splitlines() if self._path else ():
                with suppress(ValueError):  # a kill may have cut it short
                    lines.append(json.loads(text))
        return [line for line in lines if isinstance(line, dict)]

    def _write(self, line: dict[str, Any]) -> None:
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open(self._mode, encoding="utf-8") as file:
                file.write("\n" + json.dumps({"search": self._search, **line}))
        except OSError as error:
            raise InputError(
                f"Cannot write to {self._path.parent}: {error.strerror}. Name another folder with --out."
            ) from error
        self._mode = "a"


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


#: Runs tasks with the `TuningTask` as their first argument, as `Workers.run` does.
Runner = Callable[[list[Task]], Iterable[TaskResult]]


@dataclass(frozen=True, kw_only=True)
class Search:
    preset: Preset
    optimizers: Sequence[str]
    trials: int
    agents: int
    objective: str
    seed: int


@dataclass(frozen=True)
class Trial:
    optimizer: str
    number: int
    values: Values
    verdict: Verdict
    seconds: float
    #: Fitted by an earlier run.
    is_resumed: bool


@dataclass
class _Lane:
    """One optimiser's search."""

    name: str
    optimizer: Optimizer
    trials: list[Trial] = field(default_factory=list)
    #: The first trial of each set of settings, and the curves of those that were completed.
    firsts: dict[str, Trial] = field(default_factory=dict)
    complete: list[Curve] = field(default_factory=list)

    def close(self, asked: Sequence[Values], journal: Journal, failures: dict[str, str]) -> None:
        pace = Pace.of(self.complete)
        for values in asked:
            key, seconds = key_of(values), 0.0
            if first := self.firsts.get(key):
                verdict = Verdict(first.verdict.state, first.verdict.objective, f"as trial {first.number}")
            else:
                curve = journal.curves.get(key, Curve())
                verdict, seconds = pace.judge(curve) or Verdict(FAILED, note=failures[key]), curve.seconds
                self.complete += [curve] * (verdict.state == COMPLETE)
            self.trials.append(
                Trial(self.name, len(self.trials), values, verdict, seconds, key in journal.earlier)
            )
            self.firsts.setdefault(key, self.trials[-1])
        self.optimizer.tell([trial.verdict for trial in self.trials[-len(asked) :]])


def run_search(search: Search, journal: Journal, run: Runner, advance: Callable[[int], None]) -> list[Trial]:
    """By optimiser, and in order. `advance` is called with each number of trials that have just ended."""
    effort = {"agents": search.agents, "trials": search.trials, "seed": search.seed}
    lanes = [_Lane(name, Optimizer(name, search.preset, **effort)) for name in search.optimizers]
    failures: dict[str, str] = {}
    for first in range(0, search.trials, search.agents):
        count = min(search.agents, search.trials - first)
        asked = [lane.optimizer.ask(count) for lane in lanes]
        wanted, paces = {}, defaultdict[str, list[Pace]](list)
        for lane, generation in zip(lanes, asked, strict=True):
            pace = Pace.of(lane.complete)
            for values in generation:
                key = key_of(values)
                if not (
                    key in lane.firsts or key in failures or pace.judge(journal.curves.get(key, Curve()))
                ):
                    wanted[key] = values
                    paces[key].append(pace)
        advance(count * len(lanes) - len(wanted))
        for outcome in run([_task(search, values, paces[key]) for key, values in wanted.items()]):
            key = str(outcome.task.group)
            if outcome.status == DONE:
                journal.add(wanted[key], outcome.value)
            else:
                failures[key] = outcome.value
            advance(1)
        for lane, generation in zip(lanes, asked, strict=True):
            lane.close(generation, journal, failures)
    return [trial for lane in lanes for trial in lane.trials]


def _task(search: Search, values: Values, paces: list[Pace]) -> Task:
    preset = with_values(search.preset, values)
    return Task(key_of(values), run_trial, (preset, search.seed, search.objective, paces))


def best_of(trials: Iterable[Trial]) -> Trial | None:
    complete = (trial for trial in trials if trial.verdict.state == COMPLETE)
    return min(complete, key=lambda trial: trial.verdict.objective, default=None)


def trials_table(preset: Preset, trials: Sequence[Trial]) -> pd.DataFrame:
    space = space_of(preset)
    rows: list[list[Any]] = [
        [
            *(trial.optimizer, trial.number, trial.verdict.state, trial.verdict.objective),
            *map(trial.values.get, space),
            *(round(trial.seconds, 3), trial.verdict.note),
        ]
        for trial in trials
    ]
    table = pd.DataFrame(
        rows, columns=["optimizer", "trial", "state", "objective", *space, "seconds", "note"]
    )
    return table.astype(
        {name: "Int64" for name, one in space.items() if isinstance(one, Range) and one.is_whole}
    )
