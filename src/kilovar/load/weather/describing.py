"""Tells the user what weather was taken, and from where."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kilovar.io.durations import HOUR
from kilovar.io.tables import listed
from kilovar.load.grid import in_micros
from kilovar.load.series import WEATHER_UNITS
from kilovar.load.weather.merging import Layer
from kilovar.load.weather.runs import LONGEST_BRIDGE
from kilovar.load.weather.samples import Column
from kilovar.load.wording import counted, duration_text


def describe_source(title: str, columns: Sequence[Column], step: pd.Timedelta) -> list[str]:
    """`step` is the load's."""
    if not columns:
        return []
    kinds = [_describe_kind(kind, columns) for kind in WEATHER_UNITS]
    notes = [f"Weather from {title}: {', '.join(filter(None, kinds))}."]
    for own in sorted({column.samples.step for column in columns} - {in_micros(step)}):
        verb = "interpolated to" if own > in_micros(step) else "averaged over"
        apart = duration_text(pd.Timedelta(microseconds=own))
        notes.append(f"Weather values {apart} apart are {verb} the load's step.")
    if any(_has_short_gaps(column) for column in columns):
        notes.append(f"Gaps in the weather of up to {LONGEST_BRIDGE // HOUR} hours are interpolated.")
    if issues := [column.samples.issued for column in columns if column.samples.issued is not None]:
        count = max(int(np.count_nonzero(np.diff(issued))) + 1 for issued in issues)
        notes.append(
            f"There {'is' if count == 1 else 'are'} {counted(count, 'weather forecast')} in {title}. "
            "Each origin sees only those already issued."
        )
    return notes


def describe_precedence(titles: Sequence[str]) -> list[str]:
    """From the sources that share a kind of weather, the strongest first."""
    if len(titles) < 2:
        return []
    return [f"Where sources of weather overlap, the first of these wins: {listed(titles, 6)}."]


def describe_bias(own: Layer, fetched: Layer) -> list[str]:
    """A large difference may be that of a wrong place."""
    if "temperature" not in own or "temperature" not in fetched:
        return []
    differences = fetched["temperature"][""] - np.array(list(own["temperature"].values()))
    shared = differences[~np.isnan(differences)]
    if not len(shared) or abs(bias := float(shared.mean())) < 1:
        return []
    return [
        f"Open-Meteo runs {abs(bias):.1f} °C {'warmer' if bias > 0 else 'colder'} than your own "
        "temperatures, and is shifted to match where it fills in. Check --location."
    ]


def _describe_kind(kind: str, columns: Sequence[Column]) -> str:
    own = [column for column in columns if column.name.kind == kind]
    if not own:
        return ""
    stations = list(dict.fromkeys(column.station for column in own))
    headers = list(dict.fromkeys(column.header for column in own))
    source = f" (from {listed(headers, 3)})" if headers != [kind] else ""
    if len(stations) > 1:
        source = f" (at {len(stations)} stations: {listed(stations, 3)})"
    return f"{kind} in {WEATHER_UNITS[kind]}{source}"


def _has_short_gaps(column: Column) -> bool:
    spacings = np.diff(column.samples.times)
    return bool(((spacings > 1.5 * column.samples.step) & (spacings <= LONGEST_BRIDGE)).any())
