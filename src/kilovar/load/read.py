"""Reads exports into load series."""

import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from kilovar.errors import InputError
from kilovar.io.array_file import ArrayFile
from kilovar.io.chunks import Part, is_large, parts_of
from kilovar.io.dates import DateOrder
from kilovar.io.files import named_paths
from kilovar.io.table import Table
from kilovar.io.tables import Source, read_tables
from kilovar.io.zones import named_zone
from kilovar.load.calendar import make_calendar
from kilovar.load.fleet_table import Sites, read_fleet, read_fleet_table
from kilovar.load.options import ReadOptions, each_of
from kilovar.load.reading.assembling import each_series
from kilovar.load.reading.clocks import load_zone, table_zone
from kilovar.load.reading.columns import Wanted, choose_columns
from kilovar.load.reading.exclusions import Exclusions, excluded_periods
from kilovar.load.reading.periods import Period
from kilovar.load.reading.pieces import Cut, TableValues, group_cuts
from kilovar.load.reading.renames import renamed, with_file_column
from kilovar.load.reading.streaming import FEWEST_OWN_FILES, Stream
from kilovar.load.reading.timed import TimeOptions, note_history, read_times
from kilovar.load.series import Fleet, LoadData
from kilovar.load.units import parse_unit
from kilovar.load.weather.attach import Attacher
from kilovar.load.wording import condensed

_DECIMAL_MARKS = {"point": ".", "comma": ","}
#: Of a large fleet, so many series stay in memory.
_HELD = 4


def read_load_data(
    source: Source, options: ReadOptions, weather_years: int = 0, beside: Sequence[Path] = ()
) -> LoadData:
    """Load, weather and calendar from files, folders or frames. Files `beside` them hold no load."""
    parts = _parts(source, options, beside)
    if is_large(parts):
        return _Reader(options, weather_years).streamed(parts)
    try:
        return _Reader(options, weather_years).held(source, beside)[0]
    except UnreadableTables:
        # A file at a time, one that cannot be read need not stop the others.
        if len(parts) > FEWEST_OWN_FILES:
            with suppress(UnreadableTables):
                return _Reader(options, weather_years).streamed(parts)
        raise


def read_load_cuts(source: Source, options: ReadOptions) -> tuple[LoadData, dict[str, list[Cut]]]:
    """The same, all in memory, and the rows of the tables that each series came from."""
    return _Reader(options, 0).held(source, ())


def can_be_held(source: Source, options: ReadOptions, beside: Sequence[Path] = ()) -> bool:
    """Whether it is small enough for `read_named_tables`."""
    return not is_large(_parts(source, options, beside))


def read_named_tables(
    source: Source, options: ReadOptions, notes: list[str], beside: Sequence[Path] = ()
) -> list[Table]:
    """The tables as `--sheet`, `--decimal` and `--rename` have them. Files `beside` them hold no load."""
    skip, decimal = _other_files(options, beside), _decimal_mark(options)
    tables = read_tables(source, notes, sheet=options.sheet, skip=skip, decimal=decimal)
    return [with_file_column(table, options.series) for table in renamed(tables, options.rename, notes)]


def _parts(source: Source, options: ReadOptions, beside: Sequence[Path]) -> list[Part]:
    skip = _other_files(options, beside)
    return parts_of(source, sheet=options.sheet, skip=skip, decimal=_decimal_mark(options))


def _other_files(options: ReadOptions, beside: Sequence[Path]) -> list[Path]:
    values = (options.weather, options.holidays, options.exclude, options.fleet)
    return [*(path for value in values for path in named_paths(value)), *beside]


def _decimal_mark(options: ReadOptions) -> str | None:
    _check_choice("--date-order", options.date_order, ("dmy", "mdy"))
    _check_choice("--decimal", options.decimal, tuple(_DECIMAL_MARKS))
    return _DECIMAL_MARKS.get(options.decimal or "")


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option} must be {' or '.join(choices)}, not {value!r}.")


class UnreadableTables(InputError):
    """Reading failed before any series was built."""


class _Reader:
    """Two ways to the tables' numbers, and one from there to the series."""

    def __init__(self, options: ReadOptions, weather_years: int) -> None:
        _check_choice("--stamps", options.stamps, ("start", "end"))
        decimal = _decimal_mark(options)
        self._options, self._weather_years, self._notes = options, weather_years, list[str]()
        self._fetches_each = isinstance(options.location, str) and options.location.strip().lower() == "fleet"
        if self._fetches_each and options.fleet is None:
            raise InputError("--location fleet needs a table of the series' places. Give it with --fleet.")
        self._fleet = None if options.fleet is None else read_fleet_table(options.fleet, decimal)
        self._calendar = make_calendar(
            options.country, options.subdivision, options.holidays, options.date_order
        )
        load, known, time = (
            list(dict.fromkeys(map(str, each_of(one)))) for one in (options.load, options.known, options.time)
        )
        flags = [one for one in each_of(options.exclude) if isinstance(one, str)]
        self._wanted = Wanted(load, options.series, known, flags)
        self._time = TimeOptions(
            order=DateOrder(options.date_order),
            zone=named_zone(options.timezone, "--timezone") if options.timezone else None,
            value_name="load",
            time=time,
            stamps=options.stamps,
            wanted=load,
        )

    def held(self, source: Source, beside: Sequence[Path]) -> tuple[LoadData, dict[str, list[Cut]]]:
        options, notes = self._options, self._notes
        try:
            tables = read_times(read_named_tables(source, options, notes, beside), self._time, notes)
            note_history(tables, notes)
            periods = self._periods([one.table for one in tables])
            columns = choose_columns(tables, self._wanted, notes)
            written = [table_zone(one, options, self._time.zone, notes) for one in tables]
            zone = load_zone(tables, written, self._time.zone, self._calendar.country, notes)
            sources = [
                TableValues(timed, own, own_zone or zone, notes)
                for timed, own, own_zone in zip(tables, columns, written, strict=True)
            ]
            by_series = group_cuts(sources, bool(self._wanted.load), notes)
        except InputError as error:
            raise UnreadableTables(str(error)) from error
        data = self._build(sources, by_series, zone, periods, {}, sys.maxsize)
        return replace(data, series=dict(data.series)), by_series

    def streamed(self, parts: Sequence[Part]) -> LoadData:
        with closing(ArrayFile()) as file:
            stream = Stream(self._options, self._time, self._wanted, file)
            try:
                stream.read(parts)
                periods = self._periods([one.table for one in stream.samples.values()])
                sources, written = stream.tables, [one.zone for one in stream.tables]
                tables, country = [one.timed for one in sources], self._calendar.country
                zone = load_zone(tables, written, self._time.zone, country, stream.notes["zones"])
                by_series = group_cuts(sources, bool(self._wanted.load), [])
            except InputError as error:
                raise UnreadableTables(str(error)) from error
            for one in sources:
                one.zone = one.zone or zone
            self._notes += [note for notes in stream.notes.values() for note in notes]
            return self._build(sources, by_series, zone, periods, stream.failures, _HELD)

    def _periods(self, tables: Sequence[Table]) -> list[Period]:
        return excluded_periods(each_of(self._options.exclude), tables, self._options.date_order)

    def _build(
        self,
        sources: Sequence[TableValues],
        by_series: dict[str, list[Cut]],
        zone: tzinfo | None,
        periods: list[Period],
        failures: dict[str, str],
        held: int,
    ) -> LoadData:
        options, notes, names = self._options, self._notes, sorted(by_series)
        fleet, sites, fleet_notes = Fleet(), Sites({}, {}), list[str]()
        if self._fleet:
            fleet, sites = read_fleet(self._fleet, names, self._fetches_each, fleet_notes)
        headers = (name for one in sources for name in one.columns.series)
        exclusions = Exclusions(names, periods, headers, notes) if options.exclude else None
        unit = parse_unit(options.unit) if options.unit else None
        attacher = Attacher(held)
        for one in each_series(by_series, unit, zone, exclusions, notes, failures):
            attacher.add(one)
        notes += [one.timed.marking.describe() for one in sources]
        location = tuple(options.location) if isinstance(options.location, list) else options.location
        places = sites.places if self._fetches_each else dict.fromkeys(names, location)
        weather_notes: list[str] = []
        series = attacher.attach(options, weather_notes, self._weather_years, places, sites.stations)
        # Each of a fleet's places and series may add its own.
        weather_notes = condensed(weather_notes) if len(names) > 1 else weather_notes
        notes = [
            *condensed(list(dict.fromkeys(notes))),
            *weather_notes,
            *fleet_notes,
            self._calendar.describe(),
        ]
        return LoadData(series, self._calendar, tuple(dict.fromkeys(notes)), failures, fleet)
