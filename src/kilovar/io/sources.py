"""Files, folders and frames as sources of tables."""

import gzip
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import webencodings

from kilovar.errors import InputError
from kilovar.io.cells import NUMBER, Cells, Header, Shape, first_data_row, is_unnamed, other_rows, read_header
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
from kilovar.io.table import Table, listed, plain_name

__all__ = ["Source", "Table", "listed", "read_cells", "read_tables"]

_OneSource = str | PathLike[str] | pd.DataFrame | pd.Series | Table
#: A file, a folder or a frame, or several of them.
Source = _OneSource | Sequence[_OneSource]

PARQUET_MARK = b"PAR1"
_LARGE_BYTES, _HEAD_BYTES, _HEAD_LINES = 1 << 17, 1 << 12, 20
#: In a folder, a file with one of these names is meant as data, so it may not be passed over.
DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".arff",
    ".xlsx",
    ".xlsm",
    ".xlsb",
    ".xls",
    ".ods",
    ".parquet",
    ".gz",
    ".zip",
)


def read_tables(
    source: Source,
    notes: list[str],
    *,
    sheet: str | None = None,
    skip: Sequence[Path] = (),
    decimal: str | None = None,
) -> list[Table]:
    """A table for each frame, file and sheet, told by content. Files in `skip` are not taken from folders."""
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("No input was given. Name a file, a folder or a pandas frame.")
    tables = []
    for origin, one in enumerate(sources):
        if isinstance(one, Table):
            tables.append(one)
            continue
        if isinstance(one, pd.Series):
            one = one.to_frame("load" if one.name is None else one.name)
        if isinstance(one, pd.DataFrame):
            found = [frame_table(frame_name(origin, len(sources)), one)]
        elif not isinstance(one, str | PathLike):
            raise InputError(f"Cannot read a {type(one).__name__}. Give a file's path or a pandas frame.")
        elif (path := Path(one).expanduser()).is_dir():
            found = list(_folder_tables(path, sheet, skip, notes))
        else:
            found = file_tables(path, sheet, notes)
        if not found:
            raise InputError(f"{one} holds no table of data. Name a CSV file, a workbook or a Parquet file.")
        tables += [replace(table, origin=origin, decimal=decimal) for table in found]
    check_has_sheets(tables, sheet)
    return tables


def frame_name(position: int, count: int) -> str:
    return "the frame" if count == 1 else f"frame {position + 1}"


def check_has_sheets(tables: Sequence[Table], sheet: str | None) -> None:
    if sheet is not None and all(table.sheet is None for table in tables):
        raise tables[0].error("it is not a workbook. Leave out --sheet.")


def read_cells(path: Path, notes: list[str]) -> list[Cells]:
    """Every row of a small file, such as a list of dates, with no header picked out."""
    found = []
    for part in _parts(path, None, notes, shows_errors=True):
        if isinstance(part, Table):
            rows = pd.concat([pd.DataFrame([part.columns], columns=part.columns), part.frame.astype("str")])
            part = Cells(part.name, rows)
        found.append(part)
    return found


def _folder_tables(
    folder: Path, sheet: str | None, skip: Sequence[Path], notes: list[str]
) -> Iterator[Table]:
    passed_over = []
    for path in files_in(folder, skip):
        if path.suffix.lower() in DATA_SUFFIXES:
            yield from file_tables(path, sheet, notes)
            continue
        try:
            yield from [replace(table, is_incidental=True) for table in file_tables(path, sheet, [])]
        except InputError:
            passed_over.append(path.name)
    note_not_read(folder, passed_over, notes)


def note_not_read(folder: Path, files: list[str], notes: list[str]) -> None:
    passed_over = [*files, *(f"{path.name}/" for path in sorted(folder.glob("[!.]*")) if path.is_dir())]
    if passed_over:
        notes.append(f"Not read, in {folder.name or folder}: {listed(passed_over)}.")


def file_tables(path: Path, sheet: str | None, notes: list[str]) -> list[Table]:
    parts = list(_parts(path, sheet, notes))
    tables = [part if isinstance(part, Table) else cells_table(part, notes) for part in parts]
    filled = [replace(table, is_incidental=len(parts) > 1) for table in tables if table]
    if not filled:
        raise InputError(f"{path.name} has no rows of data.")
    return filled


def _parts(
    path: Path, sheet: str | None, notes: list[str], shows_errors: bool = False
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
    head = head_table(name, text) if len(text) >= _LARGE_BYTES else None
    frame = PlainReader(head).read(text) if head else None
    return None if head is None or frame is None else replace(head, frame=frame)


def head_table(name: str, text: bytes) -> Table | None:
    """The first rows of a large text, unless there is something odd among them."""
    lines, remarks = io.BytesIO(text), list[str]()
    top = lines.readlines(_HEAD_BYTES)
    top += [lines.readline() for _ in range(len(top), _HEAD_LINES)]
    try:
        head = cells_table(read_delimited(name, b"".join(top)), remarks)
    except InputError:
        return None
    return None if head is None or remarks or len(head.frame) < 10 else head


def _sheet_chooser(name: str, wanted: str | None, notes: list[str]) -> Callable[[dict[str, bool]], list[str]]:
    def choose(visible: dict[str, bool]) -> list[str]:
        if wanted is None:
            if hidden := [sheet for sheet in visible if not visible[sheet]]:
                notes.append(f"Hidden sheets of {name} were not read (--sheet): {listed(hidden)}.")
            return [sheet for sheet in visible if visible[sheet]]
        pattern = plain_name(str(wanted))
        chosen = [sheet for sheet in visible if plain_name(sheet) == pattern]
        chosen = chosen or [sheet for sheet in visible if fnmatchcase(plain_name(sheet), pattern)]
        if not chosen:
            raise InputError(f"{name} has no sheet {wanted!r}. Give --sheet one of: {listed([*visible])}.")
        return chosen

    return choose


def _parquet_table(name: str, source: Path | pa.BufferReader) -> Table:
    with open_parquet(name, source) as file:
        frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    pa.default_memory_pool().release_unused()
    return frame_table(name, frame)


@contextmanager
def open_parquet(name: str, source: Path | pa.BufferReader, **settings: Any) -> Iterator[Any]:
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
        raise InputError(f"{name} is a damaged Parquet file. Export it again.") from error


def frame_table(name: str, frame: pd.DataFrame, first_row: int = 1) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        levels = [level or "index" for level in frame.index.names]
        if frame.index.names == [None] and isinstance(frame.index, pd.DatetimeIndex):
            levels = ["timestamp"]
        if not set(levels) & set(frame.columns):
            frame = frame.rename_axis(levels).reset_index(allow_duplicates=True)
    names = pd.Index([str(column).strip() for column in frame.columns])
    if names.has_duplicates:
        raise InputError(f"{name}: two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    frame = _without_blank_rows(frame.set_axis(names, axis=1).set_axis(pd.RangeIndex(len(frame)) + first_row))
    if frame.empty:
        raise InputError(f"{name} has no rows of data.")
    return Table(name, frame)


def _without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    blank = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        blank &= column.isna().to_numpy()
        if not blank.any():
            return frame
    return frame[~blank]


def note_left_out(name: str, rows: list[int], notes: list[str]) -> None:
    if rows:
        notes.append(f"Left out as totals, headers or remarks: rows {listed(rows, 5)} of {name}.")


def cells_table(
    cells: Cells, notes: list[str], first_row: int | None = None, left_out: list[int] | None = None
) -> Table | None:
    """A chunk of a file gives the row where its data starts, and gathers the rows that are `left_out`."""
    frame = _without_blank_rows(cells.frame)
    if frame.empty:
        return None
    shape = Shape.of(frame)
    first = first_data_row(frame, shape) if first_row is None else int(frame.index.searchsorted(first_row))
    header, body = read_header(frame.iloc[:first], shape), frame.iloc[first:]
    if body.empty:
        return None
    others = other_rows(cells, body, shape, header.rows)
    if left_out is None:
        note_left_out(cells.name, [*others], notes)
    else:
        left_out += [*others]
    if len(others):
        body = body.drop(others)
    if cells.cut_row in body.index[-1:]:
        notes.append(f"The last row of {cells.name} is cut short, and was left out.")
        body = body.iloc[:-1]
    if body.empty:
        return None
    if header.rows.empty:
        notes.append(
            f"There is no header in {cells.name}, so its columns are called column 1, column 2 and so on."
        )
    elif cells.separator:
        _check_fields(cells, header, body, shape, notes)
    body = body.set_axis(header.names, axis=1)
    body = body.drop(columns=[name for name in header.names if is_unnamed(name) and not body[name].count()])
    units, groups = (
        {name: text for name, text in zip(header.names, texts, strict=True) if text}
        for texts in (header.units, header.groups)
    )
    return Table(cells.name, body, units, groups, header.title, cells.separator, cells.sheet)


def _check_fields(cells: Cells, header: Header, body: pd.DataFrame, shape: Shape, notes: list[str]) -> None:
    """More values than names may be a number that its own comma has split, which shifts all after it."""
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
        raise InputError(
            f"{cells.name}, row {body.index[int(surplus.argmax())]}: there are more values than names. "
            "Name each column, and put numbers that hold the separator in quotation marks."
        )
    notes.append(f"Each row of {cells.name} ends in more values than it has column names.")


#: Input of more bytes than this, as text or as numbers in memory, is not held whole.
LARGE_BYTES = 1 << 27
CHUNK_BYTES = 1 << 25
#: Each column of each chunk has its cost, so a wide table's chunks are larger: by this many times at most.
_MOST_WIDENING, _WIDE = 2, 500
_USUAL_SHRINKING = 6
_MOST_LINES_IN_A_CELL = 100


@dataclass(frozen=True)
class Part:
    """A file or a frame."""

    name: str
    size: int
    #: Given a list for notes: its tables all at once, or its only table as one run of rows after another.
    read: Callable[[list[str]], Iterator[list[Table]]]
    folder: Path | None = None

    @property
    def is_incidental(self) -> bool:
        return self.folder is not None and Path(self.name).suffix.lower() not in DATA_SUFFIXES


def parts_of(source: Source, *, sheet: str | None, skip: Sequence[Path], decimal: str | None) -> list[Part]:
    """Nothing is read yet. The list is empty if the source can be read only by `read_tables`."""
    sources = source if isinstance(source, list | tuple) else [source]
    parts = []
    for origin, one in enumerate(sources):
        if isinstance(one, pd.DataFrame):
            name = frame_name(origin, len(sources))
            found = [Part(name, 8 * one.size, partial(_frame_chunks, name, one))]
        elif isinstance(one, str | PathLike):
            path = Path(one).expanduser()
            folder = path if path.is_dir() else None
            files = files_in(path, skip) if folder else [path] if path.is_file() else []
            found = [Part(file.name, _size(file), partial(_chunks, file, sheet), folder) for file in files]
        else:
            found = []
        if not found:
            return []
        parts += [replace(part, read=partial(_marked, part, origin, decimal)) for part in found]
    return parts


def is_large(parts: Sequence[Part]) -> bool:
    return sum(part.size for part in parts) > LARGE_BYTES


def _marked(part: Part, origin: int, decimal: str | None, notes: list[str]) -> Iterator[list[Table]]:
    for chunk in part.read([] if part.is_incidental else notes):
        yield [
            replace(
                one, origin=origin, decimal=decimal, is_incidental=one.is_incidental or part.is_incidental
            )
            for one in chunk
        ]


def _size(path: Path) -> int:
    with suppress(InputError, OSError):  # reading the file will say what is wrong with it
        start = read_bytes(path, len(PARQUET_MARK))
        if start == PARQUET_MARK:
            with open_parquet(path.name, path) as file:
                return int(8 * file.metadata.num_rows * file.metadata.num_columns)
        return path.stat().st_size * (_USUAL_SHRINKING if start.startswith((GZIP_MARK, b"PK")) else 1)
    return 0


def _chunk_bytes(columns: int) -> int:
    return CHUNK_BYTES * min(columns // _WIDE + 1, _MOST_WIDENING)


def _chunks(path: Path, sheet: str | None, notes: list[str]) -> Iterator[list[Table]]:
    start = read_bytes(path, len(PARQUET_MARK))
    if _size(path) > CHUNK_BYTES:
        if start == PARQUET_MARK:
            yield from _parquet_chunks(path)
            return
        with archive_errors(path.name), path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if start.startswith(GZIP_MARK) else raw
            head = file.read(1 << 16)
            if not (head.startswith((PARQUET_MARK, b"PK\3\4", *WORKBOOK_MARKS)) or is_arff(head)):
                file.seek(0)
                size = _chunk_bytes(max(head.count(mark) for mark in b",;\t") // (head.count(b"\n") + 1))
                yield from _text_chunks(path.name, _blocks(path.name, file, raw, size), notes)
                return
    yield file_tables(path, sheet, notes)


def _frame_chunks(name: str, frame: pd.DataFrame, _: list[str]) -> Iterator[list[Table]]:
    rows = _rows_at_once(*frame.shape)
    return _numbered(name, (frame.iloc[start : start + rows] for start in range(0, len(frame), rows)))


def _parquet_chunks(path: Path) -> Iterator[list[Table]]:
    with open_parquet(path.name, path, buffer_size=1 << 16, pre_buffer=False) as file:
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
        raise InputError(f"{name} has no rows of data.")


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
            check_count(name, len(block), MOST_TEXT_BYTES, "bytes without a line feed")
        else:
            yield held
        held = block
    yield held


def _text_chunks(name: str, blocks: Iterator[bytes], notes: list[str]) -> Iterator[list[Table]]:
    """Each block is read below the file's own title and header."""
    text = next(blocks)
    head = head_table(name, text)
    plain = PlainReader(head) if head else None
    top, top_rows, shift, left_out = b"", None, 0, list[int]()
    while True:
        if plain and head and (frame := plain.read(text)) is not None:
            table: Table | None = replace(head, frame=frame.set_axis(frame.index + shift))
            last = int(frame.index[-1]) + shift
        else:
            cells = read_delimited(name, text, first_row=shift + 1)
            first = None if top_rows is None else shift + top_rows + 1
            table, last = cells_table(cells, notes, first, left_out), int(cells.frame.index[-1])
            del cells
        if top_rows is None:
            if table is None:
                raise InputError(f"{name} has no rows of data.")
            top_rows = int(table.frame.index[0]) - 1
            top = _first_rows(text, top_rows)
        del text
        if table:
            yield [table]
        if (block := next(blocks, None)) is None:
            break
        text, shift = top + block, last - top_rows
    note_left_out(name, left_out, notes)


def _first_rows(text: bytes, count: int) -> bytes:
    lines, top = io.BytesIO(text), b""
    while count and (line := lines.readline()):
        top += line
        count -= not top.count(b'"') % 2
    return top
