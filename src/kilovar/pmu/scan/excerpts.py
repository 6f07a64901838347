"""The measurements around an event, thinned to a size that a report can hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kilovar.arrays import Floats, Integers, runs
from kilovar.pmu.event import Event
from kilovar.pmu.frames import Frames, Layout, Waveforms
from kilovar.pmu.relay import role_of

_MOST_DIGITALS = 16


@dataclass
class Excerpt:
    """A span of one recording, at one or two circuits."""

    layout: Layout
    start: int
    end: int
    circuits: Sequence[int]
    most_points: int = 600
    #: Instantaneous values, not RMS.
    is_waveform: bool = False
    time: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    #: By point: three voltages and three currents for each circuit, then the first one's frequency.
    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    #: For each digital channel that changes, the starts and ends of the spans in which it is on.
    digitals: dict[str, list[tuple[int, int]]] = field(default_factory=dict)

    def voltage(self, position: int) -> Floats:
        return self.values[:, 6 * position : 6 * position + 3]

    def current(self, position: int) -> Floats:
        return self.values[:, 6 * position + 3 : 6 * position + 6]

    @property
    def frequency(self) -> Floats:
        return self.values[:, -1]

    def add(self, time: Integers, columns: Sequence[Floats]) -> None:
        values = np.column_stack(columns)
        self.values = np.concatenate([self.values, values]) if len(self.time) else values
        self.time = np.concatenate([self.time, time])
        if len(self.time) > self.most_points:
            self._thin()

    def _thin(self) -> None:
        """Keeps the least and the most in each slot of time, so that a short dip stays in sight."""
        order = np.argsort(self.time, kind="stable")
        time, values = self.time[order], self.values[order]
        slots = (time - self.start) // ((self.end - self.start) // (self.most_points // 2) + 1)
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        lasts = np.append(firsts[1:], len(time)) - 1
        least, most = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
        rises = values[firsts] <= values[lasts]
        pairs = [np.where(rises, least, most), np.where(rises, most, least)]
        self.time = np.column_stack([time[firsts], time[lasts]]).ravel()
        self.values = np.stack(pairs, axis=1).reshape(len(self.time), -1)


def circuits_at(event: Event | None, layout: Layout) -> list[int]:
    """The circuit that an event names, both ends if it is on a line, or else the first of its device."""
    place, names = event.place if event else None, [circuit.name for circuit in layout.circuits]
    if place in names:
        own = names.index(place)
        return [own, *[sum(line) - own for line in layout.lines if own in line][:1]]
    ends = [(own, place.removeprefix(f"{name} to ")) for own, name in enumerate(names) if place]
    if found := next(([own, names.index(other)] for own, other in ends if other in names), None):
        return found
    of_device = [own for own, each in enumerate(layout.circuits) if layout.devices[each.device] == place]
    return of_device[:1] or list(range(len(names)))[:1]


def fill_from_frames(excerpts: Sequence[Excerpt], blocks: Iterable[Frames]) -> None:
    last = max(excerpt.end for excerpt in excerpts)
    for block in blocks:
        for excerpt in excerpts:
            rows = np.flatnonzero((block.time >= excerpt.start) & (block.time <= excerpt.end))
            if len(rows) and block.layout == excerpt.layout:
                sizes = [
                    abs(each[rows, own])
                    for own in excerpt.circuits
                    for each in (block.voltage, block.current)
                ]
                device = block.layout.circuits[excerpt.circuits[0]].device if excerpt.circuits else 0
                excerpt.add(block.time[rows], [*sizes, block.frequency[rows, device]])
        if len(block) and block.time.min() > last:
            return


def fill_from_waveforms(excerpt: Excerpt, waveforms: Waveforms) -> None:
    rows = np.flatnonzero((waveforms.time >= excerpt.start) & (waveforms.time <= excerpt.end))
    time, digital = waveforms.time[rows], waveforms.digital[rows]
    samples = [each[rows, own] for own in excerpt.circuits for each in (waveforms.voltage, waveforms.current)]
    excerpt.is_waveform, excerpt.most_points = True, 1500
    excerpt.add(time, [*samples, np.full(len(rows), np.nan)])
    changing = np.flatnonzero(digital.any(axis=0) & ~digital.all(axis=0)).tolist()
    changing.sort(key=lambda channel: role_of(excerpt.layout.digitals[channel]) == "other")
    for channel in changing[:_MOST_DIGITALS]:
        starts, stops = runs(digital[:, channel])
        spans = zip(time[starts].tolist(), time[np.minimum(stops, len(time) - 1)].tolist(), strict=True)
        excerpt.digitals[excerpt.layout.digitals[channel]] = list(spans)[:100]
