"""Finds a fleet table's header, and what each of its columns says."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cmp_to_key
from os import PathLike
from pathlib import Path

import pandas as pd

from kilovar.errors import InputError
from kilovar.io.cells import MISSING, Cells
from kilovar.io.table import Table, listed, words
from kilovar.io.tables import frame_table, read_cells
from kilovar.load.reading.series_columns import name_key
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
