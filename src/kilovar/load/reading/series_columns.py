"""Finds the columns that name each row's series, in a table that holds several."""

import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Integers
from kilovar.io.cells import NUMBER, TEXT
from kilovar.io.durations import DAY, MINUTE
from kilovar.io.headers import is_unnamed
from kilovar.io.table import Table, listed, plain_name
from kilovar.load.reading.names import is_identifier, names_a_series, says
from kilovar.load.reading.timed import TimedTable

#: These may differ between two rows for one time without making them two series.
_REMARKS = r"status|quality|flag|version|revision|run|comments?|notes?|remarks?|estimated?|method"
_ROWS_TO_SEARCH = 200_000


def find_series_columns(
    tables: Sequence[TimedTable], named: str | None, taken: Collection[str]
) -> list[list[str]]:
    """For each table. `taken` are the columns that options name for something else."""
    found = []
    for timed in tables:
        table = timed.table
        free = [
            name for name in table.columns if name not in timed.time.all and plain_name(name) not in taken
        ]
        chosen = [table.column(named, "--series")] if named else [n for n in free if n.casefold() == "series"]
        found.append((free, _by_repeats(timed, chosen, free) or _by_name(table, free)))
    # What tells series apart in one file does so in all, also where each file holds one of them.
    shared = {plain_name(name) for _, chosen in found for name in chosen}
    if not shared and len(tables) > 1:
        firsts: dict[str, set[str]] = {}
        for timed, (free, _) in zip(tables, found, strict=True):
            for name in filter(names_a_series, free):
                if len(texts := timed.table.distinct(name)[1]) == 1:
                    firsts.setdefault(plain_name(name), set()).add(_key(texts[0]))
        shared = set([name for name, texts in firsts.items() if len(texts) > 1][:1])
    return [
        chosen + [n for n in free if plain_name(n) in shared and n not in chosen] for free, chosen in found
    ]


def _by_repeats(timed: TimedTable, chosen: list[str], free: list[str]) -> list[str]:
    """Adds to `chosen` the columns that tell apart the rows of one stamp."""
    table, stamps = timed.table, timed.stamps
    candidates = [
        name
        for name in free
        if table.kinds[name] == TEXT
        or (table.kinds[name] == NUMBER and (is_identifier(name) or is_unnamed(name)))
        if name not in chosen and not says(name, _REMARKS)
    ]
    if not candidates:
        return chosen
    rows: Integers = np.arange(len(stamps.wall))
    if len(rows) > _ROWS_TO_SEARCH:
        middle = np.median(stamps.wall[:: len(rows) // 1000 + 1]) // DAY * DAY
        rows = np.flatnonzero((stamps.wall >= middle - 2 * DAY) & (stamps.wall < middle + 2 * DAY))
    part = stamps.take(rows)
    keys = _codes((part.wall + MINUTE // 2) // MINUTE)
    for more in (part.offsets, part.counts, *(table.frame[name].iloc[rows] for name in chosen)):
        keys = keys if more is None else _joined(keys, _codes(more))
    codes = {name: _codes(table.frame[name].iloc[rows]) for name in candidates}
    codes = {name: values for name, values in codes.items() if 2 * values.max() < len(rows)}
    while (repeats := len(rows) - 1 - keys.max()) > max(2, len(rows) // 50):
        left = {name: len(rows) - 1 - _joined(keys, values).max() for name, values in codes.items()}
        best = [name for name in left if left[name] == min(left.values()) and left[name] < 0.8 * repeats]
        if not best:
            break
        best.sort(key=lambda name: (table.kinds[name] != TEXT, not names_a_series(name)))
        if any(not np.array_equal(codes[name], codes[best[0]]) for name in best):
            best = [name for name in best if names_a_series(name)] or best
            if len(best) > 1:
                raise table.error(f"it holds several series. Give --series one of: {listed(best)}.")
        chosen, keys = [*chosen, best[0]], _joined(keys, codes[best[0]])
    return chosen


def _codes(values: Integers | pd.Series) -> Integers:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _joined(codes: Integers, more: Integers) -> Integers:
    return _codes(codes.astype(np.int64) * (int(more.max()) + 1) + more)


def _by_name(table: Table, free: list[str]) -> list[str]:
    """Series that follow one another in time share no stamp. A tariff zone, in contrast, comes and goes."""
    for name in filter(names_a_series, free):
        codes, names = _spelled_alike(*table.distinct(name), [])
        codes = codes[codes >= 0]
        if 1 < len(names) == np.count_nonzero(np.diff(codes)) + 1 and 2 * len(names) <= len(table.frame):
            return [name]
    return []


def series_names(
    table: Table, columns: list[str], is_reading: Flags, notes: list[str]
) -> tuple[Integers, list[str]]:
    """Each row's position among the names."""
    codes: Integers = np.empty(0, dtype=np.int64)
    names: list[str] = []
    for column in columns:
        own, texts = _spelled_alike(*table.distinct(column), notes)
        blank = own < 0
        if blank.any():
            if 2 * blank.sum() >= len(blank) and not blank[0]:
                notes.append(f"A blank in {column} is taken to repeat the cell above it.")
            elif (blank & is_reading).any() or blank.all():
                raise table.error_at(
                    (blank & is_reading).argmax(), f"{column!r} is blank. Name the row's series."
                )
            own = pd.Series(own).where(~blank).ffill().bfill().to_numpy(dtype=np.int64)
        if column == columns[0]:
            codes, names = own, texts
        else:
            codes, pairs = pd.factorize(codes.astype(np.int64) * len(texts) + own)
            names = [f"{names[pair // len(texts)]}/{texts[pair % len(texts)]}" for pair in pairs]
    return codes, names


def _key(name: str) -> str:
    return plain_name(name).removesuffix(".")


def _spelled_alike(codes: Integers, texts: list[str], notes: list[str]) -> tuple[Integers, list[str]]:
    """`North`, `north` and `North.` are one series, under the commonest spelling."""
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    merged, keys = pd.factorize(pd.Series([_key(text) or None for text in texts], dtype="str"))
    if len(keys) == len(texts):
        return codes, texts
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    spelling = {merged[position]: texts[position] for position in np.argsort(counts, kind="stable")}
    for code, text in zip(merged, texts, strict=True):
        if code >= 0 and text != spelling[code]:
            notes.append(f"The series {text!r} is taken to be {spelling[code]!r}.")
    return np.append(merged, -1)[codes], [spelling[code] for code in range(len(keys))]
