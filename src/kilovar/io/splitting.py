"""Splits a column of stamps into its few distinct dates and times of day."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kilovar.arrays import Integers
from kilovar.io.cells import CLOCK, DATE, STAMP, matches

#: For the dates, then for what follows them: each row's position among the distinct texts, and those texts.
_Split = tuple[Integers, list[str], Integers, list[str]]

_SECOND_DATE = rf"(?i)(\S)(?: ?[-–/] ?| to )(?:{DATE})[T ](\d)"


def split_stamps(texts: pd.Series, examples: pd.Series) -> _Split:
    """A row without a date gets the position -1."""
    if matches(examples, rf"{CLOCK},? .*{DATE}").all():
        texts = texts.str.replace(rf"^({CLOCK}),? (.*)", r"\2 \1", regex=True)
    elif any(re.search(_SECOND_DATE, text[8:]) for text in examples[:20]):
        texts = texts.str.replace(_SECOND_DATE, r"\1 - \2", regex=True)
    if split := _split_at_one_width(texts):
        return split
    parts = pc.extract_regex(pa.array(texts), STAMP)
    dates, tails = (pd.Series(pc.struct_field(parts, part), dtype="str") for part in ("date", "tail"))
    # A time alone belongs to the date above it.
    date_codes, distinct_dates = pd.factorize(dates.where(dates != "").ffill())
    date_codes[(dates == "").to_numpy() & ~matches(tails, f"{CLOCK}.*")] = -1
    tail_codes, distinct_tails = pd.factorize(tails)
    return date_codes, list(distinct_dates), tail_codes, list(distinct_tails)


def _split_at_one_width(texts: pd.Series) -> _Split | None:
    """Ten times as quick as a pattern, where every date is as long as the first."""
    first = re.match(DATE, texts.iloc[0], re.IGNORECASE)
    cells = pa.chunked_array(pa.array(texts)).cast(pa.large_binary())
    if first is None or not first[0].isascii():
        return None
    (date_codes, dates), (tail_codes, tails) = (
        _distinct(pc.binary_slice(cells, *ends)) for ends in ((0, first.end()), (first.end(), 1000))
    )
    if matches(pd.Series(dates), DATE).all() and not any(tail[:1].isdigit() for tail in tails):
        return date_codes, dates, tail_codes, tails
    return None


def _distinct(cells: pa.ChunkedArray) -> tuple[Integers, list[str]]:
    encoded = cells.dictionary_encode().combine_chunks()
    texts = [cell.decode(errors="replace") for cell in encoded.dictionary.to_pylist()]
    return np.asarray(encoded.indices), texts
