"""A table's rows as recordings in time order: it may hold several devices or runs, one below the other."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from itertools import pairwise

import numpy as np
import pandas as pd

from kilovar.io.table import Table, words
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.frames import Frames, Recording
from kilovar.pmu.tables import is_simulated, table_frames

_DEVICE = r"(?:pmu|device|station|substation|relay|sensor|location|site|bus|feeder) ?(?:id|name|no)?|id ?code"
_SHORTEST_RUN = 10
_BLOCK_FRAMES = 50_000


def table_recordings(
    table: Table, notes: list[str], channel_map: ChannelMap | None, zone: tzinfo | None
) -> Iterator[Recording]:
    for part in _by_device(table):
        own = list(notes)
        frames = table_frames(part, own, channel_map=channel_map, zone=zone)
        runs = _runs(frames)
        for number, run in enumerate(runs, start=1):
            faults = Counter[str]()
            yield Recording(
                source=part.name if len(runs) == 1 else f"{part.name}, run {number}",
                blocks=_in_blocks(_in_order(run, part, faults)),
                is_simulated=is_simulated(part),
                notes=[*dict.fromkeys(own)],
                faults=+faults,
            )


def _in_blocks(frames: Frames) -> list[Frames]:
    return [frames[start : start + _BLOCK_FRAMES] for start in range(0, len(frames), _BLOCK_FRAMES)]


def _by_device(table: Table) -> list[Table]:
    for column in table.columns:
        if re.fullmatch(_DEVICE, words(column)):
            codes, names = table.distinct(column)
            # A relay's column of 0 and 1 is its state.
            if 1 < len(names) <= len(codes) / 2 and (words(column) != "relay" or {*names} != {"0", "1"}):
                return [
                    replace(table, name=f"{table.name}, {[*names, 'unnamed'][int(str(code))]}", frame=rows)
                    for code, rows in table.frame.groupby(codes, sort=False)
                ]
    return [table]


def _runs(frames: Frames) -> list[Frames]:
    """A clock that goes back over many times it has shown marks a new run."""
    steps = np.diff(frames.time)
    if (steps < 0).sum() > (steps > 0).sum():
        frames, steps = frames[::-1], -steps[::-1]
    if (steps >= 0).all() or pd.Index(frames.time).duplicated().mean() < 0.1:
        return [frames]
    edges = np.concatenate([[0], np.flatnonzero(steps < 0) + 1, [len(frames)]])
    if np.diff(edges).min() < _SHORTEST_RUN:
        return [frames]
    return [frames[start:end] for start, end in pairwise(edges)]


def _in_order(frames: Frames, table: Table, faults: Counter[str]) -> Frames:
    steps = np.diff(frames.time)
    if (steps > 0).all():
        return frames
    times, firsts, codes = np.unique(frames.time, return_index=True, return_inverse=True)
    values = np.nan_to_num(
        np.column_stack([frames.voltage[:, :, 0], frames.current[:, :, 0], frames.frequency])
    )
    if (values != values[firsts[codes]]).any(axis=1).mean() > 0.25:
        raise table.error(
            f"{len(frames):,} rows have only {len(times):,} different times. If a spreadsheet rounded the "
            "stamps, export them again. If the rows are of several devices, name their column device."
        )
    faults["rows out of order"] += int((steps < 0).sum())
    faults["repeated rows"] += len(frames) - len(times)
    return frames[firsts]
