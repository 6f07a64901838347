"""A device that contradicts itself."""

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Finding, Signs, contradictions
from kilovar.pmu.rules.measures import TURN, Setting, highest, sequence


class SequenceRule:
    """The sequence components that a device reports must be those of its phases."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._odd = contradictions(setting, setting.circuits)
        self.episodes = [self._odd]

    def judge(self, changes: Changes) -> tuple[Flags, list[Decided]]:
        """Also the circuits that contradict themselves."""
        measures, baseline = changes.measures, changes.baseline
        frames, error = measures.frames, np.zeros((2, *changes.low.shape))
        if frames.sequence_voltage is None and frames.sequence_current is None:
            return error[0] > 0, []
        if frames.sequence_voltage is not None:
            size = np.maximum(highest(measures.volts), highest(baseline.levels.nominal))
            error[0] = _sequence_error(measures.voltage, frames.sequence_voltage) / size
        if frames.sequence_current is not None:
            size = np.maximum(measures.top_amperes, np.where(baseline.is_loaded, baseline.base, np.nan))
            error[1] = _sequence_error(measures.current, frames.sequence_current) / size
        worst = highest(error)
        begins = (worst > 0.05) & self._setting.has_angles

        def describe(frame: int, circuit: int) -> Finding:
            what, size = (
                ("voltages", "currents")[np.nanargmax(error[:, frame, circuit])],
                float(worst[frame, circuit]),
            )
            return Finding(
                "inconsistent",
                f"The reported sequence {what} are {size:.0%} off those of the three phases.",
                size,
                "pu",
            )

        signs = Signs(begins=begins, severity=worst, describe=describe)
        return begins, self._odd.follow(measures, signs)


def _sequence_error(phases: Phasors, reported: Phasors) -> Floats:
    """In size alone, and for the order of phases that fits better: devices differ in both conventions."""
    computed = abs(np.array([sequence(phases, turn) for turn in (TURN, TURN.conjugate(), 1)]))
    sizes = abs(reported).transpose(2, 0, 1)
    return np.minimum(highest(abs(sizes - computed)), highest(abs(sizes - computed[[1, 0, 2]])))
