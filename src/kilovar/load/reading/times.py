"""The time of each row of a table: of load, weather, bills or a study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.cells import DAY, NUMBER, is_unnamed
from kilovar.io.numbers import numbers
from kilovar.io.sources import Source, read_tables
from kilovar.io.table import Table, listed, words
from kilovar.io.times import DateOrder, UnclearDateOrder, month_number
from kilovar.load.grid import from_micros
from kilovar.load.options import ReadOptions, names_in
from kilovar.load.reading.clocks import Placed, Rows, oldest_first, split_rows, written_zone
from kilovar.load.reading.names import is_identifier, stem, with_unit
from kilovar.load.reading.stamps import StampReader, TimedTable, settle_marking
from kilovar.load.reading.time_columns import DATE_PARTS, TimeColumns, find_time_columns, one_reading_a_row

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


_YEAR, _MONTH, _ = DATE_PARTS
_FULL_YEAR = r"(?:19|20)\d\d"
_MONTH_FORMS = (
    rf"(?P<year>{_FULL_YEAR})[-/. ]?m?(?P<month>0[1-9]|1[0-2])",
    rf"(?P<year>{_FULL_YEAR})[-/ m](?P<month>[1-9]|[^\W\d]{{3,}})",
    rf"(?P<month>0?[1-9]|1[0-2]|[^\W\d]{{3,}}\.?)[-/ ](?P<year>{_FULL_YEAR})",
    r"(?P<month>[^\W\d]{3})-(?P<year>\d\d)",
)


def categories(table: Table, names: Sequence[str]) -> pd.Categorical:
    """Each row's text, or its texts in several columns with " / " between them."""
    codes, texts = table.distinct(names[0])
    for name in names[1:]:
        more, others = table.distinct(name)
        texts, others = [*texts, ""], [*others, ""]
        codes, pairs = pd.factorize(codes.astype(np.int64) % len(texts) * len(others) + more % len(others))
        texts = [f"{texts[pair // len(others)]} / {others[pair % len(others)]}" for pair in pairs]
    merged, levels = pd.factorize(pd.Series([text or None for text in texts], dtype="str"), sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels))


def read_time(
    table: Table, reading: ReadOptions, notes: list[str], others: Sequence[str] = ()
) -> tuple[list[str], pd.DatetimeIndex | None]:
    """The columns that date the rows, and each row's time. `others` are known not to be among them."""
    named = [table.column(name, "--time") for name in names_in(reading.time, table.columns)]
    free = named or [name for name in table.columns if name not in others]
    columns = find_time_columns(table, named, others)
    is_dated = columns is not None and (not named or DAY in (table.kinds[name] for name in named))
    if not is_dated and len(named) < 3 and (months := _months(table, free, bool(named))):
        return months
    return (columns.used, wall_stamps(table, columns, reading, notes)) if columns else ([], None)


def wall_stamps(
    table: Table, columns: TimeColumns, reading: ReadOptions, notes: list[str]
) -> pd.DatetimeIndex:
    """As the local clock shows them. A blank cell gives NaT."""
    filled = table.frame[columns.used].notna().all(axis=1).to_numpy()
    wall = np.full(len(filled), pd.NaT.value)
    if filled.any():
        part = table if filled.all() else replace(table, frame=table.frame[filled])
        stamps = StampReader(part, DateOrder(reading.date_order), None, notes).read(columns)
        wall[filled] = stamps.wall
        if stamps.counts is not None:  # numbered hours or periods
            periods = max(24, 24 * round(int(np.ptp(stamps.counts) + 1) / 24))
            wall[filled] += (stamps.counts - min(stamps.counts.min(), 1)) * (86_400_000_000 // periods)
    return from_micros(wall)


def _months(table: Table, free: list[str], are_named: bool) -> tuple[list[str], pd.DatetimeIndex] | None:
    """Times without a day: 2024-03, Mar 2024, 202403, or a column of years with or without one of months."""
    for name in free:
        is_likely = table.kinds[name] != NUMBER or re.search("month|period|date", words(name))
        examples = table.examples(name).astype("str").str.removesuffix(".0").unique()
        if (are_named or is_likely) and len(examples) and all(map(_month_start, examples)):
            return [name], _by_text(categories(table, [name]))
    years, months = ([name for name in free if re.fullmatch(part, words(name))] for part in (_YEAR, _MONTH))
    if years:
        names = years[:1] + months[:1]
        joined = categories(table, names)
        stamps = _by_text(joined.rename_categories(lambda text: f"{text} / 1".replace(" / ", "/")), parts=2)
        if np.mean(stamps.notna()) > 0.9:
            return names, stamps
    return None


def _by_text(texts: pd.Categorical, parts: int = 3) -> pd.DatetimeIndex:
    starts = [_month_start("/".join(text.split("/")[:parts])) for text in texts.categories]
    return pd.DatetimeIndex(np.array([*starts, None], dtype="datetime64[us]")[texts.codes])


def _month_start(text: str) -> str | None:
    for form in _MONTH_FORMS:
        if found := re.fullmatch(form, text.strip(), re.IGNORECASE):
            month = int(found["month"]) if found["month"].isdecimal() else month_number(found["month"])
            year = int(found["year"])
            return f"{year if year > 99 else 2000 + year}-{month:02}" if month else None
    return None


_ZONE_OPTION = "--weather-timezone"


def read_stamped(
    source: Source,
    *,
    zone: tzinfo | None,
    file_zone: tzinfo | None,
    date_order: str | None,
    notes: list[str],
    other_times: Sequence[str] = (),
) -> pd.DataFrame:
    """The rows in file order, indexed by instants in `zone`, with numbers as floats and text as text.

    Stamps without an offset are in UTC if their header says so, else in `file_zone`, else in `zone`.
    Columns named in `other_times` become instants too. Hours that run across the columns are temperatures.
    """
    options = TimeOptions(
        order=DateOrder(date_order), zone=zone, value_name="temperature", other_times=other_times
    )
    frames = []
    for timed in read_times(read_tables(source, notes), options, notes):
        written = written_zone(timed, None, None, _ZONE_OPTION, notes) or file_zone or zone
        frames.append(_frame(timed, options, written, notes))
    return pd.concat(frames)


def _frame(timed: TimedTable, options: TimeOptions, written: tzinfo | None, notes: list[str]) -> pd.DataFrame:
    table, others = timed.table, options.other_columns(timed.table)
    names = [name for name in table.columns if name not in timed.time.all and name not in others]
    values = {name: numbers(table, name, notes) for name in names if table.kinds[name] == NUMBER}
    keys = [name for name in names if name not in values or is_identifier(name)]
    readings = next((one for name, one in values.items() if name not in keys), np.ones(len(table.frame)))
    placed = _place(timed, keys + others, readings, written, notes)
    if timed.marking.is_end:
        notes.append(timed.marking.describe().replace(" (--stamps)", ""))

    def instants(micros: Integers, has_offsets: bool) -> pd.DatetimeIndex:
        return from_micros(micros, options.zone or written or (UTC if has_offsets else None))

    columns: dict[str, object] = {
        with_unit(table, name): values[name] if name in values else table.frame[name].astype("str").array
        for name in names
    }
    for name in others:
        filled = table.frame[name].notna().to_numpy()
        micros, has_offsets = np.full(len(filled), pd.NaT.value), False
        if filled.any():
            part = replace(table, frame=table.frame.loc[filled, [name]])
            stamps = StampReader(part, options.order, options.zone, notes).column(name)
            has_offsets = stamps.offsets is not None
            micros[filled] = _moments(stamps.wall, stamps.offsets, written)
        columns[name] = instants(micros, has_offsets)
    index = instants(placed.starts, timed.stamps.offsets is not None)
    return pd.DataFrame(columns, index)[~placed.skipped]


def _moments(wall: Integers, offsets: Integers | None, zone: tzinfo | None) -> Integers:
    """Of two instants that a clock time may mean, the later: nothing is taken as known before it was."""
    if offsets is not None:
        return wall - offsets
    index = from_micros(wall).tz_localize(
        zone, ambiguous=np.zeros(len(wall), dtype=bool), nonexistent="shift_forward"
    )
    return index.to_numpy(dtype="datetime64[us]").view(np.int64)


def _place(
    timed: TimedTable, keys: list[str], values: Floats, zone: tzinfo | None, notes: list[str]
) -> Placed:
    """Each station and each issue of a forecast has its own repeated hour."""
    table, count = timed.table, len(values)
    codes: Integers = np.zeros(count, dtype=np.int64)
    if keys and zone is not None and timed.stamps.offsets is None:
        codes = _groups(timed, keys)
    starts, skipped = np.empty(count, dtype=np.int64), np.zeros(count, dtype=bool)
    for positions in split_rows(codes):
        rows = oldest_first(positions, timed.stamps)
        stamps = timed.stamps.take(rows)
        placed = Rows(table, rows, stamps, timed.marking.is_end, values[rows], zone, _ZONE_OPTION).place(
            notes
        )
        starts[rows], skipped[rows] = placed.starts, placed.skipped
    return Placed(starts, skipped)


def _groups(timed: TimedTable, keys: list[str]) -> Integers:
    """Keys count only where stamps repeat, so that a column of remarks splits nothing."""
    frame = timed.table.frame[keys].reset_index(drop=True)
    stamps = pd.DataFrame({"wall": timed.stamps.wall, "count": timed.stamps.counts})
    if stamps.duplicated().mean() < 0.1:
        return np.zeros(len(frame), dtype=np.int64)
    return frame.groupby(keys, dropna=False, observed=True).ngroup().to_numpy()
