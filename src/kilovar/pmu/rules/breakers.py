"""Breaker openings."""

from dataclasses import replace

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.rules.baseline import STOPPED, Changes
from kilovar.pmu.rules.episodes import Decided, Episode, Episodes, Finding, Signs
from kilovar.pmu.rules.levels import INTERRUPTION
from kilovar.pmu.rules.measures import Setting, lowest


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
