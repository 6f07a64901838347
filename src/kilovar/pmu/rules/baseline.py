"""What each circuit was doing before now, and how a block of frames stands against that."""

from functools import cached_property

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.faults import HIGH_VOLTS
from kilovar.pmu.frames import Phasors
from kilovar.pmu.rules.levels import SAG, SWELL, Levels
from kilovar.pmu.rules.measures import Measures, Setting, highest, lowest, middle, over_frames
from kilovar.pmu.sequences import TURN, sequence, turn_of

#: Below this share of its load, a current has stopped.
STOPPED = 0.05
#: A jump in current counts as the new load after this long.
_JUMP, _JUMP_SECONDS = 1.3, 5


class Baseline:
    """Arrays are by phase and circuit, or by circuit."""

    def __init__(self, setting: Setting, levels: Levels, opening: Measures) -> None:
        self.levels = levels
        count = len(setting.circuits)
        self.volts = levels.nominal.copy()
        self.amperes = np.full((3, count), np.nan, dtype=np.float32)
        #: With angles counted from the circuit's own voltage, so that they do not drift with the frequency.
        self.current = np.full((3, count), np.nan, dtype=complex)
        #: `TURN`, or its conjugate where the phases run ACB.
        self.turn = np.full(count, TURN)
        #: The current is steady, and well above the noise of an idle channel.
        self.is_loaded = np.zeros(count, dtype=bool)
        #: The current that a rise is measured against.
        self.base = np.full(count, np.nan, dtype=np.float32)
        self._most, self._seconds_held = np.zeros(count), np.zeros(count)
        #: The circuit whose voltage stands for each: itself, or the only one of its device that has any.
        self.witness = np.arange(count)
        has_voltage = np.isfinite(opening.volts).any(axis=(0, 1))
        for circuit in np.flatnonzero(~has_voltage):
            others = np.flatnonzero(has_voltage & (setting.device_of == setting.device_of[circuit]))
            self.witness[circuit] = others[0] if len(others) == 1 else circuit

        normal = self.is_normal(opening)
        usable = np.where(normal.any(axis=0), normal, True) & np.isfinite(
            np.fmax(opening.top_amperes, highest(opening.volts))
        )
        # A relay record has only a few cycles before its fault.
        self._take(opening, usable & (usable.cumsum(axis=0) <= 5), np.ones(count, dtype=bool))

    def learn(self, sample: Measures, seconds: float) -> None:
        normal = self.is_normal(sample)
        amperes = middle(over_frames(sample.amperes))
        has_stopped = self.is_loaded & (lowest(amperes / self.amperes) < STOPPED) & self.is_balanced
        has_stopped |= self.is_loaded & (highest(amperes) < STOPPED * self.base)
        has_jumped = highest(amperes) > _JUMP * self.base
        self._seconds_held = np.where(has_jumped, self._seconds_held + seconds, 0)
        is_settled = ~has_jumped | (self._seconds_held > _JUMP_SECONDS)
        has_data = np.isfinite(np.fmax(highest(amperes), highest(sample.volts[:, -1])))
        self._take(sample, normal, (normal.mean(axis=0) > 0.5) & is_settled & ~has_stopped & has_data)

    @property
    def is_balanced(self) -> Flags:
        return lowest(self.amperes) > 0.7 * highest(self.amperes)

    def bearing(self, voltage: Phasors, circuits: int | slice = slice(None)) -> Phasors:
        """Multiplied by this, a phasor has its angle counted from the circuit's voltage."""
        positive = sequence(voltage, self.turn[circuits])
        lead = np.where(np.isnan(positive), voltage[0], positive)
        return lead.conj() / abs(lead)

    def is_normal(self, measures: Measures) -> Flags:
        ratio = measures.volts / self.levels.nominal[:, None]
        return ~((lowest(ratio) < SAG) | (highest(ratio) > SWELL))[:, self.witness]

    def _take(self, measures: Measures, frames: Flags, circuits: Flags) -> None:
        amperes = over_frames(np.where(frames, measures.amperes, np.nan))
        level, top = middle(amperes), highest(highest(amperes))
        load = highest(level)
        np.copyto(self.amperes, level, where=circuits)
        volts = middle(over_frames(np.where(frames, measures.volts, np.nan)))
        np.copyto(self.volts, np.where(np.isnan(self.levels.nominal), np.nan, volts), where=circuits)

        voltage = measures.voltage[:, frames.argmax(axis=0), np.arange(len(circuits))]
        np.copyto(self.turn, turn_of(voltage), where=circuits)
        current = np.where(frames, measures.current * self.bearing(measures.voltage), complex(np.nan, np.nan))
        np.copyto(self.current, middle(over_frames(current)), where=circuits)

        is_steady = highest(middle(abs(amperes - level))) < 0.1 * load
        self._most = np.where(circuits & is_steady, np.fmax(self._most, load), self._most)
        floor = np.fmax(
            STOPPED * self._most, np.where(highest(self.volts)[self.witness] > HIGH_VOLTS, 2, 0.05)
        )
        np.copyto(self.is_loaded, is_steady & (load > floor), where=circuits)
        np.copyto(self.base, np.maximum(np.where(is_steady, load, top), floor), where=circuits)


class Changes:
    """A block against its baseline. Arrays are by frame and circuit, after any phase."""

    def __init__(self, measures: Measures, baseline: Baseline) -> None:
        self.measures, self.baseline = measures, baseline
        self.per_unit = measures.volts / baseline.levels.nominal[:, None]
        self.low, self.high = lowest(self.per_unit), highest(self.per_unit)
        #: The largest phase current, as a multiple of the load before.
        self.rise = measures.top_amperes / baseline.base

    @cached_property
    def drops(self) -> Floats:
        """The share by which each phase's voltage has fallen."""
        return (1 - self.measures.volts / self.baseline.volts[:, None])[:, :, self.baseline.witness]

    @cached_property
    def drop(self) -> Floats:
        return highest(self.drops)
