"""What a detector reports."""

from dataclasses import dataclass
from typing import Protocol

from kilovar.pmu.frames import Frames


@dataclass(frozen=True, kw_only=True)
class Event:
    #: The circuit, device or line.
    place: str
    #: On the layout's clock. `end` is None while the event lasts.
    start: int
    end: int | None
    kind: str
    #: Such as `AG` or `BC`, or empty.
    phases: str = ""
    magnitude: float | None = None
    unit: str = ""
    evidence: str = ""


class EventFinder(Protocol):
    """Gives the same events however the frames are cut into blocks, and holds bounded state."""

    @property
    def notes(self) -> list[str]:
        """What was assumed."""

    def feed(self, frames: Frames) -> list[Event]:
        """Each event comes twice: once it is certain, with `end` None, and complete once it has ended."""

    def finish(self) -> list[Event]:
        """Ends the events that still last."""
