"""Faults of a stream's time stamps."""

import numpy as np

from kilovar.pmu.event import Event
from kilovar.pmu.rules.episodes import Decided
from kilovar.pmu.rules.measures import Measures, Setting


class ClockRule:
    """Lost frames, and stamps that repeat or go back. Those within a second of each other are one event."""

    def __init__(self, setting: Setting, opening: Measures) -> None:
        self._setting, self._release = setting, setting.frames_in(1)
        devices = setting.layout.devices
        self._place = devices[0] if len(devices) == 1 else "all devices"
        steps = np.diff(opening.time)
        is_regular = setting.layout.frames_per_second or (
            abs(steps - setting.period) < 0.3 * setting.period
        ).sum() > 0.8 * len(steps)
        self._longest = setting.period * (1.6 if is_regular else 10)
        if setting.layout.has_pauses:
            self._longest = np.inf
        self._previous = int(opening.time[0]) - setting.period
        self._start = self._end = self._last_frame = self._lost = self._disordered = 0

    def judge(self, measures: Measures) -> list[Decided]:
        if not self._setting.has_time:
            return []
        time, period, decided = measures.time, self._setting.period, []
        steps = time - np.concatenate([[self._previous], time[:-1]])
        self._previous = int(time[-1])
        for frame in np.flatnonzero((steps > self._longest) | (steps <= 0)).tolist():
            decided += self._close_before(frame, measures.first)
            now, step, is_new = int(time[frame]), int(steps[frame]), not (self._lost or self._disordered)
            if is_new:
                self._start = self._end = min(now, now - step + period)
            self._end, self._last_frame = max(self._end, now), measures.first + frame
            self._lost += round(step / period) - 1 if step > 0 else 0
            self._disordered += step <= 0
            decided += [(frame, self._event(None))] * is_new
        return decided + self._close_before(len(time), measures.first)

    def finish(self) -> list[Event]:
        events = [self._event(self._end)] if self._lost or self._disordered else []
        self._lost = self._disordered = 0
        return events

    def _close_before(self, frame: int, first: int) -> list[Decided]:
        due = self._last_frame + self._release - first
        return [(due, event) for event in self.finish()] if due < frame else []

    def _event(self, end: int | None) -> Event:
        said = [f"Frames lost: {self._lost:,}."] * bool(self._lost)
        said += [f"Time stamps that repeat or go back: {self._disordered:,}."] * bool(self._disordered)
        size = float(self._lost + self._disordered)
        return Event(
            place=self._place,
            start=self._start,
            end=end,
            kind="bad_data",
            magnitude=size,
            unit="frames",
            evidence=" ".join(said),
        )
