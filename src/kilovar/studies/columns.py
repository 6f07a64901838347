"""A table's columns as numbers, categories and times."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.io import cells
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, listed
from kilovar.load.options import ReadOptions
from kilovar.load.reading.names import is_identifier
from kilovar.load.reading.row_times import categories, wall_stamps
from kilovar.load.reading.time_columns import TimeColumns
from kilovar.studies.recipe import CATEGORY, DATE, NUMBER

_AMOUNT = r"^(?:([$€£₹¥]) ?-?\d[\d.,]*|-?\d[\d.,]* ?([^\d\s.,][^\d]{0,7}))$"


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
        stamps = wall_stamps(table, TimeColumns([name]), reading, notes).tz_localize(None)
        return ((stamps - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    if table.kinds[name] == cells.TEXT and (unit := _unit_in_cells(table, name)):
        notes.append(f"The cells of {name!r} are read as numbers, without their {unit!r}.")
        bare = table.frame[name].astype("str").str.replace(unit, "").str.strip()
        table = replace(table, frame=bare.to_frame())
    return numbers(table, name, notes)
