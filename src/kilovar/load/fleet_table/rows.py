"""Reads a fleet table's rows, by the names that the series have in the data."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from kilovar.io.cells import MISSING
from kilovar.io.numbers import numbers
from kilovar.io.table import Table, listed
from kilovar.load.fleet_table.columns import RatingColumn, find_columns, keys_in
from kilovar.load.reading.names import stem
from kilovar.load.reading.series_columns import name_key
from kilovar.load.series import Fleet
from kilovar.load.units import known_unit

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
