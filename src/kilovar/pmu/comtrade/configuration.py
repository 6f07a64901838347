"""A record's configuration, read by the `comtrade` library once the liberties of real devices are mended."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import comtrade
import numpy as np

from kilovar.errors import InputError
from kilovar.io.files import decode
from kilovar.io.zones import written_offset

#: The places on an analog channel's line of its offset, skew, range and ratio.
_OPTIONAL_NUMBERS = slice(6, 12)
_STAMP = re.compile(r"\s*(\d\d?)[/.-](\d\d?)[/.-](\d{2,4})\s*,\s*(\d\d?):(\d\d?):(\d\d?)(?:[.:](\d*))?[\s,]*")


@dataclass(frozen=True)
class Configuration:
    #: What messages call the record.
    name: str
    #: A `comtrade.Cfg`.
    fields: Any
    #: In nanoseconds from 1970 on the device's clock, where they are given.
    start: int | None
    trigger: int | None
    #: Of that clock from UTC.
    offset: timedelta | None


def read_configuration(name: str, content: bytes, notes: list[str]) -> Configuration:
    lines = re.split(r"\r*\n|\r", decode(content.rstrip(b"\x1a\r\n")))
    if not any(lines[1::2]):  # line ends that were converted twice
        lines = lines[::2]
    reader = _CountingLines(lines)
    fields = comtrade.Cfg(ignore_warnings=True)
    try:
        stamps = _mend(lines, notes)
        fields.read(reader)
    except (ValueError, IndexError, TypeError, OverflowError) as error:
        place = f", line {reader.count}" if reader.count else ""
        raise InputError(
            f"{name}{place}: this is not a COMTRADE configuration, or it is damaged or cut short. "
            "Export the record again."
        ) from error
    start, trigger = (_nanoseconds(one) for one in (fields.start_timestamp, fields.trigger_timestamp))
    code = "".join(lines[stamps + 4 : stamps + 5]).split(",")[0].strip().lower().replace("h", ":").rstrip(":")
    offset = written_offset(code if code.startswith(("+", "-")) else f"+{code}")
    return Configuration(name, fields, start, trigger, offset)


class _CountingLines:
    """So that a message can name the line at which the library gave up."""

    def __init__(self, lines: list[str]) -> None:
        self._lines, self.count = lines, 0

    def readline(self) -> str:
        self.count += 1
        return "".join(self._lines[self.count - 1 : self.count])


def _mend(lines: list[str], notes: list[str]) -> int:
    """Also gives the position of the first time stamp."""
    first = [cell.strip() for cell in lines[0].split(",")]
    has_year = len(first) > 2 and first[-1].isdecimal()
    names = [*(first[:-1] if len(first) > 2 else first), ""]
    # Devices write years that are no edition, such as 1997, and follow that of 1999.
    is_1991 = not has_year or first[-1] == "1991"
    lines[0] = f"{names[0]},{' '.join(names[1:])},{1991 if is_1991 else 1999}"
    analogs, digitals = (int(cell.strip()[:-1]) for cell in lines[1].split(",")[1:3])
    lines[1] = f"{analogs + digitals},{analogs}A,{digitals}D"
    rates = 3 + analogs + digitals
    if min(analogs, digitals) < 0 or rates >= len(lines):
        raise IndexError
    for at in range(2, 2 + analogs):
        cells = lines[at].split(",")
        cells[_OPTIONAL_NUMBERS] = [cell.strip() or "0" for cell in cells[_OPTIONAL_NUMBERS]]
        lines[at] = ",".join(cells)
    if not lines[rates].strip().isdecimal():
        return len(lines)  # the library will stop at the line at fault
    stamps = rates + 1 + max(int(lines[rates]), 1)
    lines[stamps : stamps + 2] = [_stamp(line, is_1991, notes) for line in lines[stamps : stamps + 2]]
    return stamps


def _stamp(line: str, is_month_first: bool, notes: list[str]) -> str:
    if not (found := _STAMP.fullmatch(line)):
        return line
    first, second, year, hour, minute, whole = map(int, found.groups()[:6])
    if (first if is_month_first else second) > 12:
        notes.append("The day and the month are the other way round than in the standard.")
        first, second = second, first
    year += 0 if year > 99 or not first else 2000 if year < 70 else 1900
    return f"{first}/{second}/{year:04},{hour}:{minute:02}:{whole:02}.{found[7] or 0}"


def _nanoseconds(stamp: datetime) -> int | None:
    return int(np.datetime64(stamp, "ns").astype(np.int64)) if 1700 < stamp.year < 2250 else None
