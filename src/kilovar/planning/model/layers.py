"""What each scenario adds to the calendar's load: the effect of replayed weather, and replayed errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.forecasting.model.conditions import Predictors
from kilovar.load.predictors import WINDOW_DAYS, WeatherWindows
from kilovar.planning.model.fitting import Fit
from kilovar.planning.model.past import YEAR
from kilovar.planning.model.replay import SCENARIOS, Archive
from kilovar.planning.model.response import Regression

#: The most days by which weather is shifted, and by which it is where its temperature can be made to fit.
_REACH, _TEMPERATURE_REACH = 10, 20
_ERROR_REACH, _LOAD_REACH = 21, 14
_ERROR_YEARS = 6
_OPENING_DAYS = 4
#: In °C a year: the warming of the world's land since 1980. Older years are brought to today's climate.
WARMING = 0.03
#: In °C: the step by which the effect of warmer weather is measured, and the most that it is trusted for.
_PROBE, _MOST_WARMER = 3.0, 8.0


@dataclass(frozen=True)
class Layer:
    archive: Archive
    #: Scenarios by days from today: the row that is replayed.
    rows: Integers

    def table(self, ahead: Integers, off: Integers) -> Floats:
        """Scenarios by days by slots."""
        return self.archive.table[self.rows[:, ahead]]

    def from_today(self, ahead: Integers, off: Integers) -> Floats:
        """The same, where each scenario starts from how things are."""
        table = self.table(ahead, off)
        if self.archive.remembers(ahead[0]):
            table += self.archive.carry_over(self.rows[:, 0], ahead)
        return table


@dataclass(frozen=True)
class WeatherLayer(Layer):
    #: The archive's table, and the same for days off.
    tables: Floats
    #: Scenarios by days: °C to add to the replayed day. And that day's answer, to them and to their square.
    warmer: Floats
    slopes: Floats
    #: The first days, where they can be worked out exactly.
    opening: Callable[[], Floats] | None

    def from_today(self, ahead: Integers, off: Integers) -> Floats:
        table = super().from_today(ahead, off)
        if self.opening and (count := int((ahead < _OPENING_DAYS).sum())):
            table[:, :count] = self.opening()[:, ahead[:count]]
        return table

    def table(self, ahead: Integers, off: Integers) -> Floats:
        rows, warmer = self.rows[:, ahead], self.warmer[:, ahead, None]
        table = self.slopes[1][rows]
        table *= warmer
        table += self.slopes[0][rows]
        table *= warmer
        table += self.tables[off, rows]
        return table


def error_layer(fit: Fit, days: Integers, seed: int, *, actual_weather: bool) -> Layer:
    """Seasons of errors. Without weather they hold the weather too, so whole years are replayed."""
    past, kinds = fit.past, fit.past.kinds(fit.past.days)
    # A fit and its own errors add up to the load's true spread. Only a fit to given weather needs more.
    errors = fit.response.unseen_errors() if actual_weather else fit.response.errors
    is_known = np.isnan(errors).mean(axis=1) < 0.2
    # What was missed around a holiday would make a false peak on a working day.
    is_known &= ~(kinds.holiday | kinds.weekend_holiday | kinds.eve | kinds.after | kinds.bridge)[:, 0]
    if not is_known.any():
        raise InputError("Every day lacks over a fifth of its readings, which is too many for a plan.")
    first = max(int(np.flatnonzero(is_known)[-1]) + 1 - round(_ERROR_YEARS * YEAR), 0) if past.weather else 0
    errors = errors[first:].ravel()
    present = np.flatnonzero(~np.isnan(errors))
    table = np.interp(np.arange(len(errors)), present, errors[present]).astype(np.float32)
    archive = Archive(table.reshape(-1, past.slots), is_known[first:], past.today)
    reach, parts = (_ERROR_REACH, 4) if past.weather else (_LOAD_REACH, 1)
    rows = archive.rows(days, reach=reach, seed=[seed, 3], parts=parts, by_weeks=True)
    return Layer(archive, rows)


def weather_layer(fit: Fit, days: Integers, seed: int) -> WeatherLayer:
    past, response = fit.past, fit.response
    assert past.weather is not None
    sources = np.arange(past.weather.first, past.today)
    tables = np.array([response.weather(sources, off) for off in (False, True)], dtype=np.float32)
    archive = Archive(tables[0], past.weather.knows(sources), past.today)
    reach = _TEMPERATURE_REACH if list(past.weather.values) == ["temperature"] else _REACH
    rows = archive.rows(days, reach=reach, seed=[seed, 4])
    warmer, slopes = np.zeros((SCENARIOS, len(days)), dtype=np.float32), np.zeros_like(tables)
    opening = None
    if "temperature" in past.weather.values:
        temperature = past.weather.daily().windows(sources)["temperature"].now[:, 0]
        moved = _moved(archive, temperature - WARMING * past.times(sources), rows, days)
        warmer[:] = np.clip(moved - temperature[rows], -_MOST_WARMER, _MOST_WARMER)
        down, up = (response.weather(sources, False, sign * _PROBE) - tables[0] for sign in (-1, 1))
        slopes[:] = (up - down) / (2 * _PROBE), (up + down) / (2 * _PROBE**2)
        if isinstance(response, Regression) and archive.is_known[-1]:
            opening = partial(_opening, response, archive, rows[:, :_OPENING_DAYS], warmer[:, :_OPENING_DAYS])
    return WeatherLayer(archive, rows, tables, warmer, slopes, opening)


def _opening(response: Regression, archive: Archive, rows: Integers, warmer: Floats) -> Floats:
    """The effect of weather that goes on from the last days, and fades into each scenario's own."""
    past, before, ahead = response.learner.past, WINDOW_DAYS - 1, np.arange(rows.shape[1])
    assert past.weather is not None
    inputs = {}
    for name, values in past.weather.values.items():
        own = replace(archive, table=values[before : before + len(archive.table)])
        coming = own.table[rows] + own.carry_over(rows[:, 0], ahead)
        coming = (
            coming + warmer[..., None]
            if name == "temperature"
            else np.clip(coming, values.min(), values.max())
        )
        runs = np.hstack([np.tile(own.table[-before:], (SCENARIOS, 1, 1)), coming]).reshape(SCENARIOS, -1)
        windows = sliding_window_view(runs, WINDOW_DAYS * past.slots, axis=1)[:, :: past.slots]
        inputs[name] = WeatherWindows(windows.reshape(rows.size, -1), past.slots)
    effect = response.effect(Predictors(inputs, past.kinds(np.tile(past.today + ahead, SCENARIOS))))
    return effect.reshape(*rows.shape, -1)


def _moved(archive: Archive, temperature: Floats, rows: Integers, days: Integers) -> Floats:
    """Each replayed day's temperature, made as unusual for its new date as it was for its own."""
    both = np.concatenate([archive.days, days])
    usual_then, usual = np.split(archive.usual(temperature, both, 2), [len(temperature)])
    anomalies = temperature - usual_then
    spreads = archive.usual(np.abs(anomalies), both, 2)
    spread_then, spread = np.split(np.maximum(spreads, spreads.mean() / 3 + 1e-6), [len(temperature)])
    return usual + (anomalies / spread_then)[rows] * spread
