"""An input as a regression problem: predictors, a target, and what validation must respect."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.sources import Source
from kilovar.io.table import Table, listed, plain_name
from kilovar.load.calendar import make_calendar
from kilovar.load.options import ReadOptions, names_in, refuse_fleet
from kilovar.load.read import read_named_tables
from kilovar.load.reading.time_columns import one_reading_a_row
from kilovar.load.reading.times import categories, read_time
from kilovar.load.series import LoadData
from kilovar.load.units import Unit, parse_unit
from kilovar.load.wording import counted
from kilovar.studies.giveaways import Giveaway, find_giveaways
from kilovar.studies.load_rows import DAY_TEMPERATURE, is_load_series, read_load_rows
from kilovar.studies.options import StudyOptions
from kilovar.studies.recipe import DAY_OFF, LOAD, MONTHLY, Recipe, Rows, unsupported
from kilovar.studies.table_rows import one_table, table_recipe, table_rows

_FOR_LOAD_ONLY = ("weather", "location", "exclude", "file_timezone", "weather_timezone")


def read_rows(
    source: Source | LoadData,
    reading: ReadOptions,
    options: StudyOptions,
    notes: list[str],
    failures: dict[str, str],
) -> Rows:
    refuse_fleet(reading)
    if isinstance(source, LoadData):
        if given := [name for name, value in vars(reading).items() if value is not None]:
            raise InputError(f"This data is already read. Give {', '.join(given)} to read_load() instead.")
        return read_load_rows(source, reading, options, notes, failures)
    if options.target is not None and reading.load is not None:
        raise InputError("Give either --target or --load, not both.")
    options = replace(options, series=options.series or reading.series)
    tables = read_named_tables(source, reading, notes)
    main, as_read = max(tables, key=lambda table: len(table.frame)), replace(reading, rename=None, sheet=None)
    if options.target is None:
        _check_is_load(main, reading)
        return read_load_rows(tables, as_read, options, notes, failures)

    dropped = [column for name in names_in(options.drop, main.columns) for column in main.find(name)]
    others, found = [main.column(options.target, "--target"), *dropped], list[str]()
    time = read_time(main, reading, found, others)
    series = [main.column(name, "--series") for name in names_in(options.series, main.columns)]
    if is_load_series(main, time[1], series, found):
        return read_load_rows(tables, as_read, options, notes, failures)
    if given := [name for name in _FOR_LOAD_ONLY if getattr(reading, name) is not None]:
        option = given[0].replace("_", "-")
        raise main.error(
            f"--{option} is for load series, with one reading a step of under a day. Leave it out."
        )

    notes += found
    table = one_table(tables, notes)
    time = time if table is main else read_time(table, reading, notes, others)
    calendar = make_calendar(reading.country, reading.subdivision, reading.holidays, reading.date_order)
    recipe = table_recipe(table, time, reading, options, notes).with_calendar(calendar)
    recipe = replace(
        recipe, columns={name: kind for name, kind in recipe.columns.items() if name not in dropped}
    )
    rows = replace(table_rows(table, time[1], recipe, reading, calendar, notes), unused=dropped)
    if rows.time is not None and DAY_OFF not in unsupported(rows.time):
        notes.append(calendar.describe())
    if options.group is not None:
        rows = replace(rows, groups=categories(table, [table.column(options.group, "--group")]))
    return rows


def _check_is_load(table: Table, reading: ReadOptions) -> None:
    """Ask for the target where the load reader would only complain of the times."""
    if one_reading_a_row(table, "load", []) is not table:
        return
    stamps = read_time(table, reading, [])[1]
    if stamps is None or (stamps.dropna() == stamps.dropna().normalize()).all():
        raise table.error(f"it is no load series. Give --target one of: {listed(table.columns, 30)}.")


FEWEST_ROWS = 12


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Rows are in order of time, where there is one."""

    #: Each column is of floats or a pandas category. Missing cells are NaN.
    predictors: pd.DataFrame
    #: Finite.
    target: Floats
    recipe: Recipe
    time: pd.DatetimeIndex | None = None
    #: Each row's number among the values of `--group`.
    groups: Integers | None = None
    series: pd.Categorical | None = None
    #: The name of the plain guess that a model must beat, and that guess for each row. It may have gaps.
    baseline_name: str | None = None
    baseline: Floats | None = None
    #: The length of each predictor's cycle, such as 24 for the hour.
    cycles: dict[str, float] = field(default_factory=dict)
    #: The latest values of the target, from which the lags of new rows are made.
    history: pd.DataFrame | None = None
    giveaways: tuple[Giveaway, ...] = ()
    notes: tuple[str, ...] = ()
    #: The reason, for each of several load series that could not be read.
    failures: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def target_name(self) -> str:
        return self.recipe.target

    @property
    def unit(self) -> Unit | None:
        return parse_unit(self.recipe.unit) if self.recipe.unit else None

    @property
    def warnings(self) -> list[str]:
        """Sentences for the top of a summary: each give-away, and the label of an estimate of the present."""
        said = [giveaway.sentence for giveaway in self.giveaways]
        if present := self.recipe.present:
            said.append(
                f"This is an estimate of the present, not a forecast, unless you know {listed(present)} a "
                "day ahead: each is taken at the same time as the load."
            )
        return said


def prepare(source: Source | LoadData, reading: ReadOptions, options: StudyOptions) -> Problem:
    """Read a table or a load series, and make its predictors. Nothing here is learned from the target."""
    notes: list[str] = []
    failures: dict[str, str] = {}
    return problem_of(read_rows(source, reading, options, notes, failures), options, notes, failures)


def problem_of(rows: Rows, options: StudyOptions, notes: list[str], failures: dict[str, str]) -> Problem:
    names = _chosen(rows, options, notes)
    kept = _usable(rows, names, notes)
    predictors = rows.predictors[names].iloc[kept].reset_index(drop=True)
    target = rows.target[kept]
    if np.ptp(target) == 0:
        raise InputError(
            f"{rows.recipe.target!r} is {target[0]:g} in every row, so there is nothing to learn."
        )
    predictors = _informative(predictors, rows.recipe, notes)
    used = list(predictors.columns)
    notes.append(f"The predictors are {listed(used, 30)}.")
    recipe = replace(
        rows.recipe,
        columns={name: kind for name, kind in rows.recipe.columns.items() if name in used},
        weather=[name for name in rows.recipe.weather if name in used],
        present=[name for name in rows.recipe.present if name in used],
    )
    own = predictors.drop(columns=list(rows.lags), errors="ignore")
    return Problem(
        predictors=predictors,
        target=target,
        recipe=recipe,
        time=None if rows.time is None else rows.time[kept],
        groups=None if rows.groups is None else pd.factorize(rows.groups.codes[kept])[0],
        series=None if rows.series is None else rows.series[kept],
        baseline_name=rows.lags[0] if rows.lags else None,
        baseline=rows.predictors[rows.lags[0]].to_numpy()[kept] if rows.lags else None,
        cycles={name: length for name, length in rows.cycles.items() if name in used},
        history=rows.history if set(rows.lags) & set(used) else None,
        giveaways=tuple(find_giveaways(own, target, recipe.target)),
        notes=tuple(dict.fromkeys(notes)),
        failures=failures,
    )


def _chosen(rows: Rows, options: StudyOptions, notes: list[str]) -> list[str]:
    """The predictors that `--predictors` and `--drop` leave."""
    offered = list(rows.predictors.columns)

    names = _named("--predictors", options.predictors, offered)
    if not names:
        weak = [] if rows.time is None else unsupported(rows.time)
        names = [name for name in offered if name in rows.recipe.columns or name not in weak]
        if group := [name for name in names if plain_name(name) == plain_name(options.group or "")]:
            names.remove(group[0])
            notes.append(f"{group[0]!r} is no predictor, as each test has groups that training never saw.")
    dropped = _named("--drop", options.drop, offered, rows.unused)
    dropped += [DAY_TEMPERATURE] * ("temperature" in dropped)
    return [name for name in names if name not in dropped]


def _named(
    option: str, given: str | Sequence[str] | None, offered: list[str], others: Sequence[str] = ()
) -> list[str]:
    known = [*others, *offered]
    by_spelling = {plain_name(name): name for name in known} | {name: name for name in known}
    found = []
    for name in names_in(given, known):
        if (match := by_spelling.get(name) or by_spelling.get(plain_name(name))) is None:
            raise InputError(f"No predictor is named {name!r}. Give {option} some of: {listed(offered, 40)}.")
        found.append(match)
    return list(dict.fromkeys(found))


def _usable(rows: Rows, names: list[str], notes: list[str]) -> Integers:
    """The positions of the rows that can be learned from, in order of time."""
    keep = np.ones(len(rows.target), dtype=bool)

    def leave_out(unfit: Flags, reason: str) -> None:
        if count := int((unfit & keep).sum()):
            notes.append(f"Left out: {counted(count, 'row')} {reason}.")
            keep[unfit] = False

    leave_out(np.isnan(rows.target), f"without a usable value of {rows.recipe.target!r}")
    if rows.groups is not None:
        leave_out(rows.groups.codes < 0, "without a group")
    if rows.time is not None:
        leave_out(np.asarray(rows.time.isna()), "without a time")
        if keep.any() and set(rows.lags) & set(names):
            first = rows.time[keep].min()
            if rows.recipe.kind == MONTHLY:
                start = first.normalize().replace(day=1) + pd.DateOffset(years=1)
                leave_out(
                    np.asarray(rows.time < start), "of the first year, which serve only as last year's values"
                )
            elif rows.recipe.kind == LOAD:
                early = rows.predictors[rows.lags[0]].isna().to_numpy()
                leave_out(early, "of the first day, which serve only as lags")
    if keep.sum() < FEWEST_ROWS:
        raise InputError(
            f"Only {counted(int(keep.sum()), 'row')} can be learned from, and a test needs {FEWEST_ROWS}."
        )
    kept = np.flatnonzero(keep)
    return kept if rows.time is None else kept[rows.time[kept].argsort(kind="stable")]


def _informative(predictors: pd.DataFrame, recipe: Recipe, notes: list[str]) -> pd.DataFrame:
    counts = predictors.nunique(dropna=False)
    constant = [name for name in predictors.columns if counts[name] < 2]
    labels = [
        name
        for name in predictors.select_dtypes("category").columns
        if predictors[name].nunique() == predictors[name].count() >= FEWEST_ROWS
    ]
    for unfit, reason in (
        (constant, "the same in every row"),
        (labels, "different in every row, like a name"),
    ):
        if own := [name for name in unfit if name in recipe.columns]:
            notes.append(f"Left out, as {reason}: {listed(own)}.")
    predictors = predictors.drop(columns=[*constant, *labels])
    if predictors.columns.empty:
        raise InputError(
            f"No column is left to predict {recipe.target!r} from. Check --predictors and --drop."
        )
    return predictors
