"""Cuts each table into the pieces that it holds of each series."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from itertools import pairwise

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, plain_name
from kilovar.load.reading.columns import Columns, stated_unit
from kilovar.load.reading.flags import is_set, known_values
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.names import stem
from kilovar.load.reading.placing import Rows, oldest_first, split_rows
from kilovar.load.reading.series_columns import series_names
from kilovar.load.reading.stamps import Positions, pick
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
