"""What a column's name says about it."""

import re
from functools import lru_cache

from kilovar.io.table import Table, names_a_series, plain_name, words
from kilovar.load.units import split_unit


@lru_cache(maxsize=4096)
def says(column: str, pattern: str) -> bool:
    """Whether a word of the column's name is of this pattern."""
    return bool(re.search(rf"\b(?:{pattern})\b", words(column)))


def is_identifier(column: str) -> bool:
    return names_a_series(column) or bool(
        re.search(r"\b(?:\w*(?<!r)id|code|no|nr|sn)$|^index$", words(column))
    )


def with_unit(table: Table, column: str) -> str:
    """The column's name, with what a row of units says."""
    unit = table.units.get(column)
    return f"{column} ({unit})" if unit and not column.endswith(f"({unit})") else column


def stem(column: str) -> str:
    """What a column's name keeps when its unit or its case changes."""
    return plain_name(split_unit(column)[0])
