"""What `forecast` and `backtest` return: plain frames, with the columns of the files that they become."""

from dataclasses import dataclass

import pandas as pd

from kilovar.fleet.results import Run
from kilovar.forecasting.request import WeatherCheck
from kilovar.load.units import Unit


@dataclass(frozen=True)
class SeriesForecast:
    """What a reader needs to judge one series' forecast."""

    unit: Unit | None
    step: pd.Timedelta
    origin: pd.Timestamp
    #: The first stamp that is forecast, and the end of the last.
    start: pd.Timestamp
    end: pd.Timestamp
    #: The end of the last reading that was used.
    data_end: pd.Timestamp
    #: How old that reading is: now, or at the origin where one was given.
    data_age: pd.Timedelta
    #: The same for the weather forecast, if it has a time of issue.
    weather_age: pd.Timedelta | None
    #: `q10, q50, q90` by stamp, whichever quantiles were asked for.
    band: pd.DataFrame
    #: The rating in the load's unit, by stamp of the forecast, if one was given.
    rating: pd.Series | None
    #: The readings of the last weeks before the origin, as repaired.
    recent_load: pd.Series
    #: See `Prediction.drivers`.
    drivers: pd.DataFrame | None
    #: The last weeks, each day forecast as this one was: `timestamp, q10, q50, q90, actual`. May be empty.
    recent_forecasts: pd.DataFrame
    #: Their scores, by the names of the metrics in `Backtest.scores`. Empty if they are.
    recent_scores: dict[str, float]
    weather: WeatherCheck
    #: What was found in the last two weeks of readings, and what the calendar lacks, as sentences.
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


class Forecast(Run[SeriesForecast]):
    """`rows` holds `origin, timestamp`, then one column a quantile."""

    @property
    def peaks(self) -> pd.DataFrame:
        """`series, date, q10, q50, q90, likely_time`, `p_over_rating` with a rating, and `partial`."""
        return self.tables["peaks"]


@dataclass(frozen=True)
class SeriesBacktest:
    unit: Unit | None
    step: pd.Timedelta
    origins: pd.DatetimeIndex
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Backtest(Run[SeriesBacktest]):
    """`rows` holds `origin, timestamp`, one column a quantile, `actual, model`, for the models asked for."""

    #: Those, in order.
    models: tuple[str, ...]

    @property
    def scores(self) -> pd.DataFrame:
        """`series, model, by, group`, then the scores. The baseline `naive` is always there.

        `by` is `all`, `lead`, `day_type` or `month`. MAPE and WAPE are in percent, coverage a fraction.
        """
        return self.tables["scores"]

    @property
    def peaks(self) -> pd.DataFrame:
        """`series, model, origin, date, q10, q50, q90, likely_time, actual, actual_time`, for whole days."""
        return self.tables["peaks"]
