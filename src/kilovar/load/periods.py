"""Reads a list of dates and periods, as the options `holidays` and `exclude` take."""

import re
from dataclasses import dataclass
from datetime import timezone
from pathlib import Path

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.io.cells import CLOCK, COMPACT_DATE, DATE, Cells
from kilovar.io.sources import read_cells
from kilovar.io.times import DateOrder, parse_dates, parse_tails
from kilovar.zones import written_offset

_TIME = rf"{CLOCK}(?:\.\d+)?(?: ?[ap]m\b)?"
# After 10:00, -11:00 is the end of the period. It is an offset only where the stamp is plainly ISO 8601.
_OFFSET = r"z\b| ?utc\b| ?\+\d\d:?\d\d|(?:(?<=T\d\d:\d\d)|(?<=:\d\d:\d\d))-\d\d:?\d\d(?!:)"
_MOMENT = re.compile(
    rf"(?<![^\W_])({DATE}|{COMPACT_DATE})(?!\d)(?:[T ]+({_TIME})({_OFFSET})?)?"
    rf"(?:(?: ?[-–] ?| to | )({_TIME}))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Period:
    file: str
    row: int
    #: On the local clock, unless written with an offset. The end is not included; it equals the start where
    #: just one time is given.
    start: pd.Timestamp
    end: pd.Timestamp
    #: The row's cells, by the name above them, or else by their position.
    cells: dict[str, str]


def read_periods(path: Path, option: str, date_order: str | None) -> list[Period]:
    periods = [period for cells in read_cells(path, []) for period in _periods(cells, option, date_order)]
    if not periods:
        raise InputError("time.no_periods", option=option, named_by=option, file=path.name)
    return periods


def _periods(cells: Cells, option: str, date_order: str | None) -> list[Period]:
    header: list[str] = []
    found: list[tuple[int, str, list[tuple[str, str, str, str]], dict[str, str]]] = []
    for row, texts in zip(cells.frame.index, cells.frame.fillna("").to_numpy(dtype=object), strict=True):
        line = re.sub(r"(^|\s)#(?!\d).*", "", " ".join(" ".join(texts).split())).strip()
        moments = _MOMENT.findall(line)
        if found or moments or re.match(r"\d+[-/.]\d", line):
            if line:
                names = [*header, *map(str, range(len(header), len(texts)))]
                found.append((int(row), line, moments, dict(zip(names, texts, strict=True))))
        elif line:
            header = [text or str(position) for position, text in enumerate(texts)]
    dates = list(dict.fromkeys(moment[0] for _, _, moments, _ in found for moment in moments))
    days = dict(zip(dates, parse_dates(dates, DateOrder(date_order), cells.name, []), strict=True))
    periods = []
    for row, line, moments, named in found:
        ends = _ends(moments, days)
        if ends is None:
            raise InputError(
                "time.unreadable_period",
                option=option,
                named_by=option,
                file=cells.name,
                row=row,
                text=line[:60],
            )
        periods.append(Period(cells.name, row, *ends, named))
    return periods


def _ends(
    moments: list[tuple[str, str, str, str]], days: dict[str, float]
) -> tuple[pd.Timestamp, pd.Timestamp] | None:
    if len(moments) == 1 and moments[0][3]:
        date, time, offset, until = moments[0]
        moments = [(date, time, offset, ""), (date, until, offset, "")]
    stamps = []
    for date, time, offset, _ in moments:
        [clock] = parse_tails([time])
        shift = written_offset(offset) if offset else None
        if clock is None or np.isnan(days[date]) or (offset and shift is None):
            return None
        stamp = pd.Timestamp(int(days[date]), unit="D").as_unit("us") + pd.Timedelta(
            microseconds=clock.micros
        )
        stamps.append(stamp if shift is None else stamp.tz_localize(timezone(shift)))
    if len(stamps) not in (1, 2) or stamps[-1].tz_localize(None) < stamps[0].tz_localize(None):
        return None
    # A date as the end means that whole day.
    return stamps[0], stamps[-1] if moments[-1][1] else stamps[-1] + pd.Timedelta(days=1)
