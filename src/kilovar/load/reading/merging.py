"""Joins a series' pieces into one run of readings: each time once, and all in one unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.durations import HOUR
from kilovar.load.grid import from_micros, wall_clock
from kilovar.load.reading.pieces import Piece
from kilovar.load.reading.stamps import pick
from kilovar.load.reading.steps import steps_after
from kilovar.load.units import Unit, conversion
from kilovar.load.wording import time_text

#: Where more of the stamps than this have two different readings, there are several series.
_MOST_CONFLICTS = 0.25


@dataclass(frozen=True)
class Readings:
    #: In order, each once.
    starts: Integers
    values: Floats

    def take(self, chosen: Flags) -> "Readings":
        return self if chosen.all() else Readings(self.starts[chosen], self.values[chosen])


@dataclass(frozen=True)
class Event:
    """What was done to the readings at these times. Each run of them becomes a `Finding`."""

    starts: Integers
    kind: str
    action: str
    detail: str = ""


def merge(pieces: Sequence[Piece], unit: Unit | None, zone: tzinfo | None, events: list[Event]) -> Readings:
    """Where pieces overlap, the later in the sequence wins."""
    parts = [(piece, _in_unit(piece, _each_once(piece, zone, events), unit, events)) for piece in pieces]
    parts = [(piece, readings) for piece, readings in parts if len(readings.starts)]
    if len(parts) <= 1:
        return parts[0][1] if parts else Readings(np.empty(0, dtype=np.int64), np.empty(0))
    firsts, lasts = np.array([readings.starts[[0, -1]] for _, readings in parts]).T
    kept = []
    for position, (piece, readings) in enumerate(parts):
        overlapping = np.flatnonzero((firsts <= lasts[position]) & (lasts + HOUR >= firsts[position]))
        for later in overlapping[overlapping > position][::-1]:
            readings = _give_way(piece, readings, parts[later][0], parts[later][1], events)
        kept.append(readings)
    starts = np.concatenate([readings.starts for readings in kept])
    order = np.argsort(starts, kind="stable")
    return Readings(starts[order], np.concatenate([readings.values for readings in kept])[order])


def _each_once(piece: Piece, zone: tzinfo | None, events: list[Event]) -> Readings:
    readings = Readings(piece.starts, pick(piece.load, piece.positions))
    is_reading = ~np.isnan(readings.values)
    readings = readings.take(is_reading)
    if (readings.starts[1:] > readings.starts[:-1]).all():
        return readings
    order = np.argsort(readings.starts, kind="stable")
    starts, values = readings.starts[order], readings.values[order]
    repeats = starts[1:] == starts[:-1]
    conflicts = repeats & (values[1:] != values[:-1])
    conflicting = np.unique(starts[1:][conflicts])
    if conflicts.any():
        rows = np.asarray(piece.positions)[is_reading][order][conflicts.argmax() :][:2]
        _check_conflicts(piece, conflicting, len(starts) - int(repeats.sum()), rows, zone)
    name = piece.table.name
    events += [
        Event(
            np.setdiff1d(starts[1:][repeats], conflicting),
            "duplicate",
            "copy dropped",
            f"identical rows in {name}",
        ),
        Event(conflicting, "duplicate", "last row kept", f"rows with different readings in {name}"),
    ]
    return Readings(starts, values).take(np.append(~repeats, True))


def _check_conflicts(
    piece: Piece, conflicting: Integers, count: int, rows: Integers, zone: tzinfo | None
) -> None:
    wall = wall_clock(from_micros(conflicting, zone))
    # Clocks go back once a year, by an hour, on a weekend's night in spring or autumn.
    nights = wall.normalize().unique()
    is_clock_change = (
        len(nights) == nights.year.nunique()
        and wall.floor("h").nunique() == len(nights)
        and wall.hour.isin((23, 0, 1, 2, 3)).all()
        and (wall.day_of_week >= 5).all()
        and wall.month.isin((2, 3, 4, 9, 10, 11)).all()
    )
    if is_clock_change and zone is None:
        advice = ", as at a clock change. Name the zone, for example --timezone Europe/London."
    elif is_clock_change:
        advice = f", as at a clock change, but {zone} has none then. Check --timezone and --file-timezone."
    elif len(conflicting) > max(3, _MOST_CONFLICTS * count):
        advice = (
            f" with different readings, also in row {piece.table.row_at(rows[0])}, and so do "
            f"{len(conflicting) - 1:,} more times. If the file holds several series, name their column with "
            "--series. If the time of day is in a column of its own, name both with --time."
        )
    else:
        return
    raise piece.table.error_at(rows[1], f"{time_text(wall[0])} appears twice{advice}")


def _in_unit(piece: Piece, readings: Readings, unit: Unit | None, events: list[Event]) -> Readings:
    if piece.unit is None or unit is None or piece.unit == unit or not len(readings.starts):
        return readings
    found = conversion(piece.unit, unit)
    if found is None or (found[1] and len(readings.starts) < 2):
        raise piece.table.error(
            f"readings in {piece.unit.symbol} cannot be joined to those in {unit.symbol}. "
            "Export them in one unit."
        )
    factor, power = found
    events.append(
        Event(
            readings.starts,
            "unit",
            f"converted to {unit.symbol}",
            f"{piece.table.name} has {piece.unit.symbol}",
        )
    )
    hours = (steps_after(readings.starts) / HOUR) ** power if power else 1.0
    return Readings(readings.starts, readings.values * factor * hours)


def _give_way(
    piece: Piece, readings: Readings, later_piece: Piece, later: Readings, events: list[Event]
) -> Readings:
    """Without the readings in intervals for which the later piece has one."""
    before = (np.searchsorted(later.starts, readings.starts, side="right") - 1).clip(min=0)
    since = readings.starts - later.starts[before]
    # A handful of corrections says nothing of its step.
    lengths = np.minimum(steps_after(later.starts)[before], HOUR) if len(later.starts) > 12 else 1
    covered = (since >= 0) & (since < lengths)
    if not covered.any():
        return readings
    old, new = readings.values[covered], later.values[before[covered]]
    differing = ~np.isclose(old, new, rtol=1e-6, atol=0)
    same_times = (since == 0).sum() > 0.9 * max(len(readings.starts), len(later.starts))
    if (
        same_times
        and piece.table.origin == later_piece.table.origin
        and np.isclose(old, new, rtol=0.02).mean() < 0.5
    ):
        fix = (
            "Choose one with --sheet"
            if piece.table.sheet and piece.table.is_incidental
            else "Name one file, or both in the order in which they win"
        )
        raise InputError(
            f"{piece.table.name} and {later_piece.table.name} have different readings for the same times, "
            f"so they may be two series. {fix}, or give each a column that names its series. "
            "If each file is a series, give --series file."
        )
    counts = f"{differing.sum():,} of {len(old):,} readings differ"
    detail = f"{later_piece.table.name} over {piece.table.name}: {counts}"
    events.append(Event(readings.starts[covered], "overlap", "later file kept", detail))
    return readings.take(~covered)
