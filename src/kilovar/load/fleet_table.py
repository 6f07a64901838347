"""Reads the fleet table, which gives each series its parent, its rating and the place of its weather."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cmp_to_key
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.io.cells import MISSING, Cells
from kilovar.io.numbers import numbers
from kilovar.io.sources import frame_table, read_cells
from kilovar.io.table import Table, listed, words
from kilovar.load.reading.columns import name_key
from kilovar.load.reading.names import stem
from kilovar.load.series import Fleet
from kilovar.load.units import Unit, known_unit

#: From the lowest up, where the rows do not show which is above which.
_LEVELS = (
    r"series|name|id|asset|child|node|tag",
    r"meter|site|customer",
    r"feeder|circuit",
    r"transformer|xfmr|bank",
    r"bus|busbar",
    r"(?:zone |primary )?(?:substation|sub station)|station|primary",
    r"bsp|bulk supply point",
    r"gsp|grid supply point",
    r"zone|area|district",
    r"region",
    r"system|utility",
)
_IDENTITY = r"(?: ?(?:id|no|nr|number|code|name|ref))?"
_ROLES = {
    "parent": rf"parent(?: \w+)?{_IDENTITY}|upstream|fed from|supplied by|belongs to|group",
    "latitude": r"lat|latitude(?: deg\w*| n)?",
    "longitude": r"lon|long|lng|longitude(?: deg\w*| e)?",
    "location": r"location|coordinates|coords|position|lat(?:itude)? ?lon(?:g|gitude)?",
    "station": rf"(?:weather|met|temperature|wx)(?: ?station)?{_IDENTITY}",
    "unit": r"(?:rating )?units?|uom",
}
_RATING = r"ratings?|rated|capacity|limit|nameplate|ampacity"
_PLAIN_RATING = rf"{_RATING}|normal|firm|continuous|thermal|in"
_SEASONS = r"summer|winter|spring|autumn|fall|shoulder|wet|dry|monsoon"
_MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class RatingColumn:
    name: str
    season: str | None
    unit: Unit | None
    #: The column of the plant that it rates, unless that is each row's lowest.
    level: str | None


@dataclass(frozen=True)
class FleetColumns:
    #: Each names what the one before it belongs to.
    levels: list[str]
    ratings: list[RatingColumn]
    #: By the keys of `_ROLES`.
    roles: dict[str, str] = field(default_factory=dict)

    @property
    def used(self) -> list[str]:
        return [*self.levels, *(one.name for one in self.ratings), *self.roles.values()]


def read_fleet_table(source: str | PathLike[str] | pd.DataFrame, decimal: str | None) -> Table:
    """All text. Names may be numbers and ratings words, so the header is told by what it says."""
    if isinstance(source, pd.DataFrame):
        table = frame_table("the fleet frame", source)
        texts = {name: table.distinct(name) for name in table.columns}
        columns = {name: pd.array([*one, None], dtype="str")[codes] for name, (codes, one) in texts.items()}
        return Table(table.name, pd.DataFrame(columns, table.frame.index).replace("", None), decimal=decimal)
    if not isinstance(source, str | PathLike):
        raise InputError(f"--fleet takes a file's path or a pandas frame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    found = [one for cells in read_cells(path, []) if (one := _below_header(cells, decimal))]
    if len(found) > 1:
        raise InputError(
            f"--fleet takes one table, and these are several: {listed([each.name for each in found])}."
        )
    if not found:
        raise InputError(
            f"{path.name} is no table of a fleet. Give it a header such as series,parent,rating, and a row "
            "for each series."
        )
    return found[0]


def _below_header(cells: Cells, decimal: str | None) -> Table | None:
    frame = cells.frame.dropna(how="all").dropna(how="all", axis=1)
    top = frame.iloc[:_MOST_TITLE_ROWS].fillna("")
    merits = [sum(map(_is_known, row)) * (sum(map(bool, row)) > 1) for row in top.to_numpy(dtype=object)]
    if not any(merits):
        return None
    header = top.iloc[merits.index(max(merits))]
    body = frame.iloc[merits.index(max(merits)) + 1 :]
    body = body[(body.fillna("") != header).any(axis=1)]
    body = body[~body.iloc[:, 0].str.startswith("#") | (body.count(axis=1) > 1)]
    if cells.separator and not header.iloc[-1] and body.iloc[:, -1].count():
        raise InputError(
            f"{cells.name}, row {body.iloc[:, -1].dropna().index[0]}: there are more values than names. "
            'Name each column, and put quotation marks around a value like "51.5,-0.1".'
        )
    names = pd.Index([" ".join(text.split()) or f"column {n}" for n, text in enumerate(header, start=1)])
    if names.has_duplicates:
        raise InputError(f"{cells.name}: two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    table = Table(cells.name, body.set_axis(names, axis=1), separator=cells.separator, decimal=decimal)
    return table if len(body) else None


def _is_known(name: str) -> bool:
    return _level(name) is not None or _role(name) is not None or bool(re.search(_RATING, words(name)))


def _level(name: str) -> int | None:
    fits = (re.fullmatch(f"(?:{level}){_IDENTITY}", words(name)) for level in _LEVELS)
    return next((rank for rank, found in enumerate(fits) if found), None)


def _role(name: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words(name))), None)


def keys_in(table: Table, column: str) -> pd.Series:
    """What tells the column's names apart, or null."""
    keys = table.frame[column].map(name_key, na_action="ignore").astype("str")
    return keys.mask(keys.str.fullmatch(f"{MISSING}|"))


def find_columns(table: Table, known: Collection[str]) -> FleetColumns:
    """`known` are the keys of the series that have data."""
    roles: dict[str, str] = {}
    for name in table.columns:
        if (role := _role(name)) and roles.setdefault(role, name) != name:
            raise table.error(f"both {roles[role]!r} and {name!r} could give the {role}. Keep one of them.")
    keys = {name: keys_in(table, name) for name in table.columns if name not in roles.values()}
    matched = {name: len(set(one.dropna()).intersection(known)) for name, one in keys.items()}
    # Of `feeder id` and `feeder name`, the one that the data uses.
    by_rank = {_level(name): name for name in sorted(keys, key=lambda name: -matched[name])[::-1]}
    ranks = {name: rank for rank, name in by_rank.items() if rank is not None}
    if matched and max(matched.values()) > max((matched[name] for name in ranks), default=0):
        ranks[max(matched, key=matched.__getitem__)] = 0
    if any(matched[name] for name in ranks):
        ranks = {name: rank for name, rank in ranks.items() if rank or matched[name]}
    if not ranks:
        raise table.error(
            f"no column names the series. Call one `series`. There are: {listed(table.columns)}."
        )

    def compare(one: str, other: str) -> int:
        pairs = pd.concat([keys[one], keys[other]], axis=1).dropna().drop_duplicates()
        is_within, holds = (pairs[name].is_unique for name in (one, other))
        return holds - is_within or ranks[one] - ranks[other]

    levels = sorted(ranks, key=cmp_to_key(compare))
    ratings = [one for name in keys if name not in ranks and (one := _rating_column(name, levels))]
    return FleetColumns(levels, ratings, roles)


def _rating_column(name: str, levels: list[str]) -> RatingColumn | None:
    """None also for an emergency rating or a peak, which must not pass for the rating."""
    said = words(re.sub(r"(?i)[kmg]va\b", lambda unit: unit[0].lower(), name)).split()
    season = next((word for word in said if re.fullmatch(_SEASONS, word)), None)
    unit = next(filter(None, map(known_unit, said)), None)
    rest = " ".join(
        w for w in said if w != season and not known_unit(w) and not re.fullmatch(_PLAIN_RATING, w)
    )
    level = next((one for one in levels if rest and _level(one) == _level(rest) is not None), None)
    is_rating = any(re.fullmatch(_RATING, word) for word in said) or (unit and unit.kind == "apparent")
    is_rating = is_rating or bool(season and not rest)
    return RatingColumn(name, season, unit, level) if is_rating and (level or not rest) else None


Place = tuple[float, float]
_Value = TypeVar("_Value")
_Key = TypeVar("_Key")

#: A tenth of a degree is 11 km at most, as fine as the reanalysis. It also tells the service no address.
_PLACE_DIGITS = 1
#: Cells that say that there is no value; that a formula failed; and that a value exists, but is not known.
_NONE, _ERROR = r"[-–—]+|none", r"#[a-z/0_]+[!?]?|err:\d+"
_UNKNOWN = rf"{_ERROR}|{MISSING}|tb[acd]|unknown"


@dataclass(frozen=True)
class Sites:
    """By series: where to fetch its weather, and its weather station."""

    places: dict[str, Place]
    stations: dict[str, str]


def read_fleet(table: Table, series: Sequence[str], fetches: bool, notes: list[str]) -> tuple[Fleet, Sites]:
    """`fetches`: whether the user has asked for the weather of the table's places."""
    rows = _Rows(table, series)
    parents, roles = rows.parents(), rows.columns.roles
    has_places = "location" in roles or "latitude" in roles or "longitude" in roles
    places = _inherited(rows.places(), parents, series) if fetches and has_places else {}
    stations = _inherited(rows.stations(), parents, series)
    if fetches and not places:
        raise table.error("--location fleet needs the series' places. Add columns of latitude and longitude.")
    fleet = Fleet(parents, rows.ratings(), rows.unknowns())
    notes += rows.describe(parents)
    if fleet.unknowns:
        cells = listed([f"{name} ({what})" for name, what in fleet.unknowns.items()], 8)
        notes.append(f"Cells of {table.name} that hold no value were taken as blank: {cells}.")
    if has_places and not fetches:
        notes.append(
            f"The places in {table.name} were not used. --location fleet sends them to Open-Meteo, to fetch "
            "the weather of each."
        )
    if fetches and (nowhere := [name for name in series if name not in places]):
        notes.append(f"No weather was fetched for series without a place: {listed(nowhere, 5)}.")
    return fleet, Sites(places, stations)


def _inherited(own: dict[str, _Value], parents: dict[str, str], series: Sequence[str]) -> dict[str, _Value]:
    found = {}
    for name in series:
        above = name
        while above not in own and above in parents:
            above = parents[above]
        if above in own:
            found[name] = own[above]
    return found


class _Rows:
    def __init__(self, table: Table, series: Sequence[str]) -> None:
        self._table, self._series = table, series
        self._spellings = {name_key(name): name for name in series}
        self._spellings = {name_key(stem(name)): name for name in series} | self._spellings
        self.columns = find_columns(table, self._spellings)
        names = [*self.columns.levels, *filter(None, [self.columns.roles.get("parent")])]
        self._names = {column: self._names_in(column) for column in names}
        #: What each row is about: its lowest name.
        self._subjects = [
            next(filter(None, row), None)
            for row in zip(*map(self._names.get, self.columns.levels), strict=True)
        ]

    def _names_in(self, column: str) -> list[str | None]:
        texts, keys = self._table.frame[column], keys_in(self._table, column)
        return [
            None if pd.isna(key) else self._spellings.setdefault(key, " ".join(text.split()))
            for key, text in zip(keys, texts, strict=True)
        ]

    def _cells(self, role: str) -> pd.Series:
        frame = self._table.frame
        cells = (
            frame[self.columns.roles[role]]
            if role in self.columns.roles
            else pd.Series(None, frame.index, "str")
        )
        return cells.mask(cells.str.fullmatch(MISSING, case=False))

    def _set(self, found: dict[_Key, _Value], key: _Key, value: _Value, position: int, what: str) -> None:
        if found.setdefault(key, value) != value:
            raise self._table.error_at(position, f"{what}: {found[key]!r} and {value!r}. Give it one.")

    def _subject(self, position: int, level: str | None = None) -> str:
        name = self._names[level][position] if level else self._subjects[position]
        if name is None:
            column = level or self.columns.levels[0]
            raise self._table.error_at(position, f"{column!r} is blank. Name what the row is about.")
        return name

    def parents(self) -> dict[str, str]:
        parents: dict[str, str] = {}
        for position, row in enumerate(zip(*self._names.values(), strict=True)):
            if names := list(filter(None, row)):
                self._subject(position)
            for child, parent in pairwise(names):
                if child == parent:
                    raise self._table.error_at(
                        position,
                        f"{child!r} is its own parent. Leave the parent blank, or rename one of them.",
                    )
                self._set(parents, child, parent, position, f"{child!r} has two parents")
        rooted: set[str] = set()
        for name in parents:
            path: dict[str, None] = {}
            while name in parents and name not in rooted:
                if name in path:
                    circle = [*list(path)[list(path).index(name) :], name]
                    raise self._table.error(
                        f"its parents go in a circle: {listed(circle)}. Mend one of them."
                    )
                path[name], name = None, parents[name]
            rooted.update(path)
        return parents

    def ratings(self) -> dict[str, tuple[str, ...]]:
        found: dict[tuple[str, str | None], str] = {}
        for column in self.columns.ratings:
            for position, season, text in self._ratings_in(column):
                name = self._subject(position, column.level)
                what = f"{name!r} has two {f'{season} ' if season else ''}ratings"
                self._set(found, (name, season), text, position, what)
        ratings: dict[str, tuple[str, ...]] = {}
        for (name, season), text in found.items():
            ratings[name] = (*ratings.get(name, ()), f"{season}={text}" if season else text)
        return ratings

    def unknowns(self) -> dict[str, str]:
        """By name, the ratings and parents that the table fails to give, each as a phrase."""
        ratings = [(one.name, one.level, _UNKNOWN) for one in self.columns.ratings]
        found: dict[str, list[str]] = {}
        for column, level, pattern in (*ratings, *((name, None, _ERROR) for name in list(self._names)[1:])):
            cells = self._table.frame[column].fillna("").astype("str")
            is_unknown = cells.str.fullmatch(pattern, case=False) & ~cells.str.fullmatch(_NONE, case=False)
            for position in np.flatnonzero(is_unknown):
                if name := self._names[level][position] if level else self._subjects[position]:
                    found.setdefault(name, []).append(f"{column!r} is {cells.iloc[position]}")
        return {name: " and ".join(dict.fromkeys(phrases)) for name, phrases in found.items()}

    def _ratings_in(self, column: RatingColumn) -> Iterator[tuple[int, str | None, str]]:
        table = self._table
        cells = table.frame[column.name].reset_index(drop=True).dropna().astype("str")
        cells = cells[~cells.str.fullmatch(f"{_NONE}|{_UNKNOWN}", case=False)]
        if cells.empty:
            return
        cells = cells.str.normalize("NFKC").str.split(";").explode().astype("str").str.strip()
        parts = cells.str.extract(r"^(?:(\w+) ?= ?)?([.,]?\d[\d.,'’\s]*?(?:[eE][-+]?\d\d?)?)\s*([^\W\d]*)$")
        frame = pd.DataFrame({column.name: parts[1].array}, table.frame.index[cells.index])
        amounts, units = numbers(replace(table, frame=frame), column.name, []), self._cells("unit").fillna("")
        rows = zip(cells.index, cells, parts[0].fillna(""), amounts, parts[2].fillna(""), strict=True)
        for position, text, season, amount, written in rows:
            written = written or ("" if column.unit else units.iloc[position])
            unit = known_unit(written) if written else column.unit
            if not amount > 0 or (written and not unit):
                raise table.error_at(
                    position,
                    f"cannot read {text[:40]!r} in {column.name!r} as a rating. Give a number above zero, "
                    "like 20, 20MVA or 400A, or leave it blank.",
                )
            number = np.format_float_positional(amount, trim="-")
            yield position, season.lower() or column.season, f"{number}{unit.symbol if unit else ''}"

    def places(self) -> dict[str, Place]:
        places: dict[str, Place] = {}
        apart = (self._cells(role).fillna("").str.replace(",", ".") for role in ("latitude", "longitude"))
        texts = (next(apart) + " " + next(apart)).str.strip()
        if "latitude" not in self.columns.roles:
            texts = self._cells("location").fillna("").str.strip("()[] ")
        for position, text in enumerate(texts):
            if not text:
                continue
            found = re.fullmatch(r"([-+]?[\d.]*\d)°?[,;\s]+([-+]?[\d.]*\d)°?", text.replace("−", "-"))
            latitude, longitude = pd.to_numeric(
                found.groups() if found else ("", ""), errors="coerce"
            ).tolist()
            # An asset register writes 0, 0 for a place that it does not know.
            if latitude == longitude == 0:
                continue
            if not (abs(latitude) <= 90 and abs(longitude) <= 180):
                raise self._table.error_at(
                    position,
                    f"{text[:40]!r} is not a place. Give its latitude and then its longitude in degrees, "
                    "negative for south and west, such as 42.36,-71.06.",
                )
            name = self._subject(position)
            place = round(latitude, _PLACE_DIGITS) + 0.0, round(longitude, _PLACE_DIGITS) + 0.0
            self._set(places, name, place, position, f"{name!r} has two places")
        return places

    def stations(self) -> dict[str, str]:
        stations: dict[str, str] = {}
        for position, text in enumerate(self._cells("station").fillna("")):
            if text:
                name = self._subject(position)
                self._set(stations, name, text, position, f"{name!r} has two weather stations")
        return stations

    def describe(self, parents: dict[str, str]) -> Iterator[str]:
        table, columns = self._table, self.columns
        named = dict.fromkeys(name for names in self._names.values() for name in names if name)
        unlisted = [name for name in self._series if name not in named]
        if len(unlisted) == len(self._series):
            raise table.error(
                f"it names none of the series. It has {listed([*named], 3)}, and the data has "
                f"{listed(self._series, 3)}. Use the same names in both."
            )
        ratings = [repr(one.name) for one in columns.ratings]
        yield (
            f"The fleet is read from {table.name}: {' within '.join(map(repr, self._names))}"
            + (f", and ratings from {listed(ratings)}." if ratings else ".")
        )
        if unused := [name for name in table.columns if name not in columns.used]:
            yield f"Columns of {table.name} that were not used: {listed(unused)}."
        has_data = {*self._series, *parents.values()}
        if missing := [name for name in named if name not in has_data]:
            yield f"Listed in {table.name}, but without readings: {listed(missing, 5)}."
        if unlisted:
            yield f"Not in {table.name}, so without a parent or a rating from it: {listed(unlisted, 5)}."
