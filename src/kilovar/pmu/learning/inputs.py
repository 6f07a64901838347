"""What a model takes in, and how any recording or table is turned into that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, listed, plain_name
from kilovar.pmu.frames import Frames, Layout
from kilovar.pmu.learning.features import FeatureMaker
from kilovar.pmu.table_times import SECOND

TABLE = "table"


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Plain values, which are saved with the model. A new field needs a default."""

    #: `physical` or `raw` features of phasors, or the columns of a `table`.
    kind: str
    features: list[str] = field(default_factory=list)
    circuits: list[str] = field(default_factory=list)
    #: Places among the circuits.
    pairs: list[list[int]] = field(default_factory=list)
    digitals: list[str] = field(default_factory=list)
    #: Measurements that no training row lacked. Without one, a frame is bad data and gets no verdict.
    required: list[str] = field(default_factory=list)

    def matrix(self, columns: Mapping[str, Floats]) -> Floats:
        if unknown := [name for name in self.features if name not in columns]:
            raise InputError(
                f"The model needs the feature {unknown[0]!r}, which this release of Kilovar does not make. "
                "Train it again, or use the release that saved it."
            )
        with np.errstate(over="ignore"):
            matrix = np.array([columns[name] for name in self.features], dtype=np.float32).T
        matrix[np.isinf(matrix)] = np.nan
        return matrix

    def gaps(self, matrix: Floats) -> Flags:
        """By row and required measurement."""
        required = set(self.required)
        return np.isnan(matrix[:, [name in required for name in self.features]])


class FrameReader:
    """Makes a model's features from frames of one layout."""

    def __init__(self, inputs: Inputs, layout: Layout, notes: list[str]) -> None:
        self.layout = layout
        own = [circuit.name for circuit in layout.circuits]
        places = _places(inputs.circuits, own)
        if places is None and len(own) == len(inputs.circuits):
            places = dict(zip(inputs.circuits, range(len(own)), strict=True))
            notes.append(f"The circuits {listed(own)} are taken as {listed(inputs.circuits)}, in that order.")
        if places is None:
            raise InputError(
                f"The model needs the circuits {listed(inputs.circuits)}, and the data has "
                f"{listed(own) or 'none'}. Name them with --channels, or train a model on this system."
            )
        digitals = _places(inputs.digitals, layout.digitals)
        if digitals is None:
            raise InputError(
                f"The model needs the digital channels {listed(inputs.digitals)}, and the data has "
                f"{listed(layout.digitals) or 'none'}. Train one without --keep."
            )
        self._digitals, self._maker = digitals, FeatureMaker(inputs.kind, layout, places, inputs.pairs)
        self.trusted = self._maker.trusted

    def columns(self, frames: Frames, starts: Flags) -> dict[str, Floats]:
        flags = {name: frames.digital[:, place].astype(np.float32) for name, place in self._digitals.items()}
        return self._maker.feed(frames, starts) | flags


def table_columns(table: Table, names: Sequence[str], notes: list[str]) -> dict[str, Floats]:
    if missing := [name for name in names if len(table.find(name)) != 1]:
        raise table.error(f"the model needs the columns {listed(missing)}.")
    return {name: numbers(table, table.find(name)[0], notes) for name in names}


def restarts(time: Integers, rate: float | None = None, before: int | None = None) -> Flags:
    """Where time goes back, or resumes after a long gap; and at the first frame, unless one came `before`."""
    steps = np.diff(time, prepend=time[0] + 1 if before is None else before)
    return (steps < 0) | (steps > (max(1, 10 / rate) * SECOND if rate else np.inf))


def _places(wanted: Sequence[str], present: Sequence[str]) -> dict[str, int] | None:
    known = {plain_name(name): place for place, name in enumerate(present)}
    found = {name: known[plain_name(name)] for name in wanted if plain_name(name) in known}
    return found if len(found) == len(wanted) else None
