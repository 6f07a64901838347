"""Events that belong together: one fault gives a sag, a fault and an opening at several places."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from kilovar.pmu.event import Event
from kilovar.pmu.rules.episodes import DOUBTED

#: From the gravest. A trained model's labels come where the empty name stands.
KINDS = (
    "fault",
    "inconsistent",
    "interruption",
    "breaker",
    "sag",
    "swell",
    "frequency",
    "",
    "frozen",
    "bad_data",
)
DATA_KINDS = ("frozen", "bad_data")


def gravity(event: Event) -> tuple[int, float]:
    """Sorts the gravest first."""
    size = abs(event.magnitude or 0)
    return KINDS.index(event.kind if event.kind in KINDS else ""), size if event.kind == "sag" else -size


def end_of(event: Event) -> int:
    return event.start if event.end is None else event.end


def half_second(clock: str) -> int:
    """Or about as many rows."""
    return 3 if clock == "rows" else 500_000_000


@dataclass(frozen=True)
class Incident:
    #: In order of their starts.
    events: list[Event]

    @cached_property
    def lead(self) -> Event:
        """The gravest event. But where measurements contradict a fault, that is what to know first."""
        lead = min(self.events, key=gravity)
        doubts = [each for each in self.events if each.kind == "inconsistent" and each.start <= end_of(lead)]
        is_doubted = any(each.kind == "fault" and DOUBTED in each.evidence for each in self.events)
        return min(doubts, key=gravity) if doubts and is_doubted else lead

    @property
    def start(self) -> int:
        return self.events[0].start


def incidents_of(events: Iterable[Event], clock: str) -> list[Incident]:
    """An event joins those that ended within half a second of its start. A long one gathers only at first."""
    groups: list[list[Event]] = []
    reach, margin = 0, half_second(clock)
    for event in sorted(events, key=lambda event: event.start):
        if not groups or event.start > reach or event.start > groups[-1][0].start + 20 * margin:
            groups.append([])
            reach = event.start
        groups[-1].append(event)
        reach = max(reach, min(end_of(event), event.start + 2 * margin) + margin)
    return [Incident(group) for group in groups]
