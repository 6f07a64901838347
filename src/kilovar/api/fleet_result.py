"""What the results of `inspect`, `forecast`, `backtest` and `plan` share."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Generic

import pandas as pd

from kilovar.api.reading import Provenance
from kilovar.api.result import Result, plot_series
from kilovar.fleet.results import Details, Run
from kilovar.reports.attention import with_fleet_doubts
from kilovar.reports.page import Figure, Summary

if TYPE_CHECKING:
    from plotly import graph_objects


class FleetResult(Result, Generic[Details]):
    def __init__(self, run: Run[Details], provenance: Provenance) -> None:
        super().__init__(provenance, run.failures)
        self._run = run
        self.series = run.series
        #: `audit.csv`: what was found in the readings, and what was done about it.
        self.audit = run.tables["audit"]
        #: `series.csv`: a row for each series, first those that need attention.
        self.overview = run.overview

    @cached_property
    def _summary(self) -> Summary:
        return with_fleet_doubts(self._summarise(), self.overview, self._run.unknowns)

    @property
    def table(self) -> pd.DataFrame:
        """The long table of all series. For a large fleet, take one series at a time from `rows`."""
        return self._run.table

    @property
    def rows(self) -> Mapping[str, pd.DataFrame]:
        """Each series' rows of `table`, which a fleet keeps on disk until they are asked for."""
        return self._run.rows

    def _plot(self, draw: Callable[[str], Figure], series: str | None) -> "graph_objects.Figure":
        return plot_series(draw, list(self.series), series)

    def _files(self, long: str, short: Iterable[str]) -> dict[str, pd.DataFrame | Mapping[str, pd.DataFrame]]:
        tables = {f"{name}.csv": self._run.tables[name] for name in (*short, "audit")}
        return {
            long: self._run.rows,
            **tables,
            **({"series.csv": self.overview} if len(self.overview) > 1 else {}),
        }
