"""The labels of the rows: their column, their classes, and which of them is no event."""

import re
from collections.abc import Sequence

import numpy as np

from kilovar.arrays import Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed, plain_name, words

MOST_CLASSES = 100
_LABEL_COLUMNS = ("marker", "label", "labels", "class", "target")
_UNLABELLED = re.compile(r"|\?|-|#?n/a|nan|null")
#: The likeliest first. With two labels, the Mississippi State set calls all but attacks Natural.
_NORMAL = (
    *("noevent", "noevents", "normal", "normaloperation", "nofault", "noattack", "benign", "healthy"),
    *("steady", "none", "ok", "natural", "false", "no", "0"),
)
#: That set numbers its scenarios, and this one is normal operation.
_NORMAL_SCENARIO = "41"


def label_column(table: Table, named: str | None) -> str:
    if named is not None:
        return table.column(str(named), "--label")
    found = [column for name in _LABEL_COLUMNS for column in table.find(name)]
    if len(found) != 1:
        problem = "several columns could hold" if found else "no column's name says that it holds"
        choices = listed(found or table.columns[::-1])
        raise table.error(f"{problem} the labels. Give --label one of: {choices}.")
    return found[0]


def coded(tables: Sequence[Table], columns: Sequence[str]) -> tuple[Integers, list[str]]:
    """Each row's place among the distinct texts of all tables, or -1. Letter case makes no difference."""
    spellings: dict[str, str] = {}
    parts = []
    for table, column in zip(tables, columns, strict=True):
        codes, texts = table.distinct(column)
        texts = [re.sub(r"^(-?\d+)[.,]0$", r"\1", text) for text in texts]
        keys = [plain_name(text) for text in texts]
        for key, text in zip(keys, texts, strict=True):
            if not _UNLABELLED.fullmatch(key):
                spellings.setdefault(key, text)
        parts.append((codes, keys))
    order = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else np.inf, key))
    places = {key: place for place, key in enumerate(order)}
    codes = np.concatenate(
        [np.array([*(places.get(key, -1) for key in keys), -1])[own] for own, keys in parts]
    )
    return codes, [spellings[key] for key in order]


def check_classes(column: str, labels: Sequence[str]) -> None:
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        raise InputError(f"The column {column!r} holds {found}. A model needs rows of at least two.")
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"The column {column!r} holds {len(labels):,} different labels, and the limit is {MOST_CLASSES}. "
            "Name the column of labels with --label."
        )


def normal_class(column: str, labels: Sequence[str], named: str | int | None, notes: list[str]) -> int | None:
    if named is not None:
        plain = [plain_name(label) for label in labels]
        if plain_name(str(named)) not in plain:
            raise InputError(f"No row is labelled {named!r}. Give --normal one of: {listed(labels)}.")
        return plain.index(plain_name(str(named)))
    keys = [words(label).replace(" ", "") for label in labels]
    is_scenario = plain_name(column) in ("marker", "scenario") and "0" not in keys
    for name in (*_NORMAL, *[_NORMAL_SCENARIO] * is_scenario):
        if name in keys:
            notes.append(f"The label {labels[keys.index(name)]!r} is taken to mean no event (--normal).")
            return keys.index(name)
    notes.append("No label is known to mean no event (--normal), so a scan will report every one.")
    return None
