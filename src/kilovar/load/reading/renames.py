"""`--rename`: joins a column that changed its name. `--series file`: makes a column of a file's name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.io.table import Table, listed
from kilovar.load.units import split_unit


def renamed(
    tables: list[Table],
    option: str | Sequence[str] | Mapping[str, str] | None,
    notes: list[str],
    *,
    where_found: bool = False,
) -> list[Table]:
    for old, new in _pairs(option):
        if not where_found and not any(table.find(old) for table in tables):
            names = list(dict.fromkeys(name for table in tables for name in table.columns))
            raise InputError(f"--rename {old}={new}: no column is named {old!r}. There are: {listed(names)}.")
        tables = [
            _rename(table, table.column(old, "--rename"), new) if table.find(old) else table
            for table in tables
        ]
        notes.append(f"The column {old!r} is read as {new!r}.")
    return tables


def with_file_column(table: Table, series: str | None) -> Table:
    if series != "file" or table.find(series):
        return table
    file = table.name.removesuffix(f", sheet {table.sheet}").rpartition("/")[2]
    name = re.sub(r"(?i)\.[a-z]\w*(\.gz)?$", "", file)
    cells = pd.Categorical.from_codes(np.zeros(len(table.frame), dtype=np.int8), pd.Index([name]))
    return replace(table, frame=table.frame.assign(file=cells))


def _pairs(option: str | Sequence[str] | Mapping[str, str] | None) -> list[tuple[str, str]]:
    if isinstance(option, Mapping):
        return [(str(old), str(new)) for old, new in option.items()]
    pairs = []
    for text in [option] if isinstance(option, str) else option or []:
        old, _, new = (part.strip() for part in text.partition("="))
        if not old or not new:
            raise InputError(f"--rename {text!r} needs the old and the new name, like --rename Demand=load.")
        pairs.append((old, new))
    return pairs


def _rename(table: Table, old: str, new: str) -> Table:
    # The readings stay in the unit of their old name.
    unit, new_unit = split_unit(old)[1], split_unit(new)[1]
    units = {**table.units, new: unit.symbol if unit else table.units.get(old, "")}
    frame = table.frame
    if new != old and new in frame.columns:
        both = frame[old].notna() & frame[new].notna() & (frame[old] != frame[new])
        if both.any() or (unit and new_unit and unit != new_unit):
            raise table.error(f"it has both {old!r} and {new!r}, and they differ. Keep one of them.")
        frame = frame.assign(**{new: frame[new].fillna(frame[old])}).drop(columns=old)
    groups = {**table.groups, new: table.groups.get(old, "")}
    return replace(table, frame=frame.rename(columns={old: new}), units=units, groups=groups)
