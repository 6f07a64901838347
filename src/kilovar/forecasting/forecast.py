"""The live forecast of every series, with its peaks and its record over the last weeks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from kilovar.errors import InputError
from kilovar.forecasting import engine
from kilovar.forecasting.choices import BAND, Choices, quantile_column
from kilovar.forecasting.fleet import run_each
from kilovar.forecasting.options import ForecastOptions
from kilovar.forecasting.peaks import daily_peaks
from kilovar.forecasting.request import Prediction, Refusal, Request
from kilovar.forecasting.results import Forecast, SeriesForecast
from kilovar.forecasting.rows import forecast_rows, labelled, readings_at
from kilovar.forecasting.schedule import LiveSchedule, earlier_requests
from kilovar.forecasting.scores import number_columns, score_rows
from kilovar.forecasting.times import NO_TIME, parse_span
from kilovar.load.audit.repair import Audit, audit
from kilovar.load.audit.wording import recent_repairs, repair_notes
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY, HOUR, wall_clock
from kilovar.load.ratings import Ratings, parse_ratings
from kilovar.load.series import LoadData, LoadSeries
from kilovar.load.wording import duration_text, sentence, time_text
from kilovar.parallel import Progress

RECENT_DAYS = 28
_BAND_COLUMNS = [quantile_column(level) for level in BAND]


@dataclass(frozen=True)
class _Job:
    calendar: Calendar
    schedule: LiveSchedule
    choices: Choices
    ratings: Ratings | None
    max_age: pd.Timedelta | None
    explain: bool


@dataclass(frozen=True)
class _Outcome:
    table: pd.DataFrame
    peaks: pd.DataFrame
    audit: pd.DataFrame
    details: SeriesForecast


def run_forecast(
    data: LoadData, options: ForecastOptions, *, explain: bool = True, progress: Progress | None = None
) -> Forecast:
    """Forecast each series. Without `explain`, the drivers and the last weeks' forecasts are left out."""
    choices = Choices.parse(options, default_weather_error="typical")
    if len(choices.models) > 1:
        raise InputError("A forecast takes one --model. To compare several, run a backtest.")
    ratings = parse_ratings(options.rating, options.season, options.power_factor)
    max_age = None if options.max_age is None else parse_span(options.max_age, "--max-age").nominal
    job = _Job(data.calendar, LiveSchedule.parse(options), choices, ratings, max_age, explain)
    outcomes, failures = run_each(
        partial(_forecast_series, job), data.series, data.failures, options.jobs, progress
    )
    return Forecast(
        table=pd.concat([outcome.table for outcome in outcomes.values()], ignore_index=True),
        peaks=pd.concat([outcome.peaks for outcome in outcomes.values()], ignore_index=True),
        audit=pd.concat([outcome.audit for outcome in outcomes.values()], ignore_index=True),
        series={name: outcome.details for name, outcome in outcomes.items()},
        failures=failures,
        notes=(*data.notes, *choices.weather_notes(data, replayed=False)),
    )


def _forecast_series(job: _Job, series: LoadSeries) -> _Outcome:
    plan = job.schedule.plan(series)
    request = replace(plan.request, explain=job.explain)
    known = audit(series, job.calendar, request.readings_until)
    recent_load = known.repaired.tail(RECENT_DAYS * (DAY // series.step))
    rating, rating_notes = _rating(job.ratings, series, request, recent_load)
    settings = job.choices.settings(job.choices.models[0])
    # Chronos-2 takes seconds for each origin, where the others share their work.
    replayed = 7 if settings.model == "chronos" else RECENT_DAYS
    earlier = earlier_requests(series, request, replayed) if job.explain else []
    *earlier_answers, answer = engine.predict(known, job.calendar, [*earlier, request], settings)
    if isinstance(answer, Refusal):
        raise InputError(f"Cannot forecast from {time_text(request.origin)}. {sentence(answer.reason)}")
    age = max(plan.asked_at - answer.data_end, NO_TIME)
    if job.max_age is not None and age > job.max_age:
        raise InputError(
            f"The readings end at {time_text(answer.data_end)} and are {duration_text(age)} old, "
            f"more than --max-age allows ({duration_text(job.max_age)}). Give newer readings."
        )

    rows = forecast_rows([request], [answer.quantiles], settings.quantiles)
    limits = None if rating is None else rating.to_numpy()
    peaks = daily_peaks(series, [request], [answer.paths], rating=limits).drop(columns="origin")
    recent = _recent_rows(known, earlier, earlier_answers, settings.quantiles)
    details = SeriesForecast(
        unit=series.unit,
        step=series.step,
        origin=request.origin,
        data_end=answer.data_end,
        data_age=age,
        band=rows.set_index("timestamp")[_BAND_COLUMNS],
        rating=rating,
        recent_load=recent_load,
        drivers=answer.drivers,
        recent_forecasts=(rows.iloc[:0].assign(actual=0.0) if recent is None else recent)[
            ["timestamp", *_BAND_COLUMNS, "actual"]
        ],
        recent_scores={} if recent is None else score_rows(number_columns(recent), job.choices.quantiles),
        warnings=recent_repairs(known),
        notes=(*plan.notes, *repair_notes(known.table), *answer.notes, *rating_notes),
    )
    table = rows[["origin", "timestamp", *map(quantile_column, job.choices.quantiles)]]
    table, peaks, findings = (labelled(frame, series=series.name) for frame in (table, peaks, known.table))
    return _Outcome(table, peaks, findings, details)


def _rating(
    ratings: Ratings | None, series: LoadSeries, request: Request, recent_load: pd.Series
) -> tuple[pd.Series | None, list[str]]:
    if ratings is None:
        return None, []
    rating, notes = ratings.at(request.stamps, series.unit, series.step)
    if (recent_load < 0).any():
        notes.append("The load goes negative, so reverse flow beyond the rating also counts as passing it.")
    if series.step > HOUR:
        notes.append(
            f"Each reading spans {duration_text(series.step)}, so shorter peaks may pass the rating unseen."
        )
    return rating, notes


def _recent_rows(
    known: Audit,
    requests: Sequence[Request],
    answers: Sequence[Prediction | Refusal],
    levels: Sequence[float],
) -> pd.DataFrame | None:
    """The first day of each earlier forecast, beside the sound readings that the live forecast may see."""
    # A forecast from before a rescaling was known is of another size than the repaired readings.
    since = known.edges[max((rescale.known for rescale in known.rescales), default=0)]
    answered = [
        (request, answer.quantiles)
        for request, answer in zip(requests, answers, strict=True)
        if isinstance(answer, Prediction) and request.readings_until >= since
    ]
    if not answered:
        return None
    rows = forecast_rows([pair[0] for pair in answered], [pair[1] for pair in answered], levels)
    wall = wall_clock(pd.DatetimeIndex(rows["timestamp"]))
    on_first_day = wall < pd.Series(wall).groupby(rows["origin"]).transform("first") + DAY
    rows = rows[on_first_day & (rows["timestamp"] <= known.repaired.index[-1])]
    rows = rows.drop_duplicates("timestamp", keep="last", ignore_index=True)  # at a clock change
    rows["actual"] = readings_at(known.repaired, pd.DatetimeIndex(rows["timestamp"]))
    return rows if rows["actual"].notna().any() else None
