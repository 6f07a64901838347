"""Events and their times, as a reader would write them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, tzinfo

import pandas as pd

from kilovar.load.wording import counted, duration_text
from kilovar.pmu.event import Event
from kilovar.pmu.event_table import moment
from kilovar.pmu.rules.measures import quantity
from kilovar.pmu.scan.incidents import end_of, gravity
from kilovar.reports import wording

_NOUNS = {
    "fault": "fault",
    "inconsistent": "contradiction",
    "interruption": "interruption",
    "breaker": "breaker opening",
    "sag": "sag",
    "swell": "swell",
    "frequency": "frequency event",
    "frozen": "frozen span",
    "bad_data": "bad-data span",
}


def noun(kind: str) -> str:
    return _NOUNS.get(kind, f"{kind} event")


def when(time: int, clock: str, zone: tzinfo | None) -> str:
    value = moment(time, clock, zone)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}.{value.microsecond // 1000:03} {value:%Z}".strip()
    return f"row {value:,}" if clock == "rows" else f"{value:,.3f} s"


def span(start: int, end: int, clock: str) -> str:
    seconds = (end - start) / 1e9
    if clock == "rows":
        return counted(end - start + 1, "row")
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.3g} s" if seconds < 120 else duration_text(pd.Timedelta(seconds=seconds))


def lasting(event: Event, clock: str) -> str:
    return span(event.start, end_of(event), clock)


def size(event: Event) -> str:
    if event.magnitude is None:
        return wording.MISSING
    if event.unit in ("pu", "probability"):
        return f"{event.magnitude:.0%}"
    if event.unit == "Hz":
        return f"{event.magnitude * 1000:+,.0f} mHz"
    return (
        counted(event.magnitude, "frame") if event.unit == "frames" else quantity(event.magnitude, event.unit)
    )


def phrase(event: Event) -> str:
    """Such as `fault AG of 2,650 A at R1`."""
    if event.unit == "probability":
        return f"{noun(event.kind)} by the model (probability {size(event)})"
    if (event.kind, event.unit) == ("fault", "pu"):
        return f"ground fault {event.phases} at {event.place}"
    link = {"sag": " to ", "swell": " to ", "fault": " of ", "frequency": " of "}.get(event.kind)
    phases = f" {event.phases}" if event.kind == "fault" and event.phases else ""
    is_pair = event.kind == "inconsistent" and " to " in event.place
    place = f"between {event.place.replace(' to ', ' and ', 1)}" if is_pair else f"at {event.place}"
    return f"{noun(event.kind)}{phases}{link + size(event) if link else ''} {place}"


def tally(events: Iterable[Event]) -> str:
    """Such as `2 faults, 4 sags`."""
    counts = Counter(event.kind for event in sorted(events, key=gravity))
    return ", ".join(counted(count, noun(kind)) for kind, count in counts.items())
