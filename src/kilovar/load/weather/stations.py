"""Chooses the weather stations that best explain a load.

After Hong, Wang and White, "Weather station selection for electric load forecasting" (2015): rank the
stations by how well each fits alone, then try the mean of the best one, the best two, and so on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import words
from kilovar.io.times import DAY, HOUR
from kilovar.load.grid import micros, wall_clock
from kilovar.load.series import LoadSeries
from kilovar.load.weather.resampling import filled_from, station_mean
from kilovar.notes import Note, Severity

#: With fewer days of load beside the weather, the choice would be luck.
_ENOUGH_DAYS = 56
#: Each such part of the day has its own regression, on means: that is what makes this fast.
_BLOCK = 4 * HOUR
_BLOCKS = DAY // _BLOCK
#: A station must cover this share of what the fullest one covers. Its gaps borrow the others' skill.
_ENOUGH_COVER = 0.7
#: Of means that fit this nearly as well as the best, the one of most stations is the sturdiest.
_AS_GOOD = 1.001


def choose_stations(load: pd.Series, stations: pd.DataFrame) -> tuple[str, ...]:
    """The stations to average, best first. All of them, if the load is too short or too flat to tell."""
    names = tuple(str(name) for name in stations.columns)
    readings = load.dropna()
    if len(names) < 2 or len(readings) < _ENOUGH_DAYS:
        return names
    beside = stations.reindex(readings.index).to_numpy(dtype=float).T
    cover = np.count_nonzero(~np.isnan(beside), axis=1)
    candidates = np.flatnonzero(cover >= _ENOUGH_COVER * cover.max())
    blocks, means = _block_means(pd.DatetimeIndex(readings.index), [readings.to_numpy(), *beside[candidates]])
    step = pd.Timedelta(microseconds=_BLOCK)
    overall = station_mean(list(means[1:]), "temperature", step)
    usable = ~np.isnan(overall)
    blocks, target = blocks[usable], means[0, usable]
    if len(np.unique(blocks // _BLOCKS)) < _ENOUGH_DAYS or not np.ptp(target):
        return names
    temperatures = np.array([filled_from(one, overall, step)[usable] for one in means[1:]])
    ranking = np.argsort(_squared_errors(blocks, target, temperatures), kind="stable")
    combined = np.cumsum(temperatures[ranking], axis=0) / np.arange(1, len(ranking) + 1)[:, None]
    errors = _squared_errors(blocks, target, combined)
    count = np.flatnonzero(errors <= _AS_GOOD * errors.min())[-1] + 1
    return tuple(names[number] for number in candidates[ranking[:count]])


def with_stations(series: LoadSeries, names: Sequence[str]) -> LoadSeries:
    """The series with the temperature of these stations, and their forecasts if those are by station.

    Where none of them has a value, the series' temperature fills in, shifted to their recent level.
    """
    if not names or any(name not in series.stations for name in names):
        raise InputError("weather.name_stations", stations=tuple(series.stations))
    if set(names) == set(series.stations):
        return series
    chosen = [values.to_numpy() for name, values in series.stations.items() if name in names]
    mean = station_mean(chosen, "temperature", series.step)
    temperature = filled_from(mean, series.weather["temperature"].to_numpy(), series.step)
    forecasts = series.forecasts and series.forecasts.of_stations(names)
    return replace(series, weather=series.weather.assign(temperature=temperature), forecasts=forecasts)


def station_named(series: str, wanted: str | None, stations: pd.DataFrame, notes: list[Note]) -> str | None:
    """The station that a fleet table means, by its whole name or by the end of it: `2` for `temp_2`."""
    if wanted is None:
        return None
    names, said = [str(name) for name in stations.columns], words(wanted)
    if not names:
        notes.append(Note("weather.stations_unused", Severity.CAUTION, option="weather"))
        return None
    found = [name for name in names if words(name) == said]
    found = found or [n for n in names if words(n).endswith(f" {said}") or said.endswith(f" {words(n)}")]
    if len(found) != 1:
        raise InputError(
            "weather.unknown_station",
            option="fleet",
            name=series,
            station=wanted,
            stations=tuple(found or names),
        )
    notes.append(Note("weather.stations_of_fleet"))
    return found[0]


def _block_means(stamps: pd.DatetimeIndex, rows: list[Floats]) -> tuple[Integers, Floats]:
    """The blocks of the local clock that have stamps, and each row's mean in them. A gap spoils its block."""
    blocks = micros(wall_clock(stamps)) // _BLOCK
    firsts = np.flatnonzero(np.diff(blocks, prepend=blocks[0] - 1))
    counts = np.diff(firsts, append=len(blocks))
    return blocks[firsts], np.array([np.add.reduceat(row, firsts) / counts for row in rows])


def _squared_errors(blocks: Integers, load: Floats, temperatures: Floats) -> Floats:
    """For each row of temperatures, the error of a regression on it and on the calendar.

    Each has as many terms, so their errors compare fairly without holding any days out.
    """
    now = (temperatures - temperatures.mean()) / 10
    # Buildings lag the weather, so the mean of the last day counts too.
    ends, day_ago = np.arange(1, len(blocks) + 1), np.searchsorted(blocks, blocks - _BLOCKS)
    sums = np.pad(np.cumsum(now, axis=1), ((0, 0), (1, 0)))
    lately = (sums[:, ends] - sums[:, day_ago]) / np.maximum(ends - day_ago, 1)
    errors = np.zeros(len(temperatures))
    for part in np.unique(blocks % _BLOCKS):
        rows = np.flatnonzero(blocks % _BLOCKS == part)
        basis = _calendar_basis(blocks[rows] // _BLOCKS)
        target = load[rows] - basis @ (basis.T @ load[rows])
        first, second = now[:, rows], lately[:, rows]
        square = first * first
        terms = np.stack([first, square, square * first, square * square, second, second * second], axis=1)
        explained = (terms.reshape(-1, len(rows)) @ basis).reshape(*terms.shape[:2], -1)
        gram = terms @ terms.mT - explained @ explained.mT + 1e-6 * len(rows) * np.eye(terms.shape[1])
        moments = terms @ target
        errors += target @ target - (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum(axis=1)
    return np.maximum(errors, 0)


def _calendar_basis(days: Integers) -> Floats:
    """Orthonormal columns that span weekdays, seasons and a trend that bends once a year."""
    years = (days - days[0]) / 365.25
    angles = 2 * np.pi * np.outer(years, [1, 2, 3])
    trends = np.maximum(years[:, None] - np.arange(max(round(years[-1]), 1)), 0)
    columns = np.column_stack([days[:, None] % 7 == np.arange(7), np.sin(angles), np.cos(angles), trends])
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    kept = sizes > 1e-9 * sizes[-1]
    return columns @ (directions[:, kept] / np.sqrt(sizes[kept]))
