"""The rows of any table as predictors. A monthly table also gets the same month last year."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.io import cells
from kilovar.io.cells import is_unnamed
from kilovar.io.numbers import numbers
from kilovar.io.table import Table
from kilovar.load.calendar import Calendar
from kilovar.load.reading.columns import stated_unit
from kilovar.load.reading.names import is_identifier, says
from kilovar.load.reading.time_columns import TimeColumns
from kilovar.load.reading.times import categories, wall_stamps
from kilovar.load.weather.samples import weather_kind
from kilovar.notes import Note, Severity
from kilovar.options import ReadOptions, StudyOptions, names_in
from kilovar.predictors.presets import CYCLES, calendar_predictors
from kilovar.studies.recipe import CATEGORY, DATE, MONTHLY, NUMBER, TABLE, Recipe, StudyRows

_AMOUNT = r"^(?:([$€£₹¥]) ?-?\d[\d.,]*|-?\d[\d.,]* ?([^\d\s.,][^\d]{0,7}))$"
LAST_YEAR = "same_month_last_year"
# Monthly tables hold extremes and totals, which a load file's weather does not.
_WEATHER = (
    r"temp|temperature|t(?:min|max|avg|mean)|[hc]dd|degree days?|rain\w*|precip\w*|prcp|snow\w*|hum|humid\w*"
    r"|wind|sunshine|irradiance|cloud\w*"
)
#: Of the rows, the share that may repeat a series' month in a table that is still taken as monthly.
_MOST_REPEATS = 0.05
_MOST_YEARS_BACK = 20


def one_table(tables: Sequence[Table], notes: list[Note]) -> Table:
    """Files or sheets with the same columns are put one below the other."""
    main = max(tables, key=lambda table: len(table.frame))
    alike = [table for table in tables if set(table.columns) == set(main.columns)]
    if others := [table for table in tables if set(table.columns) != set(main.columns)]:
        if not all(table.is_incidental for table in others):
            raise InputError("study.different_columns", option="rename", file=main.name, other=others[0].name)
        names = [table.name for table in others]
        notes.append(Note("study.sheets_left_out", Severity.CAUTION, option="sheet", names=names))
    if len(alike) == 1:
        return main
    frame = pd.concat([table.frame for table in alike])
    return replace(main, name=f"{alike[0].name} to {alike[-1].name}", frame=frame)


def column_kind(table: Table, name: str) -> str:
    kind = table.kinds[name]
    if kind == cells.NUMBER:
        # Feeder 12 is not twice feeder 6.
        texts = table.examples(name).astype("str")
        is_code = is_identifier(name) and texts.str.fullmatch(r"\d+(\.0)?").all()
        return CATEGORY if is_code or isinstance(table.frame[name].dtype, pd.BooleanDtype) else NUMBER
    return DATE if kind == cells.DAY else NUMBER if _unit_in_cells(table, name) else CATEGORY


def read_column(
    table: Table, name: str, kind: str, reading: ReadOptions, notes: list[Note]
) -> Floats | pd.Categorical:
    """Dates become days since 1970."""
    if kind == CATEGORY:
        return categories(table, [name])
    if kind == DATE:
        stamps = wall_stamps(table, TimeColumns([name]), reading, notes).tz_localize(None)
        return ((stamps - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    if table.kinds[name] == cells.TEXT and (unit := _unit_in_cells(table, name)):
        notes.append(Note("study.unit_in_cells", column=name, unit=unit))
        bare = table.frame[name].astype("str").str.replace(unit, "").str.strip()
        table = replace(table, frame=bare.to_frame())
    return numbers(table, name, notes)


def table_recipe(
    table: Table,
    time: tuple[list[str], pd.DatetimeIndex | None],
    options: StudyOptions,
    notes: list[Note],
) -> Recipe:
    time_columns, stamps = time
    target = table.column(str(options.target), "target")
    if table.kinds[target] != cells.NUMBER:
        numeric = [name for name in table.columns if table.kinds[name] == cells.NUMBER]
        raise InputError(
            "study.target_not_numbers", option="target", file=table.name, column=target, columns=numeric
        )
    free = [name for name in table.columns if name != target and name not in time_columns]
    if unnamed := [name for name in free if name.startswith("Unnamed") and is_unnamed(name)]:
        notes.append(Note("study.unnamed_columns", Severity.CAUTION, columns=unnamed))
    columns = {name: column_kind(table, name) for name in free if name not in unnamed}
    series = [table.column(name, "series") for name in names_in(options.series, table.columns)]
    if target in series:
        raise InputError("study.target_is_series", option="series", file=table.name, column=target)
    columns |= dict.fromkeys(series, CATEGORY)
    kind = TABLE
    if stamps is not None:
        notes.append(Note("study.time_columns", option="time", columns=time_columns))
        key = _monthly_key(table, stamps, series, columns, notes)
        kind, series = (TABLE, series) if key is None else (MONTHLY, key)
    unit = stated_unit(table, target)
    return Recipe(
        kind=kind,
        target=target,
        unit=next((one.symbol for one in (options.unit, unit) if one), None),
        columns=columns,
        time=time_columns,
        series=series,
        weather=[name for name, one in columns.items() if one == NUMBER and _is_weather(name)],
    )


def table_rows(
    table: Table,
    stamps: pd.DatetimeIndex | None,
    recipe: Recipe,
    reading: ReadOptions,
    calendar: Calendar,
    notes: list[Note],
    history: pd.DataFrame | None = None,
) -> StudyRows:
    """In the table's order. `history` holds earlier values of the target."""
    read = {name: read_column(table, name, kind, reading, notes) for name, kind in recipe.columns.items()}
    has_target = recipe.target in table.columns
    target = numbers(table, recipe.target, notes) if has_target else np.full(len(table.frame), np.nan)
    series = categories(table, recipe.series) if recipe.series else None
    made = {} if stamps is None else calendar_predictors(stamps, calendar)
    rows = StudyRows(
        recipe=recipe,
        predictors=pd.DataFrame(made | read, index=pd.RangeIndex(len(target))),
        target=target,
        time=stamps,
        series=series,
        cycles={name: length for name, length in CYCLES.items() if name in made and name not in read},
    )
    return _with_last_year(rows, stamps, history) if recipe.kind == MONTHLY and stamps is not None else rows


def _unit_in_cells(table: Table, name: str) -> str | None:
    """The one unit that follows, or currency that precedes, the numbers of a column of text."""
    if table.kinds[name] != cells.TEXT:
        return None
    texts = table.examples(name).astype("str").str.strip()
    units = texts.str.extract(_AMOUNT).bfill(axis=1).iloc[:, 0]
    is_amount = units.nunique() == 1 and units.notna().mean() > 0.9
    return str(units.dropna().iloc[0]) if is_amount else None


def _is_weather(name: str) -> bool:
    return bool(weather_kind(name)) or (says(name, _WEATHER) and not re.search(r"(?i)[kmg]wh?\b", name))


def _month_numbers(stamps: pd.DatetimeIndex) -> Floats:
    return (12.0 * stamps.year + stamps.month).to_numpy()


def _monthly_key(
    table: Table, stamps: pd.DatetimeIndex, series: list[str], columns: dict[str, str], notes: list[Note]
) -> list[str] | None:
    """The columns that tell apart the series of a monthly table, or None if it is no such table."""
    months = _month_numbers(stamps)
    distinct = np.unique(months[~np.isnan(months)])
    if len(distinct) < 3 or np.median(np.diff(distinct)) != 1:
        return None
    if not series and stamps.nunique() > len(distinct):
        return None

    def repeats(key: list[str]) -> int:
        codes = categories(table, key).codes if key else 0
        return int(pd.Series(months + 1e5 * np.asarray(codes, dtype=float)).dropna().duplicated().sum())

    key, left = list(series), repeats(series)
    others = [name for name, kind in columns.items() if kind == CATEGORY and name not in key]
    # Two districts may each have an area of the same name, and a state has a row for each sector.
    while left > 0.001 * len(months) and others:
        fewest, name = min((repeats([*key, name]), name) for name in others)
        others.remove(name)
        if fewest > 0.9 * left:
            break
        if table.frame[name].nunique() <= len(months) / 3:
            key, left = [*key, name], fewest
    if left > _MOST_REPEATS * len(months):
        if stamps.nunique() == len(distinct):
            notes.append(Note("study.several_rows_a_month", option="series"))
        return None
    if distinct[-1] - distinct[0] < 17:
        notes.append(Note("study.too_few_months"))
        return None
    if key != series:
        notes.append(Note("study.series_columns", option="series", columns=key))
    if left:
        notes.append(Note("study.repeated_months", Severity.CAUTION, effect=left, count=left))
    return key


def _with_last_year(rows: StudyRows, stamps: pd.DatetimeIndex, history: pd.DataFrame | None) -> StudyRows:
    names = pd.Categorical([""] * len(stamps)) if rows.series is None else rows.series
    own = pd.DataFrame({"series": names, "time": stamps, "value": rows.target})
    months, last_year = _month_numbers(stamps), np.full(len(own), np.nan)
    tables = [_by_series_and_month(known) for known in (own, history) if known is not None]
    stale = np.zeros(len(own), dtype=bool)
    # Beyond a year ahead, or after a gap, an older year is a far better guess than another series' size.
    for years in range(1, _MOST_YEARS_BACK + 1):
        for means in tables:
            gaps = np.isnan(last_year)
            wanted = pd.MultiIndex.from_arrays([names[gaps], months[gaps] - 12 * years])
            last_year[gaps] = means.reindex(wanted).to_numpy()
        stale |= np.isnan(last_year)
    if history is not None:
        last_year = np.where(np.isnan(last_year), _stand_ins(history, names, stamps), last_year)
    own = own.dropna()
    latest = own[own["time"] > own["time"].max() - pd.DateOffset(years=2)] if len(own) else own
    predictors = rows.predictors.assign(**{LAST_YEAR: last_year})
    return replace(
        rows,
        predictors=predictors,
        lags=(LAST_YEAR,),
        stale={LAST_YEAR: stale},
        history=latest.reset_index(drop=True),
    )


def _stand_ins(history: pd.DataFrame, names: "pd.Categorical[Any]", stamps: pd.DatetimeIndex) -> Floats:
    """For rows from before a model's history: their series' mean in that month of the year, or in all."""
    series = history["series"].astype("str")
    by_month = history["value"].groupby([series, pd.DatetimeIndex(history["time"]).month]).mean()
    wanted = pd.Index(names).astype("str")
    usual = by_month.reindex(pd.MultiIndex.from_arrays([wanted, stamps.month])).to_numpy()
    return np.where(np.isnan(usual), history["value"].groupby(series).mean().reindex(wanted), usual)


def _by_series_and_month(known: pd.DataFrame) -> pd.Series:
    months = _month_numbers(pd.DatetimeIndex(known["time"]))
    return known["value"].groupby([known["series"], months], observed=True).mean()
