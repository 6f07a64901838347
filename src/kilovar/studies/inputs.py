"""Tells a load series from any other table, and reads each in its own way."""

from dataclasses import replace

from kilovar.errors import InputError
from kilovar.io.table import Table, listed
from kilovar.io.tables import Source
from kilovar.load.calendar import make_calendar
from kilovar.load.options import ReadOptions, names_in, refuse_fleet
from kilovar.load.read import read_named_tables
from kilovar.load.reading.layouts import one_reading_a_row
from kilovar.load.reading.row_times import categories, read_time
from kilovar.load.series import LoadData
from kilovar.studies.calendar_predictors import DAY_OFF, unsupported
from kilovar.studies.columns import one_table
from kilovar.studies.load_rows import is_load_series, read_load_rows
from kilovar.studies.options import StudyOptions
from kilovar.studies.recipe import Rows
from kilovar.studies.table_rows import table_recipe, table_rows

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
