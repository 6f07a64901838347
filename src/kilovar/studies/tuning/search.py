"""Runs the optimisers a generation at a time. What they are told never depends on which trial ends first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kilovar.learners.presets import Preset
from kilovar.learners.spaces import Range, Values, space_of, with_values
from kilovar.studies.tuning.journal import Journal, key_of
from kilovar.studies.tuning.optimizers import Optimizer
from kilovar.studies.tuning.trial import COMPLETE, FAILED, Curve, Pace, Verdict, run_trial
from kilovar.workers import DONE, Outcome, Task

#: Runs tasks with the `TuningTask` as their first argument, as `Workers.run` does.
Runner = Callable[[list[Task]], Iterable[Outcome]]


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
