"""What weather and the calendar say about load, as predictors for any model.

Tables have a row for each stretch of up to a day, and a column for each step of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers, Term
from kilovar.load.conditions import WEATHER_RANGES, Days, degree_curves
from kilovar.load.series import WEATHER_UNITS

#: Days of weather that a row's predictors look back over, its own included.
WINDOW_DAYS = 4

ONE = np.ones((1, 1))
#: Just enough to settle the classes that overlap, and months that have not been seen.
_VANILLA_PENALTY = 0.01


@dataclass(frozen=True)
class WeatherWindows:
    """One kind of weather. Each row ends with the steps to describe, after `WINDOW_DAYS` in all."""

    values: Floats
    steps: int

    @property
    def _slots(self) -> int:
        return int(self.values.shape[1]) // WINDOW_DAYS

    @property
    def now(self) -> Floats:
        return self.values[:, -self.steps :].astype(np.float32)

    @property
    def last_day(self) -> Floats:
        return self.values[:, -self._slots :].astype(np.float32)

    def trailing(self, half_life_hours: float) -> Floats:
        """The mean up to each step, as buildings feel it."""
        return self._mean(_trailing_weights(self._slots, self.steps, half_life_hours))

    def around(self, width_hours: float, ahead_hours: float = 0.0) -> Floats:
        """The mean around each step, or around a time some hours after it."""
        times = _hours(self._slots)[-self.steps :] + ahead_hours
        return self._mean(_bell_weights(self._slots, tuple(np.minimum(times, 0)), width_hours))

    def through_day(self, count: int) -> list[Floats]:
        """The mean around each of `count` evenly spread times of the last day."""
        times = tuple(-24 * np.arange(count)[::-1] / count)
        return list(self._mean(_bell_weights(self._slots, times, 1.0)).T[..., None])

    def _mean(self, weights: Floats) -> Floats:
        first = int(weights.any(axis=1).argmax())
        return (self.values[:, first:] @ weights[first:]).astype(np.float32)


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
    """Heating and cooling degrees, other weather and calendar terms, for any rows of inputs on any days."""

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
        """Degree curves of the last hour's temperature, with heating and cooling from 16 °C first."""
        return [] if self.temperature is None else degree_curves(self.temperature.last_hour, 8)

    @cached_property
    def brief_degrees(self) -> list[Floats]:
        """Fewer degree curves, which some weeks of history are enough to fit."""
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


class VanillaEquations:
    """The least squares of a `vanilla_design`, over the rows that have been added."""

    def __init__(self, design: Any) -> None:
        from scipy import sparse

        self._design = design
        self._gram = _VANILLA_PENALTY * sparse.eye_array(design.shape[1], format="csc")
        self._moments = np.zeros(design.shape[1])

    def add(self, rows: Integers, target: Floats) -> None:
        rows = rows[~np.isnan(target[rows])]
        design = self._design[rows]
        self._gram, self._moments = self._gram + design.T @ design, self._moments + design.T @ target[rows]

    def solve(self) -> Floats:
        from scipy.sparse.linalg import spsolve

        return spsolve(self._gram.tocsc(), self._moments, permc_spec="MMD_AT_PLUS_A")


def vanilla_design(days: Days, years: Floats, temperature: Floats | None, shape: tuple[int, int]) -> Any:
    """Hong's predictors: a sparse row for each cell of a table. The trend comes first, then the weekdays."""
    from scipy import sparse

    month, slot, steps = days.month - 1, np.arange(shape[1]), shape[1]
    # Each is a class, how many values it has, and a quantity.
    terms: list[tuple[Numbers | int, int, Numbers | int]] = [
        (0, 1, years),
        (days.weekday * steps + slot, 7 * steps, 1),
        (0, 1, 1),
        (month, 12, 1),
    ]
    if temperature is not None:
        tens = (temperature.astype(float) - 15) / 10
        terms += [(*kind, tens**power) for power in (1, 2, 3) for kind in ((month, 12), (slot, steps))]
    firsts = np.cumsum([0, *(count for _, count, _ in terms)])
    columns = [np.broadcast_to(first + term[0], shape) for first, term in zip(firsts, terms, strict=False)]
    values = np.stack([np.broadcast_to(quantity, shape) for *_, quantity in terms], axis=2, dtype=float)
    starts = np.arange(0, values.size + 1, len(terms))
    return sparse.csr_array(
        (values.ravel(), np.stack(columns, axis=2).ravel(), starts), shape=(len(starts) - 1, firsts[-1])
    )


def _hours(slots: int) -> Floats:
    """The time of each step of a window, up to zero at its last."""
    return np.arange(1 - WINDOW_DAYS * slots, 1) * 24 / slots


@lru_cache(maxsize=64)
def _trailing_weights(slots: int, steps: int, half_life_hours: float) -> Floats:
    ages = _hours(slots)[-steps:] - _hours(slots)[:, None]
    return _normalised(np.where((ages >= 0) & (ages <= 72), 0.5 ** (np.abs(ages) / half_life_hours), 0))


@lru_cache(maxsize=64)
def _bell_weights(slots: int, times: tuple[float, ...], width_hours: float) -> Floats:
    distances = ((_hours(slots)[:, None] - np.array(times)) / width_hours) ** 2
    return _normalised(np.exp(-0.5 * (distances - distances.min(axis=0))))


def _normalised(weights: Floats) -> Floats:
    weights = np.where(weights > 1e-4, weights, 0)
    return weights / weights.sum(axis=0)
