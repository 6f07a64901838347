"""Decides which columns of a table are the load, its unit, the weather and what else is known ahead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pandas as pd

from kilovar.io.cells import BLANK, NUMBER, TEXT
from kilovar.io.headers import is_unnamed
from kilovar.io.table import Table, listed, plain_name, words
from kilovar.load.reading.marks import TimedTable
from kilovar.load.reading.names import is_identifier, says, stem, with_unit
from kilovar.load.reading.series_columns import SeriesColumns
from kilovar.load.units import Unit, known_unit, split_unit
from kilovar.load.weather.samples import weather_kind

_NOT_LOAD = (
    r"price|rrp|lmp|cost|tariff|voltage|volts?|frequency|hz|pf|power factor|[km]?varh?|reactive"
    r"|quality|status|flag|version"
)


@dataclass(frozen=True)
class Wanted:
    """The columns that options name."""

    load: Sequence[str]
    series: str | None
    known: Sequence[str]
    exclude: Sequence[str]

    @property
    def taken(self) -> set[str]:
        return {plain_name(name) for name in (*self.load, *self.known, *self.exclude)}


@dataclass(frozen=True)
class Columns:
    series: list[str]
    load: list[str]
    #: By the name that shows its unit.
    weather: dict[str, str]
    known: dict[str, str]
    exclude: list[str]
    #: Gives each row's unit.
    unit: str | None


def choose_columns(tables: Sequence[TimedTable], wanted: Wanted, notes: list[str]) -> list[Columns]:
    check_wanted(tables, wanted)
    finder = SeriesColumns(wanted.series, wanted.taken)
    series = [finder.learn(timed) for timed in tables]
    return [
        choose(timed, finder.with_shared(timed, own), wanted, notes)
        for timed, own in zip(tables, series, strict=True)
    ]


def check_wanted(tables: Sequence[TimedTable], wanted: Wanted) -> None:
    for option, names in (("--load", wanted.load), ("--known", wanted.known)):
        for name in names:
            if not any(_load_columns(timed, name) for timed in tables):
                tables[0].table.column(name, option)


def choose(timed: TimedTable, series: list[str], wanted: Wanted, notes: list[str]) -> Columns:
    table, time = timed.table, timed.time
    known = {name: table.column(name, "--known") for name in wanted.known if table.find(name)}
    exclude = [table.column(name, "--exclude") for name in wanted.exclude if table.find(name)]
    others = {*series, *known.values(), *exclude}
    load = [name for one in wanted.load for name in _load_columns(timed, one, others)]
    load = list(dict.fromkeys(load))
    if wanted.load and not load:
        raise table.error(
            f"no column is named {_quoted(wanted.load)}. If it has another name here, join the "
            f"two with --rename OLD=NEW. There are: {listed(table.columns)}."
        )
    free = [name for name in table.columns if name not in {*time.all, *series, *load, *exclude}]
    weather = {
        with_unit(table, name): name
        for name in free
        if table.kinds[name] == NUMBER and weather_kind(with_unit(table, name))
    }
    known = {
        name if name in table.columns else column: column
        for name, column in known.items()
        if column not in weather.values()
    }
    load = load or find_load(
        table, [name for name in free if name not in {*weather.values(), *known.values()}]
    )
    used = pd.Index([*time.used, *series, *load, *weather.values(), *known.values(), *exclude])
    if used.has_duplicates:
        twice = used[used.duplicated()][0]
        raise table.error(f"{twice!r} can be only one of --time, --series, --load, --known and --exclude.")
    unit = next((name for name in table.columns if _holds_units(table, name)), None)

    names = f", series from {_quoted(series)}" if series else ""
    own_time = [repr(name) for name in time.used if name not in table.stacked]
    stamps = listed(own_time + ["the header"] * (len(own_time) < len(time.used)))
    readings = "the columns of times" if len(load) == 1 and load[0] in table.stacked else _quoted(load)
    notes.append(f"Time is read from {stamps}{names} and load from {readings}.")
    if known:
        notes.append(f"Taken as known ahead: {listed([*known])}.")
    if unused := [name for name in free if name not in used and name != unit and not is_unnamed(name)]:
        advice = " Name any that is with --known." * any(table.kinds[name] == NUMBER for name in unused)
        notes.append(f"Left out, as not known ahead: {listed(unused)}.{advice}")
    return Columns(series, load, weather, known, exclude, unit)


def _quoted(names: Sequence[str]) -> str:
    return listed([repr(name) for name in names])


def _load_columns(timed: TimedTable, name: str, others: Sequence[str] | set[str] = ()) -> list[str]:
    """Those that one `--load` means: by name, by the name in another unit, or by a pattern such as `F*`."""
    table = timed.table
    if table.find(name):
        return [table.column(name, "--load")]
    if "*" in name:
        return [
            column
            for column in table.columns
            if fnmatchcase(plain_name(column), plain_name(name).replace("[", "[[]"))
            if table.kinds[column] in (NUMBER, BLANK)
            and column not in timed.time.all
            and column not in others
            if not weather_kind(with_unit(table, column)) and not column.startswith("Unnamed: ")
        ]
    alike = [column for column in table.columns if stem(column) == stem(name) and split_unit(column)[1]]
    return alike if len(alike) == 1 else []


def find_load(table: Table, free: list[str]) -> list[str]:
    numeric = [name for name in free if table.kinds[name] == NUMBER]
    plausible = [name for name in numeric if not is_identifier(name) and not says(name, _NOT_LOAD)]
    plausible = [name for name in plausible if not is_unnamed(name)] or plausible
    candidates = (
        [name for name in free if name.lower() == "load"]
        or [name for name in free if stem(name) == "load"]
        or [name for name in plausible if split_unit(name)[1] or table.examples(name).nunique() > 1]
        or plausible
    )
    if not candidates:
        raise table.error(f"found no column of load readings. Give --load one of: {listed(table.columns)}.")
    if len(candidates) > 1:
        every = " For all of them, give --load '*'." if len(candidates) > 4 else ""
        raise table.error(
            f"cannot tell which column is the load. "
            f"Give --load one or more of: {listed(candidates, 30)}.{every}"
        )
    return candidates


def _holds_units(table: Table, column: str) -> bool:
    if table.kinds[column] != TEXT:
        return False
    texts = table.examples(column).astype("str").unique()
    is_named = says(column, r"units?|uom|einheit|unité|unidad|eenheid")
    return (
        any(map(known_unit, texts)) if is_named else all(known_unit(text) and len(text) > 1 for text in texts)
    )


def stated_unit(table: Table, column: str) -> Unit | None:
    """What the column's name, the rows above and below it, or the title say."""
    unit = known_unit(table.units.get(column, "")) or split_unit(column)[1]
    unit = unit or split_unit(table.groups.get(column, ""))[1]
    # In "Capacity 20 MVA" the unit is that of the number.
    title = re.sub(r"\d ?[^\W\d]+", "", table.title)
    in_title = {
        known_unit(word)
        for word in words(title.lower()).split()
        if len(word) > 1 and word not in ("va", "ka")
    } - {None}
    return unit or (in_title.pop() if len(in_title) == 1 else None)
