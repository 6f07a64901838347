"""Each series' rating at each stamp: its own from the fleet table, or else that of the option `rating`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.fleet.trees import REST
from kilovar.load.series import Fleet
from kilovar.notes import Note
from kilovar.options import RatedOptions
from kilovar.options.ratings import Rating, ratings, ratings_by_month
from kilovar.units import Unit


@dataclass(frozen=True)
class Ratings:
    #: January to December.
    by_month: tuple[Rating, ...]
    power_factor: float | None

    def check_unit(self, unit: Unit | None) -> None:
        for rating in self.by_month:
            rating.check_unit(unit, "rating")

    def at(
        self, stamps: pd.DatetimeIndex, unit: Unit | None, step: pd.Timedelta
    ) -> tuple[pd.Series, list[Note]]:
        """The rating at each stamp in the load's unit, and a note on each rating that was used."""
        months = stamps.month.to_numpy() - 1
        limits, notes = np.empty(len(stamps)), []
        for month in pd.unique(months):
            rating = self.by_month[month]
            limits[months == month], converted = rating.in_unit(unit, step, self.power_factor, "rating")
            season, size = rating.season, rating.as_written
            if rating.unit in (None, unit):
                notes.append(Note("ratings.as_given", season=season, size=size, is_bare=rating.unit is None))
            else:
                notes.append(Note("ratings.converted", season=season, size=size, converted=converted))
        return pd.Series(limits, index=stamps, name="rating"), list(dict.fromkeys(notes))


@dataclass(frozen=True)
class FleetRatings:
    own: Mapping[str, Ratings | None]
    usual: Ratings | None

    @classmethod
    def from_options(cls, options: RatedOptions, fleet: Fleet) -> "FleetRatings":
        def by_month(given: Sequence[Rating] | None) -> Ratings | None:
            return (
                Ratings(ratings_by_month(given, options.season or {}), options.power_factor)
                if given
                else None
            )

        # A rating for all feeders does not hold for their sums.
        own: dict[str, Ratings | None] = {
            name: None for parent in fleet.parents.values() for name in (parent, parent + REST)
        }
        for name, texts in fleet.ratings.items():
            try:
                own[name] = by_month(ratings(texts, "rating"))
            except InputError as error:
                raise InputError(
                    "ratings.in_fleet_table", option="fleet", name=name, cause=error.note
                ) from error
        return cls(own, by_month(options.rating))

    def of(self, name: str) -> Ratings | None:
        return self.own.get(name, self.usual)
