"""Any table with time stamps, such as a weather file, as rows indexed by their instants."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.io.cells import NUMBER
from kilovar.io.dates import DateOrder
from kilovar.io.numbers import numbers
from kilovar.io.tables import Source, read_tables
from kilovar.load.grid import from_micros
from kilovar.load.reading.clocks import written_zone
from kilovar.load.reading.localising import Placed
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.names import is_identifier, with_unit
from kilovar.load.reading.placing import Rows, oldest_first, split_rows
from kilovar.load.reading.stamps import StampReader
from kilovar.load.reading.timed import TimeOptions, read_times

_ZONE_OPTION = "--weather-timezone"


def read_stamped(
    source: Source,
    *,
    zone: tzinfo | None,
    file_zone: tzinfo | None,
    date_order: str | None,
    notes: list[str],
    other_times: Sequence[str] = (),
) -> pd.DataFrame:
    """The rows in file order, indexed by instants in `zone`, with numbers as floats and text as text.

    Stamps without an offset are in UTC if their header says so, else in `file_zone`, else in `zone`.
    Columns named in `other_times` become instants too. Hours that run across the columns are temperatures.
    """
    options = TimeOptions(
        order=DateOrder(date_order), zone=zone, value_name="temperature", other_times=other_times
    )
    frames = []
    for timed in read_times(read_tables(source, notes), options, notes):
        written = written_zone(timed, None, None, _ZONE_OPTION, notes) or file_zone or zone
        frames.append(_frame(timed, options, written, notes))
    return pd.concat(frames)


def _frame(timed: TimedTable, options: TimeOptions, written: tzinfo | None, notes: list[str]) -> pd.DataFrame:
    table, others = timed.table, options.other_columns(timed.table)
    names = [name for name in table.columns if name not in timed.time.all and name not in others]
    values = {name: numbers(table, name, notes) for name in names if table.kinds[name] == NUMBER}
    keys = [name for name in names if name not in values or is_identifier(name)]
    readings = next((one for name, one in values.items() if name not in keys), np.ones(len(table.frame)))
    placed = _place(timed, keys + others, readings, written, notes)
    if timed.marking.is_end:
        notes.append(timed.marking.describe().replace(" (--stamps)", ""))

    def instants(micros: Integers, has_offsets: bool) -> pd.DatetimeIndex:
        return from_micros(micros, options.zone or written or (UTC if has_offsets else None))

    columns: dict[str, object] = {
        with_unit(table, name): values[name] if name in values else table.frame[name].astype("str").array
        for name in names
    }
    for name in others:
        filled = table.frame[name].notna().to_numpy()
        micros, has_offsets = np.full(len(filled), pd.NaT.value), False
        if filled.any():
            part = replace(table, frame=table.frame.loc[filled, [name]])
            stamps = StampReader(part, options.order, options.zone, notes).column(name)
            has_offsets = stamps.offsets is not None
            micros[filled] = _moments(stamps.wall, stamps.offsets, written)
        columns[name] = instants(micros, has_offsets)
    index = instants(placed.starts, timed.stamps.offsets is not None)
    return pd.DataFrame(columns, index)[~placed.skipped]


def _moments(wall: Integers, offsets: Integers | None, zone: tzinfo | None) -> Integers:
    """Of two instants that a clock time may mean, the later: nothing is taken as known before it was."""
    if offsets is not None:
        return wall - offsets
    index = from_micros(wall).tz_localize(
        zone, ambiguous=np.zeros(len(wall), dtype=bool), nonexistent="shift_forward"
    )
    return index.to_numpy(dtype="datetime64[us]").view(np.int64)


def _place(
    timed: TimedTable, keys: list[str], values: Floats, zone: tzinfo | None, notes: list[str]
) -> Placed:
    """Each station and each issue of a forecast has its own repeated hour."""
    table, count = timed.table, len(values)
    codes: Integers = np.zeros(count, dtype=np.int64)
    if keys and zone is not None and timed.stamps.offsets is None:
        codes = _groups(timed, keys)
    starts, skipped = np.empty(count, dtype=np.int64), np.zeros(count, dtype=bool)
    for positions in split_rows(codes):
        rows = oldest_first(positions, timed.stamps)
        stamps = timed.stamps.take(rows)
        placed = Rows(table, rows, stamps, timed.marking.is_end, values[rows], zone, _ZONE_OPTION).place(
            notes
        )
        starts[rows], skipped[rows] = placed.starts, placed.skipped
    return Placed(starts, skipped)


def _groups(timed: TimedTable, keys: list[str]) -> Integers:
    """Keys count only where stamps repeat, so that a column of remarks splits nothing."""
    frame = timed.table.frame[keys].reset_index(drop=True)
    stamps = pd.DataFrame({"wall": timed.stamps.wall, "count": timed.stamps.counts})
    if stamps.duplicated().mean() < 0.1:
        return np.zeros(len(frame), dtype=np.int64)
    return frame.groupby(keys, dropna=False, observed=True).ngroup().to_numpy()
