"""Loads that are known to be coming, or going."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from kilovar.errors import InputError
from kilovar.forecasting.times import parse_moment
from kilovar.io.table import listed, plain_name
from kilovar.load.ratings import Rating
from kilovar.load.units import Unit, known_unit
from kilovar.planning.model.futures import Addition

_FORM = (
    r"(?:(?P<series>.+?)\s*:\s*)?(?P<date>\d{4}(?:-\d\d){0,2})\s*=\s*(?P<size>[-+]?\d*\.?\d+)\s*(?P<unit>[A-Za-z]*)"
    r"(?:\s*@\s*(?P<factor>\d+(?:\.\d+)?)\s*%)?"
)


@dataclass(frozen=True)
class NewLoad:
    series: str
    date: pd.Timestamp
    size: Rating
    load_factor: float

    def addition(
        self, unit: Unit | None, step: pd.Timedelta, power_factor: float | None, today: int
    ) -> tuple[Addition, str]:
        """In the series' terms, and as a sentence."""
        day = (self.date - pd.Timestamp(0)).days
        if day < today:
            raise InputError(
                f"--new-load starts on {self.date:%Y-%m-%d}, so the readings already hold it. Give a later "
                "date."
            )
        size, words = self.size.in_unit(unit, step, power_factor, "--new-load")
        shape = (
            "at all hours"
            if self.load_factor == 1
            else f"at the peak, and {self.load_factor:.0%} of that on average"
        )
        return Addition(
            day, size, self.load_factor
        ), f"From {self.date:%Y-%m-%d}, a new load adds {words} {shape}."


def parse_new_loads(texts: Sequence[str], names: Sequence[str]) -> tuple[NewLoad, ...]:
    return tuple(_parse(str(text), names) for text in texts)


def _parse(text: str, names: Sequence[str]) -> NewLoad:
    match = re.fullmatch(_FORM, text.strip())
    factor = float(match["factor"] or 100) / 100 if match else 0
    if not match or (match["unit"] and not known_unit(match["unit"])) or not 0 < factor <= 1:
        raise InputError(
            f"Cannot read --new-load {text!r}. Write it like 2028-06-01=2MW, or with its series and load "
            "factor, like North:2028-06-01=2MW@45%."
        )
    if match["series"] is None:
        meant = list(names)
    else:
        meant = [name for name in names if plain_name(name) == plain_name(match["series"])]
    if len(meant) != 1:
        raise InputError(
            f"--new-load {text!r} must name its series, like {names[0]}:2028-06-01=2MW. There are: "
            f"{listed(names)}."
        )
    date = parse_moment(f"{match['date']}-01-01"[:10], "--new-load", "2028-06-01=2MW").written
    return NewLoad(meant[0], date, Rating(float(match["size"]), known_unit(match["unit"])), factor)
