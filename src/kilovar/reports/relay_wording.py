"""What a protection engineer reads first: fault current, pickup, trip, breaker and clearing time."""

from datetime import tzinfo
from typing import Any

import numpy as np

from kilovar.io.table import listed
from kilovar.load.wording import counted
from kilovar.pmu.event_table import plain_time
from kilovar.pmu.relay import Change, Fault, RelayRecord, Role
from kilovar.pmu.rules.measures import quantity
from kilovar.pmu.scan.scanner import Scanned
from kilovar.reports.page import Card, Table

_MOST_FAULTS, _MOST_CHANGES = 3, 200
_ROLES: tuple[Role, ...] = ("pickup", "trip", "breaker")


def relay_sentences(relay: RelayRecord) -> list[str]:
    said = [_fault_sentence(fault) for fault in relay.faults[:_MOST_FAULTS]]
    if not said and relay.highest:
        circuit, amperes = relay.highest
        said = [f"The record shows no fault. Its highest current is {quantity(amperes, 'A')}, at {circuit}."]
    if not relay.changes:
        return [*said, "No digital channel changes."]
    origin, name = _origin(relay)
    changes = [f"{role} at {_after(one, origin)} ({_changed(one)})" for role, one in _firsts(relay).items()]
    changes = changes or [f"{_changed(one)} at {_after(one, origin)}" for one in relay.changes[:3]]
    more = len(relay.changes) - len(changes)
    return [
        *said,
        f"From {name}: {listed(changes)}" + f"; {counted(more, 'other change')}" * (more > 0) + ".",
    ]


def relay_cards(relay: RelayRecord | None) -> list[Card]:
    if relay is None or not relay.faults:
        return []
    fault, (origin, name) = relay.faults[0], _origin(relay)
    side = "primary" if fault.is_primary else "as recorded"
    cards = [
        Card(
            f"Fault current {fault.phases}",
            _amperes(fault),
            f"RMS, {side}; peak {quantity(fault.peak_amperes, 'A')}",
            flagged=True,
        )
    ]
    cards += [
        Card(role.capitalize(), _after(change, origin), _changed(change))
        for role, change in _firsts(relay).items()
    ]
    if fault.clearing_seconds is None:
        return [*cards, Card("Clearing time", "Unknown", "The record does not hold the whole fault")]
    return [*cards, Card("Clearing time", f"{fault.clearing_seconds * 1000:,.1f} ms", f"From {name}")]


def relay_table(relay: RelayRecord) -> Table:
    origin, name = _origin(relay)
    rows = [
        [
            one.channel,
            "" if one.role == "other" else one.role,
            f"{one.state:d}",
            _after(one, origin),
        ]
        for one in relay.changes[:_MOST_CHANGES]
    ]
    return Table(["Channel", "Role, by its name", "Becomes", f"From {name}"], rows, labels=3)


def relay_figures(one: Scanned, zone: tzinfo | None) -> dict[str, Any] | None:
    """For `--json`."""
    if one.relay is None:
        return None

    def plain(time: int | None) -> str | float | None:
        return None if time is None else plain_time(time, one.clock, zone)

    faults = [
        vars(fault)
        | {
            "inception": plain(fault.inception),
            "cleared": plain(fault.cleared),
            "clearing_seconds": fault.clearing_seconds,
        }
        | {"amperes": [None if np.isnan(each) else each for each in fault.amperes]}
        for fault in one.relay.faults
    ]
    changes = [vars(change) | {"time": plain(change.time)} for change in one.relay.changes]
    return {"trigger": plain(one.relay.trigger), "faults": faults, "changes": changes}


def _fault_sentence(fault: Fault) -> str:
    side = "primary" if fault.is_primary else "as recorded, with no ratio"
    ending = (
        "not cleared within the record" if fault.cleared is None else "already flowing when the record began"
    )
    if fault.clearing_seconds is not None:
        ending = f"cleared in {fault.clearing_seconds * 1000:,.1f} ms"
    return f"{f'Fault {fault.phases}'.strip()} at {fault.circuit}: {_amperes(fault)} RMS ({side}), {ending}."


def _amperes(fault: Fault) -> str:
    return quantity(float(np.nanmax(fault.amperes)), "A")


def _origin(relay: RelayRecord) -> tuple[int, str]:
    if relay.faults and relay.faults[0].inception is not None:
        return relay.faults[0].inception, "the fault's start"
    return relay.start, "the record's start"


def _firsts(relay: RelayRecord) -> dict[str, Change]:
    fault = relay.faults[0] if relay.faults else None
    return {role: change for role in _ROLES if (change := relay.first(role, fault))}


def _changed(change: Change) -> str:
    return f"{' '.join(change.channel.split())} = {change.state:d}"


def _after(change: Change, origin: int) -> str:
    return f"{(change.time - origin) / 1e6:z,.1f} ms"
