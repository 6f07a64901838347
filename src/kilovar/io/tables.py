"""Files, folders and frames to tables of named columns."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kilovar.errors import InputError
from kilovar.io.arff import is_arff, read_arff
from kilovar.io.body import Shape, first_data_row, other_rows
from kilovar.io.cells import NUMBER, Cells
from kilovar.io.delimited import read_delimited
from kilovar.io.files import files_in, read_bytes, unpack
from kilovar.io.headers import Header, is_unnamed, read_header
from kilovar.io.limits import MOST_PARQUET_CELLS, MOST_PARQUET_ROWS, check_count
from kilovar.io.plain import PlainReader
from kilovar.io.table import Table, listed, plain_name
from kilovar.io.workbooks import WORKBOOK_MARKS, read_workbook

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
