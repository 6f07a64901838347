"""Merges the weather of several sources on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.io.durations import HOUR
from kilovar.load.grid import Grid
from kilovar.load.series import WEATHER_UNITS
from kilovar.load.weather.averaging import filled_from, station_mean
from kilovar.load.weather.forecasts import WeatherForecasts
from kilovar.load.weather.runs import LONGEST_BRIDGE, Intervals, Runs, observed_on
from kilovar.load.weather.samples import Column, Samples

#: Values on a grid, by kind of weather and then by station. The empty name is for no station in particular.
Layer = dict[str, dict[str, Floats]]


@dataclass(frozen=True)
class Merged:
    weather: pd.DataFrame
    stations: pd.DataFrame


def named_stations(sources: Sequence[Sequence[Column]]) -> set[tuple[str, str]]:
    """The kinds and names of the stations that some source lists beside another."""
    named = set()
    for columns in sources:
        places = {(column.name.kind, column.station) for column in columns}
        kinds = [kind for kind, _ in places]
        named |= {place for place in places if kinds.count(place[0]) > 1}
        named |= {(column.name.kind, column.station) for column in columns if column.is_named}
    return named


def with_lone_columns_unnamed(columns: Sequence[Column], named: set[tuple[str, str]]) -> list[Column]:
    """A source's only temperature, say, is the same thing as another's, whatever each is called."""
    return [one if (one.name.kind, one.station) in named else replace(one, station="") for one in columns]


def gather_forecasts(columns: Sequence[Column], grid: Grid) -> WeatherForecasts | None:
    """Of columns with the same issue, the first wins."""
    parts: dict[str, dict[str, list[Samples]]] = {}
    for column in columns:
        if column.is_forecast:
            parts.setdefault(column.name.kind, {}).setdefault(column.station, []).insert(0, column.samples)
    runs = {
        kind: {station: Runs.of(samples, kind, grid) for station, samples in parts[kind].items()}
        for kind in WEATHER_UNITS
        if kind in parts
    }
    return WeatherForecasts(grid, runs) if runs else None


def observed_layer(
    columns: Sequence[Column], intervals: Intervals, forecasts: WeatherForecasts | None
) -> Layer:
    """Of columns that overlap, the first wins."""
    layers = []
    for column in columns:
        if not column.is_forecast:
            kind = column.name.kind
            # Beside issued forecasts, a long bridge would carry observations back to before an origin.
            bridge = 2 * HOUR if forecasts and kind in forecasts.kinds else LONGEST_BRIDGE
            layers.append({kind: {column.station: observed_on(intervals, column.samples, kind, bridge)}})
    return _stacked(layers)


def forecast_layer(forecasts: WeatherForecasts | None, intervals: Intervals) -> Layer:
    """At each stamp, the latest forecast issued by then."""
    return {
        kind: {station: runs.on(intervals) for station, runs in stations.items()}
        for kind, stations in (forecasts.runs if forecasts else {}).items()
    }


def merge(observed: Sequence[Layer], forecast: Layer, fetched: Layer, intervals: Intervals) -> Merged:
    """Observations win, in their order; then forecasts; then what was fetched."""
    layer, step = _stacked(observed), intervals.grid.step
    weather, temperatures = {}, {}
    for kind in WEATHER_UNITS:
        seen, expected = dict(layer.get(kind, {})), dict(forecast.get(kind, {}))
        seen_anywhere, expected_anywhere = seen.pop("", None), expected.pop("", None)
        stations = {name: _first_of([values, expected.get(name)]) for name, values in seen.items()}
        if not seen and seen_anywhere is None:
            stations = expected
        seen_mean, expected_mean = (
            station_mean(list(group.values()), kind, step) if group else None
            for group in (stations, expected)
        )
        choices = [seen_mean, seen_anywhere, expected_mean, expected_anywhere, fetched.get(kind, {}).get("")]
        if any(values is not None and not np.isnan(values).all() for values in choices):
            *own, from_place = choices
            if kind == "temperature" and from_place is not None and any(one is not None for one in own):
                # A model that learns from one thermometer is misled by another that reads differently.
                choices = [filled_from(_first_of(own), from_place, step)]
            weather[kind] = _first_of(choices)
            if kind == "temperature" and len(stations) > 1:
                temperatures = stations
    return Merged(pd.DataFrame(weather, intervals.stamps), pd.DataFrame(temperatures, intervals.stamps))


def _stacked(layers: Sequence[Layer]) -> Layer:
    stacked: Layer = {}
    for layer in layers:
        for kind, stations in layer.items():
            held = stacked.setdefault(kind, {})
            for station, values in stations.items():
                held[station] = _first_of([held.get(station), values])
    return stacked


def _first_of(choices: Sequence[Floats | None]) -> Floats:
    """At each stamp, the first value there is."""
    first, *others = (values for values in choices if values is not None)
    for values in others:
        first = np.where(np.isnan(first), values, first)
    return first
