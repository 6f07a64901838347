"""The choices of reading load, as users write them. The command and Python share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    load: str | Sequence[str] | None = None
    time: str | Sequence[str] | None = None
    series: str | None = None
    sheet: str | None = None
    rename: str | Sequence[str] | Mapping[str, str] | None = None
    exclude: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None
    unit: str | None = None
    timezone: str | None = None
    file_timezone: str | None = None
    stamps: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    country: str | None = None
    subdivision: str | None = None
    holidays: str | PathLike[str] | None = None
    weather: "str | PathLike[str] | Sequence[str | PathLike[str]] | pd.DataFrame | None" = None
    weather_timezone: str | None = None
    temperature_unit: str | None = None
    location: str | tuple[float, float] | None = None
    known: str | Sequence[str] | None = None
    fleet: "str | PathLike[str] | pd.DataFrame | None" = None


def names_in(option: str | Sequence[str] | None, whole: Sequence[str] = ()) -> list[str]:
    """The names in a list, or in text with commas. Those in `whole` have a comma of their own."""
    items = [] if option is None else option if isinstance(option, list | tuple) else [option]
    parts = (part for item in map(str, items) for part in ([item] if item in whole else item.split(",")))
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))
