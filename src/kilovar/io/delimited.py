"""Delimited text to cells."""

import csv
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from kilovar.errors import InputError
from kilovar.io.cells import NUMBER, Cells, kinds_of
from kilovar.io.files import decode
from kilovar.io.limits import MOST_COLUMNS, check_count

_SEPARATORS = "\t;|,"
_PADDING = ' \t"\0\xa0\ufeff\x1a'
_SAMPLE_BYTES = 1 << 18
#: Control characters, and zeros other than those that pad a field.
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]|\0[^\0]\0")


def read_delimited(name: str, content: bytes, first_row: int = 1) -> Cells:
    text = decode(content).encode()
    if 50 * len(_BINARY.findall(text[:1024])) > len(text[:1024]) + 50:
        raise InputError(f"{name} is not a text file, a workbook or Parquet. Save it as CSV in UTF-8.")
    lines = _sample_lines(text)
    if not lines:
        raise InputError(f"{name} is empty. Export it again.")
    separator = _find_separator(lines)
    if separator == " ":
        text, separator = re.sub(rb" +", b"\t", re.sub(rb"(?m)^ +", b"", text)), "\t"
        lines = _sample_lines(text)
    counts = Counter(len(_fields(line, separator)) for line in lines)
    width = max(counts, key=lambda count: (counts[count], count))
    check_count(name, max(counts), MOST_COLUMNS, "columns")
    try:
        frame, odd_rows = _parse(text, separator, width)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{name} is not a table of text. Look for a quotation mark that is not closed."
        ) from error
    frame = frame.set_axis(frame.index + (first_row - 1))
    odd_fields = {row + first_row - 1: len(fields) for row, fields in odd_rows.items()}
    last = first_row + len(frame) - 1
    is_cut = odd_fields.get(last, width) < width and not text.endswith((b"\n", b"\r"))
    cells = Cells(name, frame, None, separator, width, odd_fields, last if is_cut else None)
    if b'"' in text:
        _check_quotes(cells)
    return cells


def _sample_lines(text: bytes) -> list[str]:
    lines = [line for line in text[:_SAMPLE_BYTES].splitlines() if line.strip()]
    if len(lines) > 1 and len(text) > _SAMPLE_BYTES:
        lines.pop()
    return [line.decode(errors="ignore") for line in lines[:10] + lines[10 :: len(lines) // 40 + 1]]


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a field beyond the module's size limit, which no table has
        return [line]


def _find_separator(lines: list[str]) -> str:
    """The one that splits the lines into the most numbers and dates."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [fields for line in lines if len(fields := _fields(line, separator)) > 1]
        texts = [field.strip(_PADDING) for fields in rows for field in fields[:50]]
        return int((kinds_of(pd.DataFrame(texts)) >= NUMBER).sum()), len(rows)

    if present := [separator for separator in _SEPARATORS if any(separator in line for line in lines)]:
        return max(present, key=merit) if len(present) > 1 else present[0]
    counts = {len(line.split()) for line in lines}
    return " " if len(counts) == 1 and counts != {1} else ","


def _parse(text: bytes, separator: str, width: int) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """Arrow reads the rows of the usual width. The others, such as titles, are put back among them."""
    odd_rows: dict[int, list[str]] = {}

    def keep_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows[row.number] = _fields(row.text, separator)
        return "skip"

    names = [str(position) for position in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader(text if text.endswith(b"\n") else text + b"\n"),
        # Rows have numbers only on one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=keep_aside,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
    )
    index: pd.Index = pd.RangeIndex(1, len(table) + len(odd_rows) + 1)
    columns = table.columns
    if odd_rows:
        odd = np.array(list(odd_rows))
        order = np.argsort(np.concatenate([np.delete(index.to_numpy(), odd - 1), odd]), kind="stable")
        widest = max(map(len, odd_rows.values()))
        # A long line of prose must not add a column for each of its commas.
        columns += [pa.chunked_array([pa.nulls(len(table), pa.large_string())])] * min(
            widest - width, width + 200
        )
        for position, column in enumerate(columns):
            extra = [fields[position] if position < len(fields) else None for fields in odd_rows.values()]
            columns[position] = pa.chunked_array([*column.chunks, pa.array(extra, column.type)]).take(order)
    frame = pd.DataFrame({position: trimmed(column) for position, column in enumerate(columns)}, copy=False)
    return frame.set_axis(index), odd_rows


def trimmed(column: pa.ChunkedArray) -> pd.Series:
    column = pc.utf8_trim(column, _PADDING)
    empty = pc.equal(pc.binary_length(column), 0)
    return pd.Series(pc.if_else(empty, None, column) if pc.any(empty).as_py() else column, dtype="str")


def _check_quotes(cells: Cells) -> None:
    """A quotation mark that is never closed takes the rows below into its cell."""
    separator = re.escape(cells.separator or "")
    swallowed_row = rf"[\r\n](?:[^\r\n{separator}]*{separator}){{{min(max(cells.usual_fields - 1, 1), 50)}}}"
    for _, column in cells.frame.items():
        long = column[column.str.len() > 2 * cells.usual_fields]
        if len(broken := long[long.str.contains(swallowed_row)]):
            raise InputError(f"{cells.name}, row {broken.index[0]}: a quotation mark is not closed. Mend it.")
