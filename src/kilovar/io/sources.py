"""Files, folders and frames as sources of tables."""

import gzip
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import webencodings

from kilovar.errors import InputError
from kilovar.io.cells import (
    NUMBER,
    Cells,
    Header,
    RowShape,
    first_data_row,
    is_unnamed,
    other_rows,
    read_header,
)
from kilovar.io.files import (
    GZIP_MARK,
    MOST_PARQUET_CELLS,
    MOST_PARQUET_ROWS,
    MOST_STREAMED_BYTES,
    MOST_TEXT_BYTES,
    archive_errors,
    check_count,
    check_unpacked,
    files_in,
    read_bytes,
    text_encoding,
    unpack,
)
from kilovar.io.formats import WORKBOOK_MARKS, PlainReader, is_arff, read_arff, read_delimited, read_workbook
from kilovar.io.table import Table, plain_name
from kilovar.notes import Note, Severity

PARQUET_MARK = b"PAR1"
#: From this size on, text is first tried with `PlainReader`; and how much of it shows its columns.
_LARGE_BYTES, _HEAD_BYTES, _HEAD_LINES = 1 << 17, 1 << 12, 20
#: In a folder, a file with one of these names is meant as data, so it may not be passed over.
DATA_SUFFIXES = (
    *(".csv", ".tsv", ".arff", ".parquet", ".gz", ".zip"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
#: Input of more bytes than this, as text or as numbers in memory, is read in chunks.
LARGE_BYTES = 1 << 27
CHUNK_BYTES = 1 << 25
#: Each column of each chunk has its cost, so a wide table's chunks are larger: by this many times at most.
_MOST_WIDENING, _WIDE = 2, 500
_USUAL_SHRINKING = 6
_MOST_LINES_IN_A_CELL = 100


@runtime_checkable
class TableSource(Protocol):
    """Where tables come from, such as a file or a frame. Any object with these members can be read."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def size(self) -> int:
        """Roughly the bytes that its tables take in memory. Nothing is read to find it."""

    def chunks(self, notes: list[Note], whole: bool) -> Iterator[list[Table]]:
        """All its tables as one chunk; or, unless `whole`, its only table as one run of rows after another.

        A run holds about `CHUNK_BYTES`, and goes on with the row numbers of the run before. It may be
        called again, to start from the first row.
        """


_OneSource = str | PathLike[str] | pd.DataFrame | pd.Series | Table | TableSource
#: A file, a folder, a frame or another source, or several of them.
Source = _OneSource | Sequence[_OneSource]


@dataclass(frozen=True, eq=False)
class InputItem:
    """One source among all that the user named."""

    source: TableSource
    #: As in `Table`. Tables that are already read have no origin here, and stay as they are.
    origin: int | None = None
    decimal: str | None = None
    #: The folder that the user named, if the source is one of its files.
    folder: Path | None = None

    def chunks(self, notes: list[Note], whole: bool) -> Iterator[list[Table]]:
        """The source's chunks. A file that merely lies in a folder, and holds no table, has none."""
        is_incidental = self.folder is not None and Path(self.source.name).suffix.lower() not in DATA_SUFFIXES
        may_pass_over = is_incidental
        try:
            for chunk in self.source.chunks([] if is_incidental else notes, whole):
                may_pass_over = False
                yield [self._with_origin(table, is_incidental) for table in chunk]
        except InputError:
            if not may_pass_over:
                raise

    def _with_origin(self, table: Table, is_incidental: bool) -> Table:
        if self.origin is None:
            return table
        is_incidental |= table.is_incidental
        return replace(table, origin=self.origin, decimal=self.decimal, is_incidental=is_incidental)


def input_items(
    source: Source, *, sheet: str | None = None, skip: Sequence[Path] = (), decimal: str | None = None
) -> list[InputItem]:
    """An item for each file, frame or other source. Nothing is read yet. Folders omit the files in `skip`."""
    named = source if isinstance(source, list | tuple) else [source]
    if not named:
        raise InputError("files.no_input")
    items = []
    for are_read, group in groupby(enumerate(named), key=lambda pair: isinstance(pair[1], Table)):
        if are_read:
            items.append(InputItem(_ReadTables([one for _, one in group if isinstance(one, Table)])))
            continue
        for origin, one in group:
            name = "the frame" if len(named) == 1 else f"frame {origin + 1}"
            sources, folder = _sources(one, name, sheet, skip)
            items += [InputItem(each, origin, decimal, folder) for each in sources]
    return items


def is_large(items: Sequence[InputItem]) -> bool:
    return sum(item.source.size for item in items) > LARGE_BYTES


def read_tables(
    source: Source,
    notes: list[Note],
    *,
    sheet: str | None = None,
    skip: Sequence[Path] = (),
    decimal: str | None = None,
) -> list[Table]:
    """A whole table for each frame, file and sheet. A file's format is told by its content."""
    items = input_items(source, sheet=sheet, skip=skip, decimal=decimal)
    read = {item: [table for chunk in item.chunks(notes, True) for table in chunk] for item in items}
    check_folders(items, {item for item in items if not read[item]}, notes)
    tables = [table for item in items for table in read[item]]
    check_has_sheets(tables, sheet)
    return tables


def check_folders(items: Sequence[InputItem], unread: Collection[InputItem], notes: list[Note]) -> None:
    """Notes what was not read in each folder, and refuses a folder in which nothing was."""
    for folder, group in groupby(items, key=lambda item: item.folder):
        if folder is None:
            continue
        files = list(group)
        names = [item.source.name for item in files if item in unread]
        if len(names) == len(files):
            raise InputError("files.no_table", file=str(folder))
        names += [f"{path.name}/" for path in sorted(folder.glob("[!.]*")) if path.is_dir()]
        if names:
            name = folder.name or str(folder)
            notes.append(Note("files.not_read", Severity.CAUTION, folder=name, names=tuple(names)))


def check_has_sheets(tables: Sequence[Table], sheet: str | None) -> None:
    if sheet is not None and all(table.sheet is None for table in tables):
        raise InputError("files.not_a_workbook", option="sheet", file=tables[0].name)


def read_cells(path: Path, notes: list[Note]) -> list[Cells]:
    """Every row of a small file, such as a list of dates, with no header picked out."""
    found = []
    for part in _parts(path, None, notes, shows_errors=True):
        if isinstance(part, Table):
            rows = pd.concat([pd.DataFrame([part.columns], columns=part.columns), part.frame.astype("str")])
            part = Cells(part.name, rows)
        found.append(part)
    return found


@dataclass(frozen=True)
class _ReadTables:
    tables: list[Table]
    name: str = "the tables"
    size: int = 0

    def chunks(self, notes: list[Note], whole: bool) -> Iterator[list[Table]]:
        yield self.tables


@dataclass(frozen=True)
class _Frame:
    name: str
    frame: pd.DataFrame

    @property
    def size(self) -> int:
        return 8 * self.frame.size

    def chunks(self, notes: list[Note], whole: bool) -> Iterator[list[Table]]:
        rows = len(self.frame) + 1 if whole else _rows_at_once(*self.frame.shape)
        starts = range(0, len(self.frame), rows)
        if len(starts) <= 1:
            return iter([[frame_table(self.name, self.frame)]])
        return _numbered(self.name, (self.frame.iloc[start : start + rows] for start in starts))


@dataclass(frozen=True)
class _File:
    path: Path
    sheet: str | None

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def size(self) -> int:
        if not self.path.is_file():  # a pipe can be read only once
            return 0
        with suppress(InputError, OSError):  # reading the file will say what is wrong with it
            start = read_bytes(self.path, len(PARQUET_MARK))
            if start == PARQUET_MARK:
                with _open_parquet(self.name, self.path) as file:
                    return int(8 * file.metadata.num_rows * file.metadata.num_columns)
            is_packed = start.startswith((GZIP_MARK, b"PK"))
            return self.path.stat().st_size * (_USUAL_SHRINKING if is_packed else 1)
        return 0

    def chunks(self, notes: list[Note], whole: bool) -> Iterator[list[Table]]:
        if not whole and self.size > CHUNK_BYTES:
            start = read_bytes(self.path, len(PARQUET_MARK))
            if start == PARQUET_MARK:
                yield from _parquet_chunks(self.path)
                return
            with archive_errors(self.name), self.path.open("rb") as raw:
                file = gzip.GzipFile(fileobj=raw) if start.startswith(GZIP_MARK) else raw
                head = file.read(1 << 16)
                if not (head.startswith((PARQUET_MARK, *WORKBOOK_MARKS)) or is_arff(head)):
                    file.seek(0)
                    columns = max(head.count(mark) for mark in b",;\t") // (head.count(b"\n") + 1)
                    blocks = _blocks(self.name, file, raw, _chunk_bytes(columns))
                    yield from _text_chunks(self.name, blocks, notes)
                    return
        yield self._tables(notes)

    def _tables(self, notes: list[Note]) -> list[Table]:
        parts = list(_parts(self.path, self.sheet, notes))
        tables = [part if isinstance(part, Table) else _cells_table(part, notes) for part in parts]
        filled = [replace(table, is_incidental=len(parts) > 1) for table in tables if table]
        if not filled:
            raise InputError("table.no_rows", file=self.name)
        return filled


def frame_table(name: str, frame: pd.DataFrame, first_row: int = 1) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        levels = [level or "index" for level in frame.index.names]
        if frame.index.names == [None] and isinstance(frame.index, pd.DatetimeIndex):
            levels = ["timestamp"]
        if not set(levels) & set(frame.columns):
            frame = frame.rename_axis(levels).reset_index(allow_duplicates=True)
    names = pd.Index([str(column).strip() for column in frame.columns])
    if names.has_duplicates:
        raise InputError("table.same_names", file=name, column=names[names.duplicated()][0])
    frame = _without_blank_rows(frame.set_axis(names, axis=1).set_axis(pd.RangeIndex(len(frame)) + first_row))
    if frame.empty:
        raise InputError("table.no_rows", file=name)
    return Table(name, frame)


def _sources(
    named: object, frame_name: str, sheet: str | None, skip: Sequence[Path]
) -> tuple[Sequence[TableSource], Path | None]:
    """The sources that one thing stands for, and their folder if it is one."""
    if isinstance(named, pd.Series):
        named = named.to_frame("load" if named.name is None else named.name)
    if isinstance(named, pd.DataFrame):
        return [_Frame(frame_name, named)], None
    if isinstance(named, TableSource):
        return [named], None
    if not isinstance(named, str | PathLike):
        raise InputError("files.not_a_source", kind=type(named).__name__)
    path = Path(named).expanduser()
    if not path.is_dir():
        return [_File(path, sheet)], None
    if not (files := files_in(path, skip)):
        raise InputError("files.no_table", file=str(path))
    return [_File(file, sheet) for file in files], path


def _parts(
    path: Path, sheet: str | None, notes: list[Note], shows_errors: bool = False
) -> Iterator[Table | Cells]:
    # A pipe can be read only once.
    if path.is_file() and read_bytes(path, len(PARQUET_MARK)) == PARQUET_MARK:
        yield _parquet_table(path.name, path)
        return
    for name, content in unpack(path.name, read_bytes(path)):
        if content.startswith(PARQUET_MARK):
            yield _parquet_table(name, pa.BufferReader(content))
        elif content.startswith(WORKBOOK_MARKS):
            yield from read_workbook(name, content, _sheet_chooser(name, sheet, notes), shows_errors)
        elif is_arff(content):
            yield frame_table(name, read_arff(name, content))
        else:
            yield _plain_table(name, content) or read_delimited(name, content)


def _plain_table(name: str, text: bytes) -> Table | None:
    head = _head_table(name, text) if len(text) >= _LARGE_BYTES else None
    frame = PlainReader(head).read(text) if head else None
    return None if head is None or frame is None else replace(head, frame=frame)


def _head_table(name: str, text: bytes) -> Table | None:
    """The first rows of a large text, unless there is something odd among them."""
    lines, remarks = io.BytesIO(text), list[Note]()
    top = lines.readlines(_HEAD_BYTES)
    top += [lines.readline() for _ in range(len(top), _HEAD_LINES)]
    try:
        head = _cells_table(read_delimited(name, b"".join(top)), remarks)
    except InputError:
        return None
    return None if head is None or remarks or len(head.frame) < 10 else head


def _sheet_chooser(
    name: str, wanted: str | None, notes: list[Note]
) -> Callable[[dict[str, bool]], list[str]]:
    def choose(visible: dict[str, bool]) -> list[str]:
        if wanted is None:
            if hidden := [sheet for sheet in visible if not visible[sheet]]:
                notes.append(
                    Note(
                        "files.hidden_sheets",
                        Severity.CAUTION,
                        option="sheet",
                        file=name,
                        sheets=tuple(hidden),
                    )
                )
            return [sheet for sheet in visible if visible[sheet]]
        pattern = plain_name(str(wanted))
        chosen = [sheet for sheet in visible if plain_name(sheet) == pattern]
        chosen = chosen or [sheet for sheet in visible if fnmatchcase(plain_name(sheet), pattern)]
        if not chosen:
            raise InputError("files.no_sheet", option="sheet", file=name, sheet=wanted, sheets=tuple(visible))
        return chosen

    return choose


def _parquet_table(name: str, source: Path | pa.BufferReader) -> Table:
    with _open_parquet(name, source) as file:
        frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    pa.default_memory_pool().release_unused()
    return frame_table(name, frame)


@contextmanager
def _open_parquet(name: str, source: Path | pa.BufferReader, **settings: Any) -> Iterator[Any]:
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(source)
        check_count(name, about.num_rows, MOST_PARQUET_ROWS, "rows")
        check_count(name, about.num_rows * about.num_columns, MOST_PARQUET_CELLS, "cells")
        # As categories, a fleet's names take a few bytes a row.
        texts = [one.name for one in about.schema.to_arrow_schema() if "string" in str(one.type)]
        with parquet.ParquetFile(source, metadata=about, read_dictionary=texts, **settings) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError("files.damaged_parquet", file=name) from error


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    blank = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        blank &= column.isna().to_numpy()
        if not blank.any():
            return frame
    return frame[~blank]


def _note_left_out(name: str, rows: list[int], notes: list[Note]) -> None:
    if rows:
        notes.append(
            Note(
                "table.rows_left_out",
                Severity.CAUTION,
                effect=len(rows),
                file=name,
                rows=tuple(map(int, rows)),
            )
        )


def _cells_table(
    cells: Cells, notes: list[Note], first_row: int | None = None, left_out: list[int] | None = None
) -> Table | None:
    """The header and data among the cells, or None if there is no data.

    A later chunk of a file gives the `first_row` of its data. The rows that are no data go to `left_out`, if
    that is given, and else into a note.
    """
    frame = _without_blank_rows(cells.frame)
    if frame.empty:
        return None
    shape = RowShape.of(frame)
    first = first_data_row(frame, shape) if first_row is None else int(frame.index.searchsorted(first_row))
    header, body = read_header(frame.iloc[:first], shape), frame.iloc[first:]
    if body.empty:
        return None
    others = other_rows(cells, body, shape, header.rows)
    if left_out is None:
        _note_left_out(cells.name, [*others], notes)
    else:
        left_out += [*others]
    if len(others):
        body = body.drop(others)
    if cells.cut_row in body.index[-1:]:
        notes.append(Note("table.cut_short", Severity.CAUTION, file=cells.name))
        body = body.iloc[:-1]
    if body.empty:
        return None
    if header.rows.empty:
        notes.append(Note("table.no_header", file=cells.name))
    elif cells.separator:
        _check_fields(cells, header, body, shape, notes)
    body = body.set_axis(header.names, axis=1)
    body = body.drop(columns=[name for name in header.names if is_unnamed(name) and not body[name].count()])
    units, groups = (
        {name: text for name, text in zip(header.names, texts, strict=True) if text}
        for texts in (header.units, header.groups)
    )
    return Table(cells.name, body, units, groups, header.title, cells.separator, cells.sheet)


def _check_fields(
    cells: Cells, header: Header, body: pd.DataFrame, shape: RowShape, notes: list[Note]
) -> None:
    """Refuses rows with more values than names: a comma in a number may have shifted the columns."""
    fields = max(cells.odd_fields.get(row, cells.usual_fields) for row in header.rows.index)
    named = max(position for position, name in enumerate(header.names, 1) if not is_unnamed(name))
    counts = np.full(len(body), cells.usual_fields)
    odd = body.index.get_indexer(pd.Index(list(cells.odd_fields), dtype=int))
    counts[odd[odd >= 0]] = np.array(list(cells.odd_fields.values()), dtype=int)[odd >= 0]
    surplus = (counts > fields) & body.iloc[:, named:].notna().any(axis=1).to_numpy()
    if not surplus.any():
        return
    extra = cells.usual_fields - fields
    numeric = shape.kinds == NUMBER
    # The same few unnamed values at the end of every row are columns that were added to the export later.
    harmless = not numeric[fields:].any() or 1 < extra < numeric.sum() / 4
    if not (harmless and (counts == cells.usual_fields).all()):
        raise InputError("table.more_values", file=cells.name, row=int(body.index[int(surplus.argmax())]))
    notes.append(Note("table.unnamed_values", file=cells.name))


def _chunk_bytes(columns: int) -> int:
    return CHUNK_BYTES * min(columns // _WIDE + 1, _MOST_WIDENING)


def _parquet_chunks(path: Path) -> Iterator[list[Table]]:
    with _open_parquet(path.name, path, buffer_size=1 << 16, pre_buffer=False) as file:
        rows = _rows_at_once(file.metadata.num_rows, file.metadata.num_columns)

        def frames() -> Iterator[pd.DataFrame]:
            # Arrow ends a batch with each row group, which may be small.
            held: list[pa.RecordBatch] = []
            left = file.metadata.num_rows
            for batch in file.iter_batches(rows, use_threads=False):
                held.append(batch)
                left -= len(batch)
                if not left or 2 * sum(map(len, held)) > rows:
                    yield pa.Table.from_batches(held, file.schema_arrow).to_pandas(use_threads=False)
                    held = []

        yield from _numbered(path.name, frames())


def _rows_at_once(rows: int, columns: int) -> int:
    chunks = 8 * rows * columns // _chunk_bytes(columns) + 1
    return rows // chunks + 1


def _numbered(name: str, frames: Iterator[pd.DataFrame]) -> Iterator[list[Table]]:
    first, is_empty = 1, True
    for frame in frames:
        if any(cells.notna().any() for _, cells in frame.items()):
            is_empty = False
            yield [frame_table(name, frame, first)]
        first += len(frame)
    if is_empty:
        raise InputError("table.no_rows", file=name)


def _blocks(name: str, file: io.BufferedIOBase, raw: io.BufferedIOBase, size: int) -> Iterator[bytes]:
    """Whole rows in UTF-8. The last takes any small rest, so that a footer never stands alone."""
    decoder, held = None, b""
    while block := file.read(size):
        is_last = 8 * len(block) < size
        block += file.readline(size)
        for _ in range(_MOST_LINES_IN_A_CELL):
            if b'"' not in block or not block.count(b'"') % 2:
                break
            block += file.readline(size)
        if b"\0" in block[:4]:
            block += file.read(len(block) % 2)  # the other half of a line end in UTF-16
        check_unpacked(name, raw.tell(), file.tell(), MOST_STREAMED_BYTES)
        # One encoding holds for the whole file, or a name could be spelled in two ways.
        if decoder is None and not block.isascii():
            decoder = webencodings.IncrementalDecoder(text_encoding(block))
        block = decoder.decode(block).encode() if decoder else block
        if is_last or not held.endswith(b"\n"):
            block = held + block
            check_count(name, len(block), MOST_TEXT_BYTES, "line")
        else:
            yield held
        held = block
    yield held


def _text_chunks(name: str, blocks: Iterator[bytes], notes: list[Note]) -> Iterator[list[Table]]:
    """A table for each block of text, which is parsed with the file's title and header put above it."""
    text = next(blocks)
    head = _head_table(name, text)
    plain = PlainReader(head) if head else None
    top, top_rows, shift, left_out = b"", None, 0, list[int]()
    while True:
        if plain and head and (frame := plain.read(text)) is not None:
            table: Table | None = replace(head, frame=frame.set_axis(frame.index + shift))
            last = int(frame.index[-1]) + shift
        else:
            cells = read_delimited(name, text, first_row=shift + 1)
            first = None if top_rows is None else shift + top_rows + 1
            table, last = _cells_table(cells, notes, first, left_out), int(cells.frame.index[-1])
            del cells
        if top_rows is None:
            if table is None:
                raise InputError("table.no_rows", file=name)
            top_rows = int(table.frame.index[0]) - 1
            top = _first_rows(text, top_rows)
        del text
        if table:
            yield [table]
        if (block := next(blocks, None)) is None:
            break
        text, shift = top + block, last - top_rows
    _note_left_out(name, left_out, notes)


def _first_rows(text: bytes, count: int) -> bytes:
    lines, top = io.BytesIO(text), b""
    while count and (line := lines.readline()):
        top += line
        count -= not top.count(b'"') % 2
    return top
