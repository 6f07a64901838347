"""Frequency events: a sudden move away from nominal, or a large deviation however it came."""

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Episodes, Finding, Signs
from kilovar.pmu.rules.measures import Measures, Setting, middle

#: In hertz: an event is this far from nominal, and has come most of that way within about half a minute.
_DEVIATION, _MOVE, _RECENT_SECONDS = 0.05, 0.04, 30
#: Outside the normal band of the large grids, at any speed.
_LARGE_DEVIATION = 0.2
_SYSTEMS = np.array([16.7, 25, 50, 60, 400])
#: Frequency from angles is taken over this long. A jump of angle moves it for no longer.
_ANGLE_SECONDS = 0.1


class FrequencyRule:
    def __init__(self, setting: Setting, given: float | None, opening: Measures) -> None:
        self._setting = setting
        layout, reported = setting.layout, opening.frames.frequency
        self._given = given or layout.nominal_hertz
        self._nominal = np.full(len(layout.devices), self._given or np.nan)
        self._learn_nominal(reported)
        self._recent = np.full(len(layout.devices), np.nan)
        self._events = Episodes(
            layout.devices, setting.period, confirm=setting.frames_in(0.2, 3), release=setting.frames_in(1)
        )
        self.episodes = [self._events]

        # Devices that report none get theirs from the turning of a voltage.
        has_angle = setting.has_angles & np.isfinite(opening.volts[0]).any(axis=0)
        usable = (
            has_angle
            & np.isnan(middle(reported))[setting.device_of]
            & (setting.has_time and setting.rate >= 10)
        )
        self._derived, firsts = np.unique(setting.device_of[usable], return_index=True)
        self._sources = np.flatnonzero(usable)[firsts]
        lag = setting.frames_in(_ANGLE_SECONDS)
        self._angles = np.full((lag, len(firsts)), np.nan)
        self._times: Integers = np.zeros(lag, dtype=np.int64)
        self._is_reported = ~np.isin(np.arange(len(layout.devices)), self._derived)
        self._latest = np.full((0, len(layout.devices)), np.nan)

    def learn(self, sample: Measures, seconds: float) -> None:
        self._learn_nominal(sample.frames.frequency)
        level = middle(self._latest)
        moved = self._recent + (level - self._recent) * min(1, seconds / _RECENT_SECONDS)
        self._recent = np.where(np.isnan(level), self._recent, np.where(np.isnan(moved), level, moved))

    def judge(self, changes: Changes, untrusted: Flags) -> list[Decided]:
        measures, setting = changes.measures, self._setting
        deviation = measures.frames.frequency - self._nominal
        deviation[abs(deviation) > 0.2 * self._nominal] = np.nan
        if len(self._derived):
            deviation[:, self._derived] = self._from_angles(measures)
        # Without a healthy voltage, a device cannot measure frequency.
        has_voltage = setting.by_device(np.isfinite(measures.volts[0]))
        deviation[untrusted | (has_voltage & ~setting.by_device(changes.low > 0.8))] = np.nan
        self._latest = np.concatenate([self._latest, deviation[-9:]])[-9:]
        if not measures.first:
            self._recent = middle(deviation[: max(3, len(deviation) // 4)])

        size = abs(deviation)
        if not (self._events.open or (size > _DEVIATION).any()):
            return []
        has_moved = (deviation - self._recent) * np.sign(deviation) > _MOVE
        begins = ((size > _DEVIATION) & has_moved) | ((size > _LARGE_DEVIATION) & self._is_reported)

        def describe(frame: int, device: int) -> Finding:
            off, nominal = float(deviation[frame, device]), self._nominal[device]
            distance = f"{abs(off) * 1000:,.0f} mHz {'below' if off < 0 else 'above'}"
            evidence = f"The frequency reached {nominal + off:.3f} Hz, {distance} {nominal:g} Hz."
            if not self._is_reported[device]:
                evidence = f"The voltage's angle turned as at {distance} the nominal frequency."
            return Finding("frequency", evidence, round(off, 4), "Hz")

        signs = Signs(begins=begins, holds=size > _MOVE, severity=size, describe=describe)
        return self._events.follow(measures, signs)

    def notes(self) -> list[str]:
        found = " and ".join(f"{hertz:g}" for hertz in np.unique(self._nominal[np.isfinite(self._nominal)]))
        return [f"Nominal frequency from the data: {found} Hz."] if found and not self._given else []

    def _learn_nominal(self, reported: Floats) -> None:
        if np.isnan(self._nominal).any():
            off = abs(middle(reported)[:, None] / _SYSTEMS - 1)
            nearest = np.where((off < 0.09).any(axis=1), _SYSTEMS[off.argmin(axis=1)], np.nan)
            self._nominal = np.where(np.isnan(self._nominal), nearest, self._nominal)

    def _from_angles(self, measures: Measures) -> Floats:
        angles = np.angle(measures.voltage[0][:, self._sources]) + 0 * measures.volts[0][:, self._sources]
        angles, times = np.concatenate([self._angles, angles]), np.concatenate([self._times, measures.time])
        lag = len(self._times)
        self._angles, self._times = angles[-lag:], times[-lag:]
        turns = ((angles[lag:] - angles[:-lag]) / (2 * np.pi) + 0.5) % 1 - 0.5
        seconds = (times[lag:] - times[:-lag]) / 1e9
        return turns / np.where((seconds > 0) & (seconds < 3 * _ANGLE_SECONDS), seconds, np.nan)[:, None]
