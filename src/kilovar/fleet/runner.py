"""Runs one job on every series and parent, so that one that fails does not stop the others."""

from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import pandas as pd

from kilovar.errors import InputError, KilovarError
from kilovar.execution.parallel import Lost, Progress, Steps, stream_map
from kilovar.execution.store import TemporaryStore
from kilovar.fleet.options import ComputeOptions
from kilovar.fleet.results import Details, Outcome, Run, Vitals, overview
from kilovar.fleet.summing import Common, Estimate
from kilovar.fleet.trees import REST, Trees
from kilovar.io.csv_text import stacked
from kilovar.load.audit.repair import COLUMNS as AUDIT_COLUMNS
from kilovar.load.series import Fleet, LoadData, LoadSeries
from kilovar.notes import Note, Severity


class _Adds(Protocol):
    def __add__(self, other: Self, /) -> Self: ...

    @property
    def cases(self) -> Mapping[Hashable, pd.Timestamp]:
        """What it answers, such as each origin of each model, with the time up to which readings are seen."""

    def only(self, cases: Collection[Hashable]) -> Self: ...


Series = TypeVar("Series")
Answer = TypeVar("Answer")
#: What a series hands up to its parent.
Share = TypeVar("Share", bound=_Adds)
#: Given a case and the time up to which it sees readings: the children to estimate, if any.
Wanted = Callable[[Hashable, pd.Timestamp], list[Estimate]]


class Job(Protocol[Details, Share]):
    def run(
        self, series: LoadSeries, common: Common | None
    ) -> tuple[Outcome[Details] | InputError, Share | None]:
        """`common` is given where the series has a parent, which needs its share even after an error."""

    def estimate(self, reference: LoadSeries, common: Common, wanted: Wanted) -> Share | None:
        """The share of children that have none of their own, from a series that they follow."""

    def add_up(self, total: LoadSeries, share: Share) -> Outcome[Details]:
        """A parent's outcome, from its past load and the sum of its children's shares."""


def try_each(
    job: Callable[[LoadSeries], Answer], data: LoadData
) -> tuple[dict[str, Answer], dict[str, Note]]:
    """In this process: the answers, and the reasons for failures. It is an error if all fail."""
    answers = {name: _attempt(job, False, series) for name, series in data.series.items()}
    failed = {name: one for name, one in answers.items() if isinstance(one, _Failure)}
    if len(failed) == len(answers):
        raise _all_failed(failed)
    reasons = _notes(data.failures) | {name: one.reason for name, one in failed.items()}
    return {name: one for name, one in answers.items() if not isinstance(one, _Failure)}, reasons


def run_each(
    job: Callable[[Series], Outcome[Details]],
    series: Mapping[str, Series],
    compute: ComputeOptions,
    progress: Progress | None,
    *,
    notes: Iterable[Note | str],
    failures: Mapping[str, Note | str],
    fleet: Fleet,
) -> Run[Details]:
    """For a job that sums nothing into parents."""
    names, gathered = sorted(series), _Gathered[Details](failures, Steps(progress, len(series)))
    with closing(_attempts(job, (series[name] for name in names), len(names), compute)) as outcomes:
        for name, outcome in zip(names, outcomes, strict=True):
            gathered.add(name, outcome)
    return gathered.finish(notes, fleet)


def run_fleet(
    job: Job[Details, Share],
    data: LoadData,
    compute: ComputeOptions,
    progress: Progress | None,
    notes: Iterable[Note | str],
) -> Run[Details]:
    """Series come tree by tree, so only the sums of one line of ancestors are in hand."""
    trees = Trees(data)
    leaves = dict(trees.leaves())
    gathered = _Gathered[Details](trees.failures, Steps(progress, len(leaves) + len(trees.children)))
    items = ((trees.series(name), common) for name, common in leaves.items())
    answers = _attempts(partial(_run_leaf, job), items, len(leaves), compute)

    def share_of(name: str, common: Common | None) -> Share | None:
        if name in leaves:
            answer = next(answers)
            gathered.add(name, answer if isinstance(answer, _Failure) else answer[0])
            return None if isinstance(answer, _Failure) else answer[1]
        if name not in trees.children:
            return None
        total: Share | None = None
        answered: dict[str, set[Hashable]] = {}
        for child in trees.children[name]:
            if child == name + REST and not all(answered.values()):
                next(answers)  # the parent's meter will stand in for the rest and that child together
                answered[child] = set()
                continue
            share = share_of(child, common)
            answered[child] = set() if share is None else set(share.cases)
            total = _plus(total, share)
        if common is None or name not in trees.totals:
            gathered.add(
                name, _Failure(gathered.failures.get(name, Note("fleet.no_readings", Severity.ERROR)))
            )
            return None
        if (total := _completed(job, trees, name, common, total, answered)) is None:
            gathered.add(name, _Failure(Note("fleet.children_failed", Severity.ERROR)))
            return None
        outcome = _attempt(partial(job.add_up, trees.totals[name]), True, total)
        if not isinstance(outcome, _Failure):
            outcome = outcome.estimating(
                one for below in trees.below(name) for one in trees.unread.get(below, ())
            )
        gathered.add(name, outcome)
        return total

    with closing(answers):
        for root in trees.roots:
            share_of(root, trees.commons.get(root))
    run = gathered.finish(notes, replace(data.fleet, parents=trees.parents))
    run.tables.setdefault("audit", pd.DataFrame(columns=["series", *AUDIT_COLUMNS]))  # parents have none
    return run


def _notes(failures: Mapping[str, Note | str]) -> dict[str, Note]:  # TRANSITION
    return {
        name: Note(one, Severity.ERROR) if isinstance(one, str) else one for name, one in failures.items()
    }


def _plus(total: Share | None, share: Share | None) -> Share | None:
    return share if total is None else total if share is None else total + share


def _completed(
    job: Job[Details, Share],
    trees: Trees,
    parent: str,
    common: Common,
    total: Share | None,
    answered: Mapping[str, set[Hashable]],
) -> Share | None:
    """With an estimate of each child in the cases that it lacks. A case is never left short."""
    cases = {} if total is None else total.cases
    #: By the children that they lack. None stands for any case that no child has.
    wanted: dict[tuple[str, ...], set[Hashable] | None] = {}
    for case, until in cases.items():
        if lacking := tuple(
            one for one, has in answered.items() if case not in has and trees.counts_by(one, until)
        ):
            wanted[lacking] = {case, *(wanted.get(lacking) or ())}
    groups = list(wanted.items())
    if not cases or parent in trees.interrupted:
        groups.append((tuple(answered) or (parent + REST,), None))
    short: set[Hashable] = set()
    for lacking, left in groups:
        for reference, estimates in trees.references(parent, lacking, common):

            def wants(case: Hashable, until: pd.Timestamp) -> list[Estimate]:
                return estimates(until) if (case not in cases if left is None else case in left) else []  # noqa: B023

            share = _attempt(partial(job.estimate, reference, common), True, wants)
            if isinstance(share, _Failure):
                continue
            total = _plus(total, share)
            if not (left := left and left - set(share.cases if share else ())):
                break
        short |= left or set()
    if total is None or not (whole := total.cases.keys() - short):
        return None
    return total.only(whole)


@dataclass(frozen=True)
class _Failure:
    reason: Note
    is_bad_input: bool = True


def _all_failed(failed: Mapping[str, _Failure]) -> KilovarError:
    if not failed:
        return InputError("fleet.no_series")
    name, first = next(iter(failed.items()))
    reason = first.reason
    if len({one.reason.about(None) for one in failed.values()}) > 1:
        reason = Note(
            "fleet.all_failed",
            Severity.ERROR,
            option=reason.option,
            count=len(failed),
            name=name,
            reason=reason,
        )
    return InputError(reason) if first.is_bad_input else KilovarError(reason)


def _run_leaf(
    job: Job[Details, Share], item: tuple[LoadSeries, Common | None]
) -> tuple[Outcome[Details] | _Failure, Share | None]:
    outcome, share = job.run(*item)
    return _Failure(outcome.note) if isinstance(outcome, InputError) else outcome, share


def _attempts(
    job: Callable[[Any], Answer], items: Iterable[Any], count: int, compute: ComputeOptions
) -> Generator[Answer | _Failure, None, None]:
    attempt = partial(_attempt, job, count > 1)
    with closing(
        stream_map(attempt, items, count, jobs=compute.jobs, scheduler=compute.scheduler)
    ) as answers:
        for answer in answers:
            yield (_Failure(answer.reason, is_bad_input=False) if isinstance(answer, Lost) else answer)


def _attempt(job: Callable[[Any], Answer], has_others: bool, item: Any) -> Answer | _Failure:
    try:
        return job(item)
    except KilovarError as error:
        return _Failure(error.note, isinstance(error, InputError))
    except Exception as error:
        if not has_others:
            raise
        reason = Note("fleet.own_fault", Severity.ERROR, kind=type(error).__name__, text=str(error))
        return _Failure(reason, is_bad_input=False)


class _Gathered(Generic[Details]):
    def __init__(self, failures: Mapping[str, Note | str], steps: Steps) -> None:
        self.failures, self._steps = _notes(failures), steps
        self._rows, self._series = TemporaryStore[pd.DataFrame](), TemporaryStore[Details]()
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

    def finish(self, notes: Iterable[Note | str], fleet: Fleet) -> Run[Details]:
        if not self._briefs:
            raise _all_failed(self._failed)
        return Run(
            rows=self._rows.in_order(),
            series=self._series.in_order(),
            briefs=dict(sorted(self._briefs.items())),
            overview=overview(self._vitals, self.failures, fleet.parents, fleet.unknowns),
            unknowns=fleet.unknowns,
            failures=dict(sorted(self.failures.items())),
            notes=tuple(dict.fromkeys(Note(one) if isinstance(one, str) else one for one in notes)),
            tables={table: stacked(dict(sorted(rows.items()))) for table, rows in self._tables.items()},
        )
