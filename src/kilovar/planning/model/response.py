"""How load of today's size answers to the calendar and the weather: a ridge regression for each slot.

The two parts add up, so each past day's weather is worked out once, whatever days it is replayed on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.forecasting.model.conditions import Predictors
from kilovar.learners.linear import Design, Term
from kilovar.learners.ridge import NormalEquations
from kilovar.load.predictors import degree_curves
from kilovar.planning.model.past import YEAR, Past

#: Days are held out in blocks, since a day's neighbours share its error. The blocks drift through the year.
_BLOCK_DAYS, FOLDS = 47, 4
#: In years. Habits and appliances change, but without weather the old years are the only scenarios.
_HALF_LIFE, _OLDEST, _OLDEST_WITHOUT_WEATHER = 2.5, 10, 15
#: Bounds the memory of a design with weather: four years of five-minute readings.
_MOST_READINGS = 420_000
_WEATHER_VARIANCE = 20


class Response(Protocol):
    """Tables of days by slots, on the model's scale."""

    #: Of the past days that were learned from, and NaN on others.
    @property
    def errors(self) -> Floats: ...

    def unseen_errors(self) -> Floats:
        """Those of fits that had not seen the day."""

    def calendar(self, days: Integers) -> Floats: ...

    def weather(self, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
        """Of these days' weather, as `Past.predictors` gives it."""


def folds_of(past: Past) -> Integers:
    return (past.today - 1 - past.days) // _BLOCK_DAYS % FOLDS


def recency(past: Past) -> Floats:
    """The weight of each past day."""
    known: Flags = past.weather.knows(past.days) if past.weather else np.ones(len(past.days), dtype=bool)
    ages = past.times(past.days[known][-1]) - past.times(past.days)
    oldest = min(_OLDEST, _MOST_READINGS / (365 * past.slots)) if past.weather else _OLDEST_WITHOUT_WEATHER
    return np.where(known & (ages < oldest), 0.5 ** (ages / _HALF_LIFE), 0)


def in_chunks(days: Integers, slots: int) -> Iterator[Integers]:
    """So that a design stays small, however fine the step."""
    size = max(12_000 // slots, 2 * _BLOCK_DAYS)
    return (days[first : first + size] for first in range(0, len(days), size))


class Learner:
    """The design of one past, which is fitted more than once."""

    def __init__(self, past: Past) -> None:
        self.past, self._recency = past, recency(past)[:, None]
        rows, folds = np.flatnonzero(self._recency), folds_of(past)
        self._chunks = [
            (fold, some, self._design(past.days[some]))
            for fold in range(FOLDS)
            for some in in_chunks(rows[folds[rows] == fold], past.slots)
        ]
        self.terms = self._chunks[0][2].terms

    def _design(self, days: Integers) -> Design:
        weather = _weather_terms(self.past.predictors(days))
        return Design.stack([*_calendar_terms(self.past, days), *weather], (len(days), self.past.slots), 1)

    def fit(self, target: Floats, trust: Floats | float = 1.0) -> "Regression":
        weights = np.broadcast_to(self._recency * trust, target.shape).astype(np.float32)
        by_fold: dict[int, NormalEquations] = {}
        for fold, rows, design in self._chunks:
            new = NormalEquations.of(design, target[rows], weights[rows])
            by_fold[fold] = new.plus(by_fold[fold]) if fold in by_fold else new
        coefficients = reduce(NormalEquations.plus, by_fold.values()).solve(self.terms).astype(np.float32)
        errors = self.errors(target, dict.fromkeys(by_fold, coefficients))
        return Regression(self, target, by_fold, coefficients, errors)

    def errors(self, target: Floats, coefficients: dict[int, Floats]) -> Floats:
        """Each fold's days by its own coefficients."""
        errors = np.full(target.shape, np.nan)
        for fold, rows, design in self._chunks:
            fitted = design.values[:, :, 0] @ coefficients[fold][..., None].astype(np.float32)
            errors[rows] = target[rows] - fitted[..., 0].T
        return errors


@dataclass(frozen=True)
class Regression:
    learner: Learner
    target: Floats
    by_fold: dict[int, NormalEquations]
    #: Slots by predictors, those of the calendar first.
    coefficients: Floats
    errors: Floats

    def unseen_errors(self) -> Floats:
        whole = reduce(NormalEquations.plus, self.by_fold.values())
        others = {fold: whole.plus(own, -1).solve(self.learner.terms) for fold, own in self.by_fold.items()}
        return self.learner.errors(self.target, others)

    def calendar(self, days: Integers) -> Floats:
        values = np.hstack(
            [one for term in _calendar_terms(self.learner.past, days) for one in term.predictors]
        )
        return values @ self.coefficients[:, : values.shape[1]].T

    def weather(self, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
        past = self.learner.past
        chunks = in_chunks(days, past.slots)
        return np.vstack([self.effect(past.predictors(some, off, warmer)) for some in chunks])

    def effect(self, predictors: Predictors) -> Floats:
        """Of any weather."""
        values = [one for term in _weather_terms(predictors) for one in term.predictors]
        table = np.zeros((len(predictors.days.off), self.learner.past.slots), dtype=np.float32)
        for one, coefficients in zip(values[::-1], self.coefficients.T[::-1], strict=False):
            table += one * coefficients
        return table


def _weather_terms(predictors: Predictors) -> list[Term]:
    """Those of a forecast. With no recent load to lean on, the last days' weather must say more."""
    terms = predictors.weather_terms(_WEATHER_VARIANCE)
    if (temperature := predictors.temperature) is not None:
        earlier = (temperature.windows.around(1.5, -3), temperature.windows.around(4, -24))
        curves = [curve for one in earlier for curve in degree_curves(one, 4)]
        terms.append(Term([*curves, *degree_curves(temperature.last_days, 6)[2:]], _WEATHER_VARIANCE / 3))
    return terms


def _calendar_terms(past: Past, days: Integers) -> list[Term]:
    """Those of a forecast, and what years of history can add: each holiday's own shape."""
    kinds = past.kinds(days)
    occasions = [(kinds.occasion == one) & ~kinds.weekend_holiday for one in past.occasions]
    switched = [(days[:, None] - first + 0.5) % YEAR < end - first for first, end in past.seasons]
    year_end = [kinds.anniversary == date for date in (*range(1223, 1232), 101, 102)]
    return [
        Term([np.ones_like(kinds.season), *switched], 1e6),
        *Predictors({}, kinds).calendar_terms,
        Term([kinds.clock_shift, *occasions, *year_end], 1),
        Term([wave for cycles in range(4, 9) for wave in kinds.waves(cycles)], 0.005),
    ]
