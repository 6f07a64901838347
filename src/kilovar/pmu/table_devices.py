"""The columns of a table that belong to a whole device: its frequency, the rate of that, and its status."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats
from kilovar.io.numbers import numbers
from kilovar.io.table import Table
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.channel_names import split_unit, tidy, word

_ROCOF = word(r"rocof|df[ _/]?dt|dfreq|freq(?:uency)?[ _]?rate|rate[ _]of[ _]change(?:[ _]of[ _]frequency)?")
_DEVIATION = word(r"dev|deviation|delta|offset|diff|error|df|Δf?|from")
_FREQUENCY = word(r"freq|frequency|frequenz|fr[ée]quence|frecuencia|fq|f$|hz$")
_STATUS = word(r"stat$|status(?:[ _]?(?:word|flags))?$")
_SOMETHING_ELSE = word("nominal|flags?|quality|alarm|trip|sampling|sample|reporting|limit|valid|under|over")
_NOMINAL = re.compile(r"(?<!\d)([56]0) ?hz", re.IGNORECASE)


@dataclass
class Device:
    """Its name, and those of its columns."""

    name: str
    frequency: str | None = None
    rocof: str | None = None
    status: str | None = None


def find_devices(table: Table, spellings: Mapping[str, str]) -> list[Device]:
    devices: dict[str, Device] = {}

    def device(text: str) -> Device:
        return devices.setdefault(tidy(text).casefold(), Device(tidy(text)))

    deviations = []
    for column, spelled in spellings.items():
        text, unit = split_unit(spelled)
        unit = (table.units.get(column) or unit).lower()
        text = _NOMINAL.sub("", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text)).strip(" _")
        if _SOMETHING_ELSE.search(text) and not _STATUS.search(text):
            continue
        if _ROCOF.search(text) or unit.endswith("hz/s"):
            device(_FREQUENCY.sub("", _ROCOF.sub("", text))).rocof = column
        elif _FREQUENCY.search(text) or unit.endswith("hz") or word("df|Δf").search(text):
            owner = device(_DEVIATION.sub("", _FREQUENCY.sub("", text)))
            if _DEVIATION.search(text):
                deviations.append((owner, column, word("df").search(text)))
            else:
                owner.frequency = owner.frequency or column
    for owner, column, is_df in deviations:
        # DF is the frequency's rate where the frequency is there too.
        if owner.frequency and is_df:
            owner.rocof = owner.rocof or column
        owner.frequency = owner.frequency or column
    for column, spelled in spellings.items():
        if found := _STATUS.search(spelled):
            place = tidy(spelled[: found.start()])
            if not place or place.casefold() in devices:
                device(place).status = column
    return list(devices.values())


def read_frequencies(
    table: Table, columns: list[str | None], rate: float | None, channel_map: ChannelMap, notes: list[str]
) -> tuple[Floats, float | None]:
    """Hertz by row and device, from hertz or millihertz, whole or as a deviation; and the nominal one."""
    hertz = np.full((len(table.frame), len(columns)), np.nan)
    nominal, deviations = channel_map.nominal_hertz, []
    for position, column in enumerate(columns):
        if column is None:
            continue
        values = numbers(table, column, notes)
        unit = (channel_map.frequency_unit or table.units.get(column) or split_unit(column)[1]).lower()
        live = values[np.isfinite(values) & (values != 0)]
        usual = float(np.median(live)) if len(live) else 0.0
        is_deviation = bool(_DEVIATION.search(column)) or (unit == "mhz" and usual < 10_000)
        if len(live) and (is_deviation or not _is_whole(live, unit)):
            is_milli = unit == "mhz" or (unit != "hz" and _are_millihertz(live))
            notes.append(
                f"{column!r} is read as the deviation from nominal, in {'mHz' if is_milli else 'Hz'}."
            )
            hertz[:, position] = values / (1000 if is_milli else 1)
            deviations.append(position)
        elif len(live):
            # A device with no voltage to measure reports 0.
            hertz[:, position] = np.where(values > 0, values, np.nan) / (1000 if usual > 10_000 else 1)
            nominal = nominal or next(
                (one for one in (50.0, 60.0) if abs(np.nanmedian(hertz[:, position]) - one) < 5), None
            )
    if deviations:
        nominal = nominal or _assumed_nominal(" ".join([table.title, *filter(None, columns)]), rate, notes)
        hertz[:, deviations] += nominal
    return hertz, nominal


def _is_whole(values: Floats, unit: str) -> bool:
    usual = np.median(values)
    if usual > 10_000 or unit == "hz":
        return bool(usual > 10)
    # A deviation may well pass through 50 mHz, but it does not stay there.
    return bool(usual > 10 and max(np.mean(np.abs(values - one) < 5) for one in (16.7, 50, 60)) > 0.5)


def _are_millihertz(values: Floats) -> bool:
    return bool((values == np.rint(values)).all() or np.quantile(np.abs(values), 0.99) > 5)


def _assumed_nominal(text: str, rate: float | None, notes: list[str]) -> float:
    if found := _NOMINAL.search(text):
        return float(found[1])
    # C37.118 has reporting rates of its own for each of the two.
    nominal = 60.0 if round(rate or 0) in (12, 15, 20, 30, 60, 120, 240) else 50.0
    notes.append(f"The nominal frequency is not given, and is taken as {nominal:g} Hz (--channels).")
    return nominal
