"""Gathers the weather of the load file, of weather files and of a location, in Kilovar's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import pandas as pd

from kilovar.errors import InputError
from kilovar.io.tables import listed
from kilovar.load.findings import Finding
from kilovar.load.grid import DAY
from kilovar.load.options import ReadOptions
from kilovar.load.series import LoadSeries
from kilovar.load.weather.cleaning import clean_table
from kilovar.load.weather.layouts import columns_on_rows
from kilovar.load.weather.names import CELSIUS
from kilovar.load.weather.samples import WeatherTable, as_stamps
from kilovar.load.weather.temperature_units import parse_temperature_unit, unstated_units

#: Weather is fetched for this long before the first reading, and after the last: as far as forecasts reach.
_FETCHED_BEFORE, _FETCHED_AFTER = 7 * DAY, 80 * DAY
#: A weather file that only adds to other weather may lie this far outside the load, as tomorrow's does.
_ADJOINING = 16 * DAY


@dataclass(frozen=True, eq=False)
class Source:
    table: WeatherTable
    findings: tuple[Finding, ...]

    @property
    def is_empty(self) -> bool:
        return not self.table.columns and not self.findings


@dataclass(frozen=True)
class Sources:
    #: The load file's weather, for each series. Series with the same weather share one object.
    own: dict[str, Source]
    #: The last given comes first, since it wins.
    files: list[Source]
    fetched: Source | None


def gather_sources(
    series: dict[str, LoadSeries], options: ReadOptions, notes: list[str], weather_years: int
) -> Sources:
    named_unit = parse_temperature_unit(options.temperature_unit)
    start = min(one.load.index[0] for one in series.values())
    end = max(one.load.index[-1] + one.step for one in series.values())
    zone: tzinfo | None = start.tz
    frames, numbers = _distinct([one.weather for one in series.values()])
    own = [WeatherTable("the load file", tuple(columns_on_rows(frame)), zone) for frame in frames]
    files = []
    if options.weather is not None:
        # Imported here because the reader, which it uses, needs this package to tell weather from load.
        from kilovar.load.weather.files import read_weather_files

        files = read_weather_files(options, zone, notes)
        has_history = options.location is not None or any(table.columns for table in own)
        _check_overlap(files, start, end, has_history)
    own_unit, *file_units = unstated_units([own, *([table] for table in files)], named_unit, notes)
    cleaned = [Source(*clean_table(table, own_unit, zone, notes)) for table in own]
    earliest = min(start, end - weather_years * 365.25 * DAY)
    return Sources(
        {name: cleaned[number] for name, number in zip(series, numbers, strict=True)},
        [Source(*clean_table(*pair, zone, notes)) for pair in zip(files, file_units, strict=True)][::-1],
        None if options.location is None else _fetch(options.location, earliest, end, notes),
    )


def _distinct(frames: Sequence[pd.DataFrame]) -> tuple[list[pd.DataFrame], list[int]]:
    """The different frames, and which of them each frame is."""
    distinct: list[pd.DataFrame] = []
    by_identity: dict[int, int] = {}
    by_sample: dict[object, list[int]] = {}
    for frame in frames:
        if id(frame) not in by_identity:
            sample = frame.to_numpy(float)[:: len(frame) // 64 + 1].tobytes()
            alike = by_sample.setdefault((len(frame), frame.index[0], sample), [])
            number = next((number for number in alike if distinct[number].equals(frame)), len(distinct))
            if number == len(distinct):
                alike.append(number)
                distinct.append(frame)
            by_identity[id(frame)] = number
    return distinct, [by_identity[id(frame)] for frame in frames]


def _check_overlap(
    files: list[WeatherTable], start: pd.Timestamp, end: pd.Timestamp, has_history: bool
) -> None:
    stamps = [as_stamps(column.samples.times, start.tz) for table in files for column in table.columns]
    low, high = (start - _ADJOINING, end + _ADJOINING) if has_history else (start - DAY, end)
    if stamps and not any(((times >= low) & (times < high)).any() for times in stamps):
        first, last = min(times.min() for times in stamps), max(times.max() for times in stamps)
        raise InputError(
            f"{listed([table.title for table in files], 3)}: the weather runs from {first:%Y-%m-%d} to "
            f"{last:%Y-%m-%d}, and has nothing beside the load, from {start:%Y-%m-%d} to {end:%Y-%m-%d}. "
            "Give --weather for the load's history too."
        )


def _fetch(
    location: str | tuple[float, float], start: pd.Timestamp, end: pd.Timestamp, notes: list[str]
) -> Source:
    from kilovar.load.weather.open_meteo import fetch_weather, parse_location  # httpx is slow to import

    place = parse_location(location)
    if start.tz is None:
        raise InputError(
            "--location needs the load's zone, to join its weather by instant. Name it, for example "
            "--timezone Europe/London."
        )
    table = fetch_weather(place, start - _FETCHED_BEFORE, end + _FETCHED_AFTER, notes)
    return Source(*clean_table(table, CELSIUS, start.tz, notes=[]))
