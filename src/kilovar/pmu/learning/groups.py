"""Which rows belong to one recording, and so are never split between training and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kilovar.arrays import Flags, Integers
from kilovar.io.table import Table
from kilovar.pmu.frames import Frames
from kilovar.pmu.learning.columns import recording_columns
from kilovar.pmu.learning.labels import coded


@dataclass(frozen=True)
class Grouping:
    groups: Integers
    #: What is held out, as in "with whole files held out".
    units: str
    note: str
    column: str | None = None
    #: The classes whose only stretch of rows was cut.
    cut: tuple[int, ...] = ()


def recordings(tables: Sequence[Table], codes: Integers, named: str | None, label: str) -> Grouping | None:
    """By the named column, by file, or by what one file says of itself. None if it says nothing."""
    if named is not None:
        columns = [table.column(str(named), "--group") for table in tables]
        grouping = _by_column(tables, columns, "")
        if (blank := (grouping.groups < 0) & (codes >= 0)).any():
            position = int(blank.argmax())
            for table in tables:
                if position < len(table.frame):
                    raise table.error_at(position, f"{columns[0]!r} is blank. Name every row's recording.")
                position -= len(table.frame)
        if len(np.unique(grouping.groups[codes >= 0])) < 2:
            raise tables[0].error(f"{columns[0]!r} has one value, so nothing can be held out. Omit --group.")
        return grouping
    if len(tables) > 1:
        groups = np.repeat(np.arange(len(tables)), [len(table.frame) for table in tables])
        return Grouping(groups, "whole files", "Each file is taken as one recording (--group).")
    options = [
        _by_column(tables, [name], " (--group)") for name in recording_columns(tables[0]) if name != label
    ]
    # The coarsest is the hardest test, but it must leave most labels in more than one recording.
    for grouping in sorted(options, key=lambda grouping: grouping.groups.max()):
        spread = groups_of_each_class(codes[codes >= 0], grouping.groups[codes >= 0]) > 1
        if grouping.groups.min() >= 0 and spread.sum() >= max(2, len(spread) / 2):
            return grouping
    return None


def with_overlaps_joined(files: Grouping, blocks: Sequence[Frames], is_event: Flags) -> Grouping:
    """Exports that overlap hold one event twice. Apart, it would be tested on what was learned from it."""
    sizes = [np.nansum(abs(np.hstack([one.voltage, one.current])), axis=(1, 2)) for one in blocks]
    times = np.concatenate([one.time for one in blocks])
    frames = pd.DataFrame({"time": times, "size": np.concatenate(sizes), "file": files.groups})
    frames = frames[is_event & (frames["size"] > 0)]
    firsts = frames.groupby(["time", "size"], sort=False)["file"].transform("first")
    links = coo_array((np.ones(len(frames)), (frames["file"], firsts)), shape=(len(blocks),) * 2)
    count, joined = connected_components(links, directed=False)
    if count in (1, len(blocks)):
        return files
    note = f"Files that share frames of an event are taken as one recording, which leaves {count} (--group)."
    return replace(files, groups=joined[files.groups], note=note)


def _by_column(tables: Sequence[Table], columns: Sequence[str], hint: str) -> Grouping:
    note = f"Rows with the same {columns[0]!r} are taken as one recording{hint}."
    return Grouping(coded(tables, columns)[0], f"each {columns[0]!r}", note, columns[0])


def stretches(codes: Integers, starts: Flags, normal: int | None, is_series: bool, count: int) -> Grouping:
    """Cuts one recording into `count` parts, each with neighbouring rows of every class. Events stay whole.

    Unless the rows are a time series, a class in one stretch may be many cases, sorted, so it is cut too.
    """
    episodes = np.cumsum(starts | (np.diff(codes, prepend=-1) != 0))
    groups, cut = np.zeros(len(codes), dtype=np.intp), []
    for code in range(codes.max() + 1):
        rows = np.flatnonzero(codes == code)
        _, ranks = np.unique(episodes[rows], return_inverse=True)
        if code == normal or (ranks.max() == 0 and not is_series):
            ranks = np.arange(len(rows))
            cut += [code] * (code != normal)
        groups[rows] = ranks * min(count, ranks.max() + 1) // (ranks.max() + 1)
    note = (
        "There is one file and no --group, so stretches of neighbouring rows are held out. "
        "They share one recording, and a new one may score lower."
    )
    return Grouping(groups, "stretches of rows", note, cut=tuple(cut))


def groups_of_each_class(codes: Integers, groups: Integers) -> Integers:
    count = codes.max() + 1
    return np.bincount(np.unique(groups.astype(np.int64) * count + codes) % count, minlength=count)
