"""A device that contradicts itself."""

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.rules.baseline import STOPPED, Changes
from kilovar.pmu.rules.episodes import Decided, Episodes, Finding, Signs, contradictions
from kilovar.pmu.rules.measures import Setting, highest, lowest
from kilovar.pmu.sequences import sequences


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
            error[0] = _sequence_error(frames.voltage, frames.sequence_voltage) / size
        if frames.sequence_current is not None:
            size = np.maximum(measures.top_amperes, np.where(baseline.is_loaded, baseline.base, np.nan))
            error[1] = _sequence_error(frames.current, frames.sequence_current) / size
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


class LostVoltageRule:
    """No load goes on drawing its current from half the voltage. A voltage transformer's fuse has blown."""

    def __init__(self, setting: Setting) -> None:
        # An inverter does hold its current through a sag, but no sag so deep lasts this long.
        self._odd = Episodes(
            setting.circuits, setting.period, confirm=setting.frames_in(2), release=setting.frames_in(0.25)
        )
        self.episodes = [self._odd]

    def judge(self, changes: Changes) -> list[Decided]:
        has_fallen = changes.low < 0.5
        if not (has_fallen.any() or self._odd.open):
            return []
        measures, baseline = changes.measures, changes.baseline
        moved = highest(abs(measures.amperes - baseline.amperes[:, None])) / baseline.base
        # A ground fault on an unearthed system spares the load too, but it raises the other phases.
        begins = has_fallen & baseline.is_loaded & (moved < 0.1) & (lowest(changes.drops) > -0.05)

        def describe(frame: int, circuit: int) -> Finding:
            low = float(changes.low[frame, circuit])
            evidence = (
                f"A voltage fell to {low:.0%} of nominal, but the currents did not change. "
                "A voltage transformer or its fuse may have failed, or the data is false."
            )
            return Finding("inconsistent", evidence, 1 - low, "pu")

        signs = Signs(
            begins=begins,
            holds=has_fallen & (changes.rise > STOPPED),
            severity=-changes.low,
            describe=describe,
        )
        return self._odd.follow(measures, signs)


def _sequence_error(phases: Phasors, reported: Phasors) -> Floats:
    """In size alone, and for the order of phases that fits better: devices differ in both conventions."""
    computed, sizes = (abs(each).transpose(2, 0, 1) for each in (sequences(phases), reported))
    return np.minimum(highest(abs(sizes - computed)), highest(abs(sizes - computed[[1, 0, 2]])))
