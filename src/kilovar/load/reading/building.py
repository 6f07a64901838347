"""Builds each load series from its rows, with its weather, findings and excluded periods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed, names_a_series, plain_name
from kilovar.io.times import DAY, HOUR
from kilovar.load.grid import Grid, from_micros, in_micros, in_zone, micros
from kilovar.load.periods import Period, read_periods
from kilovar.load.reading.merging import (
    Event,
    Gridded,
    as_intervals,
    at_one_time_of_day,
    covering,
    locate,
    merge,
    on_grid,
)
from kilovar.load.reading.stamps import pick
from kilovar.load.reading.steps import LONGEST_GAP, strays
from kilovar.load.reading.values import Cut, Piece
from kilovar.load.series import Finding, LoadSeries
from kilovar.load.units import Unit
from kilovar.load.wording import counted, duration_text, time_text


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


_Span = tuple[pd.Timestamp, pd.Timestamp]


def excluded_periods(
    given: Sequence[str | PathLike[str]], tables: Sequence[Table], date_order: str | None
) -> list[Period]:
    """Those listed in files. A column of flags wins over a file of its name."""
    periods = []
    for one in given:
        if isinstance(one, str) and any(table.find(one) for table in tables):
            continue
        if (path := Path(one).expanduser()).exists():
            periods += read_periods(path, "--exclude", date_order)
        else:
            raise InputError(
                f"--exclude {str(one)!r} is neither a file nor a column. "
                f"The columns are: {listed(tables[0].columns)}."
            )
    return periods


class Exclusions:
    """Adds the listed periods to the flagged ones, a series at a time."""

    def __init__(
        self, every: list[str], periods: Sequence[Period], series_columns: Iterable[str], notes: list[str]
    ) -> None:
        names: dict[str, list[str]] = {}
        for name in every:
            # `North` also stands for `North/import` and `North/export`.
            for key in {plain_name(name), plain_name(name.partition("/")[0])}:
                names.setdefault(key, []).append(name)
        headers = set(map(plain_name, series_columns))
        self._count, self._periods = 0, {name: list[Period]() for name in every}
        for period in periods:
            for name in _series_meant(period, names, headers, every, notes):
                self._periods[name].append(period)

    def added_to(self, series: LoadSeries) -> LoadSeries:
        spans = _joined([*series.excluded, *(_in_zone_of(series, one) for one in self._periods[series.name])])
        self._count += sum(start < series.end and end > series.load.index[0] for start, end in spans)
        return replace(series, excluded=spans)

    def describe(self) -> str:
        return f"--exclude marks {counted(self._count, 'period')} among the readings, not to be learned from."


def _series_meant(
    period: Period, names: dict[str, list[str]], headers: set[str], every: list[str], notes: list[str]
) -> list[str]:
    if found := [name for text in period.cells.values() for name in names.get(plain_name(text), [])]:
        return found
    named = [
        text
        for header, text in period.cells.items()
        if plain_name(header) in headers
        or (names_a_series(header) and plain_name(header) not in ("name", "id"))
        if plain_name(text) not in ("", "all", "*")
    ]
    if named and len(every) == 1 and not headers:
        raise InputError(
            f"{period.place}: {named[0]!r} is not the name of the series, which is {every[0]!r}. "
            "Use that name, or leave it blank."
        )
    if named:
        notes.append(f"--exclude lists periods for {named[0]!r}, which is not among the series.")
    return [] if named else every


def _in_zone_of(series: LoadSeries, period: Period) -> _Span:
    zone = series.grid.zone
    if zone is None and (period.start.tz or period.end.tz):
        raise InputError(
            f"{period.place}: the time has a UTC offset, and the load has no zone. Give --timezone."
        )
    start, end = (
        stamp.tz_convert(zone) if stamp.tz else in_zone(pd.DatetimeIndex([stamp]), zone)[0]
        for stamp in (period.start, period.end)
    )
    return start, end if end > start else series.stamps(
        start + pd.Timedelta(seconds=1), start + 3 * series.step
    )[0]


def _joined(spans: list[_Span]) -> tuple[_Span, ...]:
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


#: What the summary says of each kind of finding. The audit lists them one by one.
_FOUND = {
    "duplicate": "Some times appear twice",
    "overlap": "The files overlap",
    "off_grid": "Some stamps are off the step",
    "stray_stamp": "Some stamps lie far from the rest, as with a mistyped year",
    "unit": "The stated unit changes",
    "register": "The readings are a meter's running total",
    "step_change": "The step changes",
}


def each_series(
    by_series: Mapping[str, Sequence[Cut]],
    unit: Unit | None,
    zone: tzinfo | None,
    exclusions: Exclusions | None,
    notes: list[str],
    failures: dict[str, str],
) -> Iterator[LoadSeries]:
    """In order of name. The notes are whole once the last has been taken."""
    found, steps, missing = Counter[tuple[str, str]](), set[pd.Timedelta](), 0
    for name in sorted(by_series):
        own_notes: list[str] = []
        try:
            cuts = [cut.source.read_back(cut) for cut in by_series[name]]
            one = build_series(name, cuts, unit, zone, own_notes)
        except InputError as error:
            failures[name] = str(error)
            continue
        finally:
            notes += dict.fromkeys(own_notes)
        found.update((finding.kind, finding.action) for finding in one.findings)
        steps.add(one.step)
        missing += len(one.load) - int(one.load.count())
        yield exclusions.added_to(one) if exclusions else one
    if not steps:
        raise InputError(next(iter(failures.values())))
    if exclusions:
        notes.append(exclusions.describe())
    for (kind, action), count in found.items():
        notes.append(f"{_FOUND[kind]}: {action}, in {counted(count, 'period')}.")
    gaps = f", with {counted(missing, 'reading')} missing" if missing else ""
    notes.append(f"Readings are {' or '.join(map(duration_text, sorted(steps)))} apart{gaps}.")
