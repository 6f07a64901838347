"""The choices of `plan`, as users write them. The command and Python share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from os import PathLike
from typing import TYPE_CHECKING

from kilovar.fleet.options import ComputeOptions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class PlanOptions(ComputeOptions):
    horizon: str | timedelta | None = None
    origin: str | date | None = None
    year_start: str | int | None = None
    actual_weather: bool = False
    growth: str | float | None = None
    growth_from: int | None = None
    driver: "str | PathLike[str] | pd.DataFrame | pd.Series | None" = None
    new_load: str | Sequence[str] | None = None
    rating: str | float | Sequence[str] | None = None
    season: str | Sequence[str] | None = None
    power_factor: float | None = None
    model: str | Sequence[str] = "default"
    quantiles: str | Sequence[float] | None = None
    seed: int = 0
