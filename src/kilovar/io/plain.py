"""A shortcut for large files with nothing odd in them: Arrow reads the values as it splits the rows."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from kilovar.io.cells import DAY, NUMBER, TEXT
from kilovar.io.delimited import trimmed
from kilovar.io.numbers import mark_shown
from kilovar.io.table import Table, names_a_series

_STAMP = pa.timestamp("us")


class PlainReader:
    """For a file whose first rows are the table `head`."""

    def __init__(self, head: Table) -> None:
        self._head, self._types = head, {name: _type(head, name) for name in head.columns}

    def read(self, text: bytes) -> pd.DataFrame | None:
        """All rows. None unless every row is as plain as the first ones."""
        head, types = self._head, self._types
        # A total or a remark is no ISO 8601 stamp, so with such a column none can slip through.
        # Nor can it where the first columns, in which it would be named, are all numbers.
        leading = [] if _STAMP in types.values() else head.columns[:4]
        is_numeric = len(leading) == 4 and max(head.kinds.values()) == NUMBER == min(
            map(head.kinds.__getitem__, leading)
        )
        if not (_STAMP in types.values() or is_numeric) or b'"' in text:
            return None
        first = int(head.frame.index[0])
        block = max(1 << 20, 8192 * len(types))  # each column of each block has its cost
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(column_names=head.columns, skip_rows=first - 1, block_size=block),
                arrow_csv.ParseOptions(delimiter=head.separator, quote_char=False, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
            if any(table[name].cast(pa.float64()).null_count for name in leading):
                return None
        except pa.ArrowInvalid:
            return None
        if not len(table) or any(table[name].null_count for name in types if types[name] == _STAMP):
            return None
        frame = table.to_pandas(split_blocks=True, use_threads=False)
        texts = {name: trimmed(table[name]) for name in types if types[name] == pa.large_string()}
        frame = frame.assign(**texts)
        return frame.set_axis(pd.RangeIndex(first, first + len(frame)))


def _type(head: Table, column: str) -> pa.DataType:
    kind, cells = head.kinds[column], head.frame[column]
    if kind == DAY:
        with suppress(pa.ArrowInvalid):
            return pa.array(cells).cast(_STAMP).type
    # Whole numbers stay text, since 007 may be a name. So may 12.10, beside 12.1.
    if kind == NUMBER and not names_a_series(column) and mark_shown(cells) == ".":
        return pa.float64()
    return pa.dictionary(pa.int32(), pa.string()) if kind == TEXT else pa.large_string()
