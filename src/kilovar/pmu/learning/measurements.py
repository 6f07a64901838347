"""The measurements of all the tables to learn from, as one matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import listed
from kilovar.pmu.learning.choices import Choices
from kilovar.pmu.learning.columns import ColumnSieve, matching
from kilovar.pmu.learning.features import MEASURED, circuit_pairs
from kilovar.pmu.learning.inputs import TABLE, FrameReader, Inputs, table_columns
from kilovar.pmu.learning.sources import Source
from kilovar.pmu.table_times import time_column

_Columns = dict[str, Floats]
#: Frames at once.
_BLOCK = 10_000


def have_phasors(sources: Sequence[Source]) -> bool:
    names = {source.frames is not None: source.table.name for source in sources}
    if len(names) > 1:
        raise InputError(f"{names[True]} holds phasors and {names[False]} does not. Train on one kind.")
    return True in names


def phasor_columns(
    sources: Sequence[Source], kind: str, choices: Choices, notes: list[str]
) -> tuple[Inputs, _Columns, Flags]:
    blocks = [source.frames for source in sources if source.frames is not None]
    layout = blocks[0].layout
    inputs = Inputs(
        kind=kind,
        circuits=[circuit.name for circuit in layout.circuits],
        pairs=[list(pair) for pair in circuit_pairs(layout)],
        digitals=matching(choices.keep, layout.digitals),
    )
    if others := [
        name for name in matching(choices.keep, sources[0].table.columns) if name not in layout.digitals
    ]:
        raise InputError(
            f"A model of phasors can keep only digital channels, and {others[0]!r} is none. "
            "If it is a flag, list it under digitals in a file for --channels."
        )
    flags = f", and {listed(inputs.digitals)}" if inputs.digitals else ""
    notes.append(
        f"Nothing is learned from but the phasors and frequencies of {listed(inputs.circuits)}{flags}."
    )
    if logs := [name for name in layout.digitals if name not in inputs.digitals]:
        notes.append(f"Logs and flags are left out, as they may hold the answer (--keep): {listed(logs, 3)}.")
    parts, trusted = [], []
    for source, frames in zip(sources, blocks, strict=True):
        # Not where groups start. A scan knows no groups, and they often start just where an event has ended.
        starts = source.starts
        try:
            reader = FrameReader(inputs, frames.layout, notes)
        except InputError as error:
            raise source.table.error(f"its channels differ from those of {sources[0].table.name}.") from error
        for first in range(0, len(frames), _BLOCK):
            parts.append(reader.columns(frames[first : first + _BLOCK], starts[first : first + _BLOCK]))
        trusted.append(reader.trusted(frames))
    return inputs, _joined(parts), np.concatenate(trusted)


def plain_columns(
    sources: Sequence[Source],
    group: str | None,
    codes: Integers,
    starts: Flags,
    choices: Choices,
    notes: list[str],
) -> _Columns:
    table, sieve = sources[0].table, ColumnSieve(choices.keep)
    unwanted = {sources[0].label, group, *matching(choices.drop, table.columns)}
    names = sieve.by_name(table, [name for name in table.columns if name not in unwanted], time_column(table))
    columns = _joined([table_columns(source.table, names, notes) for source in sources])
    kept = sieve.by_content(columns, codes, starts)
    if not kept:
        raise table.error(" ".join(["no column is left to learn from.", *sieve.notes()]))
    notes += [f"There are no phasors, so these columns are learned from: {listed(kept, 20)}.", *sieve.notes()]
    return {name: columns[name] for name in kept}


def _joined(parts: list[_Columns]) -> _Columns:
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def as_matrix(
    inputs: Inputs, columns: _Columns, rows: Integers, drop: Sequence[str]
) -> tuple[Inputs, Floats]:
    dropped = set(matching(drop, columns))
    features = [name for name in columns if name not in dropped and not np.isnan(columns[name]).all()]
    if not features:
        raise InputError(
            "No measurement is left to learn from. Check --drop, and that the cells are numbers."
        )
    inputs = replace(inputs, features=features)
    matrix = inputs.matrix(columns)
    matrix = matrix if len(rows) == len(matrix) else matrix[rows]
    complete = [features[place] for place in np.flatnonzero(~np.isnan(matrix).any(axis=0))]
    required = [name for name in complete if inputs.kind == TABLE or name.endswith(MEASURED)]
    return replace(inputs, required=required), matrix
