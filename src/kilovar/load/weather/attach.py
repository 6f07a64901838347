"""Gives each series its weather. Series that share a grid and their weather share the work and the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.load.grid import HOUR, Grid, in_micros, micros
from kilovar.load.options import ReadOptions
from kilovar.load.series import LoadSeries
from kilovar.load.weather.daily import spread_daily
from kilovar.load.weather.describing import describe_bias, describe_precedence, describe_source
from kilovar.load.weather.merging import (
    forecast_layer,
    gather_forecasts,
    merge,
    named_stations,
    observed_layer,
    with_lone_columns_unnamed,
)
from kilovar.load.weather.runs import Intervals, end_of
from kilovar.load.weather.samples import DAY, Column, as_stamps
from kilovar.load.weather.sources import Source, Sources, gather_sources

#: Weather further than this from the load has a mistyped year, and would make a grid that fills the memory.
_EARLIEST, _LATEST = 100 * 366 * DAY, 25 * 366 * DAY


def attach_weather(
    series: dict[str, LoadSeries], options: ReadOptions, notes: list[str], weather_years: int = 0
) -> dict[str, LoadSeries]:
    """The series with their raw weather columns in Kilovar's names and units, merged with any other weather.

    Weather files win over the load file's columns, and a location's weather fills what is left. It is
    fetched for the load's whole history, and for at least `weather_years`.
    """
    if not series:
        return series
    found: list[str] = []
    sources = gather_sources(series, options, found, weather_years)
    groups: dict[Grid, dict[str, LoadSeries]] = {}
    for name, one in series.items():
        # Up to an hour, one stamp settles the grid, which spares a pass over every series.
        grid = one.grid if one.step > HOUR else Grid.through(pd.DatetimeIndex(one.load.index[:1]), one.step)
        groups.setdefault(grid, {})[name] = one
    attached: dict[str, LoadSeries] = {}
    for grid, members in groups.items():
        attached |= _attach_on_grid(grid, members, sources, found)
    notes += dict.fromkeys(found)
    return {name: attached[name] for name in series}


def _attach_on_grid(
    grid: Grid, series: dict[str, LoadSeries], sources: Sources, notes: list[str]
) -> dict[str, LoadSeries]:
    sharing: dict[Source, list[str]] = {}
    outside = [*sources.files, *filter(None, [sources.fetched])]
    bare = next((own for own in sources.own.values() if own.is_empty), None) if outside else None
    for name in series:
        own = sources.own[name]
        sharing.setdefault(bare if bare and own.is_empty else own, []).append(name)
    columns = _columns(grid, [*sharing, *outside], notes)
    filed = [column for source in sources.files for column in columns[source]]
    forecasts = gather_forecasts(filed, grid)
    findings = tuple(finding for source in outside for finding in source.findings)

    common, from_files, from_forecasts, fetched = None, {}, {}, {}
    if outside:
        every_column = [column for group in columns.values() for column in group]
        common = _covering(grid, [one.weather.index for one in series.values()], every_column, notes)
        from_files = observed_layer(filed, common, forecasts)
        from_forecasts = forecast_layer(forecasts, common)
        fetched = observed_layer(columns[sources.fetched], common, None) if sources.fetched else {}

    attached = {}
    for own, names in sharing.items():
        intervals = common or _covering(grid, [series[names[0]].weather.index], columns[own], notes)
        from_rows = observed_layer(columns[own], intervals, forecasts)
        merged = merge([from_files, from_rows], from_forecasts, fetched, intervals)
        notes += describe_bias(from_rows | from_files, fetched)
        notes += describe_precedence(_rivals([*sources.files, own, *filter(None, [sources.fetched])]))
        known = _on_index([series[name].known for name in names], intervals.stamps)
        for name, known_ahead in zip(names, known, strict=True):
            attached[name] = replace(
                series[name],
                weather=merged.weather,
                stations=merged.stations,
                known=known_ahead,
                forecasts=forecasts,
                findings=(*series[name].findings, *own.findings, *findings),
            )
    return attached


def _columns(grid: Grid, sources: Sequence[Source], notes: list[str]) -> dict[Source, list[Column]]:
    spread = {}
    for source in sources:
        spread[source] = [one.centred(grid.step) for one in spread_daily(source.table, grid, notes)]
        notes += describe_source(source.table.title, spread[source], grid.step)
    named = named_stations(list(spread.values()))
    return {source: with_lone_columns_unnamed(columns, named) for source, columns in spread.items()}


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
    if len(indexes) == 1 and start == first and end <= last + min(in_micros(grid.step), 23 * in_micros(HOUR)):
        return Intervals(pd.DatetimeIndex(indexes[0]), grid)
    edges = as_stamps(np.array([start, end]), grid.zone)
    return Intervals(grid.between(edges[0], edges[1]), grid)


def _on_index(frames: Sequence[pd.DataFrame], stamps: pd.DatetimeIndex) -> list[pd.DataFrame]:
    nothing, moved = pd.DataFrame(index=stamps), dict[int, pd.DataFrame]()
    for frame in frames:
        if id(frame) not in moved:
            moved[id(frame)] = nothing if frame.columns.empty else frame.reindex(stamps)
    return [moved[id(frame)] for frame in frames]


def _rivals(sources: Sequence[Source]) -> list[str]:
    """The titles of the sources that observe a kind of weather that another does too."""
    kinds = [{one.name.kind for one in source.table.columns if not one.is_forecast} for source in sources]
    return [
        source.table.title
        for source, own in zip(sources, kinds, strict=True)
        if sum(bool(own & other) for other in kinds) > 1
    ]
