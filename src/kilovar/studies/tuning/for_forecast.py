"""Tuning for `forecast`: trials learn the forecaster's own rows, and the last test is a backtest."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.forecasting import engine
from kilovar.forecasting.eras import eras
from kilovar.forecasting.model.block import Block
from kilovar.forecasting.model.cases import Case, Planner
from kilovar.forecasting.model.history import History, Scale
from kilovar.forecasting.model.outlook import WeatherDesk
from kilovar.forecasting.model.regression import bounded, learning_rows
from kilovar.forecasting.model.timeline import Timeline
from kilovar.forecasting.options import BacktestOptions
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings
from kilovar.forecasting.rows import all_stamps
from kilovar.forecasting.schedule import BacktestSchedule
from kilovar.learners.presets import Preset
from kilovar.learners.spaces import LONGEST_WINDOW, with_values
from kilovar.load.audit.repair import audit
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY
from kilovar.load.series import LoadSeries
from kilovar.load.wording import time_text
from kilovar.studies.tuning.task import FORECAST, Fold

#: The folds score this share of the days before the last test, and at most a year of them.
_SCORED_SHARE, _MOST_SCORED_DAYS = 0.25, 364
_FEWEST_DAYS = 14


class ForForecast:
    name = FORECAST
    tests_a_year = False
    notes: tuple[str, ...] = (
        "Each day is forecast from its midnight. The last test is a backtest: every technique sees the same "
        "readings, and learns from them as it would live.",
        "Any weather is taken as known. On a weather forecast, errors will be larger.",
    )

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        _requests(series, start)  # refuses now what the last test would
        block = _days_before(series, calendar, start)
        # The rows are made once, so they hold the longest window that a trial may ask for.
        context = LONGEST_WINDOW * preset.reads_windows
        profile, x, y = learning_rows(block, with_values(preset, {"window": context}) if context else preset)
        scale = block.history.view.scale
        load = np.where(np.isnan(y[:, context:]), np.nan, scale.undo(block.target))
        days = np.flatnonzero(~np.isnan(load).all(axis=1))
        if len(days) < (needed := max(_FEWEST_DAYS, round(count / _SCORED_SHARE))):
            raise _too_young(start, needed + 1)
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
                partial(_departures_to_load, scale, profile[first:end].ravel(), y[:first][~np.isnan(y[:first])]),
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
        raise InputError(f"There is no whole day of readings from {time_text(start)} on. Hold out more.")
    return BacktestSchedule.parse(BacktestOptions(start=start.date())).plan(series)[0]


def _days_before(series: LoadSeries, calendar: Calendar, start: pd.Timestamp) -> Block:
    """The past of a forecast that is made at `start`."""
    [era] = eras(audit(series, calendar, start), calendar, [start])
    timeline = Timeline(era.audit, calendar)
    planner = Planner(timeline, WeatherDesk(timeline, False), takes_root=True)
    origins = [start - days * DAY for days in (0, 7, 28) if start - days * DAY > series.load.index[0]]
    case, *earlier = (planner.plan(Request(one, one, series.stamps(one, one + DAY))) for one in origins)
    if isinstance(case, Refusal):
        raise InputError(
            f"The last test cannot start at {time_text(start)}, as {case.reason}. Change --holdout."
        )
    # A gap in the weather of that one day must not take the weather from every trial.
    inputs = (piece.view.inputs for one in (case, *earlier) if isinstance(one, Case) for piece in one.pieces)
    view = replace(case.pieces[0].view, inputs=max(inputs, key=len))
    return Block(History(timeline, view, case.pieces[0].origin + 1), 0, timeline.slots)


def _too_young(start: pd.Timestamp, days: int) -> InputError:
    return InputError(
        f"A search needs {days} days of readings before the last test, which starts at {time_text(start)}. "
        "Give more readings, or a later --holdout."
    )


def _departures_to_load(scale: Scale, profile: Floats, seen: Floats, departures: Floats) -> Floats:
    return scale.undo(profile + bounded(departures, seen))
