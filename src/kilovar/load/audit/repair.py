"""The audit of one series: what was found, and the readings as fit to learn from."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers, runs
from kilovar.load.audit import faults
from kilovar.load.audit.faults import NEVER, Fault
from kilovar.load.audit.rescales import Rescale, unit_changes
from kilovar.load.audit.transfers import Circumstances, transfers
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY, in_micros, micros, wall_clock
from kilovar.load.predictors import Days
from kilovar.load.series import LoadSeries

COLUMNS = ["start", "end", "kind", "action", "detail", "column"]


@dataclass(frozen=True)
class Audit:
    series: LoadSeries
    #: The readings that were audited, each brought to the size of the latest.
    values: Floats
    faults: list[Fault]
    rescales: list[Rescale]

    @property
    def edges(self) -> pd.DatetimeIndex:
        return self.series.edges

    @cached_property
    def masked_from(self) -> Integers:
        """For each reading, how many readings it takes to mask it for good."""
        return _masked_from([fault for fault in self.faults if fault.cleared == NEVER], len(self.values))

    @cached_property
    def doubted_until(self) -> Integers:
        """For each reading, how many readings it takes to clear it of a passing doubt."""
        until = np.zeros(len(self.values), dtype=np.int64)
        for fault in self.faults:
            if fault.cleared != NEVER:
                until[fault.first : fault.end] = fault.cleared
        return until

    def usable(self, seen: int | Integers) -> Flags:
        """For each reading, whether it is fit to use once this many have been seen."""
        return ~np.isnan(self.values) & (seen < self.masked_from) & (seen >= self.doubted_until)

    @cached_property
    def repaired(self) -> pd.Series:
        """With NaN for each reading that is missing or masked."""
        values = np.where(self.usable(len(self.values)), self.values, np.nan)
        return pd.Series(values, index=self.series.load.index[: len(values)], name=self.series.name)

    @property
    def transfers(self) -> list[Rescale]:
        return [one for one in self.rescales if one.kind == "transfer"]

    @cached_property
    def carried(self) -> Floats:
        """The repaired readings in the latest unit, but as they were before any transfer."""
        values = self.repaired.to_numpy(copy=bool(self.transfers))
        for transfer in self.transfers:
            values[: transfer.first] /= transfer.factor
        return values

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each finding, in order of time, with the columns `COLUMNS`."""
        count, edges, as_read = len(self.values), self.edges, self.series.load.to_numpy()
        rows = [
            (fault.first, fault.end, fault.kind, "masked", _detail(fault, as_read))
            for fault in self.faults
            if fault.cleared > count
        ]
        rows += [
            (
                one.first,
                one.first + 1,
                one.kind,
                "earlier readings rescaled",
                f"by a factor of {float(f'{one.factor:.3g}'):,.10g}",
            )
            for one in self.rescales
        ]
        found = np.array(rows, dtype=object).reshape(-1, 5).T
        gaps = runs(np.isnan(as_read[:count]))
        firsts, ends = (np.concatenate([one.astype(int), gap]) for one, gap in zip(found, gaps, strict=False))
        texts = [
            [*one, *[gap] * len(gaps[0])] for one, gap in zip(found[2:], ("gap", "skipped", ""), strict=True)
        ]
        columns = [edges[firsts], edges[ends], *(pd.array(text, dtype="str") for text in texts), "load"]
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        if self.series.findings:
            table = pd.concat([table, pd.DataFrame(map(asdict, self.series.findings))[COLUMNS]])
        return table.sort_values("start", kind="stable", ignore_index=True)


def audit(series: LoadSeries, calendar: Calendar, until: pd.Timestamp | None = None) -> Audit:
    """The audit of the readings that had ended by then, or of all."""
    count = None if until is None else max(series.readings_by(until), 1)
    values, slots = series.load.to_numpy(dtype=np.float64)[:count], DAY // series.step
    excluded = _excluded(series, len(values))
    found = [*excluded, *faults.sentinels(_without(values, excluded), slots)]
    marked = found.copy()
    changes = list(unit_changes(_without(values, marked), slots))
    values = _rescaled(values, changes)
    found += _meter_faults(_without(values, marked), slots)

    # A load that falls by most of its size looks like an outage at first, so outages count as readings here.
    certain = [fault for fault in found if fault.cleared == NEVER and fault.kind != "outage"]
    circumstances = _Surroundings(series, calendar).at
    if steps := list(transfers(values, slots, _masked_from(certain, len(values)), circumstances)):
        values = _rescaled(values, steps)
        found = marked + _meter_faults(_without(values, marked), slots)
    return Audit(series, values, found, sorted(changes + steps, key=lambda one: one.known))


def _meter_faults(values: Floats, slots: int) -> list[Fault]:
    outages = list(faults.outages(values, slots))
    values = _without(values, outages)
    stuck = list(faults.stuck(values, slots))
    return outages + stuck + list(faults.spikes(_without(values, stuck), slots))


def _detail(fault: Fault, as_read: Floats) -> str:
    before, first = as_read[max(fault.first - 1, 0)], as_read[fault.first]
    details = {
        "sentinel": f"reads {first:.10g}",
        "outage": f"falls to {first:.6g}",
        "stuck": f"stays at {first:.6g}",
        "spike": f"jumps to {first:.6g}" + ("" if np.isnan(before) else f" from {before:.6g}"),
    }
    return details.get(fault.kind, "")


def _excluded(series: LoadSeries, count: int) -> list[Fault]:
    """Every reading whose interval touches a period that the user excluded."""
    if not series.excluded:
        return []
    edges = micros(series.edges)
    starts, ends = (micros(pd.DatetimeIndex(side)) for side in zip(*series.excluded, strict=True))
    firsts, lasts = np.searchsorted(edges[1:], starts, "right"), np.searchsorted(edges, ends).clip(max=count)
    return [Fault("excluded", first, last) for first, last in zip(firsts, lasts, strict=True) if first < last]


def _without(values: Floats, found: list[Fault]) -> Floats:
    values = values.copy() if found else values
    for fault in found:
        values[fault.first : fault.end] = np.nan
    return values


def _masked_from(found: list[Fault], count: int) -> Integers:
    known = np.full(count, NEVER)
    for fault in found:
        known[fault.first : fault.end] = np.minimum(known[fault.first : fault.end], fault.known)
    return known


def _rescaled(values: Floats, changes: list[Rescale]) -> Floats:
    if not changes:
        return values
    factors = np.ones(len(values))
    factors[[change.first - 1 for change in changes]] = [change.factor for change in changes]
    return values * np.cumprod(factors[::-1])[::-1]


@dataclass(frozen=True)
class _Surroundings:
    """Looked up only when a step needs explaining, which for most series is never."""

    series: LoadSeries
    calendar: Calendar

    def at(self, span: slice) -> Circumstances:
        numbers, days = self._days
        festive = days.holiday | days.year_end
        return Circumstances(self._temperature[span], days.off[numbers[span]], festive[numbers[span]])

    @cached_property
    def _days(self) -> tuple[Integers, Days]:
        wall = wall_clock(pd.DatetimeIndex(self.series.load.index))
        first = wall.min().normalize()
        numbers = micros(wall) // in_micros(DAY) - (first - pd.Timestamp(0)).days
        return numbers, Days.of(self.calendar.for_load(self.series.load), first, int(numbers.max()) + 1)

    @cached_property
    def _temperature(self) -> Floats:
        return self.series.weather.reindex(self.series.load.index, columns=["temperature"]).to_numpy(float)[
            :, 0
        ]
