"""Finds a time zone that fits a file's UTC offsets."""

from datetime import UTC, timezone, tzinfo
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from kilovar.load.grid import wall_clock

# Many zones share their clock changes. Of those, these names will surprise the fewest users.
_FAMILIAR = (
    *(f"Europe/{city}" for city in ("London", "Berlin", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Halifax")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def zone_with_offsets(
    utc: pd.DatetimeIndex, offsets: pd.TimedeltaIndex, country: str | None
) -> tzinfo | None:
    """A zone with these offsets at these instants: the country's, else a fixed offset, else any other."""
    distinct, firsts = np.unique(offsets.to_numpy(), return_index=True)
    names = [zone for code, zone in _zones_by_country() if code == country]
    if len(distinct) > 1:
        names += [zone for _, zone in _zones_by_country()]
    probes = [(utc[row].to_pydatetime(), offsets[row]) for row in firsts]
    for zone in map(ZoneInfo, names):
        plausible = all(instant.astimezone(zone).utcoffset() == offset for instant, offset in probes)
        if plausible and (offsets_of(utc.tz_convert(zone)) == offsets).all():
            return zone
    return timezone(offsets[0].to_pytimedelta()) if len(distinct) == 1 else None


def offsets_of(stamps: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    return wall_clock(stamps) - wall_clock(stamps.tz_convert(UTC))


@cache
def _zones_by_country() -> list[tuple[str, str]]:
    lines = (files("tzdata") / "zoneinfo" / "zone.tab").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    rows.sort(key=lambda row: (row[2] not in _FAMILIAR, row[2].startswith("Antarctica/")))
    return [(row[0], row[2]) for row in rows]
