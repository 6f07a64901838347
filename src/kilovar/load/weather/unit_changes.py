"""Refuses weather whose unit changes part of the way through, as when tomorrow's comes from another service.

Real weather has no seams. A change of unit is a jump, which reading one side in another unit takes away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.durations import DAY, HOUR
from kilovar.load.series import WEATHER_UNITS
from kilovar.load.weather.cleaning import written_unit
from kilovar.load.weather.names import CELSIUS, FAHRENHEIT, KELVIN, Conversion
from kilovar.load.weather.samples import Column, WeatherTable, as_stamps
from kilovar.load.weather.temperature_units import are_telling
from kilovar.load.wording import time_text

#: A weather forecast reaches no further. Earlier jumps have these days after them to be judged by.
_RECENT = 16 * DAY
#: Values up to this far apart are compared with each other, and others by their days.
_ADJACENT = 3 * HOUR
#: For adjacent values, and for others: the least jump in °C, and the share of it that another unit may leave.
_DOUBTFUL, _PLAIN = ((8, 1 / 4), (13, 1 / 2.5)), ((12, 1 / 5), (25, 1 / 3))
#: Kinds that are also written in a unit a hundred or a thousand times as large.
_LARGE_UNITS = {"humidity": "fractions", "cloud_cover": "fractions", "irradiance": "kW/m²"}
#: Values in that unit stay below the first, and those in Kilovar's pass the second.
_SMALL, _LARGE = 1.5, 30


@dataclass(frozen=True)
class _Record:
    """One column's values as written, in order of time. Of forecasts, each time's latest."""

    title: str
    column: Column
    unit: Conversion
    times: Integers
    values: Floats

    @classmethod
    def of(cls, title: str, column: Column, temperature_unit: Conversion) -> "_Record":
        times, values = column.samples.times, column.samples.values
        if column.is_forecast:
            times, latest = np.unique(times[::-1], return_index=True)
            values = values[::-1][latest]
        is_degrees = WEATHER_UNITS[column.name.kind] == "°C"
        kept = are_telling(values) if is_degrees else (values >= 0) & (values < 2000)
        return cls(title, column, written_unit(column, temperature_unit), times[kept], values[kept])

    def between(self, start: int, end: int) -> "_Record":
        rows = slice(*self.times.searchsorted([start, end]))
        return replace(self, times=self.times[rows], values=self.values[rows])

    def read(self, unit: Conversion | None = None) -> Floats:
        unit = unit or self.unit
        return (self.values - unit.zero) * unit.size


def check_units(
    tables: Sequence[tuple[WeatherTable, Conversion]], zone: tzinfo | None, *, is_named: bool
) -> None:
    """Each table comes with the unit of temperatures that state none. `is_named` if the user gave that."""
    for kind in ("temperature", "dew_point", *_LARGE_UNITS):
        records = [
            record
            for table, unit in tables
            for column in table.columns
            if column.name.kind == kind and len((record := _Record.of(table.title, column, unit)).times)
        ]
        history = min(records, key=lambda one: (one.times[0], one.column.is_forecast), default=None)
        for record in records:
            for earlier, time in _seams(record, history or record):
                before, after = earlier.between(time - _RECENT, time), record.between(time, time + _RECENT)
                if not len(before.times):
                    continue
                if kind in _LARGE_UNITS:
                    cause = _change_of_scale(before, after)
                else:
                    # The air dries faster than it warms, so only a plain jump tells of a dew point's unit.
                    is_recent = record.times[-1] - time < _RECENT
                    takes_doubt = is_recent and kind == "temperature" and not is_named
                    cause = _change_of_degrees(before, after, is_recent=is_recent, takes_doubt=takes_doubt)
                if cause:
                    when = time_text(as_stamps(after.times[:1], zone)[0])
                    raise InputError(f"{record.title}: from {when}, {record.column.header!r} {cause}")


def _seams(record: _Record, history: _Record) -> Iterator[tuple[_Record, int]]:
    """Each time from which the unit may be another, with the record that holds what came before."""
    if record.times[0] > history.times[0] + DAY:
        yield history, int(record.times[0])
    if record.column.name.kind in _LARGE_UNITS:
        small = record.values <= _SMALL
        if len(changes := np.flatnonzero(np.diff(small)) + 1):
            # Nights are small in either unit, so these are the first value that is not, and the last.
            yield from ((record, int(record.times[row])) for row in np.unique(changes[[0, -1]]))
        return
    jumps = np.abs(np.diff(record.read()))
    is_gap = np.diff(record.times) > max(_ADJACENT, 1.5 * record.column.samples.step)
    rows = np.flatnonzero((jumps > _DOUBTFUL[0][0]) | is_gap)
    # A faulty sensor may jump at every reading.
    for row in np.unique([*rows[-20:], *rows[np.argsort(jumps[rows])[-20:]]]).astype(int):
        yield record, int(record.times[row + 1])


def _change_of_degrees(before: _Record, after: _Record, *, is_recent: bool, takes_doubt: bool) -> str:
    last_day, next_day = before.times > before.times[-1] - DAY, after.times < after.times[0] + DAY
    if len(np.unique(after.values[next_day])) < min(next_day.sum(), 3):
        return ""  # a stuck sensor
    is_apart = bool(after.times[0] - before.times[-1] > _ADJACENT)

    def misses(old_unit: Conversion, new_unit: Conversion) -> tuple[float, float]:
        """In °C: at the seam, and of the days after it from the last day and the last weeks."""
        old, new = before.read(old_unit), after.read(new_unit)
        low, high = sorted([np.median(old[last_day]), np.median(old)])
        level = np.median(new[next_day] if is_recent else new)
        of_days = float(max(low - level, level - high, 0))
        return of_days if is_apart else abs(new[0] - old[-1]), of_days

    jump, shift = misses(before.unit, after.unit)
    others = [(before.unit, unit) for unit in (CELSIUS, FAHRENHEIT, KELVIN) if unit != after.unit]
    # A few hot values decide the unit of a whole file, so it may be the earlier ones that are misread.
    if before.unit in (FAHRENHEIT, KELVIN):
        others.append((CELSIUS, after.unit))
    for old, new in others:
        left, still_shifted = misses(old, new)
        if still_shifted >= shift or not (is_recent or _varies_alike(before, after, old, new)):
            continue
        is_plain, is_doubtful = (
            jump > least and left < share * jump for least, share in (_PLAIN[is_apart], _DOUBTFUL[is_apart])
        )
        is_doubtful |= is_apart and jump > 18 and left < jump / 2
        # No weather moves so far, whatever the other unit leaves.
        is_plain |= jump > 30 and left < jump / 2
        if is_plain or (is_doubtful and takes_doubt):
            advice = "" if is_plain else f" If it is right, give --temperature-unit {after.unit.symbol[-1]}."
            return (
                f"seems to be in {new.symbol}, and what comes before in {old.symbol}: it goes from "
                f"{before.values[-1]:.4g} to {after.values[0]:.4g}. Write it in one unit, or give each part "
                f"as a --weather file with its unit in the column's name, as in 'temperature (F)'.{advice}"
            )
    return ""


def _varies_alike(before: _Record, after: _Record, old: Conversion, new: Conversion) -> bool:
    """Whether these units also make the steps from value to value more alike than those in use."""
    if (
        min(len(before.values), len(after.values)) < 2
        or old.size / new.size == before.unit.size / after.unit.size
    ):
        return True
    old_step, new_step = (np.quantile(np.abs(np.diff(one.values)), 0.75) + 1e-9 for one in (before, after))
    ratios = np.array([old.size / new.size, before.unit.size / after.unit.size]) * old_step / new_step
    return bool(np.argmin(np.abs(np.log(ratios))) == 0)


def _change_of_scale(before: _Record, after: _Record) -> str:
    kind = after.column.name.kind
    units = [_LARGE_UNITS[kind], WEATHER_UNITS[kind]]
    # Within one column, the unit that was found for all of it says nothing.
    old, new = (one.values if before.column is after.column else one.read() for one in (before, after))
    for small, large, span, (first, second) in (
        (new, old, np.ptp(after.times), units),
        (old, new, np.ptp(before.times), units[::-1]),
    ):
        fractions, usual = (one[(one > 0.02) & (one < 1)] for one in (small, large))
        # A night is small in any unit, and so is a clear day, but the other side has few such values then.
        is_small = small.max() <= _SMALL and len(np.unique(fractions)) >= 5 and span >= 21 * HOUR
        is_large = len(np.unique(large[large > _LARGE])) >= 3
        if is_small and is_large and len(fractions) / len(small) > 5 * len(usual) / len(large):
            return f"seems to be in {first}, and what comes before in {second}. Write it in one unit."
    return ""
