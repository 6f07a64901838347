"""Gives each table of a history its stamps, and sets aside the sheets and files that are something else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from kilovar.errors import InputError
from kilovar.io.cells import NUMBER
from kilovar.io.dates import DateOrder, UnclearDateOrder
from kilovar.io.headers import is_unnamed
from kilovar.io.table import Table, listed, words
from kilovar.load.reading.layouts import one_reading_a_row
from kilovar.load.reading.marks import TimedTable, settle_marking
from kilovar.load.reading.names import stem
from kilovar.load.reading.stamps import StampReader
from kilovar.load.reading.time_columns import TimeColumns, find_time_columns

#: A sheet of no more rows, with columns of its own, is a cover or a note.
_MOST_COVER_ROWS = 3


@dataclass(frozen=True, kw_only=True)
class TimeOptions:
    order: DateOrder
    zone: tzinfo | None
    #: What to call the readings of a table whose hours run across its columns.
    value_name: str
    #: `--time` and `--stamps`.
    time: Sequence[str] = ()
    stamps: str | None = None
    #: Columns that a sheet needs, to be the one that is meant.
    wanted: Sequence[str] = ()
    #: Names, such as `issued_at`, of columns with other times than the reading's.
    other_times: Sequence[str] = ()

    def other_columns(self, table: Table) -> list[str]:
        return [name for name in table.columns if words(name) in map(words, self.other_times)]


def read_times(tables: Sequence[Table], options: TimeOptions, notes: list[str]) -> list[TimedTable]:
    found, passed_over = tables_with_time(tables, options, notes)
    if not found:
        raise next(iter(passed_over.values()))
    note_passed_over(list(passed_over), notes)
    timed: dict[int, TimedTable] = {}
    # A file that covers only the first days of a month learns the order of its dates from the others.
    for is_last_try in (False, True):
        for position, (table, columns) in enumerate(found):
            try:
                if position not in timed:
                    timed[position] = with_stamps(
                        with_every_row_timed(table, columns, notes), columns, options, notes
                    )
            except UnclearDateOrder:
                if is_last_try:
                    raise
    return marked_alike([one for _, one in sorted(timed.items())])


def marked_alike(tables: Sequence[TimedTable]) -> list[TimedTable]:
    """A file that stops at noon does not show that its days run to 24:00, but the others do."""
    ends = {tuple(one.time.used): one.marking for one in tables if one.marking.is_end}
    return [
        one if one.marking.evidence else replace(one, marking=ends.get(tuple(one.time.used), one.marking))
        for one in tables
    ]


def note_history(tables: Sequence[TimedTable], notes: list[str]) -> None:
    if len(tables) > 1:
        names = listed([repr(one.table.name) for one in tables], 3)
        notes.append(
            f"One history is made of {len(tables):,} tables: {names}. Where they overlap, the one named "
            "later wins; in a folder or workbook, the one that ends later."
        )


def note_passed_over(names: list[str], notes: list[str]) -> None:
    if names:
        notes.append(f"Left out, as holding something else: {'; '.join(names)}.")


def with_stamps(table: Table, columns: TimeColumns, options: TimeOptions, notes: list[str]) -> TimedTable:
    stamps = StampReader(table, options.order, options.zone, notes).read(columns)
    return TimedTable(table, columns, *settle_marking(table, columns, stamps, options.stamps))


def tables_with_time(
    tables: Sequence[Table], options: TimeOptions, notes: list[str]
) -> tuple[list[tuple[Table, TimeColumns]], dict[str, InputError]]:
    """Also, for each table that is passed over, what to say if there is no other."""
    found, passed_over = [], {}
    for table in tables:
        own_notes: list[str] = []
        table = one_reading_a_row(table, options.value_name, own_notes)
        is_named = all(table.find(name) for name in options.time)
        named = [table.column(name, "--time") for name in options.time if is_named or not table.is_incidental]
        columns = find_time_columns(table, named, options.other_columns(table))
        if columns is None and not table.is_incidental:
            raise _no_time(table)
        if columns and (not table.is_incidental or _holds_readings(table, columns)):
            found.append((table, columns))
            notes += own_notes
        else:
            passed_over[table.name] = _no_time(table)
    meant = _sheets_meant([table for table, _ in found], [*options.wanted, *options.time])
    for (table, _), is_meant in zip(found, meant, strict=True):
        if not is_meant:
            passed_over[table.name] = _no_time(table)
    return [one for one, is_meant in zip(found, meant, strict=True) if is_meant], passed_over


def _no_time(table: Table) -> InputError:
    if len(table.columns) == 1:
        return table.error("it has only one column. It needs time stamps and load, with commas between them.")
    return table.error(f"found no column of dates and times. Give --time one of: {listed(table.columns)}.")


def _holds_readings(table: Table, columns: TimeColumns) -> bool:
    return any(kind == NUMBER and name not in columns.all for name, kind in table.kinds.items())


def _sheets_meant(tables: list[Table], wanted: list[str]) -> list[bool]:
    """Whether each table belongs to the history. Only a workbook's sheets may not."""
    books: dict[tuple[int, str], list[Table]] = {}
    for table in tables:
        if table.sheet and table.is_incidental:
            books.setdefault((table.origin, table.name.removesuffix(f", sheet {table.sheet}")), []).append(
                table
            )
    left_out = {
        id(table) for (_, book), sheets in books.items() for table in _other_sheets(book, sheets, wanted)
    }
    return [id(table) not in left_out for table in tables]


def _other_sheets(book: str, sheets: list[Table], wanted: list[str]) -> list[Table]:
    """Sheets with the same columns, give or take some, are one history. Of others, the user must choose."""

    def shape(table: Table) -> set[str]:
        return {stem(name) for name in table.columns if not is_unnamed(name)}

    likely = [table for table in sheets if any(table.find(name) for name in wanted)] or sheets
    main = shape(max(likely, key=lambda table: len(table.frame)))
    kept = {table.sheet for table in likely if shape(table) <= main or main <= shape(table)}
    if any(table.sheet not in kept and len(table.frame) > _MOST_COVER_ROWS for table in likely):
        raise InputError(
            f"{book} has sheets with different columns. Give --sheet one of: "
            f"{listed([table.sheet for table in likely])}; or a pattern such as '2024*' for several; or join "
            "their columns with --rename."
        )
    return [table for table in sheets if table.sheet not in kept]


def with_every_row_timed(table: Table, columns: TimeColumns, notes: list[str]) -> Table:
    frame = table.frame
    if not any(frame[name].hasnans for name in columns.used):
        return table
    if sparse := [name for name in columns.used[:-1] if frame[name].count() <= len(frame) / 2]:
        notes.append(f"A blank in {listed(sparse)} is taken to repeat the cell above it.")
        frame = frame.assign(**{name: frame[name].ffill() for name in sparse})
    blank = frame[columns.used].isna().any(axis=1).to_numpy()
    values = [name for name in table.columns if table.kinds[name] == NUMBER and name not in columns.all]
    dense = [name for name in values if frame[name].count() > len(frame) / 10]
    lost = blank & frame[dense].notna().any(axis=1).to_numpy()
    if lost.any() or blank.all():
        position = int(np.argmax(lost))
        name = next(name for name in columns.used if frame[name].isna().iloc[position])
        raise table.error_at(position, f"{name} is blank. Give the row its time, or delete it.")
    return replace(table, frame=frame[~blank])
