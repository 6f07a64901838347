"""Decides the unit of temperatures whose column does not state it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.errors import InputError
from kilovar.io.durations import DAY
from kilovar.load.weather.names import CELSIUS, FAHRENHEIT, KELVIN, Conversion, parse_name
from kilovar.load.weather.samples import Column, WeatherTable, thinned

_USUAL_MARKS = (-99.9, -99.0, 0.0, 99.0, 99.9)
_HOTTEST_CELSIUS = 56
#: Wherever people live it passes 56 °F (13 °C) at some time in so many days.
_ALL_SEASONS_DAYS = 300
#: A short record with a median or a top above these is a hot season in °C, or a winter in °F.
_DOUBTFUL_MEDIAN, _DOUBTFUL_TOP = 30, 43
#: In °C: how far weather may stray from that of the days around, and how near it usually is.
_FAR, _NEAR = 12, 6


@dataclass(frozen=True)
class _Evidence:
    """A sample of one file's temperatures, as written."""

    title: str
    days: Floats
    values: Floats
    #: From their columns' names, or from the user.
    stated: Conversion | None

    @property
    def span_days(self) -> float:
        return float(np.ptp(self.days)) if len(self.days) else 0.0

    @property
    def certain_unit(self) -> Conversion | None:
        if self.stated or not len(self.values):
            return self.stated
        if np.median(self.values) > 170:
            return KELVIN
        hot = self.values[self.values > _HOTTEST_CELSIUS]
        share = len(hot) / len(self.values)
        # A faulty sensor repeats one or two values.
        if share > 0.9 or (share > 0.05 and len(np.unique(hot)) >= 3):
            return FAHRENHEIT
        return CELSIUS if self.span_days >= _ALL_SEASONS_DAYS else None

    def fits_hard_winter(self, uses_fahrenheit: bool | None) -> bool:
        """In °F. As °C it would be warm weather in the northern winter, and more changeable than that is."""
        days, rows = np.unique(self.days, return_inverse=True)
        months = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
        if uses_fahrenheit is False or ((months >= 4) & (months <= 10)).any():
            return False
        low, median, top = np.quantile(self.values, [0.02, 0.5, 0.98])
        spread = np.std(np.bincount(rows, self.values) / np.bincount(rows))
        # In °C, daily means vary by up to 7 degrees around a mean of 10 or less, and by 3 around 20 or more.
        is_changeable = len(days) >= 5 and spread > np.interp(median, [10, 20], [7, 3])
        return bool(is_changeable or top >= 35 or top - low >= 36 or (uses_fahrenheit and median >= 18))


def parse_temperature_unit(text: str | None) -> Conversion | None:
    if text is None:
        return None
    name = parse_name(f"temperature {text}", in_weather_file=False)
    if name is None or name.unit is None:
        raise InputError(f"--temperature-unit must be C, F or K, not {text!r}.")
    return name.unit


def unstated_units(
    files: Sequence[Sequence[WeatherTable]],
    named: Conversion | None,
    uses_fahrenheit: bool | None,
    notes: list[str],
) -> list[Conversion]:
    """For each file, given as its tables, the unit of the temperatures and dew points that state none.

    `uses_fahrenheit` is whether the load's place has winters in °F, if that is known.
    """
    if named:
        return [named] * len(files)
    evidence = [_evidence(tables) for tables in files]
    units = [CELSIUS] * len(files)
    settled: list[tuple[_Evidence, Conversion]] = []
    # The surest file goes first, so that a day or two of forecast can be judged beside its history.
    for number in sorted(range(len(files)), key=lambda n: (not evidence[n].stated, -evidence[n].span_days)):
        one = evidence[number]
        if len(one.values):
            units[number] = one.stated or _inferred(one, settled, uses_fahrenheit, notes)
            settled.append((one, units[number]))
    return units


def are_telling(values: Floats) -> Flags:
    """False for what may be a mark for a missing temperature, in any unit."""
    return (values > -100) & (values < 400) & ~np.isin(values, _USUAL_MARKS)


def _evidence(tables: Sequence[WeatherTable]) -> _Evidence:
    columns: list[Column] = []
    for kind in ("temperature", "dew_point"):
        columns = columns or [one for table in tables for one in table.columns if one.name.kind == kind]
    if not columns:
        return _Evidence("", np.empty(0), np.empty(0), None)
    columns = [one for one in columns if one.name.unit is None] or [
        one for one in columns if one.name.unit == columns[0].name.unit
    ]
    columns = columns[:: len(columns) // 50 + 1]
    days = np.concatenate([thinned(one.samples.times) // DAY for one in columns])
    values = np.concatenate([thinned(one.samples.values) for one in columns])
    telling = are_telling(values)
    return _Evidence(tables[0].title, days[telling], values[telling], columns[0].name.unit)


def _inferred(
    one: _Evidence,
    settled: list[tuple[_Evidence, Conversion]],
    uses_fahrenheit: bool | None,
    notes: list[str],
) -> Conversion:
    beside = next(((*pair, usual) for pair in settled if (usual := _usual(one, *pair)) is not None), None)
    if beside:
        other, other_unit, usual = beside
        unit = _unit_beside(one, usual, FAHRENHEIT if other_unit == FAHRENHEIT else CELSIUS)
        reason = f"judged by its values and those in {other.title}"
    elif unit := one.certain_unit:
        reason = "as only that fits its values"
    else:
        median, top = np.quantile(one.values, [0.5, 0.98])
        is_doubtful = (
            median > _DOUBTFUL_MEDIAN or top > _DOUBTFUL_TOP or one.fits_hard_winter(uses_fahrenheit)
        )
        unit, reason = None if is_doubtful else CELSIUS, "as that fits its values and season best"
    if unit is None:
        low, high = np.quantile(one.values, [0.01, 0.99])
        raise InputError(
            f"{one.title}: temperatures from {low:.0f} to {high:.0f} could be in °C or in °F. Give "
            "--temperature-unit C or F, or put the unit in the column's name, as in 'temperature (F)'."
        )
    if unit != CELSIUS or not one.certain_unit:
        notes.append(
            f"Temperature in {one.title} is taken to be in {unit.symbol}, {reason} (--temperature-unit)."
        )
    return unit


def _usual(one: _Evidence, other: _Evidence, unit: Conversion) -> Floats | None:
    """For each of one file's values, the other's mean in °C on the nearest days, if any is within a week."""
    days, rows = np.unique(other.days, return_inverse=True)
    means = (np.bincount(rows, other.values) / np.bincount(rows) - unit.zero) * unit.size
    near = (one.days >= days[0] - 7) & (one.days <= days[-1] + 7)
    return np.where(near, np.interp(one.days, days, means), np.nan) if near.any() else None


def _unit_beside(one: _Evidence, usual: Floats, expected: Conversion) -> Conversion | None:
    def share_within(degrees: float, unit: Conversion) -> float:
        misses = np.abs((one.values - unit.zero) * unit.size - usual)
        return float(np.mean(misses[~np.isnan(misses)] <= degrees))

    other = CELSIUS if expected == FAHRENHEIT else FAHRENHEIT
    fits_expected, fits_other = share_within(_FAR, expected), share_within(_NEAR, other)
    if fits_expected > fits_other / 2:
        return expected
    if one.certain_unit or fits_other < 0.5:
        return one.certain_unit or expected
    # A few days may be a freak of the weather, but weeks side by side are not.
    return other if len(np.unique(one.days[~np.isnan(usual)])) > 14 else None
