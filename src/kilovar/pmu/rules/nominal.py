"""The nominal values that a user gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kilovar.errors import InputError

_VALUE = re.compile(
    r"(?:(?P<circuit>.+)=)?\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>kv|v|hz|)", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class Nominals:
    hertz: float | None = None
    #: Between phases, by the name of a circuit or device. The empty name stands for all others.
    volts: Mapping[str, float] = field(default_factory=dict)


def read_nominals(option: str | float | Sequence[str | float] | None) -> Nominals:
    """From `--nominal`, such as `138kV`, `R1=138kV` or `50Hz`."""
    hertz, volts = None, {}
    for item in [] if option is None else option if isinstance(option, list | tuple) else [option]:
        found = _VALUE.fullmatch(str(item).strip())
        if not found or not float(found["number"]):
            raise InputError(f"--nominal {item} cannot be read. Write it like 138kV, R1=138kV or 50Hz.")
        number, unit = float(found["number"]), found["unit"].lower()
        if not unit:
            raise InputError(f"--nominal {item} needs its unit: V, kV or Hz.")
        if unit == "hz":
            hertz = number
        else:
            volts[(found["circuit"] or "").strip()] = number * (1000 if unit == "kv" else 1)
    return Nominals(hertz=hertz, volts=volts)
