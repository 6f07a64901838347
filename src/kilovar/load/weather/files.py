"""Reads the files or frames given with `--weather`."""

from dataclasses import replace
from datetime import tzinfo
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.io.durations import DAY as DAY_US
from kilovar.io.tables import listed
from kilovar.io.zones import named_zone
from kilovar.load.options import ReadOptions
from kilovar.load.stamped import read_stamped
from kilovar.load.weather.layouts import ISSUE_COLUMNS, columns_in_file, warmest_hour
from kilovar.load.weather.samples import LONGEST_STEP, Column, WeatherTable, as_stamps

#: Files that share fewer days than this may be successive forecasts, and are not taken for stations.
_SHARED_DAYS = 60
_NAME_THE_ZONE = "Name the load's zone, for example --timezone Europe/London."


def read_weather_files(options: ReadOptions, zone: tzinfo | None, notes: list[str]) -> list[WeatherTable]:
    """In the order given. `zone` is the load's."""
    given = options.weather
    sources = [given] if isinstance(given, str | PathLike | pd.DataFrame | pd.Series) else list(given or ())
    written_zone = _written_zone(options, zone)
    tables = []
    for number, source in enumerate(sources, start=1):
        title = "the weather frame" if len(sources) == 1 else f"weather frame {number}"
        title = Path(source).name if isinstance(source, str | PathLike) else title
        own_notes: list[str] = []
        frame = read_stamped(
            source.to_frame(source.name or "temperature") if isinstance(source, pd.Series) else source,
            zone=zone,
            file_zone=written_zone,
            date_order=options.date_order,
            notes=own_notes,
            other_times=ISSUE_COLUMNS,
        )
        times = [frame.index, *(frame[name].dt for name in frame.select_dtypes("datetimetz"))]
        if zone is None and any(getattr(one, "tz", None) for one in times):
            raise InputError(f"{title}: its times have a zone, and the load's have none. {_NAME_THE_ZONE}")
        notes += [f"{title}: {note}" for note in own_notes]
        tables.append(WeatherTable(title, tuple(columns_in_file(frame, title, notes)), written_zone))
        if all(column.samples.step > LONGEST_STEP for column in tables[-1].columns):
            raise InputError(f"{title} has less than one value a day. Give daily or finer weather.")
        _note_night_warmth(tables[-1], zone, notes)
    if tables and written_zone:
        notes.append(f"Weather stamps that state no zone are read as {written_zone} (--weather-timezone).")
    return _with_files_as_stations(tables, notes)


def _written_zone(options: ReadOptions, zone: tzinfo | None) -> tzinfo | None:
    if options.weather_timezone and zone is None:
        raise InputError(f"--weather-timezone needs to know the load's zone too. {_NAME_THE_ZONE}")
    if options.weather_timezone:
        return named_zone(options.weather_timezone, "--weather-timezone")
    return named_zone(options.file_timezone, "--file-timezone") if options.file_timezone else zone


def _note_night_warmth(table: WeatherTable, zone: tzinfo | None, notes: list[str]) -> None:
    if column := _temperature(table):
        samples = column.samples
        hour = warmest_hour(as_stamps(samples.times[-5000:], zone), samples.values[-5000:])
        if hour is not None and not 11 <= hour <= 18.5:
            notes.append(
                f"In {table.title} the day is warmest at about {round(hour) % 24:02}:00 on the load's clock. "
                "If its stamps are in another zone, such as UTC, give --weather-timezone."
            )


def _with_files_as_stations(tables: list[WeatherTable], notes: list[str]) -> list[WeatherTable]:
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
    notes.append(f"These cover the same days, so each is taken to be a station: {listed(titles, 6)}.")
    tables = list(tables)
    for number, title in zip(stations, titles, strict=True):
        name = Path(title).stem + (f" {number + 1}" if titles.count(title) > 1 else "")
        columns = tuple(replace(one, station=name, is_named=True) for one in tables[number].columns)
        tables[number] = replace(tables[number], columns=columns)
    return tables


def _temperature(table: WeatherTable) -> Column | None:
    return next(
        (one for one in table.columns if one.name.kind == "temperature" and not one.is_forecast), None
    )
