"""Hong's vanilla benchmark as a plan's model, with its own straight line of growth."""

import numpy as np

from kilovar.arrays import Floats, Integers
from kilovar.forecasting.model.baselines import VanillaEquations, vanilla_design
from kilovar.planning.model.past import Past


class VanillaResponse:
    def __init__(self, past: Past, target: Floats, *, keeps_line: bool) -> None:
        """Without `keeps_line`, growth stops at today, for the user's own to take over."""
        self._past, self._keeps_line = past, keeps_line
        if past.weather:
            target = np.where(past.weather.knows(past.days)[:, None], target, np.nan)
        design = self._design(past.days, 0.0)
        equations = VanillaEquations(design)
        equations.add(np.arange(target.size), target.ravel())
        self._coefficients = equations.solve()
        self.errors = target - (design @ self._coefficients).reshape(target.shape)
        # A month's own level goes with its slopes of temperature.
        self._is_weather = (np.arange(design.shape[1]) > 7 * past.slots) & (past.weather is not None)

    @property
    def slope(self) -> float:
        """A year's growth, as a share of the load's size."""
        return float(self._coefficients[0]) * self._keeps_line

    def unseen_errors(self) -> Floats:
        """It has few coefficients, so they differ little from its errors."""
        return self.errors

    def calendar(self, days: Integers) -> Floats:
        return self._part(days, 0.0, ~self._is_weather)

    def weather(self, days: Integers, off: bool | None = None, warmer: float = 0.0) -> Floats:
        return self._part(days, warmer, self._is_weather)

    def _part(self, days: Integers, warmer: float, columns: np.ndarray) -> Floats:
        return (self._design(days, warmer) @ (self._coefficients * columns)).reshape(len(days), -1)

    def _design(self, days: Integers, warmer: float) -> np.ndarray:
        past = self._past
        predictors, years = past.predictors(days, warmer=warmer), past.times(days)[:, None]
        temperature = predictors.inputs["temperature"].now if "temperature" in predictors.inputs else None
        years = years if self._keeps_line else np.minimum(years, 0)
        return vanilla_design(predictors.days, years, temperature, (len(days), past.slots))
