"""Gathers weather from the load file's columns, from weather files and from a location."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.execution.store import TemporaryStore
from kilovar.io.times import DAY as DAY_US
from kilovar.load.grid import DAY, micros, wall_clock
from kilovar.load.reading.times import read_stamped
from kilovar.load.series import Finding
from kilovar.load.weather.cleaning import check_units, clean_table, unstated_units
from kilovar.load.weather.samples import (
    CELSIUS,
    FAHRENHEIT,
    KELVIN,
    LONGEST_STEP,
    Conversion,
    WeatherColumn,
    WeatherName,
    WeatherSamples,
    WeatherTable,
    as_stamps,
    as_station,
    parse_name,
    thinned,
    words,
)
from kilovar.notes import Note, Severity
from kilovar.options import ReadOptions
from kilovar.options.parsers import coordinates

_TEMPERATURE_UNITS = {"C": CELSIUS, "F": FAHRENHEIT, "K": KELVIN}
_ISSUE_NAMES = (
    *("issued_at", "issued", "issued_on", "issue", "published", "published_at", "created_at", "available_at"),
    *("as_of", "vintage", "model_run", "run", "init", "forecast_issued", "forecast_made", "made_at"),
    *(
        f"{event}_{moment}"
        for event in (
            *("issue", "issued", "forecast_issue", "publish", "publication", "run", "model_run", "base"),
            *("reference", "ref", "forecast_reference", "init", "initialization", "initialisation"),
        )
        for moment in ("time", "date", "datetime", "timestamp")
    ),
)
#: The names of a column that says when a forecast was issued.
_ISSUE_COLUMNS = tuple(
    spelling + suffix
    for name in _ISSUE_NAMES
    for spelling in {name, name.replace("_", "")}
    for suffix in ("", "_utc")
)
_STATION = re.compile(
    r"(weather )?(stations?|stn|site|city|town|location|place|zone|region|area|series|icao|estacion|stazione)"
    r" ?(id|name|code|no|number)?|name|id"
)

#: Files that share fewer days than this may be successive forecasts, and are not taken for stations.
_SHARED_DAYS = 60

Location = str | tuple[float, float]

#: Weather is fetched for this long before the first reading, and after the last: as far as forecasts reach.
_FETCHED_BEFORE, _FETCHED_AFTER = 7 * DAY, 80 * DAY
#: A weather file that only adds to other weather may lie this far outside the load, as tomorrow's does.
_ADJOINING = 16 * DAY
_SAMPLE = 50


@dataclass(frozen=True, eq=False)
class WeatherSource:
    """A table in Kilovar's units, and the impossible values that were dropped from it."""

    table: WeatherTable
    findings: tuple[Finding, ...]

    @property
    def is_empty(self) -> bool:
        return not self.table.columns and not self.findings


class OwnWeather:
    """The weather in the load file's rows. What several series have alike is kept once."""

    def __init__(self, held: int) -> None:
        self._frames: TemporaryStore[pd.DataFrame] = TemporaryStore(held=held)
        self._by_columns: dict[tuple[str, ...], list[str]] = {}

    def add(self, frame: pd.DataFrame) -> str:
        """Keep the frame, unless an equal one is kept already, and return its key."""
        columns = tuple(name for name, values in frame.items() if values.count())
        digest = hashlib.sha256(repr((columns, len(frame), frame.index[0], frame.index[-1])).encode())
        for name in columns:
            digest.update(np.ascontiguousarray(frame[name].to_numpy()).data)
        if (key := digest.hexdigest()) not in self._frames:
            self._frames.add(key, frame)
            self._by_columns.setdefault(tuple(map(str, columns)), []).append(key)
        return key

    def table(self, key: str) -> WeatherTable:
        frame = self._frames[key]
        return WeatherTable("the load file", tuple(_columns_on_rows(frame)), pd.DatetimeIndex(frame.index).tz)

    @property
    def sample(self) -> list[str]:
        """The keys of enough frames to judge the whole file by."""
        return [key for keys in self._by_columns.values() for key in keys[:: len(keys) // _SAMPLE + 1]]


class WeatherSources:
    """Weather files are read once, and a temperature's unit is decided once, for all series."""

    def __init__(
        self, own: OwnWeather, start: pd.Timestamp, end: pd.Timestamp, options: ReadOptions, notes: list[Note]
    ) -> None:
        named_unit = _TEMPERATURE_UNITS.get(options.temperature_unit)
        self._own, self._start, self._end, self._notes = own, start, end, notes
        tables = {key: own.table(key) for key in own.sample}
        files = []
        if options.weather is not None:
            files = _read_files(options, start.tz, notes)
            has_history = options.location is not None or any(table.columns for table in tables.values())
            _check_overlap(files, start, end, has_history)
        groups = [list(tables.values()), *([table] for table in files)]
        self._unit, *file_units = unstated_units(groups, named_unit, _uses_fahrenheit(options), notes)
        self._check = partial(check_units, zone=start.tz, is_named=named_unit is not None)
        filed = list(zip(files, file_units, strict=True))
        # The first series stands for all beside the weather files, and each is checked by itself.
        self._check([*((table, self._unit) for table in list(tables.values())[:1]), *filed])
        self.sample = {key: self._own_cleaned(table) for key, table in tables.items()}
        #: The last given comes first, since it wins.
        self.files = [self._cleaned(*pair) for pair in filed][::-1]

    def _cleaned(self, table: WeatherTable, unit: Conversion) -> WeatherSource:
        return WeatherSource(*clean_table(table, unit, self._start.tz, self._notes))

    def _own_cleaned(self, table: WeatherTable) -> WeatherSource:
        self._check([(table, self._unit)])
        return self._cleaned(table, self._unit)

    def own(self, key: str) -> WeatherSource:
        return self.sample.get(key) or self._own_cleaned(self._own.table(key))

    def fetch(self, place: Location, years: int) -> WeatherSource:
        """The place's weather from Open-Meteo, for the load's whole history and for at least `years`."""
        return _fetch(place, min(self._start, self._end - years * 365.25 * DAY), self._end, self._notes)


def _uses_fahrenheit(options: ReadOptions) -> bool | None:
    """Whether the load's place has winters in °F, if that can be told. Canada's files come in both units."""
    if country := (options.country or "").strip().upper():
        return None if country in ("CA", "CAN") else country in ("US", "USA")
    return False if str(options.timezone).startswith(("Africa/", "Asia/", "Australia/", "Europe/")) else None


def _check_overlap(
    files: list[WeatherTable], start: pd.Timestamp, end: pd.Timestamp, has_history: bool
) -> None:
    stamps = [as_stamps(column.samples.times, start.tz) for table in files for column in table.columns]
    low, high = (start - _ADJOINING, end + _ADJOINING) if has_history else (start - DAY, end)
    if stamps and not any(((times >= low) & (times < high)).any() for times in stamps):
        first, last = min(times.min() for times in stamps), max(times.max() for times in stamps)
        raise InputError(
            "weather.no_overlap",
            option="weather",
            files=tuple(table.title for table in files),
            first=first.date(),
            last=last.date(),
            start=start.date(),
            end=end.date(),
        )


def _fetch(location: Location, start: pd.Timestamp, end: pd.Timestamp, notes: list[Note]) -> WeatherSource:
    from kilovar.load.weather.open_meteo import fetch_weather  # httpx is slow to import

    place = coordinates(location, "location")
    if start.tz is None:
        raise InputError("open_meteo.needs_zone", option="timezone")
    table = fetch_weather(place, start - _FETCHED_BEFORE, end + _FETCHED_AFTER, notes)
    return WeatherSource(*clean_table(table, CELSIUS, start.tz, notes=[]))


def _read_files(options: ReadOptions, zone: tzinfo | None, notes: list[Note]) -> list[WeatherTable]:
    """The weather files or frames, in the order given. `zone` is the load's."""
    given = options.weather
    sources = [given] if isinstance(given, str | PathLike | pd.DataFrame | pd.Series) else list(given or ())
    written_zone = _written_zone(options, zone)
    tables = []
    for number, source in enumerate(sources, start=1):
        title = "the weather frame" if len(sources) == 1 else f"weather frame {number}"
        title = Path(source).name if isinstance(source, str | PathLike) else title
        own_notes: list[Note] = []
        frame = read_stamped(
            source.to_frame(source.name or "temperature") if isinstance(source, pd.Series) else source,
            zone=zone,
            file_zone=written_zone,
            date_order=options.date_order,
            notes=own_notes,
            other_times=_ISSUE_COLUMNS,
        )
        times = [frame.index, *(frame[name].dt for name in frame.select_dtypes("datetimetz"))]
        if zone is None and any(getattr(one, "tz", None) for one in times):
            raise InputError("weather.zoned_file", option="timezone", file=title)
        if own_notes:
            severity = max(note.severity for note in own_notes)
            notes.append(Note("weather.reading", severity, file=title, notes=tuple(dict.fromkeys(own_notes))))
        tables.append(WeatherTable(title, tuple(_columns_in_file(frame, title, notes)), written_zone))
        if all(column.samples.step > LONGEST_STEP for column in tables[-1].columns):
            raise InputError("weather.too_coarse", option="weather", file=title)
        _note_night_warmth(tables[-1], zone, notes)
    if tables and written_zone:
        notes.append(Note("weather.zone", option="weather_timezone", zone=str(written_zone)))
    return _with_files_as_stations(tables, notes)


def _written_zone(options: ReadOptions, zone: tzinfo | None) -> tzinfo | None:
    if options.weather_timezone and zone is None:
        raise InputError("weather.zone_alone", option="timezone")
    if options.weather_timezone:
        return options.weather_timezone
    return options.file_timezone or zone


def _note_night_warmth(table: WeatherTable, zone: tzinfo | None, notes: list[Note]) -> None:
    if column := _temperature(table):
        samples = column.samples
        hour = _warmest_hour(as_stamps(samples.times[-5000:], zone), samples.values[-5000:])
        if hour is not None and not 11 <= hour <= 18.5:
            notes.append(
                Note(
                    "weather.warm_nights",
                    Severity.CAUTION,
                    option="weather_timezone",
                    file=table.title,
                    hour=round(hour) % 24,
                )
            )


def _with_files_as_stations(tables: list[WeatherTable], notes: list[Note]) -> list[WeatherTable]:
    """Files of one place each that run side by side are stations. Others are parts of one history."""
    lone = {
        number: column
        for number, table in enumerate(tables)
        if (column := _temperature(table))
        and len({one.station for one in table.columns if one.name.kind == "temperature"}) == 1
    }
    days = {number: np.unique(column.samples.times // DAY_US) for number, column in lone.items()}
    stations = [
        number
        for number in lone
        if any(
            len(np.intersect1d(days[number], theirs))
            >= max(_SHARED_DAYS, min(len(days[number]), len(theirs)) / 2)
            for other, theirs in days.items()
            if other != number
        )
    ]
    if not stations:
        return tables
    titles = [tables[number].title for number in stations]
    notes.append(Note("weather.files_as_stations", files=tuple(titles)))
    tables = list(tables)
    for number, title in zip(stations, titles, strict=True):
        name = Path(title).stem + (f" {number + 1}" if titles.count(title) > 1 else "")
        columns = tuple(replace(one, station=name, is_named=True) for one in tables[number].columns)
        tables[number] = replace(tables[number], columns=columns)
    return tables


def _temperature(table: WeatherTable) -> WeatherColumn | None:
    return next(
        (one for one in table.columns if one.name.kind == "temperature" and not one.is_forecast), None
    )


def _columns_on_rows(frame: pd.DataFrame) -> list[WeatherColumn]:
    """The weather that a load file has beside its readings."""
    times = micros(pd.DatetimeIndex(frame.index))
    columns = [
        WeatherColumn(str(header), name, "", WeatherSamples.of(times, values.to_numpy(dtype=float)))
        for header, values in frame.items()
        if (name := parse_name(str(header), in_weather_file=False))
    ]
    return _with_station_names([column for column in columns if len(column.samples)])


def _columns_in_file(frame: pd.DataFrame, title: str, notes: list[Note]) -> list[WeatherColumn]:
    """From a weather file's rows, which are indexed by instant."""
    issue = next((str(name) for name in frame if pd.api.types.is_datetime64_any_dtype(frame[name])), None)
    frame = _by_variable(frame)
    station = next((str(name) for name in frame if _STATION.fullmatch(words(str(name)))), None)
    if station and frame[station].nunique() > len(frame) / 2 and frame.index.is_unique:
        station = None  # it numbers the rows
    numeric = [str(name) for name in frame.select_dtypes("number") if name != station]
    names = _names(frame, [name for name in numeric if frame[name].notna().any()], title, notes)
    if unused := [name for name in frame if name not in (*names, issue, station)]:
        notes.append(
            Note(
                "weather.unknown_columns",
                Severity.CAUTION,
                effect=len(unused),
                file=title,
                columns=tuple(unused),
            )
        )
    issues = _issue_times(frame[issue], title, notes) if issue else None

    columns = []
    times = micros(pd.DatetimeIndex(frame.index))
    for label, rows, issued in _groups(frame, station, issues):
        found = []
        for header, name in names.items():
            kept = _without_repeats(frame[header], times, rows, issued, title, notes)
            samples = WeatherSamples.of(times[kept], frame[header].to_numpy(float)[kept], _of(issued, kept))
            found.append(WeatherColumn(header, name, "", samples))
        for one in _with_station_names(found):
            is_alone = len({other.name.place for other in found if other.name.kind == one.name.kind}) == 1
            place = label if label and is_alone else f"{label} {one.station}".strip()
            columns.append(replace(one, station=place))
    return [column for column in columns if len(column.samples)]


def _warmest_hour(stamps: pd.DatetimeIndex, values: Floats) -> float | None:
    """The local hour at which the daily cycle peaks. None for under two weeks, or a faint cycle."""
    wall = wall_clock(stamps)
    frame = pd.DataFrame({"value": values, "day": wall.normalize(), "hour": wall.hour}).dropna()
    if frame["day"].nunique() < 14 or frame["hour"].nunique() < 4:
        return None
    by_hour = (frame["value"] - frame.groupby("day")["value"].transform("median")).groupby(frame["hour"])
    cycle = by_hour.median()
    wave = np.mean((cycle - cycle.mean()).to_numpy() * np.exp(2j * np.pi * cycle.index.to_numpy() / 24))
    return float(np.angle(wave) * 12 / np.pi % 24) if abs(wave) > 0.2 else None


def _with_station_names(columns: list[WeatherColumn]) -> list[WeatherColumn]:
    """Columns of one kind and place share a name, and those called a forecast only fill the others' gaps."""
    ordered = sorted(columns, key=lambda column: "forecast" in words(column.header))
    names: dict[tuple[str, str], str] = {}
    for column in ordered:
        name = re.sub(r"\s*[(\[].*", "", column.header) or column.header
        if column.name.statistic in ("max", "min"):
            name = f"temperature {column.name.place}".strip()
        if any(kind == column.name.kind and name == taken for (kind, _), taken in names.items()):
            name = column.header
        names.setdefault((column.name.kind, column.name.place), name)
    return [replace(column, station=names[column.name.kind, column.name.place]) for column in ordered]


def _by_variable(frame: pd.DataFrame) -> pd.DataFrame:
    """Where one column names the kind of weather and another holds its value, a column for each kind."""
    value = next((name for name in frame if words(str(name)) == "value"), None)
    for name in frame.select_dtypes(["str", "object", "category"]) if value else ():
        labels = frame[name].dropna().unique()
        if len(labels) < 100 and any(parse_name(str(label), in_weather_file=True) for label in labels):
            spread = {str(label): frame[value].where(frame[name] == label).to_numpy() for label in labels}
            return frame.drop(columns=[name, value]).assign(**spread)
    return frame


def _names(frame: pd.DataFrame, headers: list[str], title: str, notes: list[Note]) -> dict[str, WeatherName]:
    names = {header: name for header in headers if (name := parse_name(header, in_weather_file=True))}
    # Beside a plain `temperature`, one with more words is likelier to be another quantity than a station.
    plain = {name.kind for name in names.values() if not name.place and not name.statistic}
    names = {
        header: name
        for header, name in names.items()
        if name.kind not in plain or not name.place or name.place.isdecimal()
    }
    if not any(name.kind == "temperature" for name in names.values()):
        stations = {
            header: name
            for header in headers
            if header not in names and (name := as_station(header)) and _could_be_temperature(frame[header])
        }
        if stations:
            notes.append(Note("weather.taken_as_temperatures", file=title, columns=tuple(stations)))
        names |= stations
    if not names:
        raise InputError("weather.none_found", option="weather", file=title, columns=tuple(frame))
    return names


def _could_be_temperature(column: pd.Series) -> bool:
    """By its range in any unit, and by being warmest in the day's second half, as humidity is not."""
    values = column.to_numpy(float)
    low, middle, high = np.quantile(thinned(values[~np.isnan(values)]), [0.25, 0.5, 0.75])
    if not (-50 < middle < 120 or 230 < middle < 320):
        return False
    if len(values) > 100 and (low == high or column.dropna().is_monotonic_increasing):
        return False
    hour = _warmest_hour(pd.DatetimeIndex(column.index[-5000:]), values[-5000:])
    return hour is None or 10 <= hour <= 23


def _issue_times(column: pd.Series, title: str, notes: list[Note]) -> pd.DatetimeIndex:
    issued = pd.DatetimeIndex(column)
    wall = wall_clock(issued.dropna())
    if words(str(column.name)).endswith(("date", " on")) and (wall == wall.normalize()).all():
        notes.append(Note("weather.issue_dates", file=title, column=column.name))
        return issued + DAY
    return issued


def _groups(
    frame: pd.DataFrame, station: str | None, issues: pd.DatetimeIndex | None
) -> Iterator[tuple[str, Integers, Integers | None]]:
    """For each station's observations, and its forecasts: its name, the rows in order, and any issues."""
    times = micros(pd.DatetimeIndex(frame.index))
    is_forecast = np.zeros(len(frame), bool) if issues is None else issues.notna()
    issued = np.zeros_like(times) if issues is None else micros(issues)
    numbers, labels = pd.factorize(frame[station].fillna("") if station else np.zeros(len(frame)))
    order = np.lexsort((times, issued, is_forecast, numbers))
    for rows in np.split(order, np.flatnonzero(np.diff((2 * numbers + is_forecast)[order])) + 1):
        label = str(labels[numbers[rows[0]]]).strip().removesuffix(".0") if station else ""
        yield label, rows, issued if is_forecast[rows[0]] else None


def _without_repeats(
    column: pd.Series, times: Integers, rows: Integers, issued: Integers | None, title: str, notes: list[Note]
) -> Integers:
    """Of the rows that have a value, the last for each time and issue."""
    values = column.to_numpy(float)
    rows = rows[~np.isnan(values[rows])]
    repeats = np.diff(times[rows]) == 0
    if issued is not None:
        repeats &= np.diff(issued[rows]) == 0
    conflicts = np.flatnonzero(repeats & (np.diff(values[rows]) != 0))
    if len(conflicts) > len(rows) / 5:
        first = column.index[rows[conflicts[0]]]
        raise InputError(
            "weather.many_conflicts",
            option="weather",
            file=title,
            column=column.name,
            first=first,
            others=len(conflicts) - 1,
        )
    if len(conflicts):
        notes.append(Note("weather.conflicts", Severity.CAUTION, file=title))
    return rows[np.append(~repeats, True)] if len(rows) else rows


def _of(issued: Integers | None, rows: Integers) -> Integers | None:
    return None if issued is None else issued[rows]
