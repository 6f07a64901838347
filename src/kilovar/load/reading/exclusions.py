"""`--exclude`: the periods that the user says are not normal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from kilovar.errors import InputError
from kilovar.io.table import Table, listed, names_a_series, plain_name
from kilovar.load.grid import in_zone
from kilovar.load.reading.periods import Period, read_periods
from kilovar.load.series import LoadSeries
from kilovar.load.wording import counted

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
