"""One table that arrives in chunks: its columns are chosen once, and its stamps are read once, as a whole."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.arrays import Integers
from kilovar.io.table import Table
from kilovar.load.reading.series_columns import codes_of, joined_codes
from kilovar.load.reading.time_columns import TimeColumns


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
