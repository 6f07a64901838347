"""Faults with their phases, and breaker openings."""

from dataclasses import replace

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.fault_phases import faulted_phases
from kilovar.pmu.rules.baseline import STOPPED, Changes
from kilovar.pmu.rules.episodes import DOUBTED, Decided, Episode, Episodes, Finding, Signs
from kilovar.pmu.rules.levels import INTERRUPTION
from kilovar.pmu.rules.measures import Setting, highest, lowest, quantity, sequence

#: A typical angle of the impedance behind a measuring point.
_SOURCE_ANGLE = np.exp(1j * np.radians(70))
#: No load draws this much on only one or two phases.
_NO_LOAD_AMPERES = 2000


class FaultRule:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        # For its first cycle, a balanced step looks unbalanced.
        self._faults = Episodes(
            setting.circuits,
            setting.period,
            confirm=setting.frames_in(0.025),
            release=setting.frames_in(0.05, 2),
        )
        self.episodes = [self._faults]

    def overcurrent(self, changes: Changes) -> Flags:
        """Where a circuit's own measurements show a fault, and not a step of load or a motor's start."""
        rise, measures, baseline = changes.rise, changes.measures, changes.baseline
        if not (raised := rise >= 1.5).any():
            return raised
        drop, added = changes.drop, measures.amperes - baseline.amperes[:, None]
        is_uneven = lowest(added) < 0.5 * highest(added)
        # Loads draw more in a sag too, so a small rise must also flow towards the fault.
        negative = baseline.turn.conj()
        power = (
            sequence(measures.voltage, negative)
            * (sequence(measures.current, negative) * _SOURCE_ANGLE).conj()
        )
        is_ahead = (power.real < -0.5 * abs(power)) & self._setting.has_angles
        lag = -np.angle(measures.current[0] * measures.voltage[0].conj(), deg=True)
        is_even_and_ahead = (drop - lowest(changes.drops) < 0.1) & (lag > 35) & (lag < 100)

        # Above low voltage, no load on one or two phases is five times that of all three.
        is_beyond_load = baseline.is_balanced & (highest(baseline.volts) > 1000)
        uneven = (drop >= 0.1) & ((rise >= 3) | is_ahead)
        uneven |= (rise >= 5) & baseline.is_loaded & ((drop >= 0.03) | is_beyond_load)
        # A motor's start seldom takes more than a fifth of the voltage.
        even = (drop > 0.2) & ((rise >= 3) | is_even_and_ahead)
        has_no_voltage = np.isnan(highest(baseline.levels.nominal))[baseline.witness]
        by_current_alone = has_no_voltage & baseline.is_loaded & (rise >= np.where(is_uneven, 3, 8))
        by_current_alone |= (
            has_no_voltage & is_uneven & (rise >= 3) & (measures.top_amperes > _NO_LOAD_AMPERES)
        )
        return raised & (np.where(is_uneven, uneven, even) | by_current_alone)

    def judge(self, changes: Changes, faulted: Flags, on_line: Flags, doubted: Flags) -> list[Decided]:
        """`on_line` is where the two ends of a line place the fault between them."""
        if not (self._faults.open or faulted.any()):
            return []
        measures, setting = changes.measures, self._setting

        def describe(frame: int, circuit: int) -> Finding:
            amperes = float(measures.top_amperes[frame, circuit])
            before = float(highest(changes.baseline.amperes[:, circuit]))
            evidence = f"The current went from {quantity(before, 'A')} to {setting.amperes(amperes, circuit)}"
            low = changes.low[frame, changes.baseline.witness[circuit]]
            evidence += (
                "; no voltage is measured."
                if np.isnan(low)
                else f", with the voltage at {low:.0%} of nominal."
            )
            if on_line[frame, circuit]:
                evidence += " Current is lost between the line's two ends, so the fault is on it."
            if doubted[frame, circuit]:
                evidence += DOUBTED
            return Finding("fault", evidence, amperes, "A", self._phases(changes, frame, circuit))

        holds = ~(changes.rise < 2) & ~(changes.drop < 0.1)
        signs = Signs(begins=faulted, holds=holds, severity=measures.top_amperes, describe=describe)
        return self._faults.follow(measures, signs)

    def _phases(self, changes: Changes, frame: int, circuit: int) -> str:
        measures, baseline = changes.measures, changes.baseline
        voltage, current = measures.voltage[:, frame, circuit], measures.current[:, frame, circuit]
        if np.isnan(current).any():
            return ""
        has_angles = self._setting.has_angles[circuit]
        added = current * baseline.bearing(voltage, circuit) - baseline.current[:, circuit]
        if not has_angles or np.isnan(added).any():
            grown = abs(current) - baseline.amperes[:, circuit]
            phases = "".join(
                name for name, each in zip("ABC", grown, strict=True) if each > 0.4 * grown.max()
            )
            is_grounded = len(phases) == 1 or (has_angles and abs(current.sum()) > 0.2 * grown.max())
            return {"AC": "CA"}.get(phases, phases) + "G" * bool(is_grounded and len(phases) < 3)
        return faulted_phases(added)


class BreakerRule:
    """A load current that stops at once. The event lasts until current flows again."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        frames = setting.frames_in(0.03, 2)
        self._openings = Episodes(
            setting.circuits, setting.period, confirm=frames, release=frames, conclude=self._conclude
        )
        self.episodes = [self._openings]

    def judge(self, changes: Changes, doubted: Flags) -> list[Decided]:
        measures, baseline = changes.measures, changes.baseline
        # One pole can be told only where all three carried a like load.
        left = np.where(baseline.is_balanced, lowest(measures.amperes), measures.top_amperes) / baseline.base
        # A fault elsewhere can starve one phase, or all three.
        is_starved = (changes.low < 0.8) & (changes.rise > 1.5)
        begins = (left < STOPPED) & baseline.is_loaded & ~doubted & ~is_starved
        if not (self._openings.open or begins.any()):
            return []
        stopped = begins & (measures.amperes < STOPPED * baseline.base)

        def describe(frame: int, circuit: int) -> Finding:
            before = float(baseline.base[circuit])
            evidence = f"A current of {self._setting.amperes(before, circuit)} stopped"
            high = changes.high[frame, baseline.witness[circuit]]
            if high < INTERRUPTION:
                evidence += " and the voltage went too, so the open breaker may be further up"
            elif high > 0.8:
                evidence += " while the voltage stayed"
            return Finding("breaker", evidence + ".", before, "A")

        has_phases = np.isfinite(baseline.amperes[1])
        # The first frame with the most poles open is described.
        signs = Signs(
            begins=begins,
            holds=~(left >= 2 * STOPPED),
            severity=stopped.sum(axis=0),
            describe=describe,
            phases=stopped & has_phases,
        )
        return self._openings.follow(measures, signs)

    @staticmethod
    def _conclude(episode: Episode) -> Finding:
        ending = "" if episode.is_cut_short else " It flowed again at the end."
        return replace(episode.finding, evidence=episode.finding.evidence + ending)
