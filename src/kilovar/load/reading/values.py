"""A table's numbers, gathered a chunk at a time and read back a series at a time."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.execution.store import Stored, TemporaryStore
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, plain_name
from kilovar.load.reading.clocks import Rows, oldest_first, split_rows, telling_rows
from kilovar.load.reading.columns import (
    Columns,
    codes_of,
    commonest_spellings,
    joined_codes,
    name_key,
    series_names,
    series_parts,
    stated_unit,
)
from kilovar.load.reading.names import is_set, known_values, stem
from kilovar.load.reading.stamps import Positions, Stamps, TimedTable, pick
from kilovar.load.reading.time_columns import TimeColumns
from kilovar.load.units import Unit, known_unit


@dataclass(frozen=True)
class Piece:
    table: Table
    unit: Unit | None
    #: Of its rows in the table, oldest first; and the instants at which their intervals start.
    positions: Positions
    starts: Integers
    #: Whole columns of the table.
    load: Floats
    weather: Mapping[str, Floats]
    known: Mapping[str, Floats]
    excluded: Flags | None


@dataclass(frozen=True, slots=True)
class Cut:
    """One series' share of one table. Cutting it out waits until that series is built, to spare memory."""

    #: The same for a series in every table, whatever its case or its unit there.
    key: tuple[str, str]
    name: str
    column: str
    source: "TableValues"
    positions: Positions

    def pieces(self, notes: list[str]) -> Iterator[Piece]:
        source, table = self.source, self.source.timed.table
        positions, starts = source.place(self.positions, notes)
        unit = source.stated_units[self.column]
        parts = [(unit, positions, starts)]
        if source.units is not None and unit is None:
            codes, positions = pick(source.units[0], positions), np.asarray(positions)
            parts = [
                (source.units[1][code], positions[codes == code], starts[codes == code])
                for code in np.unique(codes)
            ]
        for part in parts:
            yield Piece(table, *part, source.load[self.column], source.weather, source.known, source.excluded)


class TableValues:
    """A table's numbers, read once for all its series."""

    def __init__(self, timed: TimedTable, columns: Columns, zone: tzinfo | None, notes: list[str]) -> None:
        table = timed.table
        self.timed, self.columns, self.zone = timed, columns, zone
        self.load = {name: numbers(table, name, notes) for name in columns.load}
        self.weather = {name: numbers(table, column, notes) for name, column in columns.weather.items()}
        self.known = {name: known_values(table, column, notes) for name, column in columns.known.items()}
        self.excluded = (
            np.any([is_set(table, name) for name in columns.exclude], axis=0) if columns.exclude else None
        )
        self.stated_units = {name: stated_unit(table, name) for name in columns.load}
        self.units = self._units(columns.unit) if columns.unit else None
        first, *others = self.load.values()
        #: A reading of each row, from whichever column has one.
        self.any_load = first
        for values in others:
            self.any_load = np.fmax(self.any_load, values)
        self._last_placed: tuple[Positions, tuple[Positions, Integers]] | None = None

    def _units(self, column: str) -> tuple[Integers, list[Unit | None]]:
        codes, texts = self.timed.table.distinct(column)
        units: list[Unit | None] = [known_unit(text) or Unit(text, "other") for text in texts]
        distinct = list(dict.fromkeys([*units, None]))
        return np.array([distinct.index(unit) for unit in (*units, None)])[codes], distinct

    def shares(self, notes: list[str]) -> Iterable[tuple[str, Positions]]:
        """Each name in the table's series columns, with its rows."""
        table = self.timed.table
        if not self.columns.series:
            return [("", range(len(table.frame)))]
        codes, names = series_names(table, self.columns.series, ~np.isnan(self.any_load), notes)
        return zip(names, split_rows(codes), strict=True)

    def cuts(self, by_column: bool, notes: list[str]) -> Iterator[Cut]:
        """`by_column` puts the load column's name in the names of a long table's series."""
        load = self.columns.load
        stems = [stem(column) for column in load]
        keys = stems if len(set(stems)) == len(stems) else load
        for name, positions in self.shares(notes):
            for key, column in zip(keys, load, strict=True):
                if by_column or not name:
                    yield Cut(
                        _key(name, key), f"{name}/{column}" if name else column, column, self, positions
                    )
                else:
                    yield Cut(_key(name, ""), name, column, self, positions)

    def read_back(self, cut: Cut) -> Cut:
        """One of its cuts, ready to be cut out. A table on disk has to fetch the rows."""
        return cut

    def place(self, positions: Positions, notes: list[str]) -> tuple[Positions, Integers]:
        """The rows that have a time, oldest first, and their starts. A wide table's series share them."""
        if self._last_placed is None or self._last_placed[0] is not positions:
            timed = self.timed
            ordered = oldest_first(positions, timed.stamps)
            stamps, values = timed.stamps.take(ordered), pick(self.any_load, ordered)
            placed = Rows(
                timed.table, ordered, stamps, timed.marking.is_end, values, self.zone, "--file-timezone"
            ).place(notes)
            starts = placed.starts
            if placed.skipped.any():
                ordered, starts = np.asarray(ordered)[~placed.skipped], starts[~placed.skipped]
                if not np.isnan(values[placed.skipped]).all():
                    notes.append("Zeros or copies that fill the hour which the clocks skip were dropped.")
            self._last_placed = positions, (ordered, starts)
        return self._last_placed[1]


@lru_cache(maxsize=1 << 15)  # each of a folder's daily files has the same thousands of names
def _key(name: str, column: str) -> tuple[str, str]:
    return plain_name(name), column


def group_cuts(sources: Sequence[TableValues], are_named: bool, notes: list[str]) -> dict[str, list[Cut]]:
    """Each series' cuts, under the name that it has in its latest table. `are_named`: by `--load`."""
    by_column = any(len(source.columns.load) > 1 for source in sources)
    groups: dict[tuple[str, str], list[Cut]] = {}
    for source in sources:
        for cut in source.cuts(by_column, notes):
            groups.setdefault(cut.key, []).append(cut)
    if len(sources) == 1:
        return {cuts[0].name: cuts for cuts in groups.values()}
    if not are_named and len(groups) > 1:
        _check_not_renamed([cuts for key, cuts in groups.items() if not key[0]])
    lasts = {id(source): (source.timed.table.origin, source.timed.stamps.wall.max()) for source in sources}
    ordered = [sorted(cuts, key=lambda cut: lasts[id(cut.source)]) for cuts in groups.values()]
    return {cuts[-1].name: cuts for cuts in ordered}


def _check_not_renamed(groups: list[list[Cut]]) -> None:
    """A load that ends where one of another name starts may be the same."""
    spans = []
    for cuts in groups:
        walls = [cut.source.timed.stamps.wall for cut in cuts]
        spans.append((min(wall.min() for wall in walls), max(wall.max() for wall in walls), cuts[0]))
    spans.sort(key=lambda span: span[:2])
    for (start, end, old), (next_start, next_end, new) in pairwise(spans):
        if 2 * (min(end, next_end) - next_start) < min(end - start, next_end - next_start):
            raise InputError(
                f"{old.source.timed.table.name} has its load in {old.column!r}, and "
                f"{new.source.timed.table.name} in {new.column!r}. If they are one series, give "
                f'--rename "{old.column}={new.column}". If not, name each with --load.'
            )


_Array = NDArray[Any]


class SpilledTable(TableValues):
    """Stands in for the table until the series are built. Its `timed` holds only a few telling rows."""

    def __init__(self, columns: Columns, file: TemporaryStore[None]) -> None:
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


class DistinctTimes:
    """Each time of a table once, in the row where it first stands.

    A fleet's series share their times, so these are few, and they tell all that the whole table would:
    the order of its dates, what its stamps mark and their zone.
    """

    def __init__(self, time: TimeColumns) -> None:
        self._names = list(dict.fromkeys([*time.used, *filter(None, (time.utc, time.zone, time.flag))]))
        self._hashes = pd.Index([], dtype=np.uint64)
        self._frames: list[pd.DataFrame] = []

    def add(self, table: Table) -> Integers:
        """Each row's position among the times."""
        cells = table.frame[self._names]
        codes = codes_of(cells[self._names[0]])
        for name in self._names[1:]:
            codes = joined_codes(codes, codes_of(cells[name]))
        distinct = cells.iloc[np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))]
        hashes = pd.Index(pd.util.hash_pandas_object(distinct, index=False, categorize=False))
        positions = self._hashes.get_indexer(hashes)
        if (is_new := positions < 0).any():
            positions[is_new] = len(self._hashes) + np.arange(is_new.sum())
            self._hashes = self._hashes.append(hashes[is_new])
            self._frames.append(distinct[is_new])
        return positions[codes]

    def table(self, like: Table) -> Table:
        # A chunk with an odd row in it holds as text what the others hold as stamps.
        mixed = [name for name in self._names if len({one[name].dtype for one in self._frames}) > 1]
        return replace(like, frame=pd.concat(one.astype(dict.fromkeys(mixed, "str")) for one in self._frames))


def continued(table: Table, above: dict[str, object], names: list[str]) -> Table:
    """Where a date or a name stands only in its first row, a chunk takes it from the chunks above."""
    frame = table.frame
    for name in names:
        cells = frame[name]
        is_filled = cells.notna().to_numpy()
        if name in above and not is_filled[0] and 2 * is_filled.sum() < len(cells):
            cells = cells.astype(object)
            cells.iloc[0] = above[name]
            frame = frame.assign(**{name: cells.infer_objects()})
        if is_filled.any():
            above[name] = cells.iloc[-1 - int(is_filled[::-1].argmax())]
    return table if frame is table.frame else replace(table, frame=frame)
