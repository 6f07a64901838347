"""The regression terms that forecasts and plans make of weather and the calendar."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kilovar.arrays import Floats, Numbers
from kilovar.forecasting.model.block import Block
from kilovar.learners.linear import Term
from kilovar.load.predictors import WEATHER_RANGES, Days, WeatherWindows, degree_curves
from kilovar.load.series import WEATHER_UNITS

ONE = np.ones((1, 1))


@dataclass(frozen=True)
class Temperatures:
    """In °C, as it is now and as buildings still feel it."""

    windows: WeatherWindows
    now: Floats
    last_hour: Floats
    last_day: Floats
    last_days: Floats
    #: Over the 24 hours that end with the block.
    mean: Floats
    highest: Floats
    lowest: Floats

    @classmethod
    def of(cls, windows: WeatherWindows) -> "Temperatures":
        day = [summary(windows.last_day, axis=1, keepdims=True) for summary in (np.mean, np.max, np.min)]
        return cls(windows, windows.around(0.9), *map(windows.trailing, (1.1, 14, 60)), *day)


class Predictors:
    """Of any rows of weather and known columns, on any days."""

    def __init__(self, inputs: Mapping[str, WeatherWindows], days: Days) -> None:
        self.inputs, self.days = inputs, days

    @cached_property
    def temperature(self) -> Temperatures | None:
        windows = self.inputs.get("temperature")
        return None if windows is None else Temperatures.of(windows)

    @cached_property
    def others(self) -> list[Floats]:
        """Each input but temperature, as it is at each step."""
        return [windows.now for name, windows in self.inputs.items() if name != "temperature"]

    @cached_property
    def other_weather(self) -> list[Floats]:
        return self._shapes([name for name in self.inputs if name in WEATHER_RANGES])

    @cached_property
    def known_columns(self) -> list[Floats]:
        return self._shapes([name for name in self.inputs if name not in WEATHER_UNITS])

    @cached_property
    def degrees(self) -> list[Floats]:
        """Of the last hour, with heating and cooling from 16 °C first."""
        return [] if self.temperature is None else degree_curves(self.temperature.last_hour, 8)

    @cached_property
    def brief_degrees(self) -> list[Floats]:
        """Few enough to learn from some weeks."""
        if (temperature := self.temperature) is None:
            return []
        slow = (temperature.now, temperature.last_day, temperature.mean)
        return [*self.degrees[:4], *(curve for one in slow for curve in degree_curves(one, 2))]

    @cached_property
    def calendar_terms(self) -> list[Term]:
        days = self.days
        return [
            Term([days.off, days.kind == 2, days.own], 10),
            Term([*days.weekdays(), *days.special()], 1),
            Term([*days.waves(1), *days.waves(2)], 0.7),
            Term([*days.waves(3), *(wave * days.off for wave in days.waves(1))], 0.25),
        ]

    def weather_terms(self, variance: float) -> list[Term]:
        main, daily, crossed = self._temperature_predictors
        return [
            Term([*main, *self.other_weather], variance),
            Term(daily, variance / 3),
            Term(crossed, variance / 3),
            Term(self.known_columns, 30 * variance),
        ]

    @cached_property
    def _temperature_predictors(self) -> tuple[list[Floats], list[Floats], list[Floats]]:
        if (temperature := self.temperature) is None:
            return [], [], []
        days, windows, degrees = self.days, temperature.windows, self.degrees[:2]
        main = [*self.degrees, *degree_curves(temperature.now, 4), *degree_curves(temperature.last_day, 6)]
        # The course of the day's temperature also tells of its sunshine, which few files hold.
        main += [*degree_curves(windows.around(0.9, 2), 2), *degree_curves(windows.trailing(5.5), 4)]
        lasting = degree_curves(temperature.last_days, 2)
        daily = [*lasting, *degree_curves(temperature.mean, 4), *degree_curves(temperature.highest - 4, 4)]
        daily += degree_curves(temperature.lowest + 4, 2)
        daily += [curve for one in windows.through_day(4) for curve in degree_curves(one, 2)]
        times: list[Numbers] = [days.off, *days.waves(1), *days.waves(2)]
        crossed = [one * time for one in degrees for time in times]
        return main, daily, crossed + [one * other for one, other in zip(degrees, lasting, strict=True)]

    def _shapes(self, names: list[str]) -> list[Floats]:
        shapes = []
        for windows in (self.inputs[name] for name in names):
            day_mean = windows.last_day.mean(axis=1, keepdims=True)
            shapes += [windows.now, np.sqrt(np.abs(windows.now)), windows.trailing(9), day_mean]
        return shapes


class Conditions(Predictors):
    """Those of a block."""

    def __init__(self, block: Block) -> None:
        super().__init__(block.inputs, block.days)
        self.block = block
