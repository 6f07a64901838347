"""The channel map: a small TOML file that says what the names of a source's channels do not."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from kilovar.errors import InputError
from kilovar.io.files import read_toml
from kilovar.io.table import listed


@dataclass(frozen=True, kw_only=True)
class MappedCircuit:
    """Without channels, it adds to the circuit that was found under this name."""

    name: str
    #: Phases A, B and C, with "" for one that is not measured; or the positive sequence alone.
    voltage: tuple[str, ...] = ()
    current: tuple[str, ...] = ()
    #: Columns of a table.
    voltage_angle: tuple[str, ...] = ()
    current_angle: tuple[str, ...] = ()
    frequency: str | None = None
    voltage_unit: str | None = None
    current_unit: str | None = None
    #: Primary over secondary, for a source that holds secondary values and no ratio.
    voltage_ratio: float | None = None
    current_ratio: float | None = None
    #: Between phases, as a network's voltage is named.
    nominal_kv: float | None = None
    wiring: Literal["phase-to-ground", "phase-to-phase"] | None = None


@dataclass(frozen=True, kw_only=True)
class ChannelMap:
    #: What messages call it.
    name: str = "the channel map"
    circuits: tuple[MappedCircuit, ...] = ()
    lines: tuple[tuple[str, str], ...] = ()
    buses: tuple[tuple[str, ...], ...] = ()
    #: Names, in which * stands for any text.
    ignore: tuple[str, ...] = ()
    nominal_hertz: float | None = None
    # The rest is for tables.
    time: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    frames_per_second: float | None = None
    frequency: str | None = None
    frequency_unit: str | None = None
    angle_unit: str | None = None
    digitals: tuple[str, ...] = ()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}: {message}")


_CHOICES = {
    "voltage_unit": ("V", "kV", "pu"),
    "current_unit": ("A", "kA"),
    "wiring": ("phase-to-ground", "phase-to-phase"),
    "time_unit": ("s", "ms", "us", "ns"),
    "date_order": ("dmy", "mdy"),
    "decimal": ("point", "comma"),
    "frequency_unit": ("Hz", "mHz"),
    "angle_unit": ("deg", "rad"),
}
_NUMBERS = ("voltage_ratio", "current_ratio", "nominal_kv", "nominal_hertz", "frames_per_second")
_PHASES = ("voltage", "current", "voltage_angle", "current_angle")


def read_channel_map(source: str | PathLike[str] | ChannelMap | None) -> ChannelMap | None:
    if source is None or isinstance(source, ChannelMap):
        return source
    path = Path(source).expanduser()
    values = read_toml(path, "channel map")
    circuits, lines, buses = values.pop("circuits", {}), values.pop("lines", []), values.pop("buses", [])
    if not isinstance(circuits, dict) or not all(isinstance(one, dict) for one in circuits.values()):
        raise InputError(f"{path.name}: give each circuit a section of its own, such as [circuits.North].")
    if not _are_groups(lines) or any(len(ends) > 2 for ends in lines):
        raise InputError(f'{path.name}: name two ends for each line, as in lines = [["North", "South"]].')
    if not _are_groups(buses):
        raise InputError(f'{path.name}: name two or more circuits for each bus, as in buses = [["A", "B"]].')
    return ChannelMap(
        name=path.name,
        circuits=tuple(
            _mapped_circuit(name, one, f"{path.name}, circuit {name}") for name, one in circuits.items()
        ),
        lines=tuple((near, far) for near, far in lines),
        buses=tuple(map(tuple, buses)),
        **_checked(values, ChannelMap, path.name),
    )


def _mapped_circuit(name: str, values: Mapping[str, Any], place: str) -> MappedCircuit:
    circuit = MappedCircuit(name=name, **_checked(values, MappedCircuit, place))
    for quantity in ("voltage", "current"):
        angles = getattr(circuit, f"{quantity}_angle")
        if angles and len(angles) != len(getattr(circuit, quantity)):
            raise InputError(f"{place}: {quantity}_angle needs as many names as {quantity}.")
    if circuit.voltage and circuit.current and len(circuit.voltage) != len(circuit.current):
        raise InputError(f'{place}: name as many currents as voltages, with "" for a phase not measured.')
    return circuit


def _checked(values: Mapping[str, Any], kind: type, place: str) -> dict[str, Any]:
    known = [one.name for one in fields(kind) if one.name != "name"]
    checked = {}
    for written, value in values.items():
        key = written.replace("-", "_").lower()
        if key not in known or key in ("circuits", "lines", "buses"):
            raise InputError(f"{place}: {written!r} is not a key here. The keys are: {listed(known, 20)}.")
        checked[key] = _value(key, value, place)
    return checked


def _value(key: str, value: Any, place: str) -> Any:
    if key in _CHOICES:
        choices = {choice.lower(): choice for choice in _CHOICES[key]}
        if str(value).lower() in choices:
            return choices[value.lower()]
        expected = f"one of {listed(_CHOICES[key])}"
    elif key in _NUMBERS:
        if type(value) in (int, float) and 1e-3 <= value <= 1e6:
            return float(value)
        expected = "a number from 0.001 to a million"
    elif key in ("time", "frequency"):
        if isinstance(value, str):
            return value
        expected = "a column's name in quotes"
    else:
        names = [value] if isinstance(value, str) else value
        if _are_texts(names) and (key not in _PHASES or (len(names) in (1, 3) and any(names))):
            return tuple(names)
        expected = f"a list of {'one or three ' * (key in _PHASES)}names in quotes"
    raise InputError(f"{place}: {key} must be {expected}, not {value!r}.")


def _are_groups(groups: object) -> bool:
    return isinstance(groups, list) and all(_are_texts(one) and len({*one}) == len(one) > 1 for one in groups)


def _are_texts(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)
