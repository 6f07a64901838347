"""The size of each past day, in logarithms, without the effects of its weather and calendar."""

from dataclasses import replace

import numpy as np

from kilovar.arrays import Floats, mean_of_present
from kilovar.forecasting.model.conditions import ONE, Predictors
from kilovar.learners.linear import Design, Term
from kilovar.learners.ridge import NormalEquations
from kilovar.planning.model.past import YEAR, Past
from kilovar.planning.model.sizing import Size

_MUCH_CLOSER = 0.75


class DailySizes:
    def __init__(self, past: Past) -> None:
        load, days = past.load, past.days
        means = np.where(np.isnan(load).mean(axis=1) < 0.2, mean_of_present(load, axis=1), np.nan)
        # Net load may average zero, so it is measured against its usual distance from zero.
        size = Size.of(load).magnitude
        means = means - np.nanmean(load) + size
        self.logs = np.log(np.maximum(means, 0.02 * size) / size)
        self.left_out = np.zeros(len(days), dtype=bool)
        weather = past.weather and past.weather.daily()
        if weather:
            self.logs[~weather.knows(days)] = np.nan
        predictors = Predictors(weather.windows(days) if weather else {}, past.kinds(days))
        self._terms = [
            *predictors.weather_terms(30),
            *(replace(one, variance=30) for one in predictors.calendar_terms),
        ]
        ages = (past.today - days)[:, None] / YEAR
        self._trends = [
            [
                Term([ONE], 1e6),
                Term([ages], 10 * freedom),
                Term(
                    [np.maximum(ages - age, 0) for age in np.arange(apart, past.years - apart / 2, apart)],
                    3 * freedom,
                ),
            ]
            for apart, freedom in ((1, 1), (max(1 / 6, past.years / 40), 300))
        ]

    def leave_out(self, first: int, end: int) -> None:
        self.logs[first:end], self.left_out[first:end] = np.nan, True

    def normalised(self, steps: list[int]) -> Floats:
        """The sizes less the effects of weather and calendar, in a fit that allows for these steps."""
        (stiff, misses), (supple, fewer) = (self._fit(trend, steps) for trend in self._trends)
        # What a stiff trend misses of a ramp or a dip would be put down to the seasons.
        return supple if fewer < _MUCH_CLOSER * misses else stiff

    def _fit(self, trend: list[Term], steps: list[int]) -> tuple[Floats, float]:
        """Also gives the mean error."""
        rows, target = np.arange(len(self.logs))[:, None], self.logs[:, None]
        terms = [*self._terms, *trend, Term([rows >= step for step in steps], 1e6)]
        design, weights = Design.stack(terms, target.shape, 1), np.ones_like(target)
        values = design.values[0, :, 0]
        for _ in range(2):
            [coefficients] = NormalEquations.of(design, target, weights).solve(design.terms)
            errors = target - (values @ coefficients)[:, None]
            weights = trust(errors)
        count = sum(len(term.predictors) for term in self._terms)
        return self.logs - values[:, :count] @ coefficients[:count], float(np.nanmean(np.abs(errors)))


def trust(errors: Floats) -> Floats:
    """Huber's weights, so that outages and odd days do not bend a fit."""
    sizes = np.nan_to_num(np.abs(errors))
    limit = 4 * np.median(sizes[~np.isnan(errors)]) + 1e-9
    return limit / np.maximum(sizes, limit)
