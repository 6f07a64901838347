"""Labelled tables as the rows that models learn from, grouped by recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table
from kilovar.notes import Note, Severity
from kilovar.options import TrainOptions
from kilovar.pmu.channels import read_channel_map
from kilovar.pmu.frames import Frames
from kilovar.pmu.learning.features import (
    MEASURED,
    PHYSICAL,
    RAW,
    TABLE,
    FrameReader,
    Inputs,
    circuit_pairs,
    table_columns,
)
from kilovar.pmu.learning.sources import (
    ColumnScreen,
    LabelledTable,
    check_classes,
    coded,
    labelled_tables,
    matching,
    normal_class,
    read_source,
    recording_columns,
)
from kilovar.pmu.table_times import time_column
from kilovar.pmu.tables import is_simulated

_Columns = dict[str, Floats]
#: Frames at once.
_BLOCK = 10_000

#: The name of the boosted trees among the models.
DEFAULT = "default"


def have_phasors(sources: Sequence[LabelledTable]) -> bool:
    names = {source.frames is not None: source.table.name for source in sources}
    if len(names) > 1:
        raise InputError("event_training.mixed_tables", phasors=names[True], plain=names[False])
    return True in names


def phasor_columns(
    sources: Sequence[LabelledTable], kind: str, options: TrainOptions, notes: list[Note]
) -> tuple[Inputs, _Columns, Flags]:
    blocks = [source.frames for source in sources if source.frames is not None]
    layout = blocks[0].layout
    inputs = Inputs(
        kind=kind,
        circuits=[circuit.name for circuit in layout.circuits],
        pairs=[list(pair) for pair in circuit_pairs(layout)],
        digitals=matching(options.keep, layout.digitals),
    )
    if others := [
        name for name in matching(options.keep, sources[0].table.columns) if name not in layout.digitals
    ]:
        raise InputError("event_training.not_digital", option="keep", column=others[0])
    notes.append(Note("event_training.phasor_inputs", circuits=inputs.circuits, digitals=inputs.digitals))
    if logs := [name for name in layout.digitals if name not in inputs.digitals]:
        notes.append(
            Note(
                "event_training.logs_left_out", Severity.CAUTION, option="keep", effect=len(logs), names=logs
            )
        )
    parts, trusted = [], []
    for source, frames in zip(sources, blocks, strict=True):
        # Not where groups start. A scan knows no groups, and they often start just where an event has ended.
        starts = source.starts
        try:
            reader = FrameReader(inputs, frames.layout, notes)
        except InputError as error:
            raise InputError(
                "event_training.other_channels", file=source.table.name, first=sources[0].table.name
            ) from error
        for first in range(0, len(frames), _BLOCK):
            parts.append(reader.columns(frames[first : first + _BLOCK], starts[first : first + _BLOCK]))
        trusted.append(reader.trusted(frames))
    return inputs, _joined(parts), np.concatenate(trusted)


def plain_columns(
    sources: Sequence[LabelledTable],
    group: str | None,
    codes: Integers,
    starts: Flags,
    options: TrainOptions,
    notes: list[Note],
) -> _Columns:
    table, screen = sources[0].table, ColumnScreen(options.keep)
    unwanted = {sources[0].label, group, *matching(options.drop, table.columns)}
    names = screen.by_name(
        table, [name for name in table.columns if name not in unwanted], time_column(table)
    )
    columns = _joined([table_columns(source.table, names, notes) for source in sources])
    kept = screen.by_content(columns, codes, starts)
    if not kept:
        raise InputError(
            "event_training.no_column_left", option="keep", file=table.name, reasons=screen.notes()
        )
    notes += [Note("event_training.plain_inputs", columns=kept), *screen.notes()]
    return {name: columns[name] for name in kept}


def as_matrix(
    inputs: Inputs, columns: _Columns, rows: Integers, drop: Sequence[str]
) -> tuple[Inputs, Floats]:
    dropped = set(matching(drop, columns))
    features = [name for name in columns if name not in dropped and not np.isnan(columns[name]).all()]
    if not features:
        raise InputError("event_training.no_feature_left", option="drop")
    inputs = replace(inputs, features=features)
    matrix = inputs.matrix(columns)
    matrix = matrix if len(rows) == len(matrix) else matrix[rows]
    complete = [features[place] for place in np.flatnonzero(~np.isnan(matrix).any(axis=0))]
    required = [name for name in complete if inputs.kind == TABLE or name.endswith(MEASURED)]
    return replace(inputs, required=required), matrix


@dataclass(frozen=True)
class RecordingGroups:
    """The recording of each row. One recording is never split between training and test."""

    groups: Integers
    #: What tells the recordings apart.
    by: Literal["file", "column", "stretch"]
    note: Note
    column: str | None = None
    #: The classes whose only stretch of rows was cut.
    cut: tuple[int, ...] = ()


def recordings(
    tables: Sequence[Table], codes: Integers, named: str | None, label: str
) -> RecordingGroups | None:
    """Groups rows by the named column, by file, or by a column such as `run`. None if there is none."""
    if named is not None:
        columns = [table.column(str(named), "group") for table in tables]
        grouping = _by_column(tables, columns, is_named=True)
        if (blank := (grouping.groups < 0) & (codes >= 0)).any():
            position = int(blank.argmax())
            for table in tables:
                if position < len(table.frame):
                    raise InputError(
                        "event_training.blank_group",
                        file=table.name,
                        row=table.row_at(position),
                        column=columns[0],
                    )
                position -= len(table.frame)
        if len(np.unique(grouping.groups[codes >= 0])) < 2:
            raise InputError(
                "event_training.one_group", option="group", file=tables[0].name, column=columns[0]
            )
        return grouping
    if len(tables) > 1:
        groups = np.repeat(np.arange(len(tables)), [len(table.frame) for table in tables])
        return RecordingGroups(groups, "file", Note("event_training.by_file", option="group"))
    options = [
        _by_column(tables, [name], is_named=False) for name in recording_columns(tables[0]) if name != label
    ]
    # The coarsest is the hardest test, but it must leave most labels in more than one recording.
    for grouping in sorted(options, key=lambda grouping: grouping.groups.max()):
        spread = groups_of_each_class(codes[codes >= 0], grouping.groups[codes >= 0]) > 1
        if grouping.groups.min() >= 0 and spread.sum() >= max(2, len(spread) / 2):
            return grouping
    return None


def with_overlaps_joined(
    files: RecordingGroups, blocks: Sequence[Frames], is_event: Flags
) -> RecordingGroups:
    """Joins files that hold the same event, which would otherwise be in both training and test."""
    sizes = [np.nansum(abs(np.hstack([one.voltage, one.current])), axis=(1, 2)) for one in blocks]
    times = np.concatenate([one.time for one in blocks])
    frames = pd.DataFrame({"time": times, "size": np.concatenate(sizes), "file": files.groups})
    frames = frames[is_event & (frames["size"] > 0)]
    firsts = frames.groupby(["time", "size"], sort=False)["file"].transform("first")
    links = coo_array((np.ones(len(frames)), (frames["file"], firsts)), shape=(len(blocks),) * 2)
    count, joined = connected_components(links, directed=False)
    if count in (1, len(blocks)):
        return files
    note = Note("event_training.by_overlap", option="group", count=int(count))
    return replace(files, groups=joined[files.groups], note=note)


def stretches(
    codes: Integers, starts: Flags, normal: int | None, is_series: bool, count: int
) -> RecordingGroups:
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
            if code != normal:
                cut.append(code)
        groups[rows] = ranks * min(count, ranks.max() + 1) // (ranks.max() + 1)
    note = Note("event_training.by_stretch", Severity.CAUTION, option="group")
    return RecordingGroups(groups, "stretch", note, cut=tuple(cut))


def groups_of_each_class(codes: Integers, groups: Integers) -> Integers:
    count = codes.max() + 1
    return np.bincount(np.unique(groups.astype(np.int64) * count + codes) % count, minlength=count)


@dataclass(frozen=True, kw_only=True)
class Examples:
    """What models learn from. Every array has an entry for each labelled row."""

    #: By model.
    inputs: dict[str, Inputs]
    matrices: dict[str, Floats]
    label_column: str
    labels: list[str]
    normal: int | None
    #: Places among the labels.
    codes: Integers
    grouping: RecordingGroups
    #: Where a recording starts, or resumes.
    starts: Flags
    #: False where a device marks the row as bad.
    trusted: Flags
    #: From any origin. NaN without time stamps.
    seconds: Floats
    sources: list[str]
    source_codes: Integers
    #: As a spreadsheet would show them.
    row_numbers: Integers
    is_simulated: bool
    notes: list[Note]


def read_examples(tables: Sequence[Table], options: TrainOptions, notes: list[Note]) -> Examples:
    channel_map = read_channel_map(options.channels)
    sources = [
        read_source(table, label, options.group, options.drop, channel_map, notes)
        for table, label in labelled_tables(tables, options.label, notes)
    ]
    tables, label = [source.table for source in sources], sources[0].label
    codes, labels = coded(tables, [source.label for source in sources])
    check_classes(label, labels)
    normal = normal_class(label, labels, options.normal, notes)
    grouping = recordings(tables, codes, options.group, label)
    blocks = [source.frames for source in sources if source.frames is not None]
    if grouping and grouping.column is None and len(blocks) == len(sources):
        grouping = with_overlaps_joined(grouping, blocks, (codes >= 0) & (codes != normal))
    starts = np.concatenate([source.starts for source in sources])
    if grouping:
        starts[1:] |= np.diff(grouping.groups) != 0

    rows = np.flatnonzero(codes >= 0)
    if len(rows) < len(codes):
        count = len(codes) - len(rows)
        notes.append(
            Note(
                "event_training.unlabelled_rows", Severity.CAUTION, effect=count, count=count, rows=len(codes)
            )
        )
    labelled_starts = np.diff(np.cumsum(starts)[rows], prepend=0) > 0
    seconds = np.concatenate([source.seconds for source in sources])[rows]
    if grouping:
        grouping = replace(grouping, groups=grouping.groups[rows])
    else:
        is_series = sources[0].clock != "rows" or sources[0].frames is not None
        grouping = stretches(codes[rows], labelled_starts, normal, is_series, options.folds)

    made: dict[str, tuple[Inputs, Floats]] = {}
    has_phasors, trusted = have_phasors(sources), np.ones(len(codes), dtype=bool)
    kinds = {name: (PHYSICAL if name == DEFAULT else RAW) if has_phasors else TABLE for name in options.model}
    names = [column for table in tables for column in table.columns]
    for kind in dict.fromkeys(kinds.values()):
        if has_phasors:
            inputs, columns, trusted = phasor_columns(sources, kind, options, notes)
        else:
            columns = plain_columns(sources, grouping.column, codes, starts, options, notes)
            inputs = Inputs(kind=TABLE)
        names += columns
        made[kind] = as_matrix(inputs, columns, rows, options.drop)
    for option, patterns in (("drop", options.drop), ("keep", options.keep)):
        if unknown := [pattern for pattern in patterns if not matching([pattern], set(names))]:
            raise InputError(
                "event_training.unknown_column",
                option=option,
                given_to=option,
                name=unknown[0],
                choices=names,
            )
    return Examples(
        inputs={name: made[kind][0] for name, kind in kinds.items()},
        matrices={name: made[kind][1] for name, kind in kinds.items()},
        label_column=label,
        labels=labels,
        normal=normal,
        codes=codes[rows],
        grouping=grouping,
        starts=labelled_starts,
        trusted=trusted[rows],
        seconds=seconds,
        sources=[table.name for table in tables],
        source_codes=np.repeat(np.arange(len(tables)), [len(table.frame) for table in tables])[rows],
        row_numbers=np.concatenate([table.frame.index for table in tables])[rows],
        is_simulated=any(map(is_simulated, tables)),
        notes=list(dict.fromkeys(notes)),
    )


def _joined(parts: list[_Columns]) -> _Columns:
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _by_column(tables: Sequence[Table], columns: Sequence[str], *, is_named: bool) -> RecordingGroups:
    note = Note("event_training.by_column", option="group", column=columns[0], is_named=is_named)
    return RecordingGroups(coded(tables, columns)[0], "column", note, columns[0])
