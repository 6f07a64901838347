"""The tables to learn from: those that have labels, in order of time, as phasors or as plain columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.frames import Frames
from kilovar.pmu.learning.columns import matching
from kilovar.pmu.learning.inputs import restarts
from kilovar.pmu.learning.labels import label_column
from kilovar.pmu.table_times import SECOND, Clock, table_time, time_column
from kilovar.pmu.tables import NoPhasors, table_frames

#: Where time goes back at more than this share of the rows, that is disorder and not new recordings.
_DISORDER = 0.2


@dataclass(frozen=True)
class Source:
    table: Table
    label: str
    #: None where the table holds no phasors.
    frames: Frames | None
    time: Integers
    clock: Clock

    @property
    def seconds(self) -> Floats:
        return (self.time - self.time[0]) / SECOND * (np.nan if self.clock == "rows" else 1)

    @property
    def starts(self) -> Flags:
        return restarts(self.time, None if self.frames is None else self.frames.layout.frames_per_second)


def labelled_tables(tables: Sequence[Table], named: str | None, notes: list[str]) -> list[tuple[Table, str]]:
    """Each table once, with its column of labels."""
    found: list[tuple[Table, str]] = []
    unlabelled: dict[str, InputError] = {}
    by_first_row: dict[str, list[Table]] = {}
    for table in tables:
        try:
            column = label_column(table, named)
        except InputError as error:
            if not table.is_incidental:
                raise
            unlabelled[table.name] = error
            continue
        # A copy would be tested on what the model had learned.
        alike = by_first_row.setdefault(str(table.frame.iloc[0].tolist()), [])
        if same := next((one for one in alike if one.frame.equals(table.frame)), None):
            notes.append(f"{table.name} repeats {same.name}, and was left out.")
        else:
            alike.append(table)
            found.append((table, column))
    if not found:
        raise next(iter(unlabelled.values()))
    if unlabelled:
        notes.append(f"Not read, for lack of labels: {listed([*unlabelled])}.")
    return found


def read_source(
    table: Table,
    label: str,
    group: str | None,
    drop: Sequence[str],
    channel_map: ChannelMap | None,
    notes: list[str],
) -> Source:
    groups = [] if group is None else [table.column(str(group), "--group")]
    # Times are never learned from, and still serve the scores.
    dropped = [name for name in matching(drop, table.columns) if name != time_column(table)]
    measured = replace(table, frame=table.frame.drop(columns=list({label, *groups, *dropped})))
    if not measured.columns:
        raise table.error("there is no column to learn from, besides the labels.")
    frames = _phasors(measured, channel_map, notes)
    time, clock = (
        times_or_rows(measured, channel_map, notes) if frames is None else (frames.time, frames.layout.clock)
    )
    if np.mean(np.diff(time, prepend=time[0]) < 0) <= _DISORDER:
        return Source(table, label, frames, time, clock)
    notes.append(f"The rows of {table.name} were put in order of time.")
    order = np.lexsort([time, *(table.distinct(name)[0] for name in groups)])
    table = replace(table, frame=table.frame.iloc[order])
    return Source(table, label, None if frames is None else frames[order], time[order], clock)


def _phasors(table: Table, channel_map: ChannelMap | None, notes: list[str]) -> Frames | None:
    """Magnitudes alone are no phasors, unless a channel map says which they are."""
    remarks: list[str] = []
    try:
        frames = table_frames(table, remarks, channel_map=channel_map)
    except NoPhasors:
        return None
    is_mapped = channel_map is not None and channel_map.circuits
    if not any(circuit.has_angles or is_mapped for circuit in frames.layout.circuits):
        return None
    notes += remarks
    return frames


def times_or_rows(table: Table, channel_map: ChannelMap | None, notes: list[str]) -> tuple[Integers, Clock]:
    """A plain table can do without its times."""
    try:
        return table_time(table, notes, channel_map)[1:]
    except InputError as error:
        notes.append(f"Rows are counted from 1, as their times could not be read: {error}")
        return np.arange(1, len(table.frame) + 1), "rows"
