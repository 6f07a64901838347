"""Faults, with their phases."""

from dataclasses import replace

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.faults import SURGE_SECONDS, faulted_phases, is_fault, is_surge, is_uneven
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Episode, Episodes, Finding, Signs
from kilovar.pmu.rules.levels import SAG, SWELL
from kilovar.pmu.rules.lines import Verdict
from kilovar.pmu.rules.measures import FramesSince, Setting, highest, lowest, quantity
from kilovar.pmu.sequences import sequence

#: A typical angle of the impedance behind a measuring point.
_SOURCE_ANGLE = np.exp(1j * np.radians(70))
#: A breaker ends a current within so long, as a phasor shows it. Inrush fades more slowly.
_ENDING_SECONDS = 0.05
_NEVER = 2**40


class FaultRule:
    """Overcurrents; milder surges that are cut off; and ground faults that draw next to no current."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        circuits, period = setting.circuits, setting.period
        # For its first cycle, a balanced step looks unbalanced.
        self._least = setting.frames_in(0.025)
        self._overcurrents = Episodes(
            circuits, period, confirm=self._least, release=setting.frames_in(0.05, 2)
        )
        self._surges = Episodes(
            circuits, period, confirm=_NEVER, release=1, keeps_brief=True, conclude=self._if_cut_off
        )
        self._displacements = Episodes(
            circuits, period, confirm=setting.frames_in(0.08, 2), release=setting.frames_in(0.25, 2)
        )
        self.episodes = [self._overcurrents, self._surges, self._displacements]
        self._since_fault = FramesSince(len(circuits))
        self._is_to_ground = np.array([each.wiring == "phase-to-ground" for each in setting.layout.circuits])

    def overcurrent(self, changes: Changes) -> Flags:
        """Where a circuit's own measurements show a fault."""
        measures, baseline = changes.measures, changes.baseline
        if not (raised := changes.rise >= 1.5).any():
            return raised
        # Loads draw more in a sag too, so a small rise must also flow towards the fault.
        negative = baseline.turn.conj()
        power = (
            sequence(measures.voltage, negative)
            * (sequence(measures.current, negative) * _SOURCE_ANGLE).conj()
        )
        lag = -np.angle(measures.current[0] * measures.voltage[0].conj(), deg=True)
        is_ahead = np.where(
            is_uneven(measures.amperes - baseline.amperes[:, None]),
            (power.real < -0.5 * abs(power)) & self._setting.has_angles,
            (changes.drop - lowest(changes.drops) < 0.1) & (lag > 35) & (lag < 100),
        )
        return raised & is_fault(
            before=baseline.amperes[:, None],
            amperes=measures.amperes,
            rise=changes.rise,
            volts=highest(baseline.levels.nominal)[baseline.witness],
            drop=changes.drop,
            is_loaded=baseline.is_loaded,
            is_ahead=is_ahead,
        )

    def judge(self, changes: Changes, overcurrent: Flags, line: Verdict, doubted: Flags) -> list[Decided]:
        faulted = (overcurrent & ~line.refuted) | line.faulted
        is_stirred = faulted | (changes.rise >= 3) | (changes.high > SWELL)
        if not (is_stirred.any() or any(each.open for each in self.episodes)):
            return []
        measures, baseline = changes.measures, changes.baseline

        def describe(frame: int, circuit: int) -> Finding:
            amperes = float(measures.top_amperes[frame, circuit])
            before = quantity(float(highest(baseline.amperes[:, circuit])), "A")
            evidence = f"The current went from {before} to {self._setting.amperes(amperes, circuit)}"
            low = changes.low[frame, baseline.witness[circuit]]
            evidence += (
                "; no voltage is measured."
                if np.isnan(low)
                else f", with the voltage at {low:.0%} of nominal."
            )
            if line.faulted[frame, circuit]:
                evidence += " Current is lost between the line's two ends, so the fault is on it."
            return Finding("fault", evidence, amperes, "A", self._phases(changes, frame, circuit))

        overcurrents = Signs(
            begins=faulted,
            holds=~(changes.rise < 2) & ~(changes.drop < 0.1),
            severity=measures.top_amperes,
            describe=describe,
            doubted=doubted,
        )
        # The other two signs count only where no overcurrent tells of the same fault.
        is_apart = (self._since_fault(faulted, measures) >= self._setting.frames_in(0.1, 2)) & ~line.refuted
        volts = highest(baseline.volts)[baseline.witness]
        surging = is_surge(rise=changes.rise, volts=volts, drop=changes.drop, is_loaded=baseline.is_loaded)
        surges = Signs(
            begins=is_apart & surging,
            holds=is_apart & (changes.rise >= 1.5),
            cancels=~is_apart | np.isnan(changes.rise),
            severity=measures.top_amperes,
            describe=describe,
            doubted=doubted,
        )
        signs = (overcurrents, surges, self._displaced(changes, is_apart & ~doubted))
        pairs = zip(self.episodes, signs, strict=True)
        return [each for episodes, own in pairs for each in episodes.follow(measures, own)]

    def _if_cut_off(self, surge: Episode) -> Finding | None:
        """The positive sequence shows a fault on one phase only as such a surge."""
        setting, seconds = self._setting, (surge.end - surge.start) / 1e9
        fading = round(seconds * setting.rate) - surge.flagged
        is_cut_off = fading <= setting.frames_in(_ENDING_SECONDS) and not surge.is_cut_short
        is_brief = setting.has_time and surge.flagged >= self._least and seconds <= SURGE_SECONDS
        if not (is_cut_off and is_brief):
            return None
        return replace(
            surge.finding, evidence=surge.finding.evidence + " It ended too soon for a motor's start."
        )

    def _displaced(self, changes: Changes, usable: Flags) -> Signs:
        """Where the neutral is not solidly earthed, a ground fault moves it, and spares the load."""
        voltage, baseline = changes.measures.voltage, changes.baseline
        positive, negative, zero = (
            abs(sequence(voltage, turn)) / highest(baseline.levels.nominal)
            for turn in (baseline.turn, baseline.turn.conj(), 1)
        )
        usable = usable & self._is_to_ground & self._setting.has_angles & (changes.high > SWELL)

        def describe(frame: int, circuit: int) -> Finding:
            share = float(zero[frame, circuit])
            evidence = (
                f"The neutral moved by {share:.0%} of the phase voltage while the voltages between phases "
                "held, as in a ground fault on a system that is not solidly earthed."
            )
            phase = "ABC"[changes.per_unit[:, frame, circuit].argmin()]
            return Finding("fault", evidence, round(share, 4), "pu", phase + "G")

        begins = usable & (zero > 0.3) & (changes.low < 0.8) & (positive > SAG) & (negative < 0.1)
        return Signs(begins=begins, holds=usable & (zero > 0.2), severity=zero, describe=describe)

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
        return faulted_phases(added, baseline.turn[circuit])
