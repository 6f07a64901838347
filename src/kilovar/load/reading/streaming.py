"""Takes input of any size through the reader's steps, holding one chunk at a time.

The numbers go to disk. What needs all the tables is decided from their outlines.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from kilovar.errors import InputError
from kilovar.io.array_file import ArrayFile
from kilovar.io.cells import BLANK
from kilovar.io.chunks import Part
from kilovar.io.dates import DateOrder, UnclearDateOrder
from kilovar.io.numbers import with_gaps_added_up
from kilovar.io.table import Table, plain_name
from kilovar.io.tables import check_has_sheets, note_not_read
from kilovar.load.options import ReadOptions
from kilovar.load.reading.chunked import DistinctTimes, continued
from kilovar.load.reading.clocks import table_zone
from kilovar.load.reading.columns import Columns, Wanted, check_wanted, choose
from kilovar.load.reading.layouts import one_reading_a_row
from kilovar.load.reading.marks import Marking, TimedTable
from kilovar.load.reading.pieces import TableValues
from kilovar.load.reading.renames import renamed, with_file_column
from kilovar.load.reading.series_columns import SeriesColumns
from kilovar.load.reading.spill import SpilledTable
from kilovar.load.reading.stamps import StampReader
from kilovar.load.reading.time_columns import TimeColumns
from kilovar.load.reading.timed import (
    TimeOptions,
    marked_alike,
    note_history,
    note_passed_over,
    tables_with_time,
    with_every_row_timed,
    with_stamps,
)

#: Fewer files than this do not show that each series has a file of its own.
FEWEST_OWN_FILES = 5
_STEPS = ("files", "renames", "layouts", "times", "history", "columns", "zones", "numbers", "names")


class _ChoseTooSoon(Exception):
    """Later rows show that the columns of earlier ones mean something else."""


class Stream:
    def __init__(self, options: ReadOptions, time: TimeOptions, wanted: Wanted, file: ArrayFile) -> None:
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
