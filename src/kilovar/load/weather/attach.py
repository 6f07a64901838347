"""Gives each series its weather. Series that share a grid and their weather share the work and the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.execution.store import TemporaryStore
from kilovar.io.sources import listed
from kilovar.io.times import DAY, HOUR
from kilovar.load.grid import Grid, in_micros, micros
from kilovar.load.options import ReadOptions
from kilovar.load.series import WEATHER_UNITS, Finding, LoadSeries
from kilovar.load.weather.resampling import (
    LONGEST_BRIDGE,
    Intervals,
    Runs,
    WeatherForecasts,
    end_of,
    filled_from,
    observed_on,
    spread_daily,
    station_mean,
)
from kilovar.load.weather.samples import Column, Samples, as_stamps
from kilovar.load.weather.sources import Location, OwnWeather, Source, Sources
from kilovar.load.weather.stations import station_named, with_stations
from kilovar.load.wording import counted, duration_text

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


def describe_source(title: str, columns: Sequence[Column], step: pd.Timedelta) -> list[str]:
    """`step` is the load's."""
    if not columns:
        return []
    kinds = [_describe_kind(kind, columns) for kind in WEATHER_UNITS]
    notes = [f"Weather from {title}: {', '.join(filter(None, kinds))}."]
    for own in sorted({column.samples.step for column in columns} - {in_micros(step)}):
        verb = "interpolated to" if own > in_micros(step) else "averaged over"
        apart = duration_text(pd.Timedelta(microseconds=own))
        notes.append(f"Weather values {apart} apart are {verb} the load's step.")
    if any(_has_short_gaps(column) for column in columns):
        notes.append(f"Gaps in the weather of up to {LONGEST_BRIDGE // HOUR} hours are interpolated.")
    if issues := [column.samples.issued for column in columns if column.samples.issued is not None]:
        count = max(int(np.count_nonzero(np.diff(issued))) + 1 for issued in issues)
        notes.append(
            f"There {'is' if count == 1 else 'are'} {counted(count, 'weather forecast')} in {title}. "
            "Each origin sees only those already issued."
        )
    return notes


def describe_precedence(titles: Sequence[str]) -> list[str]:
    """From the sources that share a kind of weather, the strongest first."""
    if len(titles) < 2:
        return []
    return [f"Where sources of weather overlap, the first of these wins: {listed(titles, 6)}."]


def describe_bias(own: Layer, fetched: Layer) -> list[str]:
    """A large difference may be that of a wrong place."""
    if "temperature" not in own or "temperature" not in fetched:
        return []
    differences = fetched["temperature"][""] - np.array(list(own["temperature"].values()))
    shared = differences[~np.isnan(differences)]
    if not len(shared) or abs(bias := float(shared.mean())) < 1:
        return []
    return [
        f"Open-Meteo runs {abs(bias):.1f} °C {'warmer' if bias > 0 else 'colder'} than your own "
        "temperatures, and is shifted to match where it fills in. Check --location."
    ]


def _describe_kind(kind: str, columns: Sequence[Column]) -> str:
    own = [column for column in columns if column.name.kind == kind]
    if not own:
        return ""
    stations = list(dict.fromkeys(column.station for column in own))
    headers = list(dict.fromkeys(column.header for column in own))
    source = f" (from {listed(headers, 3)})" if headers != [kind] else ""
    if len(stations) > 1:
        source = f" (at {len(stations)} stations: {listed(stations, 3)})"
    return f"{kind} in {WEATHER_UNITS[kind]}{source}"


def _has_short_gaps(column: Column) -> bool:
    spacings = np.diff(column.samples.times)
    return bool(((spacings > 1.5 * column.samples.step) & (spacings <= LONGEST_BRIDGE)).any())


#: Weather further than this from the load has a mistyped year, and would make a grid that fills the memory.
_EARLIEST, _LATEST = 100 * 366 * DAY, 25 * 366 * DAY


@dataclass(frozen=True)
class _Shared:
    """The weather of all series with the same grid, the same place and the same weather in their rows."""

    merged: Merged
    findings: tuple[Finding, ...]


class Attacher:
    """Takes the series one by one, so that none has to stay in memory while the rest are read."""

    def __init__(self, held: int) -> None:
        """So many series, and so many series' weather, stay in memory. The rest go to disk."""
        self._series: TemporaryStore[LoadSeries] = TemporaryStore(held=held)
        self._shared: TemporaryStore[_Shared] = TemporaryStore(held=held)
        self._own = OwnWeather(held)
        #: For each series, its grid and the key of its own weather; and by that key, the ends of its index.
        self._members: dict[str, tuple[Grid, str]] = {}
        self._ends: dict[str, pd.Index] = {}
        self._spans: list[tuple[pd.Timestamp, pd.Timestamp]] = []

    def add(self, one: LoadSeries) -> None:
        # Up to an hour, one stamp settles the grid, which spares a pass over every series.
        is_fine = in_micros(one.step) <= HOUR
        grid = Grid.through(pd.DatetimeIndex(one.load.index[:1]), one.step) if is_fine else one.grid
        key = self._own.add(one.weather)
        self._members[one.name], self._ends[key] = (grid, key), one.weather.index[[0, -1]]
        self._spans.append((one.load.index[0], one.load.index[-1] + one.step))
        nothing = pd.DataFrame()
        self._series.add(
            one.name, replace(one, weather=nothing, known=nothing if one.known.empty else one.known)
        )

    def attach(
        self,
        options: ReadOptions,
        notes: list[str],
        years: int,
        places: Mapping[str, Location | None],
        stations: Mapping[str, str],
    ) -> Mapping[str, LoadSeries]:
        """The series with their raw weather in Kilovar's names and units, merged with any other weather.

        Weather files win over the load file's columns, and a place's weather fills what is left. It is
        fetched for the load's whole history, and for at least `years`.
        """
        found: list[str] = []
        starts, ends = zip(*self._spans, strict=True)
        sources = Sources(self._own, min(starts), max(ends), options, found)
        groups: dict[Location | None, dict[Grid, dict[str, list[str]]]] = {}
        for name, (grid, key) in self._members.items():
            groups.setdefault(places.get(name), {}).setdefault(grid, {}).setdefault(key, []).append(name)
        links: dict[str, _Link] = {}
        issued: dict[Grid, WeatherForecasts | None] = {}
        for place, grids in groups.items():
            fetched = None if place is None else sources.fetch(place, years)
            for grid, sharing in grids.items():
                for key, shared, forecasts in self._on_grid(grid, list(sharing), sources, fetched, found):
                    number, forecasts = str(len(self._shared)), issued.setdefault(grid, forecasts)
                    self._shared.add(number, shared)
                    for name in sharing[key]:
                        station = station_named(name, stations.get(name), shared.merged.stations, found)
                        links[name] = _Link(number, forecasts, station)
        notes += dict.fromkeys(found)
        return _Attached(self._series, self._shared, links)

    def _on_grid(
        self, grid: Grid, keys: list[str], sources: Sources, fetched: Source | None, notes: list[str]
    ) -> Iterator[tuple[str, _Shared, WeatherForecasts | None]]:
        outside = [*sources.files, *filter(None, [fetched])]
        sample = [sources.sample[key] for key in keys if key in sources.sample] or [sources.own(keys[0])]
        spread = {source: _spread(grid, source, notes) for source in (*sample, *outside)}
        named = named_stations(list(spread.values()))
        columns = {source: with_lone_columns_unnamed(one, named) for source, one in spread.items()}
        filed = [column for source in sources.files for column in columns[source]]
        forecasts = gather_forecasts(filed, grid)
        findings = tuple(finding for source in outside for finding in source.findings)

        common, from_files, from_forecasts, from_place = None, {}, {}, {}
        if outside:
            every_column = [column for group in columns.values() for column in group]
            common = _covering(grid, [self._ends[key] for key in keys], every_column, notes)
            from_files = observed_layer(filed, common, forecasts)
            from_forecasts = forecast_layer(forecasts, common)
            from_place = observed_layer(columns[fetched], common, None) if fetched else {}

        bare = None
        for key in keys:
            own = sources.own(key)
            if bare and own.is_empty:
                yield key, bare, forecasts
                continue
            rows = columns.get(own) or with_lone_columns_unnamed(_spread(grid, own, notes), named)
            intervals = common or _covering(grid, [self._ends[key]], rows, notes)
            from_rows = observed_layer(rows, intervals, forecasts)
            merged = merge([from_files, from_rows], from_forecasts, from_place, intervals)
            notes += describe_bias(from_rows | from_files, from_place)
            notes += describe_precedence(_rivals([*sources.files, own, *filter(None, [fetched])]))
            shared = _Shared(merged, (*own.findings, *findings))
            bare = shared if outside and own.is_empty else bare
            yield key, shared, forecasts


class _Link(NamedTuple):
    shared: str
    forecasts: WeatherForecasts | None
    station: str | None


@dataclass(frozen=True, eq=False)
class _Attached(Mapping[str, LoadSeries]):
    """Each series is joined to its weather when it is asked for."""

    _series: TemporaryStore[LoadSeries]
    _shared: TemporaryStore[_Shared]
    _links: dict[str, _Link]

    def __getitem__(self, name: str) -> LoadSeries:
        one, link = self._series[name], self._links[name]
        shared = self._shared[link.shared]
        stamps = shared.merged.weather.index
        one = replace(
            one,
            weather=shared.merged.weather,
            stations=shared.merged.stations,
            known=pd.DataFrame(index=stamps) if one.known.empty else one.known.reindex(stamps),
            forecasts=link.forecasts,
            findings=(*one.findings, *shared.findings),
        )
        if link.station is None:
            return one
        # Without other stations, nothing later chooses among them.
        return replace(with_stations(one, [link.station]), stations=pd.DataFrame(index=stamps))

    def __contains__(self, name: object) -> bool:
        return name in self._links

    def __iter__(self) -> Iterator[str]:
        return iter(self._series)

    def __len__(self) -> int:
        return len(self._series)

    def __repr__(self) -> str:
        return repr(self._series)


def _spread(grid: Grid, source: Source, notes: list[str]) -> list[Column]:
    columns = [one.centred(grid.step) for one in spread_daily(source.table, grid, notes)]
    notes += describe_source(source.table.title, columns, grid.step)
    return columns


def _covering(
    grid: Grid, indexes: Sequence[pd.Index], columns: Sequence[Column], notes: list[str]
) -> Intervals:
    """The stamps of the grid from the earliest row or value to the latest."""
    first = min(int(micros(pd.DatetimeIndex(index[:1]))[0]) for index in indexes)
    last = max(int(micros(pd.DatetimeIndex(index[-1:]))[0]) for index in indexes)
    start, end = first, last + 1
    for column in columns:
        times = column.samples.times
        samples = column.samples.where((times > first - _EARLIEST) & (times < last + _LATEST))
        if len(samples) < len(times):
            notes.append("Weather from over 100 years before the load, or 25 years after it, is left out.")
        if len(samples):
            start, end = min(start, int(samples.times.min())), max(end, end_of(samples))
    if len(indexes) == 1 and start == first and end <= last + min(in_micros(grid.step), 23 * HOUR):
        end = last + 1
    edges = as_stamps(np.array([start, end]), grid.zone)
    return Intervals(grid.between(edges[0], edges[1]), grid)


def _rivals(sources: Sequence[Source]) -> list[str]:
    """The titles of the sources that observe a kind of weather that another does too."""
    kinds = [{one.name.kind for one in source.table.columns if not one.is_forecast} for source in sources]
    return [
        source.table.title
        for source, own in zip(sources, kinds, strict=True)
        if sum(bool(own & other) for other in kinds) > 1
    ]
