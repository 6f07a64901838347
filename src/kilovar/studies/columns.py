"""A table's columns as numbers, categories and times."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.io import cells
from kilovar.io.dates import DateOrder, month_number
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, listed, words
from kilovar.load.grid import from_micros
from kilovar.load.options import ReadOptions
from kilovar.load.reading.names import is_identifier
from kilovar.load.reading.stamps import StampReader
from kilovar.load.reading.time_columns import DATE_PARTS, TimeColumns, find_time_columns
from kilovar.studies.options import names_in
from kilovar.studies.recipe import CATEGORY, DATE, NUMBER

_YEAR, _MONTH, _ = DATE_PARTS
_AMOUNT = r"^(?:([$€£₹¥]) ?-?\d[\d.,]*|-?\d[\d.,]* ?([^\d\s.,][^\d]{0,7}))$"
_FULL_YEAR = r"(?:19|20)\d\d"
_MONTH_FORMS = (
    rf"(?P<year>{_FULL_YEAR})[-/. ]?m?(?P<month>0[1-9]|1[0-2])",
    rf"(?P<year>{_FULL_YEAR})[-/ m](?P<month>[1-9]|[^\W\d]{{3,}})",
    rf"(?P<month>0?[1-9]|1[0-2]|[^\W\d]{{3,}}\.?)[-/ ](?P<year>{_FULL_YEAR})",
    r"(?P<month>[^\W\d]{3})-(?P<year>\d\d)",
)


def one_table(tables: Sequence[Table], notes: list[str]) -> Table:
    """Files or sheets with the same columns are put one below the other."""
    main = max(tables, key=lambda table: len(table.frame))
    alike = [table for table in tables if set(table.columns) == set(main.columns)]
    if others := [table for table in tables if set(table.columns) != set(main.columns)]:
        if not all(table.is_incidental for table in others):
            raise InputError(f"{main.name} and {others[0].name} have different columns (--rename OLD=NEW).")
        notes.append(f"Left out, as having other columns (--sheet): {listed([one.name for one in others])}.")
    if len(alike) == 1:
        return main
    frame = pd.concat([table.frame for table in alike])
    return replace(main, name=listed([table.name for table in alike], 3), frame=frame)


def column_kind(table: Table, name: str) -> str:
    kind = table.kinds[name]
    if kind == cells.NUMBER:
        # Feeder 12 is not twice feeder 6.
        texts = table.examples(name).astype("str")
        is_code = is_identifier(name) and texts.str.fullmatch(r"\d+(\.0)?").all()
        return CATEGORY if is_code or isinstance(table.frame[name].dtype, pd.BooleanDtype) else NUMBER
    return DATE if kind == cells.DAY else NUMBER if _unit_in_cells(table, name) else CATEGORY


def _unit_in_cells(table: Table, name: str) -> str | None:
    """The one unit that follows, or currency that precedes, the numbers of a column of text."""
    if table.kinds[name] != cells.TEXT:
        return None
    texts = table.examples(name).astype("str").str.strip()
    units = texts.str.extract(_AMOUNT).bfill(axis=1).iloc[:, 0]
    is_amount = units.nunique() == 1 and units.notna().mean() > 0.9
    return str(units.dropna().iloc[0]) if is_amount else None


def read_column(
    table: Table, name: str, kind: str, reading: ReadOptions, notes: list[str]
) -> Floats | pd.Categorical:
    """Dates become days since 1970."""
    if kind == CATEGORY:
        return categories(table, [name])
    if kind == DATE:
        stamps = _stamps(table, TimeColumns([name]), reading, notes).tz_localize(None)
        return ((stamps - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    if table.kinds[name] == cells.TEXT and (unit := _unit_in_cells(table, name)):
        notes.append(f"The cells of {name!r} are read as numbers, without their {unit!r}.")
        bare = table.frame[name].astype("str").str.replace(unit, "").str.strip()
        table = replace(table, frame=bare.to_frame())
    return numbers(table, name, notes)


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
    is_dated = columns is not None and (not named or cells.DAY in (table.kinds[name] for name in named))
    if not is_dated and len(named) < 3 and (months := _months(table, free, bool(named))):
        return months
    return (columns.used, _stamps(table, columns, reading, notes)) if columns else ([], None)


def _stamps(table: Table, columns: TimeColumns, reading: ReadOptions, notes: list[str]) -> pd.DatetimeIndex:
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
        is_likely = table.kinds[name] != cells.NUMBER or re.search("month|period|date", words(name))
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
