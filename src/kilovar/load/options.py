"""The choices of reading load, as users write them. The command and Python share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from kilovar.errors import InputError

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


def refuse_fleet(options: ReadOptions) -> None:
    if options.fleet is not None:
        raise InputError("--fleet is for inspect, forecast, backtest and plan. Leave it out.")


def each_of(option: object) -> list[Any]:
    """The values of an option that may be given once, several times or not at all."""
    return [] if option is None else list(option) if isinstance(option, list | tuple) else [option]


def names_in(option: str | Sequence[str] | None, whole: Sequence[str] = ()) -> list[str]:
    """The names in a list, or in text with commas. Those in `whole` have a comma of their own."""
    items = each_of(option)
    parts = (part for item in map(str, items) for part in ([item] if item in whole else item.split(",")))
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))
