"""Each circuit's nominal voltage: as given, or else learned from the data."""

import math

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.io.table import listed
from kilovar.pmu.rules.measures import Measures, Setting, highest, lowest, middle, over_frames, quantity
from kilovar.pmu.rules.nominal import Nominals

#: IEEE 1159's thresholds, per unit.
INTERRUPTION, SAG, SWELL = 0.1, 0.9, 1.1
#: Its longest sag or swell. Longer ones are under- and overvoltages.
LONGEST_SECONDS = 60
#: No swell goes higher.
IMPOSSIBLE = 2.5
#: A learned level follows taps and daily drift with this time constant, but only so far.
_DRIFT_SECONDS, _MOST_DRIFT = 300, 0.05
#: Below the first a channel is idle. Below the second it may be in kV or per unit, if it is very steady.
_IDLE_VOLTS, _LOW_VOLTS = 0.5, 20
LEARNED = "Nominal voltage from the data (or give --nominal)"


class Levels:
    def __init__(self, setting: Setting, nominals: Nominals, opening: Measures) -> None:
        self._setting, self._nominals = setting, nominals
        count = len(setting.circuits)
        #: By phase and circuit. NaN where there has been no voltage yet.
        self.nominal = np.full((3, count), np.nan, dtype=np.float32)
        self.is_given = np.zeros(count, dtype=bool)
        self._first = self.nominal.copy()
        self._seconds_normal, self._seconds_high = np.zeros(count), np.zeros(count)
        self._has_voltage = np.isfinite(opening.volts).any(axis=(0, 1))
        for circuit in np.flatnonzero(self._has_voltage).tolist():
            self._adopt(circuit, _opening_level(opening.volts[:, :, circuit]))
        if nominals.general and not self.is_given.any():
            for circuit in np.flatnonzero(self._has_voltage).tolist():
                wired = setting.layout.circuits[circuit]
                volts = nominals.general[0].of_phasors(wired, float(highest(self.nominal[:, circuit])))
                self._give(circuit, volts, self.nominal[:, circuit])

    def learn(self, sample: Measures, seconds: float) -> None:
        volts = over_frames(sample.volts)
        level = middle(volts)
        ratio = level / self.nominal
        low, high = lowest(ratio), highest(ratio)
        is_normal = (low > SAG) & (high < SWELL)
        drifted = self.nominal + (level - self.nominal) * min(1, seconds / _DRIFT_SECONDS)
        drifted = np.clip(drifted, self._first * (1 - _MOST_DRIFT), self._first * (1 + _MOST_DRIFT))
        np.copyto(self.nominal, drifted, where=is_normal & ~self.is_given & np.isfinite(drifted))

        self._seconds_normal += seconds * is_normal
        self._seconds_high = np.where(low > SWELL, self._seconds_high + seconds, 0)
        # The level was learned inside a sag, or from the voltage that a dead line picks up.
        was_too_low = (self._seconds_high > np.maximum(LONGEST_SECONDS, self._seconds_normal)) | (
            low > IMPOSSIBLE
        )
        self._has_voltage |= np.isfinite(level).any(axis=0)
        waiting = (np.isnan(self.nominal) & (level > INTERRUPTION * highest(level))).any(axis=0)
        if (wanted := waiting | (was_too_low & ~self.is_given)).any():
            for circuit in np.flatnonzero(wanted & _is_steady(volts)).tolist():
                if np.isnan(low[circuit]) or is_normal[circuit] or was_too_low[circuit]:
                    self._adopt(circuit, level[:, circuit])

    def _adopt(self, circuit: int, level: Floats) -> None:
        layout = self._setting.layout
        wired, top = layout.circuits[circuit], float(highest(level))
        live = np.where(level > INTERRUPTION * top, level, np.nan)
        typical = np.float64(middle(live))
        offered = [each.of_phasors(wired, typical) for each in self._nominals.general]
        near = [volts for volts in offered if 0.5 < typical / volts < 1.5]
        if named := self._nominals.named_for(wired, layout):
            self._give(circuit, named.of_phasors(wired, typical), live)
        elif near:
            self._give(circuit, min(near, key=lambda volts: abs(typical / volts - 1)), live)
        elif wired.nominal_volts and INTERRUPTION < typical / wired.nominal_volts < IMPOSSIBLE:
            self._give(circuit, wired.nominal_volts, live)
        else:
            # A phase that stands apart from the others is in a sag or swell already.
            own = np.where(abs(live / typical - 1) > 1 - SAG, typical, live)
            self.nominal[:, circuit] = self._first[:, circuit] = own

    def _give(self, circuit: int, volts: float, live: Floats) -> None:
        self.nominal[:, circuit] = np.where(np.isnan(live) & np.isfinite(live).any(), np.nan, volts)
        self.is_given[circuit] = True

    def notes(self) -> list[str]:
        layout, notes = self._setting.layout, []
        volts = middle(np.where(self.is_given, self.nominal, self._first))
        for is_given, origin in ((True, "Nominal voltage as given"), (False, LEARNED)):
            chosen = np.flatnonzero(np.isfinite(volts) & (self.is_given == is_given)).tolist()
            said = [f"{layout.circuits[each].name} {self._said(each, volts[each])}" for each in chosen]
            notes += [f"{origin}: {listed(said, 4)}."] if said else []
        if idle := [
            layout.circuits[each].name for each in np.flatnonzero(self._has_voltage & np.isnan(volts))
        ]:
            notes.append(f"No steady voltage, so taken as idle: {listed(idle, 4)}.")
        return notes

    def _said(self, circuit: int, volts: float) -> str:
        if self._setting.layout.circuits[circuit].wiring == "phase-to-phase":
            return f"{quantity(volts, 'V')} between phases"
        return f"{quantity(volts, 'V')} to ground ({quantity(volts * math.sqrt(3), 'V')} between phases)"


def _is_steady(volts: Floats) -> Flags:
    """Over the first axis, on all phases (the second). Noise on an idle channel is not."""
    top = highest(volts)
    level = highest(top)
    spread = highest(top - volts.min(axis=0))
    return (level > _IDLE_VOLTS) & (spread < level * np.where(level < _LOW_VOLTS, 0.01, 0.05))


def _opening_level(volts: Floats) -> Floats:
    """Each phase's voltage at the start of one circuit's first second, or NaN if it is idle."""
    volts = volts[:, np.isfinite(volts).any(axis=0)]
    size = min(4, volts.shape[1])
    groups = volts[:, : volts.shape[1] // size * size].reshape(3, -1, size).transpose(2, 0, 1)
    steady = _is_steady(groups)
    if not steady[0] and steady.mean() < 0.25:
        return np.full(3, np.nan)
    levels = middle(groups)[:, steady]
    start, later = levels[:, 0], middle(levels.T)
    is_balanced = lowest(later) > SAG * highest(later)
    # Most of the second is higher, to its end: the data began in a sag.
    has_recovered = highest(later / start) > 1 / SAG and lowest(levels[:, -1] / later) > 0.97
    level = (
        later
        if is_balanced and has_recovered and (highest(levels / start[:, None]) > 1 / SAG).mean() > 0.55
        else start
    )
    alike = highest(abs(volts - level[:, None])) < 0.03 * highest(level)
    return middle(volts[:, alike].T) if alike.any() else level
