"""Ratings of plant, by season, in the unit of the load."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.load.grid import HOUR
from kilovar.load.options import each_of
from kilovar.load.units import Unit, known_unit
from kilovar.load.wording import duration_text

#: A usual planning figure for distribution load. It is always stated where it is used.
ASSUMED_POWER_FACTOR = 0.95

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)


@dataclass(frozen=True)
class Rating:
    amount: float
    #: None for a bare number, which is in the load's unit.
    unit: Unit | None
    season: str | None = None

    def __str__(self) -> str:
        return f"{self.amount:,.10g}" + (f" {self.unit.symbol}" if self.unit else "")

    def in_unit(
        self, unit: Unit | None, step: pd.Timedelta, power_factor: float | None, option: str
    ) -> tuple[float, str]:
        """The amount in the load's unit, and that in words, with what it rests on."""
        if self.unit is None or self.unit == unit:
            return self.amount, str(self)
        if unit is None:
            raise InputError(
                f"{option} is in {self.unit.symbol}, but the load's unit is not known. "
                "Name it, for example --unit MW, or give it as a bare number in the load's unit."
            )
        amount, basis = self.amount * self.unit.size / unit.size, ""
        kinds = (self.unit.kind, unit.kind)
        if "other" in kinds or (kinds[0] != kinds[1] and (kinds[0] == "energy" or "current" in kinds)):
            raise InputError(
                f"{option} {self} cannot be converted to the load's unit, {unit.symbol}. "
                f"Give it in {unit.symbol}."
            )
        if kinds.count("apparent") == 1:
            factor = power_factor or ASSUMED_POWER_FACTOR
            amount = amount * factor if kinds[0] == "apparent" else amount / factor
            assumed = "a" if power_factor else "an assumed"
            basis = f" at {assumed} power factor of {factor:g} (--power-factor)"
        if kinds[0] != kinds[1] == "energy":
            amount *= step / HOUR
            basis = f" in {duration_text(step)}{basis}"
        return amount, f"{round(amount, 4):,.10g} {unit.symbol}{basis}"


@dataclass(frozen=True)
class Ratings:
    #: January to December.
    by_month: tuple[Rating, ...]
    power_factor: float | None

    def at(
        self, stamps: pd.DatetimeIndex, unit: Unit | None, step: pd.Timedelta
    ) -> tuple[pd.Series, list[str]]:
        """The rating at each stamp in the load's unit, and a sentence on each rating that was used."""
        months = stamps.month.to_numpy() - 1
        limits, notes = np.empty(len(stamps)), []
        for month in pd.unique(months):
            limits[months == month], note = self._convert(self.by_month[month], unit, step)
            notes.append(note)
        return pd.Series(limits, index=stamps, name="rating"), list(dict.fromkeys(notes))

    def _convert(self, rating: Rating, unit: Unit | None, step: pd.Timedelta) -> tuple[float, str]:
        title = f"The {rating.season} rating" if rating.season else "The rating"
        if rating.unit is None or rating.unit == unit:
            return rating.amount, f"{title} is {rating}{'' if rating.unit else ', in the unit of the load'}."
        amount, basis = rating.in_unit(unit, step, self.power_factor, "--rating")
        return amount, f"{title} of {rating} is {basis}."


def parse_ratings(
    rating: str | float | Sequence[str] | None, season: str | Sequence[str] | None, power_factor: float | None
) -> Ratings | None:
    """What `--rating`, `--season` and `--power-factor` say. A rating with no season covers the rest."""
    if power_factor is not None and not 0 < power_factor <= 1:
        raise InputError(f"--power-factor must be above 0 and at most 1, such as 0.95, not {power_factor}.")
    seasons = parse_seasons(season)
    ratings: dict[str | None, Rating] = {}
    for one in map(_parse_rating, map(str, each_of(rating))):
        if one.season in ratings:
            raise InputError(f"--rating is given twice for {one.season or 'the whole year'}. Give it once.")
        if one.season and one.season not in seasons:
            raise InputError(
                f"--rating names the season {one.season!r}. "
                f"Give its months, like --season {one.season}=may-sep."
            )
        ratings[one.season] = one
    if not ratings:
        return None
    rated_season = {month: name for name, months in seasons.items() if name in ratings for month in months}
    unrated = [MONTHS[month - 1].title() for month in range(1, 13) if rated_season.get(month) not in ratings]
    if unrated:
        raise InputError(
            f"No rating holds in {', '.join(unrated)}. Add a --rating without a season for them."
        )
    return Ratings(tuple(ratings[rated_season.get(month)] for month in range(1, 13)), power_factor)


def parse_seasons(season: str | Sequence[str] | None) -> dict[str, tuple[int, ...]]:
    """The months, from 1 to 12, of each `summer=may-sep` or `shoulder=apr,oct`."""
    seasons: dict[str, tuple[int, ...]] = {}
    for text in map(str, each_of(season)):
        name, _, spans = (part.strip() for part in text.lower().partition("="))
        months: list[int] = []
        for span in spans.split(","):
            ends = [month_number(word.strip()) for word in span.split("-")]
            if not name or len(ends) > 2 or 0 in ends:
                raise InputError(f"Cannot read --season {text!r}. Write it like summer=may-sep.")
            months += [(ends[0] + later - 1) % 12 + 1 for later in range((ends[-1] - ends[0]) % 12 + 1)]
        for other, taken in seasons.items():
            if shared := sorted(set(months) & set(taken)):
                month = MONTHS[shared[0] - 1].title()
                raise InputError(
                    f"--season puts {month} in both {other} and {name}. Give each month one season."
                )
        seasons[name] = (*seasons.get(name, ()), *months)
    return seasons


def month_number(word: str) -> int:
    """0 for what is no month."""
    if word.isdecimal():
        return int(word) if int(word) <= 12 else 0
    return next(
        (number for number, name in enumerate(MONTHS, 1) if len(word) > 2 and name.startswith(word)), 0
    )


def _parse_rating(text: str) -> Rating:
    match = re.fullmatch(r"\s*(?:([^=]+?)\s*=\s*)?(\d*\.?\d+(?:e[+-]?\d\d?)?)\s*([A-Za-z]*)\s*", text)
    if not match or float(match[2]) <= 0 or (match[3] and not known_unit(match[3])):
        raise InputError(
            f"Cannot read --rating {text!r}. Give a number above zero, like 20, 20MVA, 400A or summer=18MVA."
        )
    return Rating(float(match[2]), known_unit(match[3]), match[1] and match[1].lower())
