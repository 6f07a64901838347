"""Brings weather to Kilovar's units, and masks the values that cannot be."""

from dataclasses import replace
from datetime import tzinfo

import numpy as np

from kilovar.arrays import Flags
from kilovar.errors import InputError
from kilovar.io.durations import DAY
from kilovar.load.findings import Finding
from kilovar.load.series import WEATHER_UNITS
from kilovar.load.weather.names import Conversion
from kilovar.load.weather.samples import Column, WeatherTable, as_stamps, run_edges
from kilovar.load.wording import counted

#: What weather can be where people live. The usual marks for a missing value lie outside, -99 °F included.
_POSSIBLE = {
    "temperature": (-70, 60),
    "dew_point": (-70, 40),
    "humidity": (0, 110),
    "cloud_cover": (0, 113),  # nine oktas is a sky hidden by fog
    "irradiance": (-50, 1600),
    "wind_speed": (0, 75),
    "precipitation": (-1, 500),  # some services write a trace as -1
}
#: Sound sensors stray a little past these ends of their scale.
_SCALES = {"%": (0, 100), "W/m²": (0, np.inf), "mm": (0, np.inf)}


def clean_table(
    table: WeatherTable, temperature_unit: Conversion, zone: tzinfo | None, notes: list[str]
) -> tuple[WeatherTable, tuple[Finding, ...]]:
    """`temperature_unit` is for the columns that state none."""
    columns, findings = [], list[Finding]()
    for column in table.columns:
        kind, written = column.name.kind, column.samples.values
        unit = written_unit(column, temperature_unit)
        values = (written - unit.zero) * unit.size
        possible = (values >= _POSSIBLE[kind][0]) & (values <= _POSSIBLE[kind][1])
        if not possible.all():
            if _is_in_another_unit(column, possible):
                _refuse(table, column, unit, possible, notes)
                continue
            findings += _findings(column, possible, zone)
            notes.append(
                f"Impossible values of {kind} in {table.title}, such as marks for missing data, are "
                "treated as gaps."
            )
        if unit.symbol != WEATHER_UNITS[kind]:
            notes.append(
                f"In {table.title}, {kind} was converted from {unit.symbol} to {WEATHER_UNITS[kind]}."
            )
        if scale := _SCALES.get(WEATHER_UNITS[kind]):
            values = values.clip(*scale)
        if possible.any():
            columns.append(replace(column, samples=replace(column.samples, values=values).where(possible)))
    return replace(table, columns=tuple(columns)), tuple(findings)


def written_unit(column: Column, temperature_unit: Conversion) -> Conversion:
    own, values = WEATHER_UNITS[column.name.kind], column.samples.values
    if column.name.unit:
        return column.name.unit
    if own == "%" and np.mean(values <= 1.1) > 0.95 and ((values > 0) & (values < 1)).any():
        return Conversion("fractions", 100.0)
    return temperature_unit if own == "°C" else Conversion(own)


def _is_in_another_unit(column: Column, possible: Flags) -> bool:
    """Marks and stuck sensors repeat a few values, whereas a wrong unit gives many that cannot be."""
    share, distinct = 1 - possible.mean(), len(np.unique(column.samples.values[~possible]))
    return bool((share > 0.2 and distinct >= 10) or (share > 0.9 and distinct >= 4))


def _refuse(table: WeatherTable, column: Column, unit: Conversion, possible: Flags, notes: list[str]) -> None:
    example = np.quantile(column.samples.values[~possible], 0.5, method="lower")
    cause = f"{column.header!r} has many values, such as {example:g}, that cannot be in {unit.symbol}"
    if column.name.kind == "temperature":
        raise InputError(
            f"{table.title}: {cause}. Put the right unit in its name, as in 'temperature (F)' or "
            "'temperature (0.1 C)', or rename the column if it is not the air's temperature."
        )
    notes.append(f"In {table.title}, {cause}, and is left out.")


def _findings(column: Column, possible: Flags, zone: tzinfo | None) -> list[Finding]:
    samples, rows = column.samples, np.flatnonzero(~possible)
    masked, step = samples.take(rows), min(samples.step, DAY)
    adjoining = (np.diff(rows) == 1) & (np.diff(masked.times) <= 1.5 * step)
    firsts, lasts = run_edges(adjoining & masked.same_issue)
    starts, ends = as_stamps(masked.times[firsts], zone), as_stamps(masked.times[lasts] + step, zone)
    label = column.header if column.station in column.header else f"{column.header} at {column.station}"
    noun = "forecast" if column.is_forecast else "value"
    details = (
        f"{label}: {counted(count, noun)} of {value:g}" + (" or the like" if count > 1 else "")
        for count, value in zip(lasts - firsts + 1, masked.values[firsts], strict=True)
    )
    return [
        Finding(start, end, "sentinel", "masked", detail, column.name.kind)
        for start, end, detail in zip(starts, ends, details, strict=True)
    ]
