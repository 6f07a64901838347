"""Decides in which zone each table's stamps are written, and in which the load lies."""

import re
from collections.abc import Sequence
from datetime import UTC, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Integers
from kilovar.errors import InputError
from kilovar.io.cells import sample_rows
from kilovar.io.durations import HOUR
from kilovar.io.zones import ALL_YEAR_NAMES, named_zone, offset_text, seasons_of, written_offset
from kilovar.load.grid import from_micros, in_zone, wall_clock
from kilovar.load.options import ReadOptions
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.stamps import Stamps
from kilovar.load.zones import offsets_of, zone_with_offsets

_TITLE_ZONE = r"(?i:time ?zone|times? (?:are |is )?in)\W+((?:UTC|GMT)(?: ?[-+][\d:]+)?|[A-Z]{3,4})\b(?!/)"


def table_zone(
    timed: TimedTable, options: ReadOptions, zone: tzinfo | None, notes: list[str]
) -> tzinfo | None:
    """The zone in which a table of load is written, if it or the user says."""
    option = "--file-timezone"
    file_zone = named_zone(options.file_timezone, option) if options.file_timezone else None
    if file_zone and timed.stamps.offsets is not None:
        notes.append(f"{option} was not used for stamps that have UTC offsets.")
    return written_zone(timed, zone, file_zone, option, notes)


def written_zone(
    timed: TimedTable, zone: tzinfo | None, file_zone: tzinfo | None, option: str, notes: list[str]
) -> tzinfo | None:
    """The zone of stamps without offsets: what `option` says, else what the header says, else the load's."""
    stated = _stated_zone(timed)
    offset = written_offset(stated, zone) if stated else None
    if file_zone or offset is None:
        return file_zone or zone
    if stated.startswith(("UTC", "GMT")):
        notes.append(f"The stamps are taken to be in {offset_text(offset)}, as their header says ({option}).")
        return timezone(offset)
    if zone is not None:
        _check_abbreviation(timed, stated, offset, zone, option)
    return zone


def _stated_zone(timed: TimedTable) -> str:
    table = timed.table
    caption = " ".join(f"{name} {table.units.get(name, '')}" for name in timed.time.used)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]{3})", " ", caption).upper()
    found = re.findall(r"(?<![A-Z])((?:UTC|GMT) ?[-+]\d[\d:]*|[A-Z]{3,4})(?![A-Z])", spaced)
    names = [name for name in found or [] if written_offset(name) is not None]
    names = names or re.findall(_TITLE_ZONE, table.title)
    # GMT/BST names a local clock.
    return names[0] if len(set(names)) == 1 or (names and not names[0].startswith(("UTC", "GMT"))) else ""


def _check_abbreviation(timed: TimedTable, stated: str, offset: timedelta, zone: tzinfo, option: str) -> None:
    """A header that says EST may mean standard time all year, or the clock in New York."""
    table, seasons = timed.table, seasons_of(zone).values()
    fixed = f"{option} {offset_text(offset)}"
    if offset not in seasons or (stated in ALL_YEAR_NAMES and offset != min(seasons)):
        raise table.error(
            f"its header says {stated}, which is not the time in {zone}. "
            f"Name the stamps' zone with {option}, or give {fixed} if it has no clock changes."
        )
    wall = from_micros(np.unique(timed.stamps.wall // HOUR) * HOUR)
    if stated in ALL_YEAR_NAMES or (offsets_of(in_zone(wall, zone)) == offset).all():
        return
    # Where the clocks go forward among the stamps, those show which it is.
    hours = pd.date_range(wall[0], wall[-1], freq="h")
    if (wall_clock(in_zone(hours, zone)) == hours).all():
        raise table.error(
            f"its header says {stated}, but {zone} is on another time at some of its dates. "
            f"Give {fixed} if the stamps ignore clock changes, or {option} {zone} if they follow them."
        )


def load_zone(
    tables: Sequence[TimedTable],
    written: Sequence[tzinfo | None],
    zone: tzinfo | None,
    country: str | None,
    notes: list[str],
) -> tzinfo | None:
    """Where the load is: in `zone` if that is known, else wherever the stamps suggest."""
    if zone is None:
        zone = next((one.stamps.zone for one in tables if "/" in str(one.stamps.zone)), None)
    if zone is not None:
        others = {str(own) for one, own in zip(tables, written, strict=True) if one.stamps.offsets is None}
        converted = ", ".join(sorted(others - {str(zone), "None"}))
        notes.append(f"Times are in {zone}" + (f", converted from {converted}." if converted else "."))
        return zone
    if any(one.stamps.offsets is not None for one in tables):
        zone = fitting_zone(tables, country)
        fixed = isinstance(zone, timezone)
        taken = "is the stamps' offset, with no clock changes" if fixed else "fits the stamps' offsets"
        notes.append(
            f"Times are in {zone}, which {taken}. If the load follows another clock, give --timezone."
        )
        return zone
    zones = set(written)
    if zones == {None}:
        notes.append("No time zone was given (--timezone), so every day is taken to have 24 hours.")
        return None
    if len(zones) > 1:
        raise InputError("The files' headers do not all name the same zone. Give the load's with --timezone.")
    notes.append(f"The load is taken to follow the file's clock, {written[0]}. If not, give --timezone.")
    return written[0]


def telling_rows(stamps: Stamps, spread: int) -> Integers:
    """The rows on each side of a change of offset, and some from all over, tell the zone as well as all."""
    if stamps.offsets is None:
        return np.empty(0, dtype=np.int64)
    changes = np.flatnonzero(stamps.offsets[1:] != stamps.offsets[:-1])[:5000]
    return np.concatenate([changes, changes + 1, sample_rows(len(stamps.wall), spread)])


def fitting_zone(tables: Sequence[TimedTable], country: str | None) -> tzinfo:
    probes = []
    for stamps in (one.stamps for one in tables):
        if stamps.offsets is not None:
            rows = telling_rows(stamps, 2000)
            probes.append([stamps.wall[rows] - stamps.offsets[rows], stamps.offsets[rows]])
    instants, offsets = np.concatenate(probes, axis=1)
    zone = zone_with_offsets(
        from_micros(instants, UTC), pd.TimedeltaIndex(offsets.astype("timedelta64[us]")), country
    )
    if zone is None:
        raise tables[0].table.error(
            "its UTC offsets fit no time zone. Name the load's, for example --timezone Europe/London."
        )
    return zone
