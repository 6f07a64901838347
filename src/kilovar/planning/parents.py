"""A series' scenarios as it hands them up to its parent, and the parent's plan from their sum."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.fleet.summing import Common, Summand
from kilovar.load.series import LoadSeries
from kilovar.planning.model.replay import SCENARIOS
from kilovar.planning.outlook import Outlook, Paths, run_outlook
from kilovar.planning.results import GrowthRates

#: A long plan of short steps hands up fewer scenarios, to bound what passes between processes.
_MOST_CELLS, _LEAST_SCENARIOS = 37_000_000, 105
#: Where a backtest has many origins, a plan has one.
CASE = "plan"


@dataclass(frozen=True)
class Share:
    """Scenario `n` of every series has the same weather and the errors of the same past days."""

    summand: Summand
    #: The first year's mean and peak, and each times its rate of growth.
    sizes: Floats
    growth: Floats
    series: int = 1

    def __add__(self, other: "Share") -> "Share":
        return Share(
            self.summand + other.summand,
            self.sizes + other.sizes,
            self.growth + other.growth,
            self.series + other.series,
        )

    @property
    def cases(self) -> Mapping[Hashable, pd.Timestamp]:
        return {CASE: self.summand.stamps[0]}

    def only(self, cases: Collection[Hashable]) -> "Share":
        return self

    @property
    def rates(self) -> GrowthRates:
        energy, peak = (self.growth / np.where(self.sizes > 0, self.sizes, 1)).tolist()
        return GrowthRates("children", energy, peak, None)

    def outlook(self, total: LoadSeries, levels: Sequence[float], rating: Floats | None) -> Outlook:
        """With each interval's quantiles moved so that its median is the sum of the children's."""
        stamps, paths = self.summand.stamps, self.summand.paths

        def between(some: pd.DatetimeIndex) -> Floats:
            first = stamps.searchsorted(some[0])
            return paths[:, first : first + len(some)]

        outlook = run_outlook(total, stamps, between, levels, rating)
        if not levels:
            return outlook
        return replace(outlook, table=outlook.table.add(self.summand.median - outlook.table["q50"], axis=0))


class Recorder:
    """Keeps the scenarios that go to the parent, while the series' own plan runs through them."""

    def __init__(self, common: Common, series: LoadSeries, stamps: pd.DatetimeIndex, paths: Paths) -> None:
        self._common, self._series, self._stamps, self._paths = common, series, stamps, paths
        # By the common steps, so that all of a tree's series keep the same ones.
        steps = len(common.grid.between(stamps[0], stamps[-1])) // 1000 * 1000 + 1000
        count = int(
            np.clip(_MOST_CELLS // steps // _LEAST_SCENARIOS * _LEAST_SCENARIOS, _LEAST_SCENARIOS, SCENARIOS)
        )
        self._chosen = np.sort(np.random.default_rng(0).permutation(SCENARIOS)[:count])
        self._kept = np.empty((count, len(stamps)), dtype=np.float32)

    def __call__(self, some: pd.DatetimeIndex) -> Floats:
        paths, first = self._paths(some), self._stamps.searchsorted(some[0])
        self._kept[:, first : first + len(some)] = paths[self._chosen]
        return paths

    def share(self, outlook: Outlook, rates: GrowthRates) -> Share:
        median = outlook.table["q50"].to_numpy() if "q50" in outlook.table else np.zeros(len(self._stamps))
        summand = Summand.of(self._common, self._series, self._stamps, self._kept, median)
        year = np.abs(
            summand.paths[:, : summand.stamps.searchsorted(summand.stamps[0] + pd.Timedelta(days=365))]
        )
        sizes = np.array([year.mean(), np.median(year.max(axis=1))], dtype=float)
        return Share(summand, sizes, sizes * [rates.energy, rates.peak or 0.0])
