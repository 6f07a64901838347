"""Puts weather on a load's grid: interpolated where it is coarser, and averaged where it is finer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.io.durations import HOUR
from kilovar.load.grid import Grid, in_micros, micros
from kilovar.load.weather.samples import SHORTEST_DAY, Samples, run_edges

#: Values up to this far apart are joined by a straight line. Over longer, it would miss the daily cycle.
LONGEST_BRIDGE = 6 * HOUR
#: An interval's mean needs this share of it: the night alone says little of a day.
_ENOUGH_COVER = 0.75
_SECOND = 1_000_000
_ALWAYS_KNOWN = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Intervals:
    """An unbroken run of a load's grid."""

    stamps: pd.DatetimeIndex
    grid: Grid

    @cached_property
    def starts(self) -> Integers:
        return micros(self.stamps)

    def points(self, count: int) -> Integers:
        """`count` evenly spaced instants in each interval, from its start."""
        if count == 1:
            return self.starts
        lengths = np.diff(self.starts, append=self.starts[-1:] + in_micros(self.grid.step))
        return (self.starts[:, None] + lengths[:, None] * np.arange(count) // count).ravel()


@dataclass(frozen=True)
class Runs:
    """Stretches of values with no long gap, each from one issue, in order of issue.

    They lie end to end on one axis, so that one call interpolates in any of them, and never between two.
    """

    #: In seconds, which floats hold exactly.
    axis: Floats
    values: Floats
    #: For each run: its issue, its first and last value's time, the end of that value's interval...
    issued: Integers
    first: Integers
    last: Integers
    end: Integers
    #: ...and what to add to a time to find it on the axis.
    shift: Integers
    #: How many instants of each of the load's intervals are averaged.
    points: int
    #: An amount, such as rain, is shared evenly over its own interval, and not interpolated.
    is_amount: bool

    @classmethod
    def of(cls, parts: Sequence[Samples], kind: str, grid: Grid, bridge: int = LONGEST_BRIDGE) -> "Runs":
        """Of parts with the same issue, the later wins."""
        is_amount, step = kind == "precipitation", in_micros(grid.step)
        found = [_runs(part, 0 if is_amount else bridge) for part in parts]
        counts, issued, first, last, end = (np.concatenate(field) for field in zip(*found, strict=True))
        lengths = last - first + _SECOND
        shift = np.cumsum(lengths) - lengths - first
        axis = (np.concatenate([part.times for part in parts]) + np.repeat(shift, counts)) / _SECOND
        values = np.concatenate([part.values * (step / part.step if is_amount else 1) for part in parts])
        points = max(ceil(step / max(min(part.step for part in parts), 60 * _SECOND) - 0.1), 1)
        order = np.argsort(issued, kind="stable")
        issued, first, last, end, shift = (field[order] for field in (issued, first, last, end, shift))
        return cls(axis, values, issued, first, last, end, shift, points, is_amount)

    def on(self, intervals: Intervals, by: int | None = None) -> Floats:
        """From the latest issue at or before `by`, or else at or before each interval's own start."""
        points = intervals.points(self.points)
        owners = self._owners(intervals, points, by)
        places = (np.minimum(points, self.last[owners]) + self.shift[owners]) / _SECOND
        if self.is_amount:
            values = self.values[np.searchsorted(self.axis, places, "right") - 1]
        else:
            values = np.interp(places, self.axis, self.values)
        covered = owners >= 0
        if self.points == 1:
            return np.where(covered, values, np.nan)
        counts = covered.reshape(-1, self.points).sum(axis=1)
        sums = np.where(covered, values, 0).reshape(-1, self.points).sum(axis=1)
        return sums / np.where(counts >= _ENOUGH_COVER * self.points, counts, np.nan)

    def _owners(self, intervals: Intervals, points: Integers, by: int | None) -> Integers:
        """For each instant, the last run that is known and covers it, or -1."""
        owners = np.full(len(points), -1)
        if not len(points):
            return owners
        known = len(self.issued) if by is None else int(self.issued.searchsorted(by, "right"))
        runs = np.flatnonzero((self.end[:known] > points[0]) & (self.first[:known] <= points[-1]))
        lows, highs = points.searchsorted(self.first[runs]), points.searchsorted(self.end[runs])
        if by is None:
            lows = np.maximum(lows, intervals.starts.searchsorted(self.issued[runs]) * self.points)
        for run, low, high in zip(runs.tolist(), lows.tolist(), highs.tolist(), strict=True):
            owners[low:high] = run
        return owners


def observed_on(intervals: Intervals, samples: Samples, kind: str, bridge: int) -> Floats:
    if np.array_equal(samples.times, intervals.starts):
        return samples.values
    return Runs.of([samples], kind, intervals.grid, bridge).on(intervals)


def end_of(samples: Samples) -> int:
    """The end of the latest value's interval."""
    tail = samples if samples.issued is not None else samples.take(np.arange(len(samples))[-3:])
    return int(_runs(tail, LONGEST_BRIDGE)[-1].max())


def _runs(samples: Samples, bridge: int) -> tuple[Integers, Integers, Integers, Integers, Integers]:
    """Each run's count of values, issue, first and last time, and end."""
    times = samples.times
    firsts, lasts = run_edges((np.diff(times) <= max(bridge, 1.5 * samples.step)) & samples.same_issue)
    # Forecasts thin out with lead time, so a run that ends at a steady pace of its own keeps to it.
    before, earlier = times[np.maximum(lasts - 1, firsts)], times[np.maximum(lasts - 2, firsts)]
    pace = times[lasts] - before
    holds = np.where((pace == before - earlier) & (pace > samples.step), pace, samples.step)
    issued = np.full(len(firsts), _ALWAYS_KNOWN) if samples.issued is None else samples.issued[firsts]
    ends = times[lasts] + np.minimum(holds, SHORTEST_DAY)
    return lasts - firsts + 1, issued, times[firsts], times[lasts], ends
