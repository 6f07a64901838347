"""What a channel's name says: `Bus 1 VA_mag [kV]` is the magnitude of phase A's voltage at `Bus 1`."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kilovar.pmu.frames import Wiring

Quantity = Literal["voltage", "current"]
Part = Literal["magnitude", "angle", "real", "imaginary"]

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3}
_VOLTS, _AMPERES = r"([km]?)(?:v|volts?)", r"([km]?)(?:a|amps?|amperes?)"
_UNIT = (
    r"(?:[km]?(?:v|a|volts?|amps?|amperes?) ?(?:rms)?|deg(?:rees?)?|°|rad(?:ians?|s)?|p\.?u\.?|m?hz(?:/s)?)"
)
_OTHER_UNIT = r"[km]?(?:w|va|vars?)h?|ohms?|%|-"
_BRACKETED = re.compile(rf"[(\[]\s*({_UNIT}|{_OTHER_UNIT})\s*[)\]]", re.IGNORECASE)
# After a number, as in "230 kV", it is part of a place's name.
_TRAILING = re.compile(
    r"(?<!\d\d)[ _/-]+(k[va]|amps?|deg(?:rees?)?|rad(?:ians?)?|pu|m?hz)\s*$", re.IGNORECASE
)

# These may be joined to a short name, as in VAMAG or L1ANG.
_JOINED = r"(?:(?<![a-z])|(?<=\b[viu][abc])|(?<=_[viu][abc])|(?<=\b[viu]))"
_PHASE_AS_ANGLE = re.compile(r"[ _:.-]+(?:phase|ph)\s*$", re.IGNORECASE)

_PAIR = r"ab|bc|ca|ba|cb|ac|ry|yb|br|12|23|31|21|32|13|l[123][ _-]?l[123]"
_SINGLE = r"(?:l[123]|[abcry])(?:[ _-]?[nge](?![a-z]))?|[123][ne]|[st0-3nge]|o"
#: VA, U_L1, I2, and SEL's IAW or V1LPM, where the letter after the phase names an input of the relay.
_SYMBOL = re.compile(
    rf"(?<![a-z])(?P<quantity>[viu])[ _-]?(?P<phase>{_PAIR}|{_SINGLE})(?<![0-9](?=[0-9]))"
    r"(?P<input>[lwxyzstuv]?)(?:pm)?(?![a-z])",
    re.IGNORECASE,
)
_SPELLED_PHASE = re.compile(
    rf"(?<![a-z])ph(?:ase)?[ _.-]*({_PAIR}|l?[123]|[abcryn])(?![a-z0-9])"
    r"|(?<![a-z0-9])([abcry])[ _-]*ph(?:ase)?(?![a-z])",
    re.IGNORECASE,
)
_LONE_PHASE = re.compile(
    r"(?<![a-z0-9])(ab|bc|ca|l[123](?:[ _-]?(?:l[123]|[ne]))?|[abc][ng]?|[ry]|[123]$)(?![a-z0-9])", re.I
)
#: A micro-PMU's L1 is a voltage, and its C1 a current.
_MICRO_PMU = re.compile(r"(?<![a-z0-9])([lc])([123])$", re.IGNORECASE)


#: For each way to write a phase: the wiring, its place among the three, and its sign.
_Slot = tuple[Wiring, int, int]
_PAIRS: dict[str, _Slot] = {
    (ends[index] + ends[(index + 1) % 3])[::sign]: ("phase-to-phase", index, sign)
    for ends in ("ABC", "123", "RYB")
    for index in range(3)
    for sign in (1, -1)
}


def word(pattern: str) -> re.Pattern[str]:
    """Finds the pattern, in any case, where no other Latin letter touches it."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_PARTS: dict[Part, re.Pattern[str]] = {
    "angle": re.compile(rf"{_JOINED}(?:(?:phase[ _]?)?ang(?:le)?|phi|theta|arg|vpha|ipha)(?![a-z])", re.I),
    "magnitude": re.compile(rf"{_JOINED}(?:mag(?:n|nitude)?|amplitude|rms|abs|vphm|iphm)(?![a-z])", re.I),
    "real": word("re|real"),
    "imaginary": word("im|imag|imaginary"),
}
_SEQUENCES = {
    "+": word(r"pos(?:itive)?(?:[ _.-]*seq(?:uence)?)?|\+ ?seq|[viu]_?(?:pos|ps|\+|p(?:pm)?)"),
    "-": word(r"neg(?:ative)?(?:[ _.-]*seq(?:uence)?)?|- ?seq|[viu]_?(?:neg|ns)|[viu]-$"),
    "0": word(r"zero(?:[ _.-]*seq(?:uence)?)?|0 ?seq|[viu]_?(?:zero|zs)|neutral|residual|3[viu][0o]"),
}
_QUANTITIES: dict[Quantity, re.Pattern[str]] = {
    "voltage": word("voltages?|volts?|spannung|tension|[vu]"),
    "current": word("currents?|curr?|strom|courant|i"),
}
_SOMETHING_ELSE = word(
    "flags?|quality|status|valid|thd|harm(?:onics?)?|power|sags?|swells?|dips?|unbalance|imbalance|flicker"
    "|alarm|trip|pickup|limit|nominal|error|std|impedance"
)


@dataclass(frozen=True)
class ChannelName:
    """The meaning of a channel's name, as far as it can be told."""

    quantity: Quantity | None = None
    #: As written, in capitals: `A`, `R`, `L1`, `1`, `AB`; `+`, `-` or `0` for a sequence; or empty.
    phase: str = ""
    #: The rest of the name, which tells one circuit from another.
    place: str = ""
    part: Part | None = None
    unit: str = ""
    #: A stream's configuration gives the phase, so the name may call it anything.
    is_stated: bool = False


def read_name(name: str, unit: str = "", quantity: Quantity | None = None) -> ChannelName:
    """`unit` and `quantity` are what the source says apart from the name, and they overrule it."""
    text, own_unit = split_unit(name)
    unit = unit.strip() or own_unit
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=[A-Z][a-z])", " ", text)
    text, part = _without_part(text, unit)
    by_unit = unit_of(unit)
    if quantity is None and (re.fullmatch(_OTHER_UNIT, unit, re.I) or _SOMETHING_ELSE.search(text)):
        return ChannelName(unit=unit)
    by_type = word("([vi])ph[am]").search(name)
    known = quantity or (by_unit and by_unit[0]) or (by_type and _quantity(by_type[1]))
    named, phase, place = _read_stem(text, known)
    if phase and not unit:  # as in va_v and ia_a
        place = re.sub(f"(?i)^ *[ _]{'v' if (known or named) == 'voltage' else 'a'}$", "", place)
    return ChannelName(known or named, re.sub(r"[ _-]", "", phase.upper()) or phase, tidy(place), part, unit)


def split_unit(name: str) -> tuple[str, str]:
    name = unicodedata.normalize("NFKC", name).strip()
    found = _BRACKETED.search(name) or _TRAILING.search(name)
    return (_without(name, found), found[1]) if found else (name, "")


def unit_of(unit: str) -> tuple[Quantity, float] | None:
    """What a unit measures, and its size in volts or amperes."""
    plain = re.sub(r"[ _]?rms$", "", unit.strip().translate(str.maketrans("кВА", "kVA")), flags=re.I)
    if volts := re.fullmatch(_VOLTS, plain.lower()):
        return "voltage", 1e6 if plain == "MV" else _PREFIXES[volts[1]]
    amperes = re.fullmatch(_AMPERES, plain.lower())
    return ("current", _PREFIXES[amperes[1]]) if amperes else None


def tidy(place: str) -> str:
    return " ".join(re.sub(r"[(\[]\s*[)\]]|_", " ", place).split()).strip(" -:./,|")


@dataclass
class PhaseSet:
    """Up to three channels of one quantity at one place."""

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


def phase_sets(names: Mapping[int, tuple[int, ChannelName]]) -> list[PhaseSet]:
    """Takes each channel's device and name by its position. Sets that add nothing to others are left out."""
    families: dict[tuple[int, Quantity, str], dict[int, ChannelName]] = {}
    for position, (device, name) in names.items():
        if name.quantity:
            families.setdefault((device, name.quantity, name.place.casefold()), {})[position] = name
    by_device: dict[tuple[int, Quantity], list[PhaseSet]] = {}
    for (device, quantity, _), family in families.items():
        by_device.setdefault((device, quantity), []).extend(_family_sets(device, quantity, family))
    stated = {position for position, (_, name) in names.items() if name.is_stated}
    kept = [one for sets in by_device.values() for one in _without_spares(_joined(sets, stated))]
    return sorted(kept, key=lambda one: one.start)


def _without(text: str, found: re.Match[str]) -> str:
    return f"{text[: found.start()]} {text[found.end() :]}".strip(" _:./")


def _quantity(letter: str) -> Quantity:
    return "current" if letter.lower() in "ic" else "voltage"


def _without_part(text: str, unit: str) -> tuple[str, Part | None]:
    for part, pattern in _PARTS.items():
        if found := pattern.search(text):
            return _without(text, found).strip("- "), part
    is_angle = bool(re.match("deg|rad|°", unit, re.IGNORECASE))
    found = _PHASE_AS_ANGLE.search(text)
    if found and (is_angle or _SYMBOL.search(text[: found.start()])):
        return _without(text, found), "angle"
    return text, "angle" if is_angle else None


def _read_stem(text: str, known: Quantity | None) -> tuple[Quantity | None, str, str]:
    symbols = [one for one in _SYMBOL.finditer(text) if known in (None, _quantity(one["quantity"]))]
    # In "U1 VA", U1 is a generating unit; and in "VT2 Ua", VT is a transformer.
    symbol = max(symbols, key=lambda one: (one["phase"][0].lower() in "abcl", one.start()), default=None)
    rest, named = text, None
    for quantity, pattern in _QUANTITIES.items():
        if known in (None, quantity) and not named and (found := pattern.search(text)):
            rest, named = _without(text, found), quantity
    for sequence, pattern in _SEQUENCES.items():
        if found := pattern.search(text):
            if letter := re.match("3?([viu])", found[0], re.IGNORECASE):
                return _quantity(letter[1]), sequence, _without(text, found)
            return named or (symbol and _quantity(symbol["quantity"])), sequence, pattern.sub(" ", rest)
    spelled = _SPELLED_PHASE.search(rest)
    if symbol and not (spelled and symbol["phase"][0].lower() not in "abc"):
        place = f"{text[: symbol.start()]} {symbol['input']}{text[symbol.end() :]}"
        return _quantity(symbol["quantity"]), symbol["phase"], place
    if spelled:
        return named, spelled[1] or spelled[2], _without(rest, spelled)
    if not named and (found := _MICRO_PMU.search(text)):
        return _quantity(found[1]), f"L{found[2]}", _without(text, found)
    # A bare number is a phase in "Current 1", but not in "Phasor 1".
    lone = [one for one in _LONE_PHASE.finditer(rest) if named or not one[1].isdecimal()]
    return (named, lone[-1][1], _without(rest, lone[-1])) if lone else (named, "", rest)


def _family_sets(device: int, quantity: Quantity, family: Mapping[int, ChannelName]) -> list[PhaseSet]:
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


def _without_spares(sets: list[PhaseSet]) -> list[PhaseSet]:
    """Drops lone channels: beside three phases, their positive sequence says nothing new."""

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
