"""Reads exports into load series."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from os import PathLike
from pathlib import Path
from typing import TypeVar

from kilovar.errors import InputError
from kilovar.io.dates import DateOrder
from kilovar.io.files import named_paths
from kilovar.io.tables import Source, Table, listed, read_tables
from kilovar.io.zones import named_zone
from kilovar.load.calendar import make_calendar
from kilovar.load.options import ReadOptions
from kilovar.load.reading.building import build_series
from kilovar.load.reading.clocks import load_zone, written_zone
from kilovar.load.reading.columns import Wanted, choose_columns
from kilovar.load.reading.exclusions import sort_exclusions, with_exclusions
from kilovar.load.reading.pieces import Cut, TableValues, group_cuts
from kilovar.load.reading.renames import renamed
from kilovar.load.reading.timed import TimedTable, TimeOptions, read_times
from kilovar.load.series import LoadData, LoadSeries
from kilovar.load.units import parse_unit
from kilovar.load.weather import attach_weather
from kilovar.load.wording import counted, duration_text

_Value = TypeVar("_Value", bound=str | PathLike[str])

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_MOST_NOTES_ALIKE = 5
#: What the summary says of each kind of finding. The audit lists them one by one.
_FOUND = {
    "duplicate": "Some times appear twice",
    "overlap": "The files overlap",
    "off_grid": "Some stamps are off the step",
    "unit": "The stated unit changes",
    "register": "The readings are a meter's running total",
    "step_change": "The step changes",
}


def read_load_data(source: Source, options: ReadOptions, weather_years: int = 0) -> LoadData:
    """Load, weather and calendar from files, folders or frames."""
    return read_load_cuts(source, options, weather_years)[0]


def read_load_cuts(
    source: Source, options: ReadOptions, weather_years: int = 0
) -> tuple[LoadData, dict[str, list[Cut]]]:
    """The same, and the rows of the tables that each series came from."""
    _check_choice("--stamps", options.stamps, ("start", "end"))
    _check_choice("--date-order", options.date_order, ("dmy", "mdy"))
    calendar = make_calendar(options.country, options.subdivision, options.holidays, options.date_order)
    zone = named_zone(options.timezone, "--timezone") if options.timezone else None
    notes: list[str] = []
    tables = _timed_tables(source, options, zone, notes)
    flags, periods = sort_exclusions(
        _each(options.exclude), [one.table for one in tables], options.date_order
    )
    wanted = Wanted(_names(options.load), options.series, _names(options.known), flags)
    columns = choose_columns(tables, wanted, notes)
    written, zone = _zones(tables, options, zone, calendar.country, notes)
    sources = [TableValues(*each, notes) for each in zip(tables, columns, written, strict=True)]

    unit = parse_unit(options.unit) if options.unit else None
    series, failures = {}, {}
    by_series = group_cuts(sources, bool(wanted.load), notes)
    for name, cuts in sorted(by_series.items()):
        try:
            series[name] = build_series(name, cuts, unit, zone, notes)
        except InputError as error:
            failures[name] = str(error)
    if not series:
        raise InputError(next(iter(failures.values())))
    if options.exclude:
        series = with_exclusions(series, periods, (name for one in columns for name in one.series), notes)
    notes += [*_describe(list(series.values())), *(one.marking.describe() for one in tables)]
    notes = _condensed(notes)
    series = attach_weather(series, options, notes, weather_years)
    return LoadData(
        series, calendar, tuple(dict.fromkeys([*notes, calendar.describe()])), failures
    ), by_series


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option} must be {' or '.join(choices)}, not {value!r}.")


def _each(option: _Value | Sequence[_Value] | None) -> list[_Value]:
    return [] if option is None else list(option) if isinstance(option, list | tuple) else [option]  # type: ignore[list-item]


def _names(option: str | Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(str(name) for name in _each(option)))


def read_named_tables(
    source: Source, options: ReadOptions, notes: list[str], beside: Sequence[Path] = ()
) -> list[Table]:
    """The tables as `--sheet`, `--decimal` and `--rename` have them. Files `beside` them hold no load."""
    _check_choice("--date-order", options.date_order, ("dmy", "mdy"))
    _check_choice("--decimal", options.decimal, tuple(_DECIMAL_MARKS))
    named = [
        path for value in (options.weather, options.holidays, options.exclude) for path in named_paths(value)
    ]
    decimal = _DECIMAL_MARKS.get(options.decimal or "")
    tables = read_tables(source, notes, sheet=options.sheet, skip=[*named, *beside], decimal=decimal)
    return renamed(tables, options.rename, notes)


def _timed_tables(
    source: Source, options: ReadOptions, zone: tzinfo | None, notes: list[str]
) -> list[TimedTable]:
    tables = read_named_tables(source, options, notes)
    time_options = TimeOptions(
        order=DateOrder(options.date_order),
        zone=zone,
        value_name="load",
        time=_names(options.time),
        stamps=options.stamps,
        wanted=_names(options.load),
    )
    timed = read_times(tables, time_options, notes)
    if len(timed) > 1:
        names = listed([repr(one.table.name) for one in timed], 3)
        notes.append(
            f"One history is made of {len(timed):,} tables: {names}. Where they overlap, the one named later "
            "wins; in a folder or workbook, the one that ends later."
        )
    return timed


def _zones(
    tables: list[TimedTable], options: ReadOptions, zone: tzinfo | None, country: str | None, notes: list[str]
) -> tuple[list[tzinfo | None], tzinfo | None]:
    """The zone in which each table is written, and the load's."""
    option = "--file-timezone"
    file_zone = named_zone(options.file_timezone, option) if options.file_timezone else None
    if file_zone and any(one.stamps.offsets is not None for one in tables):
        notes.append(f"{option} was not used for stamps that have UTC offsets.")
    written = [written_zone(one, zone, file_zone, option, notes) for one in tables]
    zone = load_zone(tables, written, zone, country, notes)
    return [own or zone for own in written], zone


def _describe(series: list[LoadSeries]) -> Iterator[str]:
    found = Counter((finding.kind, finding.action) for one in series for finding in one.findings)
    for (kind, action), count in found.items():
        yield f"{_FOUND[kind]}: {action}, in {counted(count, 'period')}."
    steps = " or ".join(duration_text(step) for step in sorted({one.step for one in series}))
    missing = sum(len(one.load) - int(one.load.count()) for one in series)
    yield f"Readings are {steps} apart" + (
        f", with {counted(missing, 'reading')} missing." if missing else "."
    )


def _condensed(notes: list[str]) -> list[str]:
    """Hundreds of files or columns would each add a note of the same kind, which its first words tell."""
    kinds: dict[str, list[str]] = {}
    for note in dict.fromkeys(notes):
        kinds.setdefault(" ".join(note.split()[:3]), []).append(note)
    for alike in kinds.values():
        if len(alike) > _MOST_NOTES_ALIKE:
            alike[_MOST_NOTES_ALIKE - 1 :] = [
                f"{len(alike) - _MOST_NOTES_ALIKE + 1:,} more notes are like that."
            ]
    return [note for alike in kinds.values() for note in alike]
