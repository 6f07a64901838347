"""The two ends of a line must agree. Where they do not, there is a fault between them, or false data."""

from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Finding, Signs, contradictions
from kilovar.pmu.rules.measures import FramesSince, Setting, highest, quantity
from kilovar.pmu.rules.pairing import Lines

#: Shares of the current, and of the voltage, that honest instruments stay within.
_CURRENT_ERROR, _VOLTAGE_ERROR = 0.08, 0.03
#: Under fault current, transformers saturate and two devices' filters disagree.
_ERROR_IN_A_FAULT = 0.3
#: A real fault lowers the voltage at both ends by at least this.
_FELT = 0.01
_DOUBT = " One end's data may be false."


@dataclass(frozen=True)
class Verdict:
    """By frame and circuit."""

    #: The line that ends here has a fault.
    faulted: Flags
    #: The other end contradicts this one. `refuted` if the line is named, and not only found in the data.
    doubted: Flags
    refuted: Flags


class LineRule:
    def __init__(self, setting: Setting, lines: Lines) -> None:
        self._setting, self._lines = setting, lines
        names = [f"{setting.circuits[near]} to {setting.circuits[far]}" for near, far in lines.ends.T]
        self._odd = contradictions(setting, names)
        self.episodes = [self._odd]
        self._since_other, self._since_replay = FramesSince(len(names)), FramesSince(len(names))

    def judge(self, changes: Changes, comparable: Flags, overcurrent: Flags) -> tuple[Verdict, list[Decided]]:
        lines, measures = self._lines, changes.measures
        if not (lines.is_trusted.any() or self._odd.open):
            nothing = np.zeros_like(comparable)
            return Verdict(nothing, nothing, nothing), []
        near, far = lines.ends
        usable = comparable[:, near] & comparable[:, far] & lines.is_trusted
        flow = lines.flow(measures)
        amperes = np.array([measures.top_amperes[:, near], measures.top_amperes[:, far]])
        size = np.maximum(amperes.max(axis=0), 0.5 * np.fmax(changes.baseline.base[near], lines.load))
        lost = abs(flow.lost - lines.shunt[:, None] * flow.voltage)
        mismatch = highest(lost) / size

        drop = np.minimum(changes.drop[:, near], changes.drop[:, far])
        is_disturbed = (drop > 0.05) | (np.minimum(changes.rise[:, near], changes.rise[:, far]) > 1.5)
        limit = np.where(is_disturbed, _ERROR_IN_A_FAULT, _CURRENT_ERROR) + lines.noise / size
        differs = usable & (mismatch > limit)
        felt = np.minimum(changes.drops[:, :, near], changes.drops[:, :, far]) > _FELT
        is_fault = (felt & (lost > 0.25 * size)).any(axis=0) | (overcurrent[:, near] & overcurrent[:, far])
        # A replayed fault ends in a trip, whose jolt at the far end must not make it look real.
        is_replay = differs & ~is_fault & (overcurrent[:, near] | overcurrent[:, far])
        is_replay = self._since_other(~is_replay, measures) >= self._setting.frames_in(0.04, 2)
        is_fault &= self._since_replay(is_replay, measures) >= self._setting.frames_in(0.1)
        faulted = differs & is_fault

        expected = lines.impedance[:, None] * flow.through
        moved = highest(abs(abs(flow.through) - lines.load)) / lines.load
        gap = highest(abs(flow.drop - expected)) / lines.volts
        # With a breaker open, the two voltages have nothing to do with each other.
        is_closed = (
            np.minimum(measures.amperes[:, :, near], measures.amperes[:, :, far]).min(axis=0)
            > 0.3 * lines.load
        )
        allowed = _VOLTAGE_ERROR + moved * (
            0.02 + 0.5 * highest(abs(lines.impedance)) * lines.load / lines.volts
        )
        begins = (differs & ~is_fault) | (usable & is_closed & ~is_disturbed & ~faulted & (gap > allowed))

        def describe(frame: int, line: int) -> Finding:
            if not differs[frame, line]:
                share = float(gap[frame, line])
                evidence = (
                    f"The voltages at the line's two ends are {share:.1%} off what its current explains."
                )
                return Finding("inconsistent", evidence + _DOUBT, share, "pu")
            ends, share = lines.ends[:, line], float(mismatch[frame, line])
            names = [self._setting.circuits[end] for end in ends]
            read = [f"{quantity(amperes[end, frame, line], 'A')} at {names[end]}" for end in (0, 1)]
            evidence = f"The currents at the line's two ends ({' and '.join(read)}) leave "
            evidence += f"{quantity(share * size[frame, line], 'A')} unexplained."
            if (shown := overcurrent[frame, ends]).any():
                evidence += f" {names[shown.argmax()]} shows a fault that the other end does not feel."
            return Finding("inconsistent", evidence + _DOUBT, share, "pu")

        holds = usable & ~is_fault & ((mismatch > 0.75 * limit) | (is_closed & (gap > 0.75 * allowed)))
        severity: Floats = np.where(differs, 1 + mismatch, gap)
        signs = Signs(begins=begins, holds=holds, severity=severity, describe=describe)
        on_line, doubted, refuted = (
            self._setting.at_both(each, lines.ends) for each in (faulted, begins, begins & lines.is_named)
        )
        # An end whose breaker is open carries none of the fault.
        return Verdict(on_line & (changes.rise > 0.2), doubted, refuted), self._odd.follow(measures, signs)
