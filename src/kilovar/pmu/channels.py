"""Groups the channels of a table, a relay record or a stream into three-phase circuits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers
from kilovar.io.table import listed, plain_name
from kilovar.pmu.channel_map import ChannelMap, MappedCircuit
from kilovar.pmu.channel_names import Name, Quantity, read_name, unit_of
from kilovar.pmu.frames import Circuit
from kilovar.pmu.phase_sets import PhaseSet, phase_sets

_QUANTITIES: tuple[Quantity, Quantity] = ("voltage", "current")
_PHASE_HINTS = {*"ABCRYST+-", "L1", "L2", "L3", "AB", "BC", "CA", "AN", "BN", "CN"}


@dataclass(frozen=True)
class Channel:
    """All but the name are hints, which a source may or may not give."""

    name: str
    device: int = 0
    quantity: Quantity | None = None
    unit: str = ""
    phase: str = ""
    #: The line, bus or winding that it measures.
    component: str = ""
    #: Primary over secondary, and whether that gives primary values.
    ratio: float = 1.0
    is_primary: bool = True
    has_angle: bool = True
    #: How to read the name, where the source's own spelling is not a common one.
    spelling: str = ""


@dataclass(frozen=True)
class Grouping:
    circuits: tuple[Circuit, ...]
    lines: tuple[tuple[int, int], ...]
    buses: tuple[tuple[int, ...], ...]
    #: By quantity (voltage, current), circuit and phase: the channel, or -1; and what gives volts or amperes.
    positions: Integers
    scales: Floats
    notes: list[str]

    def narrowed(self) -> tuple["Grouping", Integers]:
        """For the values of only those channels that it uses; and those channels."""
        used = np.unique(self.positions[self.positions >= 0])
        positions = np.where(self.positions < 0, -1, np.searchsorted(used, self.positions))
        return replace(self, positions=positions), used

    def gather(self, values: Numbers) -> tuple[Numbers, Numbers]:
        """From values by frame and channel, the voltages and currents by frame, circuit and phase."""
        if not values.shape[1]:
            values = np.zeros((len(values), 1), values.dtype)
        scales = self.scales.astype(np.result_type(values.real.dtype, np.float32))
        voltage, current = (values[:, self.positions[side]] * scales[side] for side in range(2))
        # The three voltages between phases add up to nothing, so two transformers are enough.
        for place in np.flatnonzero((self.positions[0] < 0).sum(axis=1) == 1):
            if self.circuits[place].wiring == "phase-to-phase" and self.circuits[place].has_angles:
                measured = self.positions[0, place] >= 0
                voltage[:, place, measured.argmin()] = -voltage[:, place, measured].sum(axis=1)
        return voltage, current


@dataclass
class _Draft:
    name: str
    sets: list[PhaseSet]
    mapped: MappedCircuit = field(default_factory=lambda: MappedCircuit(name=""))


def group_channels(
    channels: Sequence[Channel], devices: Sequence[str], channel_map: ChannelMap | None = None
) -> Grouping:
    """The circuits that the map names come first, and those found among the other channels follow."""
    channel_map = channel_map or ChannelMap()
    names = [_name(channel) for channel in channels]
    drafts = [
        _Draft(one.name, _mapped_sets(one, channels, devices, channel_map), one)
        for one in channel_map.circuits
        if one.voltage or one.current
    ]
    taken = {position for draft in drafts for one in draft.sets for position, _ in one.members.values()}
    free = {
        position: (channel.device, names[position])
        for position, channel in enumerate(channels)
        if position not in taken and not is_ignored(channel.name, channel_map)
        if names[position].part not in ("angle", "imaginary")
    }
    found = phase_sets(free)
    drafts += [_Draft(_circuit_name(sets, devices), sets) for sets in _paired(found)]
    seen = Counter[str]()
    for draft in drafts:
        seen[draft.name] += 1
        draft.name += f" #{seen[draft.name]}" * (seen[draft.name] > 1)

    def find(name: str) -> int:
        return _find(name, [[draft.name] for draft in drafts], "circuit", channel_map)

    for one in channel_map.circuits:
        drafts[find(one.name)].mapped = one
    positions, scales = np.full((2, len(drafts), 3), -1), np.full((2, len(drafts), 3), np.nan)
    circuits = tuple(
        _circuit(draft, channels, names, positions[:, place], scales[:, place])
        for place, draft in enumerate(drafts)
    )
    notes = []
    if unnamed := [channels[one.start].name for one in found if one.is_unnamed]:
        notes.append(
            f"Taken as positive sequence, since no phase is named: {listed(unnamed, 4)}. "
            "Group them into phases with --channels."
        )
    wholes = {(one.device, one.quantity, one.place) for one in found if not one.is_unnamed}
    if spare := [
        channels[position].name
        for position, (device, name) in free.items()
        if name.quantity and name.phase in ("", *"ABC") and position not in positions
        if (device, name.quantity, name.place) not in wholes
    ]:
        notes.append(f"Left out, as part of no three-phase circuit: {listed(spare, 4)} (--channels).")
    lines = tuple((find(near), find(far)) for near, far in channel_map.lines)
    buses = tuple(tuple(map(find, bus)) for bus in channel_map.buses)
    return Grouping(circuits, lines, buses, positions, scales, notes)


def is_ignored(name: str, channel_map: ChannelMap) -> bool:
    patterns = (plain_name(one).replace("[", "[[]") for one in channel_map.ignore)
    return any(fnmatchcase(plain_name(name), pattern) for pattern in patterns)


def _name(channel: Channel) -> Name:
    name = read_name(channel.spelling or channel.name, channel.unit, channel.quantity)
    hint = channel.phase.strip().upper()
    # In a relay record a name such as Ia knows best, since the field for the phase may hold anything.
    is_trusted = name.phase in ("", "1", "2", "3") or channel.quantity
    if hint in ("N", "G", "0") and is_trusted:
        return replace(name, phase="0")
    if hint in _PHASE_HINTS and (is_trusted or hint in "+-"):
        return replace(
            name, phase=hint, place=name.place or channel.component, is_stated=bool(channel.quantity)
        )
    return replace(name, place=name.place or channel.component)


def _find(name: str, spellings: Sequence[Sequence[str]], noun: str, channel_map: ChannelMap) -> int:
    found = [place for place, each in enumerate(spellings) if name in each] or [
        place for place, each in enumerate(spellings) if plain_name(name) in map(plain_name, each)
    ]
    if len(found) != 1:
        choices = [spellings[place][-1] for place in found] or [each[0] for each in spellings]
        problem = f"several {noun}s are" if found else f"no {noun} is"
        raise channel_map.error(f"{problem} named {name!r}. Give one of: {listed(choices) or 'none found'}.")
    return found[0]


def _mapped_sets(
    circuit: MappedCircuit, channels: Sequence[Channel], devices: Sequence[str], channel_map: ChannelMap
) -> list[PhaseSet]:
    spellings, seen = [], Counter[tuple[int, str]]()
    for one in channels:
        seen[one.device, one.name] += 1
        full = f"{devices[one.device]}:{one.name}"
        spellings.append([one.name, full, f"{full} #{seen[one.device, one.name]}"])
    sets = []
    for quantity in _QUANTITIES:
        if wanted := getattr(circuit, quantity):
            members = {
                index: (_find(name, spellings, "channel", channel_map), 1)
                for index, name in enumerate(wanted)
                if name
            }
            device = channels[min(members.values())[0]].device
            sets.append(
                PhaseSet(device, quantity, "", "phase-to-ground" if len(wanted) > 1 else "positive", members)
            )
    return sets


def _paired(sets: list[PhaseSet]) -> list[list[PhaseSet]]:
    """Voltages go with the currents of the same place, or with a device's only other currents."""
    groups: list[list[PhaseSet]] = []
    families: dict[tuple[int, bool], list[PhaseSet]] = {}
    for one in sets:
        families.setdefault((one.device, one.wiring == "positive"), []).append(one)
    for family in families.values():
        places: dict[tuple[str, int], list[PhaseSet]] = {}
        seen = Counter[tuple[str, Quantity]]()
        for one in family:
            seen[one.place.casefold(), one.quantity] += 1
            places.setdefault((one.place.casefold(), seen[one.place.casefold(), one.quantity]), []).append(
                one
            )
        is_one_each = sorted(one.quantity for one in family) == ["current", "voltage"]
        groups += [family] if is_one_each else places.values()
    return sorted(groups, key=lambda group: group[0].start)


def _circuit_name(sets: list[PhaseSet], devices: Sequence[str]) -> str:
    device = devices[sets[0].device]
    places = {one.place.casefold(): one.place for one in sets if one.place}
    place = "/".join(places.values())
    if len(devices) > 1 and not plain_name(place).startswith(plain_name(device)):
        return f"{device} {place}".strip()
    return place if len(place) > 1 and not place.isdecimal() else f"{device or 'PMU'} {place}".strip()


def _circuit(
    draft: _Draft, channels: Sequence[Channel], names: Sequence[Name], positions: Integers, scales: Floats
) -> Circuit:
    """Also fills in the circuit's positions and scales."""
    mapped, first = draft.mapped, max(draft.sets, key=lambda one: one.quantity == "voltage")
    wiring = first.wiring if first.wiring == "positive" else mapped.wiring or first.wiring
    nominal = mapped.nominal_kv and 1e3 * mapped.nominal_kv / (1 if wiring == "phase-to-phase" else 3**0.5)
    is_primary = has_angles = True
    for one in draft.sets:
        side, ratio = _QUANTITIES.index(one.quantity), getattr(mapped, f"{one.quantity}_ratio")
        for index, (position, sign) in one.members.items():
            unit = getattr(mapped, f"{one.quantity}_unit") or names[position].unit
            channel = channels[position]
            size = (unit_of(unit) or ("", 1.0))[1]
            if unit.lower().replace(".", "") == "pu":
                if one.quantity == "voltage":
                    size = nominal = nominal or 1.0
                is_primary &= size != 1 or ratio is not None
            positions[side, index], scales[side, index] = position, sign * size * (ratio or channel.ratio)
            is_primary &= channel.is_primary or ratio is not None
            has_angles &= channel.has_angle
    return Circuit(
        name=draft.name,
        device=first.device,
        wiring=wiring,
        nominal_volts=nominal,
        is_primary=is_primary,
        has_angles=has_angles,
    )
