"""Runs one job on every series and parent, so that one that fails does not stop the others."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import pandas as pd

from kilovar.errors import InputError, KilovarError
from kilovar.fleet.attention import overview
from kilovar.fleet.options import ComputeOptions
from kilovar.fleet.results import Details, Outcome, Run, Vitals
from kilovar.fleet.summing import Common
from kilovar.fleet.trees import Trees
from kilovar.io.stacking import stacked
from kilovar.load.series import LoadData, LoadSeries
from kilovar.parallel import Lost, Progress, Steps, stream_map
from kilovar.shelf import Shelf


class _Adds(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Series = TypeVar("Series")
Answer = TypeVar("Answer")
#: What a series hands up to its parent.
Share = TypeVar("Share", bound=_Adds)


class Job(Protocol[Details, Share]):
    def run(self, series: LoadSeries, common: Common | None) -> tuple[Outcome[Details], Share | None]:
        """`common` is given where the series has a parent, which then needs its share."""

    def add_up(self, total: LoadSeries, share: Share) -> Outcome[Details]:
        """A parent's outcome, from its past load and the sum of its children's shares."""


def try_each(job: Callable[[LoadSeries], Answer], data: LoadData) -> tuple[dict[str, Answer], dict[str, str]]:
    """In this process: the answers, and the reasons for failures. It is an error if all fail."""
    answers = {name: _attempt(job, False, series) for name, series in data.series.items()}
    failed = {name: one for name, one in answers.items() if isinstance(one, _Failure)}
    if len(failed) == len(answers):
        raise _all_failed(failed)
    reasons = data.failures | {name: one.reason for name, one in failed.items()}
    return {name: one for name, one in answers.items() if not isinstance(one, _Failure)}, reasons


def run_each(
    job: Callable[[Series], Outcome[Details]],
    series: Mapping[str, Series],
    compute: ComputeOptions,
    progress: Progress | None,
    *,
    notes: Iterable[str],
    failures: Mapping[str, str],
    parents: Mapping[str, str],
) -> Run[Details]:
    """For a job that sums nothing into parents."""
    names, gathered = sorted(series), _Gathered[Details](failures, Steps(progress, len(series)))
    with closing(_attempts(job, (series[name] for name in names), len(names), compute)) as outcomes:
        for name, outcome in zip(names, outcomes, strict=True):
            gathered.add(name, outcome)
    return gathered.finish(notes, parents)


def run_fleet(
    job: Job[Details, Share],
    data: LoadData,
    compute: ComputeOptions,
    progress: Progress | None,
    notes: Iterable[str],
) -> Run[Details]:
    """Series come tree by tree, so only the sums of one line of ancestors are in hand."""
    trees = Trees(data)
    leaves = dict(trees.leaves())
    gathered = _Gathered[Details](trees.failures, Steps(progress, len(leaves) + len(trees.children)))
    items = ((trees.series(name), common) for name, common in leaves.items())
    answers = _attempts(partial(_run_leaf, job), items, len(leaves), compute)
    #: For a parent that failed, the series at the root of that.
    causes: dict[str, str] = {}

    def share_of(name: str) -> Share | None:
        if name in leaves:
            answer = next(answers)
            gathered.add(name, answer if isinstance(answer, _Failure) else answer[0])
            return None if isinstance(answer, _Failure) else answer[1]
        if name not in trees.children:
            return None
        total: Share | None = None
        lacking = []
        for child in trees.children[name]:
            if (share := share_of(child)) is None:
                lacking += [causes.get(child, child)] * (child in gathered.failures)
            else:
                total = share if total is None else total + share
        if name in trees.failures or lacking or total is None:
            causes[name] = name if name in trees.failures or not lacking else lacking[0]
            reason = f"It would lack the load of {lacking[0] if lacking else 'its children'}, which failed."
            gathered.add(name, _Failure(trees.failures.get(name, reason)))
            return None
        outcome = _attempt(partial(job.add_up, trees.totals[name]), True, total)
        gathered.add(name, outcome)
        return None if isinstance(outcome, _Failure) else total

    with closing(answers):
        for root in trees.roots:
            share_of(root)
    return gathered.finish(notes, trees.parents)


@dataclass(frozen=True)
class _Failure:
    reason: str
    is_bad_input: bool = True


def _all_failed(failed: Mapping[str, _Failure]) -> KilovarError:
    name, first = next(iter(failed.items()), ("", _Failure("There is no series to work on.")))
    several = len({one.reason for one in failed.values()}) > 1
    lead_in = f"All {len(failed):,} series failed. The first, {name}: " * several
    return (InputError if first.is_bad_input else KilovarError)(lead_in + first.reason)


def _run_leaf(
    job: Job[Details, Share], item: tuple[LoadSeries, Common | None]
) -> tuple[Outcome[Details], Share | None]:
    return job.run(*item)


def _attempts(
    job: Callable[[Any], Answer], items: Iterable[Any], count: int, compute: ComputeOptions
) -> Generator[Answer | _Failure, None, None]:
    attempt = partial(_attempt, job, count > 1)
    with closing(
        stream_map(attempt, items, count, jobs=compute.jobs, scheduler=compute.scheduler)
    ) as answers:
        for answer in answers:
            yield _Failure(answer.reason, is_bad_input=False) if isinstance(answer, Lost) else answer


def _attempt(job: Callable[[Any], Answer], has_others: bool, item: Any) -> Answer | _Failure:
    try:
        return job(item)
    except KilovarError as error:
        return _Failure(str(error), isinstance(error, InputError))
    except Exception as error:
        if not has_others:
            raise
        fault = f"{type(error).__name__}: {error}"
        reason = f"Kilovar met a fault of its own ({fault}). Run this series alone to see more."
        return _Failure(reason, is_bad_input=False)


class _Gathered(Generic[Details]):
    def __init__(self, failures: Mapping[str, str], steps: Steps) -> None:
        self.failures, self._steps = dict(failures), steps
        self._rows, self._series = Shelf[pd.DataFrame](), Shelf[Details]()
        self._briefs: dict[str, Details] = {}
        self._vitals: dict[str, Vitals] = {}
        self._tables: dict[str, dict[str, pd.DataFrame]] = {}
        self._failed: dict[str, _Failure] = {}
        steps.advance(0)

    def add(self, name: str, outcome: Outcome[Details] | _Failure) -> None:
        if isinstance(outcome, _Failure):
            self.failures[name], self._failed[name] = outcome.reason, outcome
        else:
            if outcome.rows is not None:
                self._rows.add(name, outcome.rows)
            self._series.add(name, outcome.details)
            self._briefs[name], self._vitals[name] = outcome.brief, outcome.vitals
            for table, rows in outcome.tables.items():
                self._tables.setdefault(table, {})[name] = rows
        self._steps.advance()

    def finish(self, notes: Iterable[str], parents: Mapping[str, str]) -> Run[Details]:
        if not self._briefs:
            raise _all_failed(self._failed)
        return Run(
            rows=self._rows.in_order(),
            series=self._series.in_order(),
            briefs=dict(sorted(self._briefs.items())),
            overview=overview(self._vitals, self.failures, parents),
            failures=dict(sorted(self.failures.items())),
            notes=tuple(dict.fromkeys(notes)),
            tables={table: stacked(dict(sorted(rows.items()))) for table, rows in self._tables.items()},
        )
