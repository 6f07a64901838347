"""Data that cannot be trusted: flagged, missing, impossible or frozen."""

from dataclasses import replace

import numpy as np

from kilovar.arrays import Flags
from kilovar.pmu.frames import Frames, Phasors, Quality
from kilovar.pmu.rules.baseline import Changes
from kilovar.pmu.rules.episodes import Decided, Episode, Episodes, Finding, Signs
from kilovar.pmu.rules.levels import IMPOSSIBLE, Levels
from kilovar.pmu.rules.measures import Measures, Setting

#: From the mildest.
_REASONS = (
    "The device says that its clock is not synchronised, so its angles are not compared with others.",
    "Values are missing.",
    "A value is far beyond what a grid can give.",
    "The device says that it is in test mode.",
    "The device marks its data as invalid.",
)
_IMPOSSIBLE_AMPERES = 1e6


def flagged_devices(frames: Frames) -> Flags:
    return frames.quality & int(Quality.INVALID | Quality.TEST_MODE) != 0


class BadDataRule:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._bad = Episodes(
            setting.layout.devices,
            setting.period,
            confirm=1,
            release=setting.frames_in(1),
            conclude=_with_count,
        )
        self.episodes = [self._bad]
        #: The voltages and currents that each circuit is known to have.
        self._expected = np.zeros((2, 3, 1, len(setting.circuits)), dtype=bool)

    def learn(self, sample: Measures, seconds: float = 0) -> None:
        self._expected |= np.isfinite([sample.volts, sample.amperes]).any(axis=2, keepdims=True)

    def judge(self, measures: Measures, levels: Levels) -> tuple[Flags, list[Decided]]:
        """Also the devices whose frames no other rule may use."""
        setting, quality = self._setting, measures.frames.quality
        missing = (np.isnan(measures.volts) & self._expected[0]) | (
            np.isnan(measures.amperes) & self._expected[1]
        )
        impossible = (measures.volts > IMPOSSIBLE * levels.nominal[:, None]) | (
            measures.amperes > _IMPOSSIBLE_AMPERES
        )
        reasons = [
            quality & int(Quality.UNSYNCHRONISED) != 0,
            setting.by_device(missing.any(axis=0)),
            setting.by_device(np.logical_or.reduce(impossible)),
            quality & int(Quality.TEST_MODE) != 0,
            quality & int(Quality.INVALID) != 0,
        ]
        untrusted = reasons[2] | reasons[3] | reasons[4]
        begins = untrusted | reasons[0] | reasons[1]
        if not (self._bad.open or begins.any()):
            return untrusted, []
        worst = (np.array(reasons) * np.arange(len(reasons))[:, None, None]).max(axis=0)
        signs = Signs(
            begins=begins, severity=worst, describe=lambda *at: Finding("bad_data", _REASONS[worst[at]])
        )
        return untrusted, self._bad.follow(measures, signs)


def _with_count(episode: Episode) -> Finding:
    return replace(episode.finding, magnitude=episode.flagged, unit="frames")


class FrozenRule:
    """All of a device's phasors repeat to the last digit. One channel that does is only quiet."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        # Rounded magnitudes repeat by chance for longer than angles do.
        confirm = setting.frames_in(0.5 if setting.has_angles.all() else 10, 10)
        self._frozen = Episodes(
            setting.layout.devices, setting.period, confirm=confirm, release=2, conclude=_with_count
        )
        self.episodes = [self._frozen]
        self._previous = np.full((2, 3, 1, len(setting.circuits)), np.inf, dtype=complex)

    def judge(self, changes: Changes) -> tuple[Flags, list[Decided]]:
        """Also the devices that repeat their last frame."""
        measures, setting = changes.measures, self._setting
        previous, self._previous = (
            self._previous,
            np.array([measures.voltage[:, -1:], measures.current[:, -1:]]),
        )
        differs = _differs(measures.voltage[:1], previous[0, :1])
        if not differs.all():
            differs = _differs(measures.voltage, previous[0]) | _differs(measures.current, previous[1])
        # The zeros of a dead circuit repeat too.
        is_live = (changes.high > 0.1) | ((changes.rise > 0.1) & changes.baseline.is_loaded)
        repeats = ~setting.by_device(differs) & setting.by_device(is_live)
        finding = Finding("frozen", "Every phasor of the device repeats exactly, frame after frame.")
        signs = Signs(begins=repeats, severity=repeats.view(np.int8), describe=lambda *at: finding)
        return repeats, self._frozen.follow(measures, signs)


def _differs(phasors: Phasors, previous: Phasors) -> Flags:
    before = np.concatenate([previous.astype(phasors.dtype), phasors[:, :-1]], axis=1)
    return ((phasors != before) & ~np.isnan(phasors)).any(axis=0)
