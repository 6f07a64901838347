"""What a detector reports."""

from dataclasses import dataclass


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
