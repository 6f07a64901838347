"""Reads exports into load series.

The numbers go to disk. What needs all the tables is decided from their outlines.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import tzinfo
from itertools import chain
from pathlib import Path

import numpy as np

from kilovar.errors import InputError
from kilovar.execution.store import TemporaryStore
from kilovar.io.cells import BLANK
from kilovar.io.files import named_paths
from kilovar.io.numbers import with_gaps_added_up
from kilovar.io.sources import Part, Source, check_has_sheets, is_large, note_not_read, parts_of, read_tables
from kilovar.io.table import Table, plain_name
from kilovar.io.times import DateOrder, UnclearDateOrder
from kilovar.io.zones import named_zone
from kilovar.load.calendar import make_calendar
from kilovar.load.fleet_table import Sites, read_fleet, read_fleet_table
from kilovar.load.options import ReadOptions, each_of
from kilovar.load.periods import Period
from kilovar.load.reading.building import Exclusions, each_series, excluded_periods
from kilovar.load.reading.clocks import load_zone, table_zone
from kilovar.load.reading.columns import Columns, SeriesColumns, Wanted, check_wanted, choose, choose_columns
from kilovar.load.reading.names import renamed, with_file_column
from kilovar.load.reading.stamps import Marking, StampReader, TimedTable
from kilovar.load.reading.time_columns import TimeColumns, one_reading_a_row
from kilovar.load.reading.times import (
    TimeOptions,
    marked_alike,
    note_history,
    note_passed_over,
    read_times,
    tables_with_time,
    with_every_row_timed,
    with_stamps,
)
from kilovar.load.reading.values import Cut, DistinctTimes, SpilledTable, TableValues, continued, group_cuts
from kilovar.load.series import Fleet, LoadData
from kilovar.load.units import parse_unit
from kilovar.load.weather.attach import Attacher

#: Fewer files than this do not show that each series has a file of its own.
FEWEST_OWN_FILES = 5
_STEPS = ("files", "renames", "layouts", "times", "history", "columns", "zones", "numbers", "names")


class _ChoseTooSoon(Exception):
    """Later rows show that the columns of earlier ones mean something else."""


class Stream:
    def __init__(
        self, options: ReadOptions, time: TimeOptions, wanted: Wanted, file: TemporaryStore[None]
    ) -> None:
        self._options, self._time, self._wanted, self._file = options, time, wanted, file
        self._series_columns = SeriesColumns(wanted.series, wanted.taken)
        #: By table, the kinds of the columns that are blank in its first chunk.
        self._late_kinds: dict[tuple[int, str], dict[str, int]] = {}

    def read(self, parts: Sequence[Part]) -> None:
        self._is_alone = len(parts) == 1
        while True:
            with suppress(_ChoseTooSoon):
                return self._read_all(parts)

    def _read_all(self, parts: Sequence[Part]) -> None:
        #: By step, so that they come in the order in which input that is held whole gives them.
        self.notes: dict[str, list[str]] = {step: [] for step in _STEPS}
        self.tables: list[SpilledTable] = []
        #: The reason for each file that could not be read.
        self.failures: dict[str, str] = {}
        #: A few rows of one table with each set of columns, as read and as the load is chosen from.
        self._as_read: dict[tuple[object, ...], Table] = {}
        self.samples: dict[tuple[str, ...], TimedTable] = {}
        self._undated: list[tuple[SpilledTable, Table, TimeColumns]] = []
        self._without_time: dict[str, InputError] = {}
        not_read: dict[object, list[str]] = {}
        for part in parts:
            count = len(self.tables)
            try:
                self._read_part(part, not_read.setdefault(part.folder, []))
            except InputError as error:
                del self.tables[count:]
                self.failures[part.name] = str(error)
                # A wrong option fails every file, and need not wait for them all.
                if part.folder is None or len(self.failures) > FEWEST_OWN_FILES + count:
                    self._refuse()
        for folder in dict.fromkeys(part.folder for part in parts):
            if folder:
                note_not_read(folder, not_read[folder], self.notes["files"])
        self._finish()

    def _finish(self) -> None:
        if self.failures and not self._have_own_files():
            self._refuse()
        if not self.tables:
            raise next(iter(self._without_time.values()), InputError("The input holds no table of data."))
        check_has_sheets(list(self._as_read.values()), self._options.sheet)
        renamed(list(self._as_read.values()), self._options.rename, self.notes["renames"])
        note_passed_over(list(self._without_time), self.notes["layouts"])
        for spilled, table, time in self._undated:
            self._set_stamps(spilled, table, time)
        for spilled, timed in zip(self.tables, marked_alike([one.timed for one in self.tables]), strict=True):
            spilled.timed = timed
        note_history([one.timed for one in self.tables], self.notes["history"])
        check_wanted(list(self.samples.values()), self._wanted)

    def _refuse(self) -> None:
        raise InputError(next(iter(self.failures.values())))

    def _have_own_files(self) -> bool:
        """If not, a file that is left out would be a hole in other series, or their latest readings."""
        if any(len(one.names) * len(one.columns.load) > 1 for one in self.tables):
            return False
        names = {plain_name(one.names[0] or one.columns.load[0]) for one in self.tables}
        return len(names) == len(self.tables) >= FEWEST_OWN_FILES and not any(
            names & _word_runs(file) for file in self.failures
        )

    def _read_part(self, part: Part, not_read: list[str]) -> None:
        chunks = ([self._named(table) for table in chunk] for chunk in part.read(self.notes["files"]))
        try:
            first = next(chunks)
        except InputError:
            if not part.is_incidental:
                raise
            not_read.append(part.name)
            return
        found, passed_over = tables_with_time(first, self._time, self.notes["layouts"])
        self._without_time |= passed_over
        rest = (one_reading_a_row(table, self._time.value_name, []) for [table] in chunks)
        for table, time in found:
            self._read_table(table, time, rest)

    def _named(self, table: Table) -> Table:
        if (key := (table.sheet is None, *table.columns)) not in self._as_read:
            self._as_read[key] = replace(table, frame=table.sample.iloc[:1])
        [table] = renamed([table], self._options.rename, [], where_found=True)
        return with_file_column(table, self._options.series)

    def _read_table(self, first: Table, time: TimeColumns, rest: Iterator[Table]) -> None:
        second = next(rest, None)
        first = with_every_row_timed(first, time, self.notes["times"])
        late = self._late_kinds.setdefault((first.origin, first.name), {})
        first.kinds.update(late)
        # These stamps only tell series apart, for which any order of the dates will do.
        order = DateOrder(self._time.order.given, "dmy")
        timed = TimedTable(
            first, time, StampReader(first, order, self._time.zone, []).read(time), Marking(False)
        )
        columns = self._choose(timed)
        spilled, distinct, notes = SpilledTable(columns, self._file), DistinctTimes(time), list[str]()
        above: dict[str, object] = {}
        for table in [first] if second is None else chain([first, second], rest):
            if table is not first:
                table = table.with_columns_of(first)
                self._check_choice(timed, columns, table, late)
            if second is not None:
                table = continued(table, above, [*time.used[:-1], *columns.series])
                table = with_every_row_timed(table, time, self.notes["times"])
            positions = np.arange(len(table.frame)) if second is None else distinct.add(table)
            spilled.add(
                TableValues(replace(timed, table=table), columns, None, notes), positions, self.notes["names"]
            )
        self.notes["numbers"] += with_gaps_added_up(notes)
        spilled.close(self.notes["names"])
        table = first if second is None else distinct.table(first)
        try:
            self._set_stamps(spilled, table, time)
        except UnclearDateOrder:
            self._undated.append((spilled, table, time))
        self.tables.append(spilled)

    def _choose(self, timed: TimedTable) -> Columns:
        table, finder = timed.table, self._series_columns
        if (key := tuple(table.columns)) not in self.samples:
            sample = replace(table, frame=table.sample)
            self.samples[key] = replace(timed, table=sample, stamps=timed.stamps.take(np.arange(1)))
        shared = finder.shared
        own = finder.learn(timed)
        if finder.shared != shared and self.tables:
            raise _ChoseTooSoon
        try:
            return choose(timed, finder.with_shared(timed, own), self._wanted, self.notes["columns"])
        except InputError:
            if self._is_alone:
                check_wanted([timed], self._wanted)
            raise

    def _check_choice(self, first: TimedTable, columns: Columns, chunk: Table, late: dict[str, int]) -> None:
        kinds, finder = first.table.kinds, self._series_columns
        if not columns.series:
            finder.learn_names(replace(first, table=chunk))
            if finder.with_shared(first, []):
                raise _ChoseTooSoon
        if blank := [name for name, kind in kinds.items() if kind == BLANK and name not in columns.load]:
            found = replace(chunk, frame=chunk.frame[blank]).kinds
            if filled := {name: kind for name, kind in found.items() if kind != BLANK}:
                late |= filled
                kinds |= filled
                if choose(first, columns.series, self._wanted, []) != columns:
                    raise _ChoseTooSoon

    def _set_stamps(self, spilled: SpilledTable, table: Table, time: TimeColumns) -> None:
        timed = with_stamps(table, time, self._time, self.notes["times"])
        spilled.set_stamps(timed, table_zone(timed, self._options, self._time.zone, self.notes["zones"]))


def _word_runs(file: str) -> set[str]:
    """Whatever in a file's name could be the name of a series."""
    name = plain_name(file)
    edges = [place for place, letter in enumerate(f" {name} ") if not letter.isalnum()]
    return {name[start : end - 1] for start in edges for end in edges if end - 1 > start}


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
        with closing(TemporaryStore[None]()) as file:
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
        notes = [
            *notes,
            *weather_notes,
            *fleet_notes,
            self._calendar.describe(),
        ]
        return LoadData(series, self._calendar, tuple(dict.fromkeys(notes)), failures, fleet)
