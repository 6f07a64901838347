"""A relay record's faults as events. Its waveforms and its protection tell more than the rules can see."""

import numpy as np

from kilovar.pmu.event import Event
from kilovar.pmu.relay import Fault, RelayRecord
from kilovar.pmu.rules.episodes import FROM_THE_START, TO_THE_END
from kilovar.pmu.rules.measures import quantity


def with_recorded_faults(events: list[Event], relay: RelayRecord) -> list[Event]:
    """In place of those that the rules found. A model's events stay, whatever it calls them."""
    others = [event for event in events if (event.kind, event.unit) != ("fault", "A")]
    return others + [_event(fault, relay) for fault in relay.faults]


def _event(fault: Fault, relay: RelayRecord) -> Event:
    start = relay.start if fault.inception is None else fault.inception
    end = relay.end if fault.cleared is None else fault.cleared
    amperes = float(np.nanmax(fault.amperes))
    evidence = (
        f"The current reached {quantity(amperes, 'A')} RMS, and a peak of {quantity(fault.peak_amperes, 'A')}"
    )
    evidence += " (primary)." if fault.is_primary else " (as recorded, with no ratio)."
    for role in ("pickup", "trip", "breaker"):
        change = relay.first(role, fault)
        if change and change.time < end + 200_000_000:
            evidence += (
                f" {role.capitalize()} ({change.channel}) after {(change.time - start) / 1e6:,.1f} ms."
            )
    if fault.clearing_seconds is not None:
        evidence += f" Cleared in {fault.clearing_seconds * 1000:,.1f} ms."
    evidence += FROM_THE_START * (fault.inception is None) + TO_THE_END * (fault.cleared is None)
    return Event(
        place=fault.circuit,
        start=start,
        end=end,
        kind="fault",
        phases=fault.phases,
        magnitude=float(f"{amperes:.5g}"),
        unit="A",
        evidence=evidence,
    )
