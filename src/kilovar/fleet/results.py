"""What a job gives for one series, and for all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Generic, TypeVar

import pandas as pd

from kilovar.io.stacking import stacked
from kilovar.notes import Note

Details = TypeVar("Details")


@dataclass(frozen=True)
class Vitals:
    """What decides whether a series needs attention. NaN where a job does not measure it."""

    #: The highest chance of passing the rating, and the first day or year in which that is notable.
    p_over_rating: float = nan
    over_from: str = ""
    #: The share of the readings that matter which are missing or masked.
    bad_data: float = nan
    #: Of forecasts that were checked, in percent of the load.
    error: float = nan
    #: Of a parent: the series below it that have no result, so that their load was estimated.
    estimated: tuple[str, ...] = ()
    #: The share of a forecast's horizon that lacks the weather which the load follows.
    no_weather: float = nan


@dataclass(frozen=True)
class Outcome(Generic[Details]):
    #: Its share of the job's long table, if that is kept, and of each short one. Both without its name.
    rows: pd.DataFrame | None
    tables: dict[str, pd.DataFrame]
    details: Details
    #: The details without their long frames, which a fleet keeps in memory.
    brief: Details
    vitals: Vitals = field(default_factory=Vitals)

    def estimating(self, children: Iterable[str]) -> "Outcome[Details]":
        estimated = tuple(sorted({*self.vitals.estimated, *children}))
        return replace(self, vitals=replace(self.vitals, estimated=estimated))


@dataclass(frozen=True, kw_only=True)
class Run(Generic[Details]):
    """Each mapping is in order of name. A fleet's `rows` and `series` lie on disk."""

    rows: Mapping[str, pd.DataFrame]
    series: Mapping[str, Details]
    briefs: dict[str, Details]
    #: `series, parent, attention`, the fields of `Vitals`, and `failure`, the most pressing first.
    overview: pd.DataFrame
    #: The reason, for each series that failed while others did not.
    failures: dict[str, Note]
    #: See `Fleet.unknowns`.
    unknowns: Mapping[str, str] = field(default_factory=dict)
    #: Assumptions that hold for all series, those of the reader included.
    notes: tuple[Note, ...]
    tables: dict[str, pd.DataFrame]

    @cached_property
    def table(self) -> pd.DataFrame:
        """All of the rows, in memory."""
        return stacked(self.rows)
