"""The choices of `forecast` and `backtest`, as users write them. The command and Python share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from os import PathLike

from kilovar.fleet.options import ComputeOptions


@dataclass(frozen=True, kw_only=True)
class SharedOptions(ComputeOptions):
    horizon: str | timedelta | None = None
    gate: str | time | None = None
    data_delay: str | timedelta | None = None
    quantiles: str | Sequence[float] | None = None
    model: str | PathLike[str] | Sequence[str | PathLike[str]] = "default"
    chronos_folder: str | PathLike[str] | None = None
    rating: str | float | Sequence[str] | None = None
    season: str | Sequence[str] | None = None
    power_factor: float | None = None
    weather_error: str | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(SharedOptions):
    origin: str | datetime | None = None
    day: str | date | None = None
    max_age: str | timedelta | None = None


@dataclass(frozen=True, kw_only=True)
class BacktestOptions(SharedOptions):
    start: str | date | None = None
    end: str | date | None = None
    every: str | timedelta | None = None
