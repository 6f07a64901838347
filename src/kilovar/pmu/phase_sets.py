"""Sorts channels into sets of three phases of one quantity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kilovar.pmu.channel_names import Name, Quantity, tidy

Wiring = Literal["phase-to-ground", "phase-to-phase", "positive"]

#: For each way to write a phase: the wiring, its place among the three, and its sign.
_Slot = tuple[Wiring, int, int]
_PAIRS: dict[str, _Slot] = {
    (ends[index] + ends[(index + 1) % 3])[::sign]: ("phase-to-phase", index, sign)
    for ends in ("ABC", "123", "RYB")
    for index in range(3)
    for sign in (1, -1)
}


@dataclass
class PhaseSet:
    device: int
    quantity: Quantity
    place: str
    wiring: Wiring
    #: By phase: the channel's position and its sign.
    members: dict[int, tuple[int, int]] = field(default_factory=dict)
    #: Nothing says which phase or sequence its one channel is.
    is_unnamed: bool = False

    @property
    def start(self) -> int:
        return min(position for position, _ in self.members.values())


def phase_sets(names: Mapping[int, tuple[int, Name]]) -> list[PhaseSet]:
    """Takes each channel's device and name by its position. Sets that add nothing to others are left out."""
    families: dict[tuple[int, Quantity, str], dict[int, Name]] = {}
    for position, (device, name) in names.items():
        if name.quantity:
            families.setdefault((device, name.quantity, name.place.casefold()), {})[position] = name
    by_device: dict[tuple[int, Quantity], list[PhaseSet]] = {}
    for (device, quantity, _), family in families.items():
        by_device.setdefault((device, quantity), []).extend(_family_sets(device, quantity, family))
    stated = {position for position, (_, name) in names.items() if name.is_stated}
    kept = [one for sets in by_device.values() for one in _telling(_joined(sets, stated))]
    return sorted(kept, key=lambda one: one.start)


def _family_sets(device: int, quantity: Quantity, family: Mapping[int, Name]) -> list[PhaseSet]:
    written = {position: re.sub(r"(?<=.)[NGE]$", "", name.phase) for position, name in family.items()}
    all_written = set(written.values())
    sets: list[PhaseSet] = []
    for position, phase in written.items():
        if (slot := _slot(phase, all_written)) is None:
            continue
        wiring, index, sign = slot
        home = next((one for one in sets if one.wiring == wiring and index not in one.members), None)
        if home is None:
            sets.append(home := PhaseSet(device, quantity, family[position].place, wiring, {}, not phase))
        home.members[index] = position, sign
    return sets


def _slot(phase: str, others: set[str]) -> _Slot | None:
    """B is the third phase beside R and Y; and 1 is a phase beside 3, but else the positive sequence."""
    has_letters = bool(others & {"A", "C", "R", "L1", "L2", "L3"})
    if phase in ("", "+") or (phase == "1" and (has_letters or "3" not in others)):
        return "positive", 0, 1
    if phase in ("2", "3") and (has_letters or "3" not in others):
        return None
    phase = phase.replace("L", "")
    if phase in _PAIRS:
        return _PAIRS[phase]
    for letters in ("RYB", "RST", "ABC", "123"):
        if len(phase) == 1 and phase in letters and (letters[0] != "R" or {"R", letters[1]} <= others):
            return "phase-to-ground", letters.index(phase), 1
    return None


def _joined(sets: list[PhaseSet], stated: set[int]) -> list[PhaseSet]:
    """Some relays number the terminals too: F1-IA, F2-IB and F3-IC are one set. So are stated phases."""
    joined: list[PhaseSet] = []
    for one in sorted(sets, key=lambda one: one.start):
        joined.append(one)
        three = joined[-3:]
        stems = {(tidy(re.sub(r"\d+", "", each.place)), each.wiring) for each in three}
        if all(each.start in stated for each in three):
            shared = [
                word for word in three[0].place.split() if all(word in each.place.split() for each in three)
            ]
            stems = stems if len(stems) == 1 else {(" ".join(shared), each.wiring) for each in three}
        if [[*each.members] for each in three] == [[0], [1], [2]] and len(stems) == 1:
            members = {index: each.members[index] for index, each in enumerate(three)}
            joined[-3:] = [PhaseSet(one.device, one.quantity, stems.pop()[0], one.wiring, members)]
    return joined


def _telling(sets: list[PhaseSet]) -> list[PhaseSet]:
    """Beside three phases, their positive sequence says nothing new, and a lone channel is often a spare."""

    def rank(one: PhaseSet) -> tuple[bool, bool, bool]:
        is_whole = len(one.members) > 1
        return is_whole, not one.is_unnamed, one.wiring == ("phase-to-ground" if is_whole else "positive")

    best: dict[str, tuple[bool, bool, bool]] = {}
    for one in sets:
        best[one.place.casefold()] = max(rank(one), best.get(one.place.casefold(), rank(one)))
    has_whole = any(len(one.members) > 1 for one in sets)
    return [
        one
        for one in sets
        if rank(one) == best[one.place.casefold()]
        if len(one.members) > 1 or not has_whole or (one.wiring == "positive" and not one.is_unnamed)
    ]
