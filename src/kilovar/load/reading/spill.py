"""A table's numbers on disk, sorted by series within each chunk, to be read back a series at a time."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kilovar.arrays import Integers
from kilovar.io.array_file import ArrayFile, Stored
from kilovar.load.reading.clocks import telling_rows
from kilovar.load.reading.columns import Columns
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.pieces import Cut, TableValues
from kilovar.load.reading.series_columns import commonest_spellings, name_key, series_parts
from kilovar.load.reading.stamps import Positions, Stamps
from kilovar.load.units import Unit

_Array = NDArray[Any]


class SpilledTable(TableValues):
    """Stands in for the table until the series are built. Its `timed` holds only a few telling rows."""

    def __init__(self, columns: Columns, file: ArrayFile) -> None:
        self.columns, self._file = columns, file
        #: For each chunk: each row's number, time and other values; and its load columns, end to end.
        self._chunks: list[tuple[Stored, Stored]] = []
        #: The series, the chunk, and the first and last row, of each run of one series' rows.
        self._runs: list[Integers] = []
        self._numbers: dict[tuple[str, ...], int] = {}
        self._spellings = [Counter[str]() for _ in columns.series]
        self._unit_numbers: dict[Unit | None, int] = {}
        self._load_numbers = {name: number for number, name in enumerate(columns.load)}

    def add(self, values: TableValues, times: Integers, notes: list[str]) -> None:
        """`times` is each row's position among the stamps that `set_stamps` will get."""
        table = values.timed.table
        self.stated_units = values.stated_units
        fields: dict[str, _Array] = {"row": table.frame.index.to_numpy(), "time": times.astype(np.int32)}
        fields |= {f"weather {name}": one for name, one in values.weather.items()}
        fields |= {f"known {name}": one for name, one in values.known.items()}
        if values.excluded is not None:
            fields["excluded"] = values.excluded
        if len(values.load) > 1:
            fields["any"] = values.any_load
        if values.units:
            units = [self._unit_numbers.setdefault(one, len(self._unit_numbers)) for one in values.units[1]]
            fields["unit"] = np.array(units, dtype=np.int32)[values.units[0]]
        order, names, counts = self._by_series(values, notes)
        numbers = [self._numbers.setdefault(tuple(map(name_key, name)), len(self._numbers)) for name in names]
        ends = np.cumsum(counts)
        self._runs.append(
            np.column_stack([numbers, np.full(len(ends), len(self._chunks)), ends - counts, ends])
        )
        rows = np.rec.fromarrays(
            [one[order] for one in fields.values()], [(name, one.dtype) for name, one in fields.items()]
        )
        loads = self._file.write(one[order] for one in values.load.values())
        self._chunks.append((self._file.write([rows]), loads))

    def _by_series(
        self, values: TableValues, notes: list[str]
    ) -> tuple[Integers | slice, list[tuple[str, ...]], Integers]:
        table = values.timed.table
        if not self.columns.series:
            return slice(None), [()], np.array([len(table.frame)])
        is_reading = ~np.isnan(values.any_load)
        codes, names = series_parts(table, self.columns.series, is_reading, notes, self._spellings)
        if (codes[1:] >= codes[:-1]).all():
            return slice(None), names, np.bincount(codes)
        return (
            np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable"),
            names,
            np.bincount(codes),
        )

    def close(self, notes: list[str]) -> None:
        """After the last chunk."""
        spellings = [commonest_spellings(counts, notes) for counts in self._spellings]
        self.names = [
            sys.intern("/".join(spelling[key] for spelling, key in zip(spellings, keys, strict=True)))
            for keys in self._numbers
        ]
        runs = np.concatenate(self._runs)
        runs = runs[np.argsort(runs[:, 0], kind="stable")]
        self._firsts = np.searchsorted(runs[:, 0], np.arange(len(self.names) + 1)).astype(np.int32)
        self._runs, self._numbers, self._spellings = [runs[:, 1:].astype(np.int32)], {}, []

    def set_stamps(self, timed: TimedTable, zone: tzinfo | None) -> None:
        stamps, self.zone = timed.stamps, zone
        arrays = {name: one for name, one in vars(stamps).items() if isinstance(one, np.ndarray)}
        self._stamps = {name: self._file.write([one]) for name, one in arrays.items()}
        rows = np.array([stamps.wall.argmin(), stamps.wall.argmax()])
        outline = stamps.take(np.union1d(rows, telling_rows(stamps, 200)))
        self.timed = replace(timed, table=replace(timed.table, frame=pd.DataFrame()), stamps=outline)

    def shares(self, notes: list[str]) -> Iterable[tuple[str, Positions]]:
        return zip(self.names, map(_only, range(len(self.names))), strict=True)

    def read_back(self, cut: Cut) -> Cut:
        """The cut with its rows, which it only names until now."""
        number, column, read = cut.positions[0], self._load_numbers[cut.column], self._file.read
        parts, loads = [], []
        for chunk, start, end in self._runs[0][self._firsts[number] : self._firsts[number + 1]].tolist():
            rows, load = self._chunks[chunk]
            parts.append(read(rows, start, end).view(np.uint8))
            loads.append(read(load, column * rows.length + start, column * rows.length + end))
        fields = np.concatenate(parts).view(self._chunks[0][0].dtype)
        times = fields["time"].astype(np.intp)
        arrays = {name: read(one, 0, one.length)[times] for name, one in self._stamps.items()}
        stamps = replace(self.timed.stamps, **arrays)  # type: ignore[arg-type]
        share = _Share(self, stamps, {cut.column: np.concatenate(loads)}, fields, list(self._unit_numbers))
        return Cut(cut.key, cut.name, cut.column, share, range(len(times)))


class _Share(TableValues):
    """One series' rows, as a table of their own that keeps their row numbers."""

    def __init__(
        self,
        whole: SpilledTable,
        stamps: Stamps,
        load: dict[str, _Array],
        fields: _Array,
        units: list[Unit | None],
    ) -> None:
        timed, columns, names = whole.timed, whole.columns, fields.dtype.names or ()
        table = replace(timed.table, row_numbers=fields["row"])
        self.timed = TimedTable(table, timed.time, stamps, timed.marking)
        self.columns, self.zone, self.stated_units, self.load = columns, whole.zone, whole.stated_units, load
        self.weather = {name: fields[f"weather {name}"].copy() for name in columns.weather}
        self.known = {name: fields[f"known {name}"].copy() for name in columns.known}
        self.excluded = fields["excluded"] if columns.exclude else None
        self.units = (fields["unit"], units) if columns.unit else None
        self.any_load = fields["any"] if "any" in names else next(iter(load.values()))
        self._last_placed = None


@cache  # a folder of daily files has millions of cuts
def _only(number: int) -> range:
    return range(number, number + 1)
