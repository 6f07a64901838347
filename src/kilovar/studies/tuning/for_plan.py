"""Tuning for `plan`: each fold and the last test is a plan from a past date, in that time's weather."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.forecasting.model.regression import bounded
from kilovar.forecasting.rows import readings_at
from kilovar.forecasting.times import shift_days
from kilovar.learners.presets import Preset
from kilovar.load.calendar import Calendar
from kilovar.load.series import LoadSeries
from kilovar.load.wording import time_text
from kilovar.planning.model.fitting import fit_past
from kilovar.planning.model.growth import Rule
from kilovar.planning.model.past import Past, read_past
from kilovar.planning.model.regression import Lesson
from kilovar.planning.model.response import Regression
from kilovar.studies.tuning.load_task import sound_readings
from kilovar.studies.tuning.task import PLAN, Fold

_YEAR_DAYS, _FEWEST_SCORED_DAYS = 365, 28


class ForPlan:
    name = PLAN
    tests_a_year = True
    notes: tuple[str, ...] = (
        "Each fold, and the last test, is planned from its first day with no later load, in the weather that "
        "then came. A model learns the effect of the weather; growth and the calendar are the default's.",
    )

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        # A plan needs a year to learn from.
        days = min((start - series.load.index[0]).days - _YEAR_DAYS, _YEAR_DAYS)
        if days < _FEWEST_SCORED_DAYS * count:
            raise InputError(
                f"A search for plan needs {_YEAR_DAYS + _FEWEST_SCORED_DAYS * count} days of readings before "
                f"the last test, which starts at {time_text(start)}. Give more, or a later --holdout."
            )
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
        raise InputError(
            "In a plan, a model learns the effect of the weather, so tuning it needs weather for the year "
            f"before {time_text(origin)} and for the time after. Give --weather or --location."
        )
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
    assert isinstance(fit.response, Regression)
    lesson, times = Lesson(fit.response), past.times(days)
    stretch = fit.size.stretch(fit.energy.ahead(times), fit.peakiness.ahead(times))
    x, y, asked = (
        one[None] if in_runs else one for one in (lesson.rows, lesson.target, lesson.rows_up_to(days))
    )
    restore = partial(_effects_to_load, fit.scale.undo, lesson.calendar(days), stretch, y[~np.isnan(y)], cells)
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
