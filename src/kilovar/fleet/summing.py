"""Brings the series of one tree to the same steps and unit, so that they can be added."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.load.grid import HOUR, Grid, micros
from kilovar.load.series import LoadSeries
from kilovar.load.units import Unit, conversion


@dataclass(frozen=True)
class Common:
    """What all parents of one tree share."""

    grid: Grid
    unit: Unit | None
    #: From the earliest reading of any series to the end of the latest. Forecasts start from there.
    start: pd.Timestamp
    end: pd.Timestamp

    def factor(self, series: LoadSeries) -> float:
        """What the mean of a series' readings over a common step is multiplied by."""
        own, steps = series.unit, self.grid.step / series.step
        if not steps.is_integer() or (self.grid.phase - series.grid.phase) % (series.step.value // 1000):
            raise InputError(f"the readings of {series.name} are not at the times of the others'")
        if own is None or self.unit is None:
            if own == self.unit:
                return 1.0
        elif converted := conversion(own, self.unit):
            return float(
                converted[0] * (series.step / HOUR) ** converted[1] * (steps if self.unit.adds_up else 1)
            )
        mine, theirs = (unit.symbol if unit else "no known unit" for unit in (own, self.unit))
        raise InputError(f"{series.name} is in {mine}, and the others in {theirs}")

    def convert(
        self, series: LoadSeries, stamps: pd.DatetimeIndex, values: Floats
    ) -> tuple[pd.DatetimeIndex, Floats]:
        """Values by an unbroken run of the series' stamps, on the common steps that they fill."""
        factor = self.factor(series)
        if series.step != self.grid.step:
            edges = self.grid.between(stamps[0], series.grid.after(stamps[-1]) + pd.Timedelta(microseconds=1))
            firsts = np.searchsorted(micros(stamps), micros(edges))
            if len(edges) < 2:
                return edges[:0], values[..., :0]
            sums = np.add.reduceat(values[..., : firsts[-1]], firsts[:-1], axis=-1)
            stamps, values = edges[:-1], sums / np.diff(firsts).astype(values.dtype)
        return stamps, values if factor == 1 else values * factor


@dataclass(frozen=True)
class Summand:
    """Sample paths by stamps, and their median. Row for row, the paths of a tree's series go together."""

    stamps: pd.DatetimeIndex
    paths: Floats
    median: Floats
    #: The children whose part of it is an estimate.
    estimated: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, common: Common, series: LoadSeries, stamps: pd.DatetimeIndex, paths: Floats, median: Floats
    ) -> "Summand":
        coarse, paths = common.convert(series, stamps, paths.astype(np.float32, copy=False))
        return cls(coarse, paths, common.convert(series, stamps, median)[1])

    def __add__(self, other: "Summand") -> "Summand":
        """Both start alike, but a horizon may end within a coarser step."""
        both = slice(min(len(self.stamps), len(other.stamps)))
        paths, median = self.paths[:, both] + other.paths[:, both], self.median[both] + other.median[both]
        return Summand(self.stamps[both], paths, median, self.estimated | other.estimated)
