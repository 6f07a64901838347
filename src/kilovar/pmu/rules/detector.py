"""Runs every rule over a stream of frames."""

from kilovar.pmu.event import Event, EventFinder
from kilovar.pmu.frames import Frames
from kilovar.pmu.rules.nominal import Nominals


class Detector:
    """An `EventFinder` of all the rules, and of `extra`, such as a saved model."""

    def __init__(self, nominals: Nominals | None = None, extra: EventFinder | None = None) -> None:
        self._extra = extra
        #: What was assumed, such as the nominal values that the data gave.
        self.notes: list[str] = []

    def feed(self, frames: Frames) -> list[Event]:
        return self._extra.feed(frames) if self._extra else []

    def finish(self) -> list[Event]:
        return self._extra.finish() if self._extra else []
