"""The size and the swing of each past day, in logarithms, without the effects of its weather and calendar."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, mean_of_present
from kilovar.forecasting.model.conditions import ONE, Predictors
from kilovar.learners.linear import Design, Term
from kilovar.learners.ridge import NormalEquations
from kilovar.planning.model.past import YEAR, Past
from kilovar.planning.model.sizing import Size

#: A supple trend is taken where its mean error is under this share of a stiff one's.
_MUCH_CLOSER = 0.75
#: A day of the week is idle where it usually draws under this share of the busiest's load.
_IDLE = 0.1


class DailySizes:
    def __init__(self, past: Past) -> None:
        days, size = past.days, Size.of(past.load)
        # Net load may average zero, so it is measured against its usual distance from zero.
        self.offset, self._magnitude = size.magnitude - size.mean, size.magnitude
        self.left_out = np.zeros(len(days), dtype=bool)
        self._counts = (np.isnan(past.load).mean(axis=1) < 0.2) & ~_idle_days(past)
        weather = past.weather and past.weather.daily()
        if weather:
            self._counts &= weather.knows(days)
        predictors = Predictors(weather.windows(days) if weather else {}, past.kinds(days))
        self._terms = [
            *predictors.weather_terms(30),
            *(replace(one, variance=30) for one in predictors.calendar_terms),
        ]
        ages, self._trends = (past.today - days)[:, None] / YEAR, []
        for apart, freedom in ((1, 1), (max(1 / 6, past.years / 40), 300)):
            bends = [np.maximum(ages - age, 0) for age in np.arange(apart, past.years - apart / 2, apart)]
            self._trends.append([Term([ONE], 1e6), Term([ages], 10 * freedom), Term(bends, 3 * freedom)])

    def sizes(self, load: Floats, steps: list[int]) -> Floats:
        """Of each day's mean, from a fit that allows for a step on each of these rows."""
        return self._normalised(mean_of_present(load, axis=1) + self.offset, 0.02, steps)

    def swings(self, load: Floats, steps: list[int]) -> Floats:
        """Of the readings' distance from their day's mean, or with a reading a day from their week's."""
        means = mean_of_present(load, axis=1)
        if load.shape[1] == 1:
            swings = pd.Series(means).rolling(7, center=True, min_periods=5).std().to_numpy()
        else:
            swings = mean_of_present(np.abs(load - means[:, None]), axis=1)
        return self._normalised(swings, 0.001, steps)

    def _normalised(self, values: Floats, least: float, steps: list[int]) -> Floats:
        logs = np.where(
            self._counts & ~self.left_out, np.log(np.maximum(values / self._magnitude, least)), np.nan
        )
        (stiff, misses), (supple, fewer) = (self._fit(logs, trend, steps) for trend in self._trends)
        # What a stiff trend misses of a ramp or a dip would be put down to the weather.
        return supple if fewer < _MUCH_CLOSER * misses else stiff

    def _fit(self, logs: Floats, trend: list[Term], steps: list[int]) -> tuple[Floats, float]:
        """Also gives the mean error."""
        rows, target = np.arange(len(logs))[:, None], logs[:, None]
        terms = [*self._terms, *trend, Term([rows >= step for step in steps], 1e6)]
        design, weights = Design.stack(terms, target.shape, 1), np.ones_like(target)
        values = design.values[0, :, 0]
        for _ in range(2):
            [coefficients] = NormalEquations.of(design, target, weights).solve(design.terms)
            errors = target - (values @ coefficients)[:, None]
            weights = trust(errors)
        count = sum(len(term.predictors) for term in self._terms)
        return logs - values[:, :count] @ coefficients[:count], float(np.nanmean(np.abs(errors)))


def _idle_days(past: Past) -> Flags:
    """Such as a plant's weekends, which tell nothing of its size."""
    usual = pd.Series(mean_of_present(np.abs(past.load), axis=1)).groupby(past.days % 7).transform("median")
    return (usual < _IDLE * usual.max()).to_numpy()


def trust(errors: Floats) -> Floats:
    """Huber's weights, so that outages and odd days do not bend a fit."""
    sizes = np.nan_to_num(np.abs(errors))
    limit = 4 * np.median(sizes[~np.isnan(errors)]) + 1e-9
    return limit / np.maximum(sizes, limit)
