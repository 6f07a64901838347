"""Configuration frames, which say what a stream's data frames hold."""

import math
import struct
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kilovar.io.files import decode
from kilovar.pmu.c37118.framing import CHECKSUM_SIZE, HEADER, Kind, Run

_LAST_FRAGMENT = 0xFFFF
_MOST_FRAGMENTED_BYTES = 1 << 24
_PHASES = ("0", "+", "-", "", "A", "B", "C", "")


@dataclass(frozen=True)
class Phasor:
    name: str
    is_current: bool
    #: Volts or amperes for each unit sent, and radians to take from the angle.
    scale: float
    shift: float = 0.0
    #: The phase or sequence, which only CFG-3 states.
    phase: str = ""


@dataclass(frozen=True)
class Analog:
    name: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Station:
    name: str
    idcode: int
    is_polar: bool
    has_float_phasors: bool
    has_float_analogs: bool
    has_float_frequency: bool
    phasors: tuple[Phasor, ...]
    analogs: tuple[Analog, ...]
    #: Sixteen for each word, from the lowest bit. That of a bit which is not in use is empty.
    digitals: tuple[str, ...]
    nominal_hertz: int
    revision: int

    @property
    def sizes(self) -> tuple[int, int, int, int, int]:
        """In words of two bytes: the status, phasors, frequency with its rate, analogs and digitals."""
        return (
            1,
            len(self.phasors) * (4 if self.has_float_phasors else 2),
            4 if self.has_float_frequency else 2,
            len(self.analogs) * (2 if self.has_float_analogs else 1),
            len(self.digitals) // 16,
        )


@dataclass(frozen=True, kw_only=True)
class Configuration:
    kind: int = field(compare=False)
    time_base: int
    stations: tuple[Station, ...]
    #: None where the stream gives 0.
    frames_per_second: float | None

    @cached_property
    def frame_size(self) -> int:
        return HEADER.size + 2 * sum(sum(station.sizes) for station in self.stations) + CHECKSUM_SIZE

    def describes_same_frames(self, other: "Configuration") -> bool:
        """True of a device's CFG-2 and CFG-3, though their names and scales are written differently."""
        ours, theirs = ([(one.sizes, one.revision) for one in each.stations] for each in (self, other))
        return ours == theirs and self.frames_per_second == other.frames_per_second


class ConfigurationReader:
    """Joins the fragments of a CFG-3."""

    def __init__(self) -> None:
        self._body = bytearray()
        self._fragments = 0

    def read(self, run: Run) -> Configuration | None:
        """None while fragments are due. A ValueError where the frames make no configuration."""
        body = run.content[HEADER.size : -CHECKSUM_SIZE]
        if run.kind == Kind.CFG_3:
            index = int.from_bytes(body[:2])
            if index <= 1:
                self._body, self._fragments = bytearray(), 0
            elif not self._fragments or index not in (self._fragments + 1, _LAST_FRAGMENT):
                self._fragments = 0
                raise ValueError("a fragment is missing")
            if len(self._body) > _MOST_FRAGMENTED_BYTES:
                raise ValueError("too many fragments")
            self._body += body[2:]
            self._fragments += 1
            if index not in (0, _LAST_FRAGMENT):
                return None
            body, self._fragments = bytes(self._body), 0
        try:
            return _configuration(_Cursor(body, run.kind))
        except struct.error as error:
            raise ValueError("it ends too soon") from error


class _Cursor:
    def __init__(self, body: bytes, kind: int) -> None:
        self.body, self.kind, self.at = body, kind, 0

    def take(self, fields: str) -> tuple[Any, ...]:
        values = struct.unpack_from(">" + fields, self.body, self.at)
        self.at += struct.calcsize(">" + fields)
        return values

    def name(self) -> str:
        length = self.take("B")[0] if self.kind == Kind.CFG_3 else 16
        text = decode(self.take(f"{length}s")[0].partition(b"\0")[0])
        return "".join(filter(str.isprintable, text)).strip()


def _configuration(cursor: _Cursor) -> Configuration:
    time_base, count = cursor.take("IH")
    time_base &= 0xFFFFFF
    stations = tuple(_station(cursor) for _ in range(count))
    (rate,) = cursor.take("h")
    if not time_base or not stations or cursor.at != len(cursor.body):
        raise ValueError("its counts do not add up")
    # A negative rate is seconds a frame.
    per_second = None if rate == 0 else rate if rate > 0 else -1 / rate
    return Configuration(
        kind=cursor.kind, time_base=time_base, stations=stations, frames_per_second=per_second
    )


def _station(cursor: _Cursor) -> Station:
    is_third = cursor.kind == Kind.CFG_3
    name = cursor.name()
    idcode, form, phasor_count, analog_count, words = cursor.take("H16x4H" if is_third else "5H")
    phasor_names, analog_names, digital_names = (
        [cursor.name() for _ in range(count)] for count in (phasor_count, analog_count, 16 * words)
    )
    phasors = tuple(_phasor(cursor, each, is_float=bool(form & 2)) for each in phasor_names)
    if all(each.phase == "0" for each in phasors):  # The device has left the field unset.
        phasors = tuple(replace(each, phase="") for each in phasors)
    analogs = tuple(_analog(cursor, each) for each in analog_names)
    # Many devices leave the mask of valid inputs at 0, though they send inputs.
    masks = [cursor.take("2xH")[0] or 0xFFFF for _ in range(words)]
    # Passes over the place, service class, window and delay.
    nominal, revision = cursor.take("21x2H" if is_third else "2H")
    return Station(
        name=name,
        idcode=idcode,
        is_polar=bool(form & 1),
        has_float_phasors=bool(form & 2),
        has_float_analogs=bool(form & 4),
        has_float_frequency=bool(form & 8),
        phasors=phasors,
        analogs=analogs,
        digitals=tuple(each * (masks[bit // 16] >> bit % 16 & 1) for bit, each in enumerate(digital_names)),
        nominal_hertz=50 if nominal & 1 else 60,
        revision=revision,
    )


def _phasor(cursor: _Cursor, name: str, *, is_float: bool) -> Phasor:
    if cursor.kind != Kind.CFG_3:
        (unit,) = cursor.take("I")
        return Phasor(name, unit >> 24 == 1, 1.0 if is_float else (unit & 0xFFFFFF) * 1e-5)
    sort, scale, shift = cursor.take("2xBx2f")
    if not math.isfinite(scale + shift):
        raise ValueError("a scale is not a number")
    # A float that is already scaled should have 1 here, but some devices leave 0.
    return Phasor(name, bool(sort & 8), scale or float(is_float), shift, _PHASES[sort & 7])


def _analog(cursor: _Cursor, name: str) -> Analog:
    if cursor.kind == Kind.CFG_3:
        return Analog(name, *cursor.take("2f"))
    cursor.take("4x")  # The standard leaves the meaning of this factor to the user.
    return Analog(name)
