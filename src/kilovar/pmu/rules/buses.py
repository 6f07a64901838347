"""Circuits on one bus must show one voltage. That exposes data which is false at both ends of a line."""

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Finding, Signs, contradictions
from kilovar.pmu.rules.measures import Setting, highest, lowest

#: Per unit: what the ratio errors of two voltage transformers, and their filters, stay within.
_ERROR = 0.05


class BusRule:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        pairs = [(first, other) for first, *others in setting.layout.buses for other in others]
        self._pairs = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        names = [f"{setting.circuits[first]} to {setting.circuits[other]}" for first, other in pairs]
        self._odd = contradictions(setting, names)
        self.episodes = [self._odd]

    def judge(self, changes: Changes, comparable: Flags) -> tuple[Flags, list[Decided]]:
        """Also the circuits that another contradicts."""
        if not self._pairs.size:
            return np.zeros_like(comparable), []
        measures, (first, other) = changes.measures, self._pairs
        gap = highest(abs(changes.per_unit[:, :, first] - changes.per_unit[:, :, other]))
        # A voltage may be measured on the far side of an open breaker.
        is_closed = (
            comparable & changes.baseline.is_loaded & (lowest(measures.amperes) > 0.1 * changes.baseline.base)
        )
        begins = (gap > _ERROR) & is_closed[:, first] & is_closed[:, other]

        def describe(frame: int, pair: int) -> Finding:
            share = float(gap[frame, pair])
            names = " and ".join(self._setting.circuits[own] for own in self._pairs[:, pair])
            evidence = (
                f"{names} are on one bus, but their voltages differ by {share:.0%}. One's data may be false."
            )
            return Finding("inconsistent", evidence, share, "pu")

        signs = Signs(begins=begins, severity=gap, describe=describe)
        return self._setting.at_both(begins, self._pairs), self._odd.follow(measures, signs)
