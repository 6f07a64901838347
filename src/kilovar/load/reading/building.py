"""Builds one load series from its pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.durations import DAY, HOUR
from kilovar.load.findings import Finding
from kilovar.load.grid import Grid, from_micros, in_micros, micros
from kilovar.load.reading.gridding import Gridded, at_one_time_of_day, covering, locate, on_grid
from kilovar.load.reading.merging import Event, merge
from kilovar.load.reading.pieces import Cut, Piece
from kilovar.load.reading.registers import as_intervals
from kilovar.load.reading.stamps import pick
from kilovar.load.reading.strays import LONGEST_GAP, strays
from kilovar.load.series import LoadSeries
from kilovar.load.units import Unit
from kilovar.load.wording import time_text


def build_series(
    name: str, cuts: Sequence[Cut], given_unit: Unit | None, zone: tzinfo | None, notes: list[str]
) -> LoadSeries:
    pieces = [piece for cut in cuts for piece in _by_last_reading(cut, notes)]
    pieces = [replace(piece, starts=at_one_time_of_day(piece.starts, zone)) for piece in pieces]
    stated, unit = _units(pieces, given_unit, notes)
    events: list[Event] = []
    readings = merge(pieces, stated, zone, events)
    table = pieces[-1].table
    if len(readings.starts) < 2:
        raise table.error(f"{name!r} has {'only one reading' if len(readings.starts) else 'no readings'}.")
    is_stray = strays(readings.starts, zone)
    dropped, readings = readings.starts[is_stray], readings.take(~is_stray)
    _check_no_long_gap(pieces, readings.starts, zone)
    if len(dropped):
        events = [replace(event, starts=np.setdiff1d(event.starts, dropped)) for event in events]
    last = cuts[-1].source.timed
    try:
        readings = as_intervals(cuts[-1].column, readings, unit, last.marking.is_end, events)
        gridded = on_grid(name, readings, unit, zone, events, notes)
    except InputError as error:
        raise table.error(str(error)) from error
    grid = gridded.grid
    pieces, findings = _without_strays(pieces, dropped, readings.starts, grid)
    weather, known = _ahead(pieces, gridded)
    findings += [
        Finding(start, end, event.kind, event.action, event.detail)
        for event in events
        for start, end in _runs(event.starts, grid)
    ]
    flagged = [
        piece.starts[pick(piece.excluded, piece.positions)] for piece in pieces if piece.excluded is not None
    ]
    excluded = tuple(_runs(np.unique(np.concatenate(flagged)), grid)) if flagged else ()
    findings.sort(key=lambda finding: finding.start)
    return LoadSeries(
        name, gridded.load, grid.step, unit, weather, known, excluded=excluded, findings=tuple(findings)
    )


def _by_last_reading(cut: Cut, notes: list[str]) -> list[Piece]:
    pieces = list(cut.pieces(notes))
    return pieces if len(pieces) == 1 else sorted(pieces, key=lambda piece: piece.starts.max())


def _check_no_long_gap(pieces: Sequence[Piece], starts: Integers, zone: tzinfo | None) -> None:
    """Its grid would fill the memory, and there are too many rows on each side to drop."""
    if starts[-1] - starts[0] <= LONGEST_GAP or (gaps := np.diff(starts)).max() <= LONGEST_GAP:
        return
    before = int(gaps.argmax())
    stray = starts[before if 2 * before < len(gaps) - 1 else before + 1]
    piece = next(piece for piece in pieces if stray in piece.starts)
    when = time_text(from_micros(np.array([stray]), zone)[0])
    raise piece.table.error_at(
        piece.positions[int((piece.starts == stray).argmax())],
        f"{when} is over ten years from the other rows. Mend or delete it.",
    )


def _without_strays(
    pieces: Sequence[Piece], dropped: Integers, kept: Integers, grid: Grid
) -> tuple[list[Piece], list[Finding]]:
    """Without the rows of the `dropped` readings, and those with only weather and a placeholder's date."""
    earliest, latest = kept[0] - LONGEST_GAP, kept[-1] + LONGEST_GAP
    left, details = list(pieces), dict[int, str]()
    for number, piece in enumerate(pieces):
        starts = piece.starts
        if (
            not len(dropped)
            and earliest <= starts.min(initial=latest)
            and starts.max(initial=earliest) <= latest
        ):
            continue
        # Weather may start decades before the load, without a gap.
        days = np.unique(np.append(starts, kept[[0, -1]]) // DAY)
        eras = np.append(0, np.cumsum(np.diff(days) * DAY > LONGEST_GAP))
        era, first, last = (eras[days.searchsorted(one // DAY)] for one in (starts, kept[0], kept[-1]))
        is_stray, positions = (
            (era < first) | (era > last) | np.isin(starts, dropped),
            np.asarray(piece.positions),
        )
        for start, position in zip(starts[is_stray], positions[is_stray], strict=True):
            details.setdefault(start, f"row {piece.table.row_at(position)} of {piece.table.name}")
        left[number] = replace(piece, positions=positions[~is_stray], starts=starts[~is_stray])
    stamps = from_micros(np.array(list(details), dtype=np.int64), grid.zone) if details else ()
    return left, [
        Finding(stamp, stamp + grid.step, "stray_stamp", "dropped", detail)
        for stamp, detail in zip(stamps, details.values(), strict=True)
    ]


def _units(pieces: Sequence[Piece], given: Unit | None, notes: list[str]) -> tuple[Unit | None, Unit | None]:
    """The stated unit that all readings are brought to, which is the latest; and what it is taken to be."""
    by_time = sorted(pieces, key=lambda piece: piece.starts.max(initial=0)) if len(pieces) > 1 else pieces
    units = [piece.unit for piece in by_time if piece.unit]
    stated = given if given in units else units[-1] if units else None
    unit = given or stated
    if unit is None:
        notes.append("The load's unit is not known (--unit). Results are in the unit of the readings.")
    elif stated and unit != stated:
        notes.append(f"Load is taken to be in {unit.symbol}, as --unit says, and not in {stated.symbol}.")
    else:
        notes.append(f"Load is in {unit.symbol}{' per interval' if unit.kind == 'energy' else ''}.")
    if stated and len(units) < len(pieces):
        notes.append(
            f"Readings that come without a unit are taken to be in {stated.symbol}, like the others."
        )
    return stated, unit


def _ahead(pieces: Sequence[Piece], gridded: Gridded) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Weather and other known values, on the load's grid, which here may start earlier and end later."""
    grid, (first, last) = gridded.grid, micros(pd.DatetimeIndex(gridded.load.index))[[0, -1]]
    columns: dict[tuple[bool, str], list[tuple[Integers, Floats]]] = {}
    for piece in pieces:
        for is_weather, named in ((True, piece.weather), (False, piece.known)):
            for name, column in named.items():
                values = pick(column, piece.positions)
                filled = ~np.isnan(values)
                starts, values = (
                    (piece.starts, values) if filled.all() else (piece.starts[filled], values[filled])
                )
                if len(starts) or not is_weather:
                    columns.setdefault((is_weather, name), []).append((starts, values))
                first, last = starts.min(initial=first), starts.max(initial=last)
    stamps = covering(grid, int(first), int(last))
    values_of = {key: _values_on(grid, stamps, parts, gridded.is_gathered) for key, parts in columns.items()}
    return _frame(values_of, True, stamps), _frame(values_of, False, stamps)


def _frame(
    values: Mapping[tuple[bool, str], Floats], is_weather: bool, stamps: pd.DatetimeIndex
) -> pd.DataFrame:
    return pd.DataFrame(
        {name: one for (kind, name), one in values.items() if kind == is_weather}, stamps, copy=False
    )


def _values_on(
    grid: Grid, stamps: pd.DatetimeIndex, parts: list[tuple[Integers, Floats]], average: bool
) -> Floats:
    result = np.full(len(stamps), np.nan)
    for starts, values in parts:
        if len(parts) == 1 and np.array_equal(starts, micros(stamps)):
            return values.copy()
        positions, is_on = locate(grid, stamps, starts)
        if average:
            means = pd.Series(values).groupby(positions).mean().drop(-1, errors="ignore")
            result[means.index] = means
        else:
            result[positions[is_on]] = values[is_on]
    return result


def _runs(starts: Integers, grid: Grid) -> Iterator[tuple[pd.Timestamp, pd.Timestamp]]:
    """The start and end of each run of neighbouring intervals."""
    if not len(starts):
        return
    step = in_micros(grid.step)
    breaks = np.flatnonzero(np.diff(starts) > step + HOUR * grid.follows_wall_clock)
    firsts, lasts = (
        from_micros(starts[ends], grid.zone) for ends in (np.append(0, breaks + 1), np.append(breaks, -1))
    )
    stamps = covering(grid, int(starts[0]), int(starts[-1]) + step + HOUR)
    yield from zip(firsts, stamps[stamps.searchsorted(lasts, side="right")], strict=True)
