"""Dates as people write them, to days since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.io.cells import MONTHS

_EPOCH = date(1970, 1, 1).toordinal()
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class UnclearDateOrder(InputError):
    """Another file of the same history may yet settle it."""


@dataclass
class DateOrder:
    """What `--date-order` says, or else what the dates read so far have proved."""

    given: str | None
    proved: str | None = None


def parse_dates(texts: Sequence[str], order: DateOrder, place: str, notes: list[str]) -> Floats:
    """NaN for what is no date. The texts are distinct and in the file's order."""
    parts = [_parts(text) for text in texts]
    is_open = np.array([own_order is None for _, own_order in parts], dtype=bool)

    def read_as(name: str) -> Floats:
        return np.array([_day(numbers, own_order or name) for numbers, own_order in parts])

    if not is_open.any():
        return read_as("ymd")
    example = texts[int(np.flatnonzero(is_open)[-1])]
    readings = {name: read_as(name) for name in ([order.given] if order.given else _ORDER_NAMES)}
    name = _choose_order(readings, order, example, place)
    notes.append(f"Dates are read with the {_ORDER_NAMES[name]}.")
    days = readings[name]
    if not is_open.all():
        swapped = np.array([_day(numbers, "ydm" if own == "ymd" else own or name) for numbers, own in parts])
        if np.abs(np.diff(swapped)).sum() < np.abs(np.diff(days)).sum() / 2:
            notes.append(
                f"In {place}, a spreadsheet had swapped day and month up to the 12th. They were swapped back."
            )
            return swapped
    return days


def _choose_order(readings: dict[str, Floats], order: DateOrder, example: str, place: str) -> str:
    failures = {name: int(np.isnan(days).sum()) for name, days in readings.items()}
    names = [name for name in readings if failures[name] == min(failures.values())]
    if "ymd" in names and len(names) > 1:
        # 24/03/01 and 24/03/02 are a day apart with the year first, and a year apart otherwise.
        spans = {name: np.ptp(np.nan_to_num(readings[name])) for name in names}
        names = ["ymd"] if spans.pop("ymd") < min(spans.values()) else [*spans]
    if len(names) == 1:
        order.proved = names[0]
        return names[0]
    if order.proved in names:
        return order.proved
    # No country puts the month first with points.
    if "." in example or min(failures.values()) or np.array_equal(readings["dmy"], readings["mdy"]):
        return "dmy"
    raise UnclearDateOrder(
        f"{place}: dates such as {example} may have the day or the month first. "
        "Say which with --date-order dmy or --date-order mdy."
    )


def _parts(text: str) -> tuple[list[int], str | None]:
    """The date's three numbers, and their order where the text itself shows it."""
    text = text.lower()
    digits = re.findall(r"\d+", text)
    if len(digits) == 1 and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    numbers = [int(part) for part in digits]
    year_first = bool(digits) and len(digits[0]) == 4
    if len(digits) == 2:
        return [numbers[0], month_number(text), numbers[1]], "ymd" if year_first else "dmy"
    return numbers, "ymd" if year_first else None


def month_number(text: str) -> int:
    """Of the month that a text names, or 0."""
    named = (re.search(rf"(?<![^\W\d])(?:{month})", text, re.IGNORECASE) for month in MONTHS)
    return next((number for number, found in enumerate(named, start=1) if found), 0)


def _day(numbers: list[int], order: str) -> float:
    if len(numbers) != 3:
        return np.nan
    year, month, day = (numbers[order.index(letter)] for letter in "ymd")
    return day_number(year, month, day)


def day_number(year: int, month: int, day: int) -> float:
    if year < 100:
        year += 2000 if year < 70 else 1900
    with suppress(ValueError, OverflowError):
        return date(year, month, day).toordinal() - _EPOCH
    return np.nan
