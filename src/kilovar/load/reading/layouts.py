"""Turns tables whose hours or days run across the columns into tables with a reading a row."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kilovar.io.cells import CLOCK, COMPACT_DATE, DATE, DAY, NUMBER, TEXT, kinds_of
from kilovar.io.durations import PERIODS_A_DAY
from kilovar.io.headers import is_unnamed
from kilovar.io.table import Table, listed, words
from kilovar.load.reading.time_columns import END, HOUR_WORDS, PERIOD, START, clock_columns, has_times
from kilovar.load.units import known_unit

_CLOCK = r"(?:\d{1,2}[:.h]\d\d(?::\d\d)?(?: ?[ap]m)?|\d{1,2} ?[ap]m)"
_LABEL = re.compile(
    rf"(.*?)({_CLOCK}(?: ?(?:[-–]|to) ?{_CLOCK})?|\d{{1,4}}(?: ?[-–] ?\d{{1,4}})?)"
    r"( ?(?:[abx*]|\(?dst\)?)(?!\w))?(\D*?)(?: #\d)?",
    re.IGNORECASE,
)
#: What may stand beside the number of a period. With any other word, such as `feeder`, it numbers a series.
_LABEL_WORDS = (
    rf"{HOUR_WORDS}|{PERIOD}|{START}|{END}|h|p|t|q|qh|v|int|time|uhr|時|时|시"
    r"|values?|reading|load|demand|usage|data"
)


def one_reading_a_row(table: Table, value_name: str, notes: list[str]) -> Table:
    """The table as it is, or with the readings of its columns of hours or days in a column `value_name`."""
    names = pd.DataFrame(table.columns)
    days = [name for name, kind in zip(table.columns, kinds_of(names)[:, 0], strict=True) if kind == DAY]
    dated = [name for name, kind in table.kinds.items() if kind == DAY]
    if len(days) > 1 and not dated:
        notes.append(f"Each of the columns {listed(days, 2)} is read as a time of its own.")
        return _stack(table, {value_name: {name: name for name in days}}, "date", by_column=True)
    if any(has_times(table, name) for name in dated):
        return table
    if groups := _period_groups(table):
        first = next(iter(groups.values()))
        labels = list(first)
        notes.append(f"Each row is read as a day, from column {labels[0]!r} to {labels[-1]!r}.")
        caption = " ".join([*groups, table.groups.get(labels[0], "")])
        marks = [word for word in words(caption).split() if re.fullmatch(f"{START}|{END}", word)]
        named = {value_name: first} if len(groups) == 1 else groups
        stacked = _stack(table, named, " ".join(["time of day", *marks[:1]]), by_column=False)
        return replace(stacked, groups={**stacked.groups, value_name: caption})
    return table if dated else _with_date_of_title(table, notes)


def _period_groups(table: Table) -> dict[str, dict[str, str]]:
    """For each run of columns that covers a day: what their names share, and each one's time."""
    groups: dict[str, dict[str, str]] = {}
    for name in table.columns:
        # Of a period's number above its time, the time says more.
        found = _LABEL.fullmatch(re.sub(rf"^\d+ (?={CLOCK})", "", name))
        if found and table.kinds[name] != TEXT and not is_unnamed(name):
            groups.setdefault(words(f"{found[1]} {found[4]}"), {})[name] = found[2] + (found[3] or "")
    groups = {
        shared: labels for shared, labels in groups.items() if _covers_a_day(shared, [*labels.values()])
    }
    if not groups and all(map(is_unnamed, table.columns)):
        numbers = [name for name in table.columns if table.kinds[name] == NUMBER]
        dates = [table.kinds[name] == DAY for name in table.columns]
        if any(dates) and len(numbers) in PERIODS_A_DAY and not clock_columns(table, table.columns):
            return {"": {name: str(count) for count, name in enumerate(numbers, start=1)}}
    return groups


def _covers_a_day(shared: str, labels: Sequence[str]) -> bool:
    if not any(periods - 1 <= len(labels) <= periods + periods // 12 for periods in PERIODS_A_DAY):
        return False
    if all(re.search(r":|[ap]m", label, re.IGNORECASE) for label in labels):
        return True
    firsts = sorted({int(re.findall(r"\d+", label)[0]) for label in labels})
    counts_a_day = firsts[0] <= 1 and firsts[-1] <= len(labels) + 1
    spans_a_day = firsts[0] <= 100 and 2300 <= firsts[-1] <= 2400
    about_time = all(re.fullmatch(_LABEL_WORDS, word) or known_unit(word) for word in shared.split())
    return (counts_a_day or spans_a_day) and about_time


def _stack(table: Table, groups: dict[str, dict[str, str]], label_name: str, *, by_column: bool) -> Table:
    """`groups` gives each new column's old columns, with their labels."""
    labels = list(next(iter(groups.values())).values())
    if any(len(group) != len(labels) for group in groups.values()):
        raise table.error(f"its sets of columns ({listed([*groups])}) cover different times. Keep one set.")
    count = len(table.frame)
    order = np.arange(count * len(labels))
    if not by_column:
        order = order.reshape(len(labels), count).T.ravel()
    old = {name for group in groups.values() for name in group}
    kept = [
        name for name in table.columns if name not in old and name.casefold() not in (*groups, label_name)
    ]
    frame = table.frame[kept].iloc[order % count]
    frame[label_name] = pd.Categorical(labels)[order // count]
    units, captions = dict(table.units), dict(table.groups)
    for name, group in groups.items():
        frame[name] = pd.concat([table.frame[column] for column in group]).array.take(order)
        first = next(iter(group))
        units[name], captions[name] = table.units.get(first, ""), table.groups.get(first, "")
    return replace(table, frame=frame, units=units, groups=captions, stacked=frozenset([label_name, *groups]))


def _with_date_of_title(table: Table, notes: list[str]) -> Table:
    """A sheet or file for one day may give its date only once."""
    has_date = any(re.search(r"date|year|stamp", words(name)) for name in table.columns)
    if has_date or not clock_columns(table, table.columns):
        return table
    for where, text in (("title", table.title), ("name", table.sheet or ""), ("name", table.name)):
        dates = set(re.findall(rf"(?<!\d)(?:{DATE}|{COMPACT_DATE})(?!\d)", text, re.IGNORECASE))
        if len(dates) == 1:
            notes.append(f"A table without a column of dates is taken to be of the day in its {where}.")
            return replace(table, frame=table.frame.assign(date=dates.pop()))
    return table
