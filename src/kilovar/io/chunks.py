"""Reads input that is too large to hold, a file at a time and a large file in runs of rows."""

import gzip
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import webencodings

from kilovar.errors import InputError
from kilovar.io.arff import is_arff
from kilovar.io.delimited import read_delimited
from kilovar.io.files import GZIP_MARK, archive_errors, files_in, read_bytes, text_encoding
from kilovar.io.limits import MOST_STREAMED_BYTES, MOST_TEXT_BYTES, check_count, check_unpacked
from kilovar.io.plain import PlainReader
from kilovar.io.table import Table
from kilovar.io.tables import (
    DATA_SUFFIXES,
    PARQUET_MARK,
    Source,
    cells_table,
    file_tables,
    frame_name,
    frame_table,
    head_table,
    note_left_out,
    open_parquet,
)
from kilovar.io.workbooks import WORKBOOK_MARKS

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
