"""A search on load series, for `forecast` or `plan`: each series has a model of its own, as it has there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.fleet.runner import try_each
from kilovar.forecasting import engine
from kilovar.forecasting.engine import vintages
from kilovar.forecasting.model.cases import Case, CaseBuilder, WeatherLookup
from kilovar.forecasting.model.history import History, LeadBlock
from kilovar.forecasting.model.regression import learning_rows
from kilovar.forecasting.options import BacktestOptions
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings
from kilovar.forecasting.schedule import BacktestSchedule
from kilovar.forecasting.tables import all_stamps, readings_at
from kilovar.forecasting.times import local_date, shift_days
from kilovar.learners.presets import Preset
from kilovar.learners.settings import LONGEST_WINDOW, with_values
from kilovar.load.audit.repair import audit
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY, in_zone
from kilovar.load.series import LoadData, LoadSeries
from kilovar.notes import Note
from kilovar.planning.model.fitting import RidgeResponse, WeatherResiduals, fit_past
from kilovar.planning.model.growth import Rule
from kilovar.planning.model.past import Past, read_past
from kilovar.predictors.presets import bounded
from kilovar.predictors.timeline import Scale, Timeline
from kilovar.studies.options import TuneOptions
from kilovar.studies.problem import Problem
from kilovar.studies.tuning.task import FORECAST, HELD_OUT_SHARE, PLAN, Fold, TuningTask
from kilovar.studies.validation import TIME, Split, plan_validation


class Purpose(Protocol):
    """What a command makes of one series."""

    name: str
    #: On how trials and the last test are scored.
    notes: tuple[Note, ...]
    #: Hold out a whole year, unless told otherwise.
    tests_a_year: bool

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        """`count` of them, in time order, from the readings before `start`."""

    def replay(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset | None, seed: int
    ) -> pd.Series:
        """The command's own median from `start` on, by stamp."""


def load_task(
    purpose: Purpose, data: LoadData, problem: Problem, preset: Preset, options: TuneOptions, count: int
) -> TuningTask:
    start, holdout = _held_out(problem, options, purpose.tests_a_year)
    if options.predictors or options.drop:
        data = replace(data, series={name: _with_only(one, problem) for name, one in data.series.items()})

    def folds_of(series: LoadSeries) -> list[Fold]:
        if not series.load.index[0] < start < series.end:
            raise InputError("tune.outside_readings", option="holdout", start=start)
        return purpose.folds(series, data.calendar, start, preset, count)

    folds, failures = try_each(folds_of, data)
    series = [data.series[name] for name in folds]
    notes = [
        *data.notes,
        Note("tune.folds", count=count, start=start),
        *purpose.notes,
        Note("tune.faults_masked"),
    ]
    if options.predictors or options.drop:
        notes.append(Note("tune.chosen_columns", purpose=purpose.name))
    return TuningTask(
        purpose=purpose.name,
        validation=TIME,
        test_validation=TIME,
        stages=[list(stage) for stage in zip(*folds.values(), strict=True)],
        test=_LoadTest(purpose, series, [own[-1].extent for own in folds.values()], data.calendar, start),
        problem=problem,
        holdout=holdout,
        notes=tuple(notes),
        failures=failures,
    )


def _held_out(problem: Problem, options: TuneOptions, tests_a_year: bool) -> tuple[pd.Timestamp, Split]:
    """The midnight at which the last test starts, and the problem's rows on either side of it."""
    time = problem.time
    assert time is not None

    def split_at(holdout: object) -> Split:
        split = plan_validation(problem, replace(options, holdout=holdout, folds=None)).holdout  # type: ignore[arg-type]
        assert split is not None
        return split

    a_year_back = local_date(time.max()) + DAY - pd.DateOffset(years=1)
    if options.holdout is None and tests_a_year:
        date = a_year_back
        if date - pd.DateOffset(years=1) <= local_date(time.min()):
            raise InputError("tune.plan_needs_years", option="holdout")
    else:
        date = local_date(
            time[split_at(HELD_OUT_SHARE if options.holdout is None else options.holdout).test[0]]
        )
        date = max(date, a_year_back) if options.holdout is None else date
    return in_zone(pd.DatetimeIndex([date]), time.tz)[0], split_at(date.date())


def _with_only(series: LoadSeries, problem: Problem) -> LoadSeries:
    kept = list(problem.predictors.columns)
    stations = series.stations if "temperature" in kept else pd.DataFrame()
    return replace(
        series, weather=series.weather.filter(kept), known=series.known.filter(kept), stations=stations
    )


@dataclass(frozen=True)
class _LoadTest:
    purpose: Purpose
    series: Sequence[LoadSeries]
    extents: Sequence[float]
    calendar: Calendar
    start: pd.Timestamp

    @property
    def rows(self) -> pd.DataFrame:
        parts = []
        for one, extent in zip(self.series, self.extents, strict=True):
            held = self._held(one)
            columns = {"series": one.name, "timestamp": held.index, "actual": held.to_numpy()}
            parts.append(pd.DataFrame(columns | {"extent": extent}))
        return pd.concat(parts, ignore_index=True)

    def predict(self, preset: Preset | None, seed: int) -> Floats:
        return np.concatenate(
            [
                readings_at(
                    self.purpose.replay(one, self.calendar, self.start, preset, seed),
                    pd.DatetimeIndex(self._held(one).index),
                )
                for one in self.series
            ]
        )

    def _held(self, series: LoadSeries) -> pd.Series:
        return sound_readings(series, self.calendar).loc[self.start :].dropna()


def sound_readings(series: LoadSeries, calendar: Calendar, until: pd.Timestamp | None = None) -> pd.Series:
    """As read, with NaN for an outage or a meter's fault, which is no model's error."""
    repaired = audit(series, calendar, until).repaired
    return series.load.iloc[: len(repaired)].where(repaired.notna())


#: The folds score this share of the days before the last test, and at most a year of them.
_SCORED_SHARE, _MOST_SCORED_DAYS = 0.25, 364
_FEWEST_DAYS = 14


class ForForecast:
    name = FORECAST
    tests_a_year = False
    notes: tuple[Note, ...] = (Note("tune.backtested"), Note("tune.weather_known"))

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        _requests(series, start)  # refuses now what the last test would
        block = _days_before(series, calendar, start)
        # The rows are made once, so they hold the longest window that a trial may ask for.
        context = LONGEST_WINDOW if preset.reads_windows else 0
        profile, x, y = learning_rows(block, with_values(preset, {"window": context}) if context else preset)
        scale = block.history.view.scale
        load = np.where(np.isnan(y[:, context:]), np.nan, scale.undo(block.target))
        days = np.flatnonzero(~np.isnan(load).all(axis=1))
        if len(days) < (needed := max(_FEWEST_DAYS, round(count / _SCORED_SHARE))):
            raise InputError("tune.too_young", option="holdout", days=needed + 1, start=start)
        scored = days[-min(int(_SCORED_SHARE * len(days)), _MOST_SCORED_DAYS) :]
        edges = [*(some[0] for some in np.array_split(scored, count)), scored[-1] + 1]

        def rows(table: Floats) -> Floats:
            return table if preset.reads_windows else table.reshape(-1, *table.shape[2:])

        return [
            Fold(
                rows(x[:first]),
                rows(y[:first]),
                (rows(x[first:end]),),
                load[first:end].ravel(),
                float(np.nanmax(load[:first]) - np.nanmin(load[:first])),
                partial(
                    _departures_to_load, scale, profile[first:end].ravel(), y[:first][~np.isnan(y[:first])]
                ),
                context,
            )
            for first, end in pairwise(edges)
        ]

    def replay(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset | None, seed: int
    ) -> pd.Series:
        requests = _requests(series, start)
        settings = Settings(preset.name if preset else "default", (0.5,), seed=seed, tuned=preset)
        answers = engine.predict(audit(series, calendar), calendar, requests, settings)
        medians = [
            answer.quantiles[:, 0] if isinstance(answer, Prediction) else np.full(len(asked.stamps), np.nan)
            for asked, answer in zip(requests, answers, strict=True)
        ]
        return pd.Series(np.concatenate(medians), all_stamps(requests))


def _requests(series: LoadSeries, start: pd.Timestamp) -> list[Request]:
    if series.end < start + DAY:
        raise InputError("tune.no_whole_day", option="holdout", start=start)
    return BacktestSchedule.parse(BacktestOptions(start=start.date())).plan(series)[0]


def _days_before(series: LoadSeries, calendar: Calendar, start: pd.Timestamp) -> LeadBlock:
    """The past of a forecast that is made at `start`."""
    [vintage] = vintages(audit(series, calendar, start), calendar, [start])
    timeline = Timeline(vintage.audit, calendar)
    builder = CaseBuilder(timeline, WeatherLookup(timeline, False), takes_root=True)
    origins = [start - days * DAY for days in (0, 7, 28) if start - days * DAY > series.load.index[0]]
    case, *earlier = (builder.build(Request(one, one, series.stamps(one, one + DAY))) for one in origins)
    if isinstance(case, Refusal):
        raise InputError("tune.cannot_start", option="holdout", start=start, reason=case.reason)
    # A gap in the weather of that one day must not take the weather from every trial.
    inputs = (
        lead_range.view.inputs
        for one in (case, *earlier)
        if isinstance(one, Case)
        for lead_range in one.ranges
    )
    view = replace(case.ranges[0].view, inputs=max(inputs, key=len))
    return LeadBlock(History(timeline, view, case.ranges[0].origin + 1), 0, timeline.slots)


def _departures_to_load(scale: Scale, profile: Floats, seen: Floats, departures: Floats) -> Floats:
    return scale.undo(profile + bounded(departures, seen))


_YEAR_DAYS, _FEWEST_SCORED_DAYS = 365, 28


class ForPlan:
    name = PLAN
    tests_a_year = True
    notes: tuple[Note, ...] = (Note("tune.planned"),)

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        # A plan needs a year to learn from.
        days = min((start - series.load.index[0]).days - _YEAR_DAYS, _YEAR_DAYS)
        if days < _FEWEST_SCORED_DAYS * count:
            needed = _YEAR_DAYS + _FEWEST_SCORED_DAYS * count
            raise InputError("tune.too_young_for_plan", option="holdout", days=needed, start=start)
        _past(series, calendar, start, series.end)  # refuses now what the last test would
        back = np.linspace(days, 0, count + 1).round().astype(int)
        edges = shift_days(pd.DatetimeIndex([start]).repeat(count + 1), -back)
        readings = sound_readings(series, calendar, start)
        return [_fold(series, calendar, *span, readings, preset.reads_windows) for span in pairwise(edges)]

    def replay(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset | None, seed: int
    ) -> pd.Series:
        past, stamps = _past(series, calendar, start, series.end)
        days, cells = past.cells(stamps)
        return pd.Series(
            fit_past(past, Rule(), preset or "default", seed).expected(days).ravel()[cells], stamps
        )


def _past(
    series: LoadSeries, calendar: Calendar, origin: pd.Timestamp, end: pd.Timestamp
) -> tuple[Past, pd.DatetimeIndex]:
    """What a plan from `origin` knows, and the stamps up to `end` whose weather is there."""
    past, stamps = read_past(series, calendar, origin, end), series.stamps(origin, end)
    days, cells = past.cells(stamps)
    if past.weather is None or not (known := past.weather.knows(days)).any():
        raise InputError("tune.plan_needs_weather", option="weather", origin=origin)
    return past, stamps[known[cells // past.slots]]


def _fold(
    series: LoadSeries,
    calendar: Calendar,
    origin: pd.Timestamp,
    end: pd.Timestamp,
    readings: pd.Series,
    in_runs: bool,
) -> Fold:
    past, stamps = _past(series, calendar, origin, end)
    fit, (days, cells) = fit_past(past, Rule()), past.cells(stamps)
    assert isinstance(fit.response, RidgeResponse)
    residuals, times = WeatherResiduals(fit.response), past.times(days)
    stretch = fit.size.stretch(fit.energy.ahead(times), fit.peakiness.ahead(times))
    x, y, asked = (
        one[None] if in_runs else one
        for one in (residuals.rows, residuals.target, residuals.rows_up_to(days))
    )
    restore = partial(
        _effects_to_load, fit.scale.undo, residuals.calendar(days), stretch, y[~np.isnan(y)], cells
    )
    extent = float(np.nanmax(past.load) - np.nanmin(past.load))
    return Fold(x, y, (asked,), readings_at(readings, stamps), extent, restore)


def _effects_to_load(
    undo: Callable[[Floats], Floats],
    calendar: Floats,
    stretch: tuple[Floats, Floats],
    seen: Floats,
    cells: Integers,
    effects: Floats,
) -> Floats:
    """`Fit.expected`, from its parts: a whole `Fit` is too large to hand to each worker."""
    gain, shift = stretch
    steady = undo(calendar + bounded(effects[-calendar.size :], seen).reshape(calendar.shape))
    return (gain[:, None] * steady + shift[:, None]).ravel()[cells]
