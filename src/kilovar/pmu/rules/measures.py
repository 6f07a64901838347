"""A block of frames as the rules see it, and the arithmetic that they share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kilovar.arrays import Flags, Floats, Integers
from kilovar.pmu.frames import Frames, Layout, Phasors

Array = TypeVar("Array", bound=NDArray[Any])


@dataclass(frozen=True)
class Setting:
    """What holds for all frames of one layout."""

    layout: Layout
    #: Frames a second. Rows without times are given one too, which turns the rules' delays into rows.
    rate: float

    def frames_in(self, seconds: float, least: int = 1) -> int:
        return max(least, math.ceil(seconds * self.rate - 0.05))

    @property
    def has_time(self) -> bool:
        return self.layout.clock != "rows"

    @property
    def period(self) -> int:
        """From an event's last frame to its end."""
        return round(1e9 / self.rate) if self.has_time else 0

    @cached_property
    def circuits(self) -> list[str]:
        return [circuit.name for circuit in self.layout.circuits]

    @cached_property
    def device_of(self) -> Integers:
        return np.array([circuit.device for circuit in self.layout.circuits], dtype=np.intp)

    @cached_property
    def has_angles(self) -> Flags:
        return np.array([circuit.has_angles for circuit in self.layout.circuits], dtype=bool)

    def by_device(self, flags: Flags) -> Flags:
        """Whether any circuit of each device is flagged, frame by frame."""
        if self._has_a_circuit_a_device:
            return flags
        found = np.zeros((len(flags), len(self.layout.devices)), dtype=bool)
        if flags.any():
            np.logical_or.at(found.T, self.device_of, flags.T)
        return found

    @cached_property
    def _has_a_circuit_a_device(self) -> bool:
        return np.array_equal(self.device_of, np.arange(len(self.layout.devices)))

    def at_both(self, flags: Flags, pairs: Integers) -> Flags:
        """From flags by frame and pair of circuits, those by frame and circuit."""
        found = np.zeros((len(flags), len(self.circuits)), dtype=bool)
        for pair in np.flatnonzero(flags.any(axis=0)):
            found[:, pairs[:, pair]] |= flags[:, pair, None]
        return found

    def amperes(self, value: float, circuit: int) -> str:
        wired = self.layout.circuits[circuit]
        remarks = ["secondary"] * (not wired.is_primary) + ["positive sequence"] * (
            wired.wiring == "positive"
        )
        return quantity(value, "A") + f" ({', '.join(remarks)})" * bool(remarks)


class Measures:
    """Phasors and their sizes by phase, frame and circuit: NumPy is slow to reduce a short last axis."""

    def __init__(self, frames: Frames, first: int = 0, *, opens: bool = False) -> None:
        self.frames, self.time = frames, frames.time
        #: How many frames came before these.
        self.first = first
        #: The data begins here, or begins again after a long gap.
        self.opens = opens
        self.voltage, self.current = frames.voltage.transpose(2, 0, 1), frames.current.transpose(2, 0, 1)
        self.volts, self.amperes = _sizes(frames.voltage), _sizes(frames.current)

    def distrust(self, circuits: Flags) -> None:
        """No rule takes a sign from a size that is NaN."""
        if circuits.any():
            self.volts[:, circuits] = self.amperes[:, circuits] = np.nan

    @cached_property
    def top_amperes(self) -> Floats:
        return highest(self.amperes)


class FramesSince:
    """Counts the frames since each place was last flagged, across blocks."""

    def __init__(self, places: int) -> None:
        self._last = np.full(places, -(2**40))

    def __call__(self, flags: Flags, measures: Measures) -> Integers:
        numbers = measures.first + np.arange(len(flags))[:, None]
        last = np.maximum.accumulate(np.where(flags, numbers, self._last))
        self._last = last[-1].copy()
        return numbers - last


def _sizes(phasors: Phasors) -> Floats:
    return np.ascontiguousarray(np.abs(phasors).transpose(2, 0, 1), dtype=np.float32)


def highest(values: Floats) -> Floats:
    """Along the first axis, skipping NaN."""
    return np.fmax.reduce(values)


def lowest(values: Floats) -> Floats:
    return np.fmin.reduce(values)


def middle(values: Array) -> Array:
    """The upper median along the first axis, skipping NaN. Of complex numbers, part by part."""
    if np.iscomplexobj(values):
        return middle(values.real) + 1j * middle(values.imag)
    ordered = np.sort(values, axis=0)
    if not np.isnan(ordered[-1]).any():
        return ordered[len(values) // 2]
    return np.take_along_axis(ordered, (~np.isnan(ordered)).sum(axis=0, keepdims=True) // 2, axis=0)[0]


def over_frames(values: Array) -> Array:
    """Puts the frames first, for `middle`, `highest` and `lowest`."""
    return values.swapaxes(0, 1)


def quantity(value: float, unit: str) -> str:
    """Three or four digits, such as `2,310 A` or `79.7 kV`."""
    if unit == "V" and value >= 1000:
        value, unit = value / 1000, "kV"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
