"""Weather as it was written: values at their own instants, before they are put on a load's grid."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.io.durations import HOUR
from kilovar.load import grid
from kilovar.load.weather.names import WeatherName

#: In microseconds, as are all instants and durations in this package (see `grid.micros`).
SHORTEST_DAY = 23 * HOUR
#: Weather at a longer step than this is not daily, and is of no use.
LONGEST_STEP = 36 * HOUR


@dataclass(frozen=True)
class Samples:
    """Values without gaps or repeats, in order of issue and then of time."""

    times: Integers
    values: Floats
    #: When each was issued, if they are forecasts.
    issued: Integers | None
    #: The usual time from one to the next.
    step: int

    @classmethod
    def of(cls, times: Integers, values: Floats, issued: Integers | None = None) -> "Samples":
        """From rows that are in order, and may have gaps."""
        present = cls(times, values, issued, HOUR).where(~np.isnan(values))
        spacings = np.diff(present.times)
        if issued is not None:
            spacings = spacings[present.same_issue]
            # An issue may have one value, or one a day, and leave the hours between to other issues.
            if not len(spacings) or np.median(spacings) >= SHORTEST_DAY:
                spacings = np.diff(np.unique(present.times))
        if not len(spacings):
            return present
        return replace(present, step=int(np.quantile(thinned(spacings), 0.5, method="lower")))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def same_issue(self) -> Flags:
        """For each value after the first, whether it was issued with the one before."""
        return np.ones(max(len(self) - 1, 0), bool) if self.issued is None else np.diff(self.issued) == 0

    def where(self, kept: Flags) -> "Samples":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, rows: Integers) -> "Samples":
        issued = None if self.issued is None else self.issued[rows]
        return Samples(self.times[rows], self.values[rows], issued, self.step)


@dataclass(frozen=True)
class Column:
    """One kind of weather at one place: its observations, or its forecasts."""

    header: str
    name: WeatherName
    #: What to call its place, should there be several.
    station: str
    samples: Samples
    #: It is known to be one of several stations, though its own table has no other.
    is_named: bool = False
    #: Each value is the mean of the interval that ends at its time.
    is_trailing: bool = False

    @property
    def is_forecast(self) -> bool:
        return self.samples.issued is not None

    def centred(self, load_step: pd.Timedelta) -> "Column":
        """With trailing means moved to the start of the load's interval that has the same middle."""
        if not self.is_trailing:
            return self
        own = self.samples.step
        earlier = (own + min(grid.in_micros(load_step), own)) // 2
        return replace(self, samples=replace(self.samples, times=self.samples.times - earlier))


@dataclass(frozen=True)
class WeatherTable:
    #: What messages call it.
    title: str
    columns: tuple[Column, ...]
    #: The zone in which its dates are written.
    zone: tzinfo | None


def thinned(values: Integers | Floats, most: int = 5000) -> Floats:
    """Enough values to judge by. The stride has no factor in common with a day's rows, which would alias."""
    stride = len(values) // most
    return np.asarray(values if stride < 2 else values[:: stride // 30 * 30 + 7], dtype=float)


def as_stamps(times: Integers, zone: tzinfo | None) -> pd.DatetimeIndex:
    stamps = pd.DatetimeIndex(times.astype("datetime64[us]"))
    return stamps if zone is None else stamps.tz_localize("UTC").tz_convert(zone)


def run_edges(continues: Flags) -> tuple[Integers, Integers]:
    """The first and last row of each run, given whether each row after the first continues one."""
    breaks = np.flatnonzero(~continues)
    return np.append(0, breaks + 1), np.append(breaks, len(continues))
