"""Weather forecasts with their times of issue, so that an origin sees only those it could have had."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.load.grid import Grid
from kilovar.load.weather.averaging import OFFSET_SPAN, are_ragged, station_mean
from kilovar.load.weather.runs import Intervals, Runs
from kilovar.load.weather.samples import as_stamps


@dataclass(frozen=True, eq=False)
class WeatherForecasts:
    grid: Grid
    #: By kind of weather, then by station.
    runs: dict[str, dict[str, Runs]]

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self.runs)

    @property
    def stations(self) -> tuple[str, ...]:
        """Those whose temperature is forecast by name."""
        return tuple(name for name in self.runs.get("temperature", ()) if name)

    def as_issued(self, by: pd.Timestamp, stamps: pd.DatetimeIndex) -> dict[str, Floats]:
        """For each kind and stamp, the latest forecast issued at or before `by`, or NaN.

        The stamps are an unbroken run of the load's grid.
        """
        intervals, moment = Intervals(stamps, self.grid), int(by.as_unit("us").asm8.view(np.int64))
        return {kind: self._mean(kind, intervals, moment) for kind in self.runs}

    def last_issue(self, kind: str, by: pd.Timestamp) -> pd.Timestamp | None:
        """The time of the latest issue at or before `by`."""
        issues = np.concatenate([runs.issued for runs in self.runs[kind].values()])
        issues = issues[issues <= by.as_unit("us").asm8.view(np.int64)]
        return as_stamps(issues[[issues.argmax()]], self.grid.zone)[0] if len(issues) else None

    def of_stations(self, names: Collection[str]) -> "WeatherForecasts":
        """With the temperature of these stations alone, if it is forecast for any of them."""
        kept = {name: runs for name, runs in self.runs.get("temperature", {}).items() if name in names}
        return replace(self, runs=self.runs | {"temperature": kept}) if kept else self

    def _mean(self, kind: str, intervals: Intervals, by: int) -> Floats:
        count, stations = len(intervals.stamps), self.runs[kind].values()
        values = [runs.on(intervals, by) for runs in stations]
        if kind == "temperature" and len(values) > 1 and are_ragged(values):
            # Earlier forecasts show how a station that is now missing differs from the rest.
            first = intervals.stamps[0]
            earlier = self.grid.between(first - 4 * OFFSET_SPAN, first).append(intervals.stamps)
            longer = Intervals(pd.DatetimeIndex(earlier), self.grid)
            values = [runs.on(longer, by) for runs in stations]
        mean = station_mean(values, kind, self.grid.step)
        return mean[len(mean) - count :]
