"""A file's cells as text, and what each looks like: a number, a date, a time of day or a word."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kilovar.arrays import Flags, Integers

#: How the months' names start in English, German, French, Spanish, Italian, Portuguese and Dutch.
MONTHS = (
    *("jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|mai|mei|mag"),
    *("jun|juin|giu", "jul|juil|lug", "aug|aoû|aou|ago", "sep|set", "oct|okt|ott|out", "nov"),
    "dec|dez|déc|dic",
)
# Python and Arrow both run these patterns, ignoring case, so they keep to the syntax that the two share.
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-zéû]*"
_DAY = r"\d{1,2}(?:st|nd|rd|th|er)?"
_YEAR = r"(?:\d{4}|\d\d)"
_WEEKDAY = r"(?:[a-zé]{2,10}\.?,? )"
COMPACT_DATE = r"(?:19|20)\d\d[01]\d[0-3]\d"
DATE = (
    rf"(?:\d{{4}}[-/.年] ?\d{{1,2}}[-/.月] ?\d{{1,2}}日?|\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?{_YEAR}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}|{_DAY}[-/. ]*(?:de )?{_MONTH}[-/., ]*(?:de )?{_YEAR}"
    rf"|{_MONTH}[-/. ]*{_DAY}[-/, ]+{_YEAR})"
)
CLOCK = r"\d{1,2}:\d\d(?::\d\d)?"
#: Splits a stamp into its date, if any, and what follows.
STAMP = rf"(?i)^\s*(?:{_WEEKDAY}??(?P<date>{DATE}|{COMPACT_DATE}))?(?P<tail>.*?)\s*$"
MISSING = r"[-–—?.*]+|#?n[./]?[ade]\.?|nan|nat|null|none|missing|no data|bad|[-+]?inf(?:inity)?|#[a-z/0]+[!?]"

_SHORT = 40

BLANK, MARK, TEXT, NUMBER, TIME, DAY = range(6)
_PATTERNS = {
    MARK: MISSING,
    NUMBER: "[-+−(]?[.,]?\\d[\\d.,'’ \xa0\u202f]*(?:e[-+]?\\d+)?[-)%]?",
    TIME: rf"{CLOCK}.*",
    DAY: rf"(?:{CLOCK},? )?{_WEEKDAY}?{DATE}(?:[T :_,].*)?|{COMPACT_DATE}[T _]\d.*",
}


@dataclass(frozen=True)
class Cells:
    #: What messages call the file or sheet.
    name: str
    #: Text without outer spaces, or null. Indexed by the row number that a spreadsheet would show.
    frame: pd.DataFrame
    sheet: str | None = None
    #: For delimited text: the separator, the usual count of fields, and the count in each row that differs.
    separator: str | None = None
    usual_fields: int = 0
    odd_fields: dict[int, int] = field(default_factory=dict)
    #: The last row, if it lacks both fields and a line end, as when a download or a write is not finished.
    cut_row: int | None = None


def matches(texts: pd.Series, pattern: str) -> Flags:
    """Which texts are, as a whole and in any case, of this pattern."""
    cells = pa.array(texts, pa.large_string())
    # Arrow compiles a pattern at each call, which for a long one takes longer than Python on a few texts.
    if len(cells) <= len(pattern) // 2:
        few = cells.to_pylist()
        if all(text is not None and len(text) <= _SHORT and text.isascii() for text in few):
            fits = re.compile(pattern, re.IGNORECASE | re.ASCII).fullmatch
            return np.array([fits(text) is not None for text in few], dtype=bool)
    found = pc.match_substring_regex(cells, f"(?i)^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def kinds_of(frame: pd.DataFrame) -> Integers:
    """`BLANK`, `MARK` (of a missing value), `TEXT`, `NUMBER`, `TIME` or `DAY` for each cell."""
    codes, texts = pd.factorize(frame.to_numpy(dtype=object).ravel())
    distinct = pd.Series(texts, dtype="str")
    kinds = np.full(len(distinct), TEXT)
    for kind, pattern in _PATTERNS.items():
        kinds[matches(distinct, pattern)] = kind
    return np.append(kinds, BLANK)[codes].reshape(frame.shape)


@lru_cache(maxsize=8)
def sample_rows(count: int, size: int = 300) -> Integers:
    """The first rows, and others from all over. Even spacing could meet the same hour or series each time."""
    spread = np.random.default_rng(0).integers(0, count, size) if count > size else np.arange(count)
    rows = np.union1d(np.arange(min(size // 5, count)), spread)
    rows.flags.writeable = False
    return rows
