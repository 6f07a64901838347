"""Reads a table's time columns as clock times, with whatever they say about zones."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from kilovar.arrays import Flags, Floats, Integers
from kilovar.io.cells import COMPACT_DATE, NUMBER
from kilovar.io.dates import DateOrder, day_number, month_number, parse_dates
from kilovar.io.durations import DAY, HOUR, MINUTE, SECOND, are_multiples
from kilovar.io.numbers import numbers
from kilovar.io.splitting import split_stamps
from kilovar.io.table import Table
from kilovar.io.times import TimeOfDay, parse_tails, parse_times
from kilovar.io.zones import ALL_YEAR_NAMES, written_offset
from kilovar.load.grid import in_micros, micros, wall_clock
from kilovar.load.reading.flags import is_set
from kilovar.load.reading.names import says
from kilovar.load.reading.time_columns import TimeColumns

#: Days from a spreadsheet's day 0 to 1970.
_SERIAL_EPOCH = 25_569
_EARLIEST, _LATEST = (int(day_number(year, 1, 1)) * DAY for year in (1800, 2250))
_Value = TypeVar("_Value", bound=np.generic)

#: Rows of a table. Where one series has them all, a range spares a copy of each column.
Positions = Integers | range


def pick(column: NDArray[_Value], rows: Positions) -> NDArray[_Value]:
    if isinstance(rows, range):
        return column[rows.start : rows.stop if rows.stop >= 0 else None : rows.step]
    return column[rows]


@dataclass(frozen=True)
class Stamps:
    """A value a row. Times and durations are in microseconds."""

    #: What the clock showed. Where hours or periods are numbered, the day's start.
    wall: Integers
    offsets: Integers | None = None
    #: Set in summer time, or else only in the second showing of the hour that repeats.
    flags: Flags | None = None
    #: The number of each row's hour or period, and once it is known, its length.
    counts: Integers | None = None
    lengths: Integers | None = None
    #: Whether the clock showed 24:00 anywhere, and whether the times are "from - to" ranges.
    has_24: bool = False
    are_ranges: bool = False
    #: Of a frame's or a Parquet file's own time column.
    zone: tzinfo | None = None

    def take(self, rows: Positions) -> "Stamps":
        arrays = {
            name: pick(value, rows) for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class StampReader:
    table: Table
    order: DateOrder
    #: Tells what an abbreviation such as CST means.
    zone: tzinfo | None
    notes: list[str]

    def read(self, columns: TimeColumns) -> Stamps:
        stamps = self.column(columns.date[0]) if len(columns.date) == 1 else self._from_parts(columns.date)
        if columns.clock:
            stamps = self._with_clock(stamps.wall // DAY * DAY, columns.clock)
        if stamps.offsets is None and columns.utc:
            offsets = stamps.wall - self.column(columns.utc).wall
            if (np.abs(offsets) <= 14 * HOUR).all() and not (offsets % (15 * MINUTE)).any():
                stamps = replace(stamps, offsets=offsets)
        if stamps.offsets is None and columns.zone and stamps.counts is None:
            stamps = replace(stamps, offsets=self._offsets(*self.table.distinct(columns.zone), columns.zone))
        if columns.flag:
            stamps = replace(stamps, flags=is_set(self.table, columns.flag))
        return stamps

    def column(self, name: str) -> Stamps:
        """A column of dates or whole stamps, to the nearest second: spreadsheets are milliseconds off."""
        cells = self.table.frame[name]
        if cells.dtype.kind == "M":
            stamps = _of_index(pd.DatetimeIndex(cells, copy=False))
        elif self.table.kinds[name] == NUMBER:
            stamps = self._from_numbers(name)
        else:
            stamps = self._from_text(name, cells.astype("str"))
        self._check_years(stamps.wall, name)
        if are_multiples(stamps.wall, SECOND):
            return stamps
        return replace(stamps, wall=(stamps.wall + SECOND // 2) // SECOND * SECOND)

    def _check(self, unreadable: Flags, *names: str) -> None:
        if unreadable.any():
            position = int(unreadable.argmax())
            text = " ".join(str(self.table.frame[name].iloc[position]) for name in names)[:60]
            raise self.table.error_at(
                position, f"cannot read {text!r} as a time. Write it like 2024-03-31 14:30."
            )

    def _check_years(self, wall: Integers, *names: str) -> None:
        if wall.min() < _EARLIEST or wall.max() > _LATEST:
            self._check((wall < _EARLIEST) | (wall > _LATEST), *names)

    def _from_numbers(self, name: str) -> Stamps:
        if self.table.examples(name).astype("str").str.fullmatch(rf"{COMPACT_DATE}(\d\d){{0,3}}(\.0)?").all():
            return self._from_text(name, self.table.frame[name].astype("str").str.removesuffix(".0"))
        values = numbers(self.table, name, [])
        size = np.median(np.nan_to_num(values))
        if size < 3e8:
            self._check(~((values > 20_000) & (values < 80_000)), name)
            self.notes.append(f"{name!r} is read as a spreadsheet's dates, in days since 1900.")
            return Stamps(np.rint((values - _SERIAL_EPOCH) * (DAY / SECOND)).astype(np.int64) * SECOND)
        seconds = values / 1000.0 ** int(np.log10(size / 3e8) // 3)
        self._check(~((seconds > 3e8) & (seconds < 5e9)), name)
        self.notes.append(f"{name!r} is read as Unix time, which is in UTC.")
        return Stamps(
            np.rint(seconds).astype(np.int64) * SECOND, np.zeros(len(values), dtype=np.int64), zone=UTC
        )

    def _from_text(self, name: str, texts: pd.Series) -> Stamps:
        with suppress(pa.ArrowInvalid):  # plain ISO 8601, which is the quickest
            pa.array(texts[:100]).cast(pa.timestamp("us"))
            return Stamps(pa.array(texts).cast(pa.timestamp("us")).to_numpy().view(np.int64))
        # Each date and each time of day is parsed once, however many rows there are.
        date_codes, dates, tail_codes, tails = split_stamps(texts, self.table.examples(name).astype("str"))
        days = np.append(parse_dates(dates, self.order, self.table.name, self.notes), np.nan)
        self._check(np.isnan(days)[date_codes], name)
        midnights = np.nan_to_num(days).astype(np.int64) * DAY
        return self._with_times(midnights[date_codes], tail_codes, parse_tails(tails), name)

    def _from_parts(self, names: list[str]) -> Stamps:
        year, month, day = (self._whole_numbers(name) for name in names)
        codes, keys = pd.factorize(np.nan_to_num(year * 1e8 + month * 1e4 + day, nan=-1).astype(np.int64))
        days = np.array(
            [day_number(key // 10**8, key // 10**4 % 10**4, key % 10**4) for key in keys.tolist()]
        )
        self._check(np.isnan(days)[codes], *names)
        wall = days.astype(np.int64)[codes] * DAY
        self._check_years(wall, *names)
        return Stamps(wall)

    def _whole_numbers(self, name: str) -> Floats:
        codes, texts = self.table.distinct(name)
        values = [
            int(text) if re.fullmatch(r"\d{1,4}", text) else month_number(text) or np.nan for text in texts
        ]
        return np.array([*values, np.nan])[codes]

    def _with_clock(self, days: Integers, names: list[str]) -> Stamps:
        codes, texts = self.table.distinct(names[0])
        stamps = self._with_times(days, codes, parse_times(texts), names[0])
        if len(names) == 1 or stamps.counts is None:
            return stamps
        parts = self._whole_numbers(names[1])
        self._check(~(parts <= 60), *names)
        hours = stamps.counts - (stamps.counts.min() > 0 and stamps.counts.max() >= 24)
        if says(names[1], "minutes?|min|mi") or parts.max() > 12:
            wall = days + hours * HOUR + parts.astype(np.int64) * MINUTE
            return replace(stamps, wall=wall, counts=None, has_24=bool(parts.max() == 60))
        return replace(stamps, counts=hours * int(parts.max()) + parts.astype(np.int64))

    def _with_times(
        self, days: Integers, codes: Integers, parsed: list[TimeOfDay | None], name: str
    ) -> Stamps:
        self._check(np.array([time is None for time in parsed] + [True])[codes], name)
        times = [time for time in parsed if time]
        clock = np.array([time.micros for time in times], dtype=np.int64)
        repeats = np.array([time.repeats for time in times])
        return Stamps(
            days + clock[codes],
            self._offsets(codes, [time.zone for time in times], name),
            repeats[codes] if repeats.any() else None,
            None
            if times[0].count is None
            else np.array([time.count for time in times], dtype=np.int64)[codes],
            has_24=bool((clock > DAY - SECOND).any()),
            are_ranges=any(time.is_range for time in times),
        )

    def _offsets(self, codes: Integers, zones: list[str], name: str) -> Integers | None:
        written = set(zones)
        offsets = {text: written_offset(text, self.zone) for text in written}
        if written <= {"", *ALL_YEAR_NAMES} or (
            len(written) == 1 and zones[0].isalpha() and offsets[zones[0]] is None
        ):
            return None
        # Some name the zone only in the repeated hour, where the order of the rows says the same.
        if "" in written and all(text.isalpha() and text not in ("Z", "UTC") for text in written - {""}):
            return None
        if "" in written:
            bare = np.array([not text for text in zones])[codes]
            raise self.table.error_at(
                (bare != bare[0]).argmax(), "only some stamps have a UTC offset. Give it in all or none."
            )
        self._check(np.array([offsets[text] is None for text in zones] + [True])[codes], name)
        return np.array([in_micros(pd.Timedelta(offsets[text] or 0)) for text in zones], dtype=np.int64)[
            codes
        ]


def _of_index(index: pd.DatetimeIndex) -> Stamps:
    instants = micros(index)
    if index.tz is None:
        return Stamps(instants)
    if str(index.tz) == "UTC":  # as a fleet's Parquet file is, where each copy of a column counts
        return Stamps(instants, np.broadcast_to(np.int64(0), len(instants)), zone=index.tz)
    wall = micros(wall_clock(index))
    return Stamps(wall, wall - instants, zone=index.tz)
