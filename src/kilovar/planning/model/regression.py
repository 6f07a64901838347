"""A preset or the LSTM as a plan's model of the weather. Growth and the calendar stay the default's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers, mean_of_present
from kilovar.forecasting.model.regression import bounded
from kilovar.learners.presets import Preset
from kilovar.load.predictors import WINDOW_DAYS, degree_curves
from kilovar.planning.model.past import YEAR, Past
from kilovar.planning.model.response import FOLDS, Regression, folds_of, recency

#: Presets take no weights, so they learn from these last years alone.
_YEARS = 5


def weather_rows(past: Past, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
    """A row of predictors for each slot of each day, in order of time."""
    predictors, angles = past.predictors(days, off, warmer), 2 * np.pi * np.arange(past.slots) / past.slots
    columns: list[Numbers] = [np.sin(angles), np.cos(angles), *predictors.days.waves(1), predictors.days.off]
    columns += predictors.others
    if (temperature := predictors.temperature) is not None:
        columns += [temperature.now, temperature.last_day, temperature.last_days, temperature.highest]
        columns += [*degree_curves(temperature.last_hour, 4), *degree_curves(temperature.last_day, 2)]
    table = np.stack([np.broadcast_to(one, (len(days), past.slots)) for one in columns], 2, dtype=np.float32)
    return table.reshape(-1, len(columns))


@dataclass(frozen=True)
class Lesson:
    """What a preset learns: the load at today's size, less the calendar's share and each slot's mean."""

    base: Regression

    @property
    def past(self) -> Past:
        return self.base.learner.past

    @cached_property
    def days(self) -> Integers:
        days = self.past.days[recency(self.past) > 0]
        return np.arange(max(days[0], days[-1] + 1 - round(_YEARS * YEAR)), days[-1] + 1)

    @cached_property
    def rows(self) -> Floats:
        return weather_rows(self.past, self.days)

    @cached_property
    def _departures(self) -> Floats:
        rows = self.days - self.past.first
        departures = self.base.target[rows] - self.base.calendar(self.days)
        return np.where(np.isnan(self.base.errors[rows]), np.nan, departures)

    @cached_property
    def means(self) -> Floats:
        return np.nan_to_num(mean_of_present(self._departures, axis=0))

    @cached_property
    def target(self) -> Floats:
        """NaN where the load or the weather is not known."""
        return (self._departures - self.means).ravel().astype(np.float32)

    def calendar(self, days: Integers) -> Floats:
        """What is added to a preset's predictions."""
        return self.base.calendar(days) + self.means

    def rows_up_to(self, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
        """Those of these days, after a few days more that fill an LSTM's window."""
        before = np.arange(max(days[0] - WINDOW_DAYS, self.past.calendar[0]), days[0])
        return weather_rows(self.past, np.concatenate([before, days]), off, warmer)


@dataclass(frozen=True)
class PresetResponse:
    lesson: Lesson
    #: Fits a new estimator to rows and a target with gaps.
    learn: Callable[[Floats, Floats], Any]
    estimator: Any

    @classmethod
    def of(cls, base: Regression, preset: Preset, seed: int) -> "PresetResponse":
        def learn(rows: Floats, target: Floats) -> Any:
            # An LSTM reads the rows without a target too, as the context of those that follow.
            known = ~np.isnan(target) | preset.reads_windows
            return preset.make(seed).fit(rows[known], target[known])

        lesson = Lesson(base)
        return cls(lesson, learn, learn(lesson.rows, lesson.target))

    @cached_property
    def errors(self) -> Floats:
        return self._as_errors(self._predict(self.estimator, self.lesson.rows))

    def unseen_errors(self) -> Floats:
        lesson, past = self.lesson, self.lesson.past
        folds, expected = (
            np.repeat(folds_of(past)[lesson.days - past.first], past.slots),
            lesson.target.copy(),
        )
        for fold in range(FOLDS):
            estimator = self.learn(lesson.rows, np.where(folds == fold, np.nan, lesson.target))
            expected[folds == fold] = self._predict(estimator, lesson.rows)[folds == fold]
        return self._as_errors(expected)

    def calendar(self, days: Integers) -> Floats:
        return self.lesson.calendar(days)

    def weather(self, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
        expected = self._predict(self.estimator, self.lesson.rows_up_to(days, off, warmer))
        return expected.reshape(-1, self.lesson.past.slots)[-len(days) :]

    def _predict(self, estimator: Any, rows: Floats) -> Floats:
        target = self.lesson.target
        return bounded(estimator.predict(rows), target[~np.isnan(target)])

    def _as_errors(self, expected: Floats) -> Floats:
        lesson, errors = self.lesson, np.full(self.lesson.past.load.shape, np.nan)
        errors[lesson.days - lesson.past.first] = (lesson.target - expected).reshape(-1, lesson.past.slots)
        return errors
