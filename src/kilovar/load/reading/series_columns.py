"""Finds the columns that name each row's series, in a table that holds several."""

import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Integers
from kilovar.io.cells import NUMBER, TEXT
from kilovar.io.durations import DAY, MINUTE
from kilovar.io.headers import is_unnamed
from kilovar.io.table import Table, listed, names_a_series, plain_name
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.names import is_identifier, says

#: These may differ between two rows for one time without making them two series.
_REMARKS = r"status|quality|flag|version|revision|run|comments?|notes?|remarks?|estimated?|method"
_ROWS_TO_SEARCH = 200_000


class SeriesColumns:
    """What tells series apart in one file does so in all, also where each file holds one of them."""

    def __init__(self, named: str | None, taken: Collection[str]) -> None:
        """`taken` are the columns that options name for something else."""
        self._named, self._taken = named, taken
        self._chosen: set[str] = set()
        self._only_names: dict[str, set[str]] = {}

    @property
    def shared(self) -> set[str]:
        return set(self._chosen or [name for name, texts in self._only_names.items() if len(texts) > 1][:1])

    def learn(self, timed: TimedTable) -> list[str]:
        """The columns that this table shows by itself."""
        table, free = timed.table, self._free(timed)
        if self._named:
            named = [table.column(self._named, "--series")]
        else:
            named = [name for name in free if name.casefold() == "series"]
        chosen = _by_repeats(timed, named, free)
        self._chosen |= set(map(plain_name, chosen))
        return chosen or self.learn_names(timed)

    def learn_names(self, timed: TimedTable) -> list[str]:
        """The same, without looking at the stamps."""
        likely = list(filter(names_a_series, self._free(timed)))
        chosen = _by_name(timed.table, likely)
        self._chosen |= set(map(plain_name, chosen))
        for name in likely:
            if len(texts := timed.table.distinct(name)[1]) == 1:
                self._only_names.setdefault(plain_name(name), set()).add(name_key(texts[0]))
        return chosen

    def with_shared(self, timed: TimedTable, own: list[str]) -> list[str]:
        shared = self.shared
        return own + [name for name in self._free(timed) if plain_name(name) in shared and name not in own]

    def _free(self, timed: TimedTable) -> list[str]:
        names = (name for name in timed.table.columns if name not in timed.time.all)
        return [name for name in names if plain_name(name) not in self._taken]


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
    keys = codes_of((part.wall + MINUTE // 2) // MINUTE)
    for more in (part.offsets, part.counts, *(table.frame[name].iloc[rows] for name in chosen)):
        keys = keys if more is None else joined_codes(keys, codes_of(more))
    codes = {name: codes_of(table.frame[name].iloc[rows]) for name in candidates}
    codes = {name: values for name, values in codes.items() if 2 * values.max() < len(rows)}
    while (repeats := len(rows) - 1 - keys.max()) > max(2, len(rows) // 50):
        left = {name: len(rows) - 1 - joined_codes(keys, values).max() for name, values in codes.items()}
        best = [name for name in left if left[name] == min(left.values()) and left[name] < 0.8 * repeats]
        if not best:
            break
        best.sort(key=lambda name: (table.kinds[name] != TEXT, not names_a_series(name)))
        if any(not np.array_equal(codes[name], codes[best[0]]) for name in best):
            best = [name for name in best if names_a_series(name)] or best
            if len(best) > 1:
                raise table.error(f"it holds several series. Give --series one of: {listed(best)}.")
        chosen, keys = [*chosen, best[0]], joined_codes(keys, codes[best[0]])
    return chosen


def codes_of(values: Integers | pd.Series) -> Integers:
    return pd.factorize(values, use_na_sentinel=False)[0]


def joined_codes(codes: Integers, more: Integers) -> Integers:
    return codes_of(codes.astype(np.int64) * (int(more.max()) + 1) + more)


def _by_name(table: Table, free: list[str]) -> list[str]:
    """Series that follow one another in time share no stamp. A tariff zone, in contrast, comes and goes."""
    for name in free:
        codes, names = _spelled_alike(*table.distinct(name), Counter())
        codes = codes[codes >= 0]
        if 1 < len(names) == np.count_nonzero(np.diff(codes)) + 1 and 2 * len(names) <= len(table.frame):
            return [name]
    return []


def series_names(
    table: Table, columns: list[str], is_reading: Flags, notes: list[str]
) -> tuple[Integers, list[str]]:
    """Each row's position among the names."""
    counts = [Counter[str]() for _ in columns]
    codes, names = series_parts(table, columns, is_reading, notes, counts)
    for each in counts:
        commonest_spellings(each, notes)
    return codes, ["/".join(parts) for parts in names]


def series_parts(
    table: Table, columns: list[str], is_reading: Flags, notes: list[str], spellings: list[Counter[str]]
) -> tuple[Integers, list[tuple[str, ...]]]:
    """The same, with a part of the name from each column. The rows of each spelling are counted."""
    codes: Integers = np.empty(0, dtype=np.int64)
    names: list[tuple[str, ...]] = []
    for column, counts in zip(columns, spellings, strict=True):
        own, texts = _spelled_alike(*table.distinct(column), counts)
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
            codes, names = own, [(text,) for text in texts]
        else:
            codes, pairs = pd.factorize(codes.astype(np.int64) * len(texts) + own)
            names = [(*names[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs]
    return codes, names


def name_key(name: str) -> str:
    return plain_name(name).removesuffix(".")


def _spelled_alike(codes: Integers, texts: list[str], totals: Counter[str]) -> tuple[Integers, list[str]]:
    """`North`, `north` and `North.` are one series, under the commonest spelling."""
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    counts = Counter[str]()
    rows = np.bincount(codes.astype(np.intp) + 1, minlength=len(texts) + 1)[1:]
    for text, count in zip(texts, rows.tolist(), strict=True):
        counts[text] += count
    totals.update(counts)
    merged, keys = pd.factorize(pd.Series([name_key(text) or None for text in texts], dtype="str"))
    if len(keys) == len(texts):
        return codes, texts
    spellings = commonest_spellings(counts, [])
    return np.append(merged, -1)[codes], [spellings[key] for key in keys]


def commonest_spellings(counts: Counter[str], notes: list[str]) -> dict[str, str]:
    """By `name_key`. Of spellings that are as common, the last in the alphabet, whatever the rows' order."""
    spellings = {name_key(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    for text in sorted(counts):
        if (key := name_key(text)) and text != spellings[key]:
            notes.append(f"The series {text!r} is taken to be {spellings[key]!r}.")
    return spellings
