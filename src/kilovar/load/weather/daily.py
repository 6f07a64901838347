"""Spreads weather that has one value a day over the day's hours."""

from dataclasses import dataclass, replace
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.io.durations import DAY, HOUR
from kilovar.load.grid import Grid, in_micros, in_zone, micros, wall_clock
from kilovar.load.weather.samples import (
    LONGEST_STEP,
    SHORTEST_DAY,
    Column,
    Samples,
    WeatherTable,
    as_stamps,
    run_edges,
)

#: In °C, from night to afternoon, where the data do not give it.
USUAL_RANGE = 8.0
_COLDEST_HOUR, _WARMEST_HOUR = 6, 15
#: The share of the day's range that is left at midnight.
_LEFT_AT_MIDNIGHT = 0.3

_HOURS = np.arange(24)
#: The weight of the midnight temperature in each hour, which falls to nothing at dawn.
_NIGHT = np.clip(1 - _HOURS / _COLDEST_HOUR, 0, 1) ** 1.3
#: The share of the day's range: it rises from dawn, and falls fastest around sunset.
_DAYTIME = np.where(
    _HOURS <= _WARMEST_HOUR,
    np.sin(np.pi / 2 * np.clip((_HOURS - _COLDEST_HOUR) / (_WARMEST_HOUR - _COLDEST_HOUR), 0, 1)) ** 1.5,
    np.interp(_HOURS, [_WARMEST_HOUR, 16, 17, 20, 24], [1, 0.96, 0.87, 0.53, _LEFT_AT_MIDNIGHT]),
)
_MEAN_SHARE = float((_DAYTIME + _LEFT_AT_MIDNIGHT * _NIGHT).mean())


def spread_daily(table: WeatherTable, grid: Grid, notes: list[str]) -> list[Column]:
    """The columns, with those of daily values rebuilt for this grid. The most detailed come first."""
    days = _Days(table.zone, grid)
    plain, rebuilt, from_one_value = [], [], []
    extremes: dict[tuple[str, bool], dict[str, Column]] = {}
    for column in table.columns:
        kind, samples = column.name.kind, column.samples
        if samples.step > LONGEST_STEP:
            notes.append(f"In {table.title}, {column.header!r} has too few values to use: under one a day.")
        elif column.name.statistic in ("max", "min"):
            extremes.setdefault((column.station, column.is_forecast), {})[column.name.statistic] = column
        elif not _is_daily(column):
            plain.append(column)
        elif kind == "temperature":
            from_one_value.append(_from_one_value(table, column, days, notes))
        else:
            rebuilt.append(replace(column, samples=days.level(days.of(samples), kind == "precipitation")))
            if not days.is_step:
                notes.append(f"In {table.title}, {kind} has one value a day, which stands for the whole day.")
    for pair in extremes.values():
        if len(pair) == 2:
            rebuilt.append(_from_extremes(table, pair["min"], pair["max"], days, notes))
        else:
            from_one_value += [
                _from_one_value(table, column, days, notes) for column in pair.values() if _is_daily(column)
            ]
    return [column for column in plain + rebuilt + from_one_value if len(column.samples)]


@dataclass(frozen=True)
class _Days:
    """Goes from instants to dates, and from dates to the instants of the load's days."""

    written_zone: tzinfo | None
    grid: Grid

    @property
    def is_step(self) -> bool:
        return in_micros(self.grid.step) == DAY

    def of(self, samples: Samples) -> Samples:
        """One value for each date, whose time is its midnight on the wall clock."""
        zone = self.written_zone if samples.step >= SHORTEST_DAY else self.grid.zone
        if zone and samples.step >= SHORTEST_DAY and not (samples.times % DAY).any():
            zone = UTC  # midnight UTC is how programs write a bare date
        dates = micros(wall_clock(as_stamps(samples.times, zone))) // DAY * DAY
        firsts, lasts = run_edges((np.diff(dates) == 0) & samples.same_issue)
        return replace(samples, times=dates, step=DAY).take((firsts + lasts) // 2)

    def level(self, daily: Samples, is_amount: bool = False) -> Samples:
        """Each date's value, all day."""
        if not self.is_step:
            return self.hourly(daily, np.repeat(daily.values[:, None], 24, axis=1) / (24 if is_amount else 1))
        wall = self.grid.follows_wall_clock or self.grid.zone is None
        return replace(daily, times=self._instants(daily.times + (self.grid.phase if wall else 0)))

    def hourly(self, daily: Samples, values: Floats) -> Samples:
        times = self._instants((daily.times[:, None] + _HOURS * HOUR).ravel())
        issued = None if daily.issued is None else np.repeat(daily.issued, 24)
        samples = Samples(times, values.ravel(), issued, HOUR)
        # The hour that the clocks skip falls on the next one.
        return samples.where(np.append((np.diff(times) != 0) | ~samples.same_issue, True))

    def _instants(self, wall: Integers) -> Integers:
        return micros(in_zone(as_stamps(wall, None), self.grid.zone))


def _is_daily(column: Column) -> bool:
    """One value a day, or a day's statistic that is repeated on each of its rows."""
    samples = column.samples
    if samples.step >= SHORTEST_DAY or not column.name.statistic:
        return samples.step >= SHORTEST_DAY
    changes = np.count_nonzero((np.diff(samples.values) != 0) & samples.same_issue)
    return bool(changes <= 1.2 * len(samples) * samples.step / DAY + 1)


def _from_extremes(table: WeatherTable, low: Column, high: Column, days: _Days, notes: list[str]) -> Column:
    header = f"{high.header} and {low.header}"
    if not (_is_daily(low) and _is_daily(high)):  # the extremes of each hour, say
        lows, highs = _paired(low.samples, high.samples)
        return replace(high, header=header, samples=replace(lows, values=(lows.values + highs) / 2))
    lows, highs = _paired(days.of(low.samples), days.of(high.samples))
    if days.is_step or not len(lows):
        means = replace(lows, values=(lows.values + highs) / 2)
        return replace(high, header=header, samples=days.level(means) if len(means) else means)
    notes.append(
        f"In {table.title}, each day's minimum and maximum temperature are joined by a usual daily curve, "
        f"coldest at {_COLDEST_HOUR:02}:00 and warmest at {_WARMEST_HOUR}:00."
    )
    return replace(high, header=header, samples=days.hourly(lows, _curve(lows, highs, within_range=True)))


def _from_one_value(table: WeatherTable, column: Column, days: _Days, notes: list[str]) -> Column:
    daily, statistic = days.of(column.samples), column.name.statistic or "mean"
    share = {"min": 0.0, "mean": _MEAN_SHARE, "max": 1.0}[statistic]
    if days.is_step:
        return replace(column, samples=days.level(daily))
    notes.append(
        f"In {table.title}, temperature is taken as each day's {statistic}, and given a usual daily curve "
        f"with a range of {USUAL_RANGE:g} °C."
    )
    lows = replace(daily, values=daily.values - share * USUAL_RANGE)
    return replace(column, samples=days.hourly(lows, _curve(lows, lows.values + USUAL_RANGE)))


def _paired(lows: Samples, highs: Samples) -> tuple[Samples, Floats]:
    """The lows that have a high for the same time and issue, and those highs."""
    low_keys, high_keys = (
        pd.MultiIndex.from_arrays([one.times] if one.issued is None else [one.issued, one.times])
        for one in (lows, highs)
    )
    rows = high_keys.get_indexer(low_keys)
    return lows.where(rows >= 0), highs.values[rows[rows >= 0]]


def _curve(lows: Samples, highs: Floats, *, within_range: bool = False) -> Floats:
    """Days by hours. No day draws on the next, so the last is whole and stays the same when more follow."""
    ranges = highs - lows.values
    evenings = lows.values + _LEFT_AT_MIDNIGHT * ranges
    follows = np.append(False, (np.diff(lows.times) == DAY) & lows.same_issue)
    midnights = np.where(follows, np.roll(evenings, 1), evenings)
    if within_range:
        midnights = midnights.clip(lows.values, highs)
    return lows.values[:, None] + np.outer(ranges, _DAYTIME) + np.outer(midnights - lows.values, _NIGHT)
