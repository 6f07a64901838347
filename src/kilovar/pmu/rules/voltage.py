"""Sags, swells and interruptions, by the thresholds and durations of IEEE 1159."""

from dataclasses import replace
from functools import partial

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Episode, Episodes, Finding, Signs
from kilovar.pmu.rules.levels import INTERRUPTION, LONGEST_SECONDS, SAG, SWELL
from kilovar.pmu.rules.measures import FramesSince, Setting, quantity

#: The usual one of IEC 61000-4-30, so that noise at a threshold gives one event.
_HYSTERESIS = 0.02
#: How long a phasor takes to follow a step: its way into and out of an interruption is no sag.
_EDGE_SECONDS = 0.045
_SUSTAINED = {"sag": "an undervoltage", "swell": "an overvoltage", "interruption": "a sustained interruption"}


class VoltageRule:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._edge = setting.frames_in(_EDGE_SECONDS)
        episodes = partial(
            Episodes,
            setting.circuits,
            setting.period,
            release=setting.frames_in(0.05, 2),
            keeps_brief=True,
            conclude=self._conclude,
        )
        self._sags, self._swells = episodes(confirm=self._edge), episodes(confirm=1)
        self._interruptions = episodes(confirm=2 if setting.rate > 20 else 1)
        self.episodes = [self._sags, self._swells, self._interruptions]
        self._since_dead = FramesSince(len(setting.circuits))
        self._has_phases = np.array([each.wiring == "phase-to-ground" for each in setting.layout.circuits])

    def judge(self, changes: Changes, doubted: Flags) -> list[Decided]:
        low, high, per_unit = changes.low, changes.high, changes.per_unit
        sagging, swelling = low < SAG, high > SWELL
        if not (sagging.any() or swelling.any() or any(each.open for each in self.episodes)):
            return []
        # With fault current flowing, the supply is still there.
        dead = (high < INTERRUPTION) & ~(changes.rise > 1.5)

        def describe(kind: str, frame: int, circuit: int) -> Finding:
            phases = per_unit[:, frame, circuit]
            phase = int(np.nanargmax(phases) if kind == "swell" else np.nanargmin(phases))
            size = float(high[frame, circuit] if kind == "interruption" else phases[phase])
            nominal = float(changes.baseline.levels.nominal[phase, circuit])
            name = "All voltages" if kind == "interruption" else self._voltage_name(circuit, phase)
            evidence = (
                f"{name} {'rose' if kind == 'swell' else 'fell'} to {size:.1%} of nominal "
                f"({quantity(size * nominal, 'V')} of {quantity(nominal, 'V')})."
            )
            return Finding(kind, evidence, round(size, 4), "pu")

        sags = Signs(
            begins=sagging & (self._since_dead(dead, changes.measures) >= self._edge),
            holds=~(low >= SAG + _HYSTERESIS) & ~dead,
            cancels=dead,
            severity=-low,
            describe=partial(describe, "sag"),
            phases=self._phases(per_unit < SAG),
            doubted=doubted,
        )
        swells = Signs(
            begins=swelling,
            holds=~(high <= SWELL - _HYSTERESIS),
            severity=high,
            describe=partial(describe, "swell"),
            phases=self._phases(per_unit > SWELL),
            doubted=doubted,
        )
        interruptions = Signs(
            begins=dead,
            holds=~(high >= INTERRUPTION + _HYSTERESIS) & ~(changes.rise > 1.5),
            severity=-high,
            describe=partial(describe, "interruption"),
            phases=self._phases(per_unit < INTERRUPTION),
            doubted=doubted,
        )
        pairs = zip(self.episodes, (sags, swells, interruptions), strict=True)
        return [each for episodes, signs in pairs for each in episodes.follow(changes.measures, signs)]

    def _phases(self, flags: Flags) -> Flags:
        if self._has_phases.all():
            return flags
        between = np.array([each.wiring == "phase-to-phase" for each in self._setting.layout.circuits])
        return (flags & self._has_phases) | ((flags | np.roll(flags, 1, axis=0)) & between)

    def _voltage_name(self, circuit: int, phase: int) -> str:
        return {
            "positive": "The positive-sequence voltage",
            "phase-to-phase": f"The voltage {('AB', 'BC', 'CA')[phase]}",
            "phase-to-ground": f"The voltage of phase {'ABC'[phase]}",
        }[self._setting.layout.circuits[circuit].wiring]

    def _conclude(self, episode: Episode) -> Finding:
        finding, seconds = episode.finding, (episode.end - episode.start) / 1e9
        if finding.kind == "interruption" and episode.flagged == 1 and self._setting.rate > 20:
            return Finding("bad_data", "All voltages vanish for one frame, which is too fast to be real.")
        is_lasting = episode.is_cut_short or seconds > LONGEST_SECONDS
        if finding.kind == "swell" and is_lasting and episode.frames_by_phase.all():
            hint = " If the data began in a sag, this is the normal voltage: give --nominal."
            finding = replace(finding, evidence=finding.evidence + hint)
        if not self._setting.has_time or (episode.is_cut_short and seconds <= LONGEST_SECONDS):
            return finding
        if seconds > LONGEST_SECONDS:
            name = _SUSTAINED[finding.kind]
        elif seconds > 3:
            name = f"a temporary {finding.kind}"
        elif seconds > 30 / (self._setting.layout.nominal_hertz or 60) or finding.kind == "interruption":
            name = f"a momentary {finding.kind}"
        else:
            name = f"an instantaneous {finding.kind}"
        return replace(finding, evidence=f"{finding.evidence} By IEEE 1159, {name}.")
