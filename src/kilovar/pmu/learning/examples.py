"""Labelled tables as the rows that models learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed
from kilovar.pmu.channel_map import read_channel_map
from kilovar.pmu.learning.choices import DEFAULT, Choices
from kilovar.pmu.learning.columns import matching
from kilovar.pmu.learning.features import PHYSICAL, RAW
from kilovar.pmu.learning.groups import Grouping, recordings, stretches, with_overlaps_joined
from kilovar.pmu.learning.inputs import TABLE, Inputs
from kilovar.pmu.learning.labels import check_classes, coded, normal_class
from kilovar.pmu.learning.measurements import as_matrix, have_phasors, phasor_columns, plain_columns
from kilovar.pmu.learning.sources import labelled_tables, read_source
from kilovar.pmu.options import TrainOptions
from kilovar.pmu.tables import is_simulated


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Every array has an entry for each labelled row."""

    #: By model.
    inputs: dict[str, Inputs]
    matrices: dict[str, Floats]
    label_column: str
    labels: list[str]
    normal: int | None
    #: Places among the labels.
    codes: Integers
    grouping: Grouping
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
    notes: list[str]


def read_examples(
    tables: Sequence[Table], options: TrainOptions, choices: Choices, notes: list[str]
) -> Examples:
    channel_map = read_channel_map(options.channels)
    sources = [
        read_source(table, label, options.group, choices.drop, channel_map, notes)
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
        notes.append(f"Left out, for lack of a label: {len(codes) - len(rows):,} of {len(codes):,} rows.")
    labelled_starts = np.diff(np.cumsum(starts)[rows], prepend=0) > 0
    seconds = np.concatenate([source.seconds for source in sources])[rows]
    if grouping:
        grouping = replace(grouping, groups=grouping.groups[rows])
    else:
        is_series = sources[0].clock != "rows" or sources[0].frames is not None
        grouping = stretches(codes[rows], labelled_starts, normal, is_series, choices.folds)

    made: dict[str, tuple[Inputs, Floats]] = {}
    has_phasors, trusted = have_phasors(sources), np.ones(len(codes), dtype=bool)
    kinds = {
        name: (PHYSICAL if name == DEFAULT else RAW) if has_phasors else TABLE for name in choices.models
    }
    names = [column for table in tables for column in table.columns]
    for kind in dict.fromkeys(kinds.values()):
        if has_phasors:
            inputs, columns, trusted = phasor_columns(sources, kind, choices, notes)
        else:
            columns = plain_columns(sources, grouping.column, codes, starts, choices, notes)
            inputs = Inputs(kind=TABLE)
        names += columns
        made[kind] = as_matrix(inputs, columns, rows, choices.drop)
    for option, patterns in (("--drop", choices.drop), ("--keep", choices.keep)):
        if unknown := [pattern for pattern in patterns if not matching([pattern], set(names))]:
            raise InputError(f"No column is named {unknown[0]!r}. Give {option} one of: {listed(names)}.")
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
