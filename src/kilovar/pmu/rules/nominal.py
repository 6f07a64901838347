"""The nominal values that a user gives, and how they apply to a circuit."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kilovar.errors import InputError
from kilovar.pmu.frames import Circuit, Layout

_VALUE = re.compile(r"(?:(?P<place>.+)=)?\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>kv|v|hz|)", re.IGNORECASE)


@dataclass(frozen=True)
class Voltage:
    volts: float
    has_unit: bool = True

    def of_phasors(self, circuit: Circuit, measured: float) -> float:
        """It is between phases, unless the circuit's voltage shows that it was given to ground, or in kV."""
        volts = self.volts * 1000 if not self.has_unit and measured > 100 * self.volts else self.volts
        is_as_measured = circuit.wiring == "phase-to-phase" or measured > 0.8 * volts
        return volts if is_as_measured else volts / math.sqrt(3)


@dataclass(frozen=True, kw_only=True)
class Nominals:
    hertz: float | None = None
    #: By the name of a circuit or device.
    named: Mapping[str, Voltage] = field(default_factory=dict)
    #: Each is for the circuits that are near it.
    general: Sequence[Voltage] = ()

    def named_for(self, circuit: Circuit, layout: Layout) -> Voltage | None:
        named = {name.casefold(): voltage for name, voltage in self.named.items()}
        return named.get(circuit.name.casefold()) or named.get(layout.devices[circuit.device].casefold())

    def unknown_names(self, layout: Layout) -> list[str]:
        known = {name.casefold() for name in (*layout.devices, *(each.name for each in layout.circuits))}
        return [name for name in self.named if name.casefold() not in known]


def read_nominals(option: str | float | Sequence[str | float] | None) -> Nominals:
    """From `--nominal`, such as `138kV`, `R1=138kV` or `50Hz`."""
    hertz, named, general = None, {}, []
    for item in [] if option is None else option if isinstance(option, list | tuple) else [option]:
        found = _VALUE.fullmatch(str(item).strip())
        if not found or not float(found["number"]):
            raise InputError(f"--nominal {item} cannot be read. Write it like 138kV, R1=138kV or 50Hz.")
        number, unit = float(found["number"]), found["unit"].lower()
        voltage = Voltage(number * (1000 if unit == "kv" else 1), has_unit=bool(unit))
        if unit == "hz" or (not unit and number in (50, 60)):
            hertz = number
        elif found["place"]:
            named[found["place"].strip()] = voltage
        else:
            general.append(voltage)
    return Nominals(hertz=hertz, named=named, general=general)
