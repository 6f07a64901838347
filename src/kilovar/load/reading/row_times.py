"""The time of each row of a table that is no load series, such as one of monthly bills."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.io.cells import DAY, NUMBER
from kilovar.io.dates import DateOrder, month_number
from kilovar.io.table import Table, words
from kilovar.load.grid import from_micros
from kilovar.load.options import ReadOptions, names_in
from kilovar.load.reading.stamps import StampReader
from kilovar.load.reading.time_columns import DATE_PARTS, TimeColumns, find_time_columns

_YEAR, _MONTH, _ = DATE_PARTS
_FULL_YEAR = r"(?:19|20)\d\d"
_MONTH_FORMS = (
    rf"(?P<year>{_FULL_YEAR})[-/. ]?m?(?P<month>0[1-9]|1[0-2])",
    rf"(?P<year>{_FULL_YEAR})[-/ m](?P<month>[1-9]|[^\W\d]{{3,}})",
    rf"(?P<month>0?[1-9]|1[0-2]|[^\W\d]{{3,}}\.?)[-/ ](?P<year>{_FULL_YEAR})",
    r"(?P<month>[^\W\d]{3})-(?P<year>\d\d)",
)


def categories(table: Table, names: Sequence[str]) -> pd.Categorical:
    """Each row's text, or its texts in several columns with " / " between them."""
    codes, texts = table.distinct(names[0])
    for name in names[1:]:
        more, others = table.distinct(name)
        texts, others = [*texts, ""], [*others, ""]
        codes, pairs = pd.factorize(codes.astype(np.int64) % len(texts) * len(others) + more % len(others))
        texts = [f"{texts[pair // len(others)]} / {others[pair % len(others)]}" for pair in pairs]
    merged, levels = pd.factorize(pd.Series([text or None for text in texts], dtype="str"), sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels))


def read_time(
    table: Table, reading: ReadOptions, notes: list[str], others: Sequence[str] = ()
) -> tuple[list[str], pd.DatetimeIndex | None]:
    """The columns that date the rows, and each row's time. `others` are known not to be among them."""
    named = [table.column(name, "--time") for name in names_in(reading.time, table.columns)]
    free = named or [name for name in table.columns if name not in others]
    columns = find_time_columns(table, named, others)
    is_dated = columns is not None and (not named or DAY in (table.kinds[name] for name in named))
    if not is_dated and len(named) < 3 and (months := _months(table, free, bool(named))):
        return months
    return (columns.used, wall_stamps(table, columns, reading, notes)) if columns else ([], None)


def wall_stamps(
    table: Table, columns: TimeColumns, reading: ReadOptions, notes: list[str]
) -> pd.DatetimeIndex:
    """As the local clock shows them. A blank cell gives NaT."""
    filled = table.frame[columns.used].notna().all(axis=1).to_numpy()
    wall = np.full(len(filled), pd.NaT.value)
    if filled.any():
        part = table if filled.all() else replace(table, frame=table.frame[filled])
        stamps = StampReader(part, DateOrder(reading.date_order), None, notes).read(columns)
        wall[filled] = stamps.wall
        if stamps.counts is not None:  # numbered hours or periods
            periods = max(24, 24 * round(int(np.ptp(stamps.counts) + 1) / 24))
            wall[filled] += (stamps.counts - min(stamps.counts.min(), 1)) * (86_400_000_000 // periods)
    return from_micros(wall)


def _months(table: Table, free: list[str], are_named: bool) -> tuple[list[str], pd.DatetimeIndex] | None:
    """Times without a day: 2024-03, Mar 2024, 202403, or a column of years with or without one of months."""
    for name in free:
        is_likely = table.kinds[name] != NUMBER or re.search("month|period|date", words(name))
        examples = table.examples(name).astype("str").str.removesuffix(".0").unique()
        if (are_named or is_likely) and len(examples) and all(map(_month_start, examples)):
            return [name], _by_text(categories(table, [name]))
    years, months = ([name for name in free if re.fullmatch(part, words(name))] for part in (_YEAR, _MONTH))
    if years:
        names = years[:1] + months[:1]
        joined = categories(table, names)
        stamps = _by_text(joined.rename_categories(lambda text: f"{text} / 1".replace(" / ", "/")), parts=2)
        if np.mean(stamps.notna()) > 0.9:
            return names, stamps
    return None


def _by_text(texts: pd.Categorical, parts: int = 3) -> pd.DatetimeIndex:
    starts = [_month_start("/".join(text.split("/")[:parts])) for text in texts.categories]
    return pd.DatetimeIndex(np.array([*starts, None], dtype="datetime64[us]")[texts.codes])


def _month_start(text: str) -> str | None:
    for form in _MONTH_FORMS:
        if found := re.fullmatch(form, text.strip(), re.IGNORECASE):
            month = int(found["month"]) if found["month"].isdecimal() else month_number(found["month"])
            year = int(found["year"])
            return f"{year if year > 99 else 2000 + year}-{month:02}" if month else None
    return None
