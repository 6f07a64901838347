"""Decides whether stamps mark the start or the end of their intervals, and how long numbered periods are."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Integers
from kilovar.io.durations import DAY, HOUR, MINUTE, PERIODS_A_DAY, SECOND, are_multiples
from kilovar.io.table import Table
from kilovar.load.reading.names import says
from kilovar.load.reading.stamps import Stamps
from kilovar.load.reading.steps import usual_step
from kilovar.load.reading.time_columns import END, PERIOD, START, TimeColumns


@dataclass(frozen=True)
class Marking:
    is_end: bool
    #: What shows it, to follow "as"; or None where nothing does.
    evidence: str | None = None

    def describe(self) -> str:
        why = f", as {self.evidence}" if self.evidence else ""
        return (
            f"Each stamp is taken as the {'end' if self.is_end else 'start'} of its interval{why} (--stamps)."
        )


@dataclass(frozen=True)
class TimedTable:
    table: Table
    time: TimeColumns
    stamps: Stamps
    marking: Marking


def settle_marking(
    table: Table, columns: TimeColumns, stamps: Stamps, option: str | None
) -> tuple[Stamps, Marking]:
    """The stamps, with 24:00 in its other spellings moved to the next day, and what they mark."""
    name = columns.used[-1]
    caption = f"{name} {table.groups.get(name, '')}"
    said = "end" if says(caption, END) else None
    said = "start" if says(caption, START) else said
    if stamps.counts is not None:
        return _numbered(table, name, stamps, stamps.counts, option or said)
    if stamps.are_ranges:
        return stamps, Marking(False, "it opens a range")
    wall, evidence = _with_days_closed(stamps.wall)
    stamps = replace(stamps, wall=wall)
    if option:
        return stamps, Marking(option == "end", "you said")
    if said:
        return stamps, Marking(said == "end", f"the name {name!r} says")
    if stamps.has_24:
        evidence = "the days run to 24:00"
    elif re.search(r"(?i)(hour|interval|period)[ -]end(ing)?\b(?! ?:)", table.title):
        evidence = "the title says"
    # In Kilovar's own tables a `timestamp` is a start, and with offsets any hour may be the first.
    elif (
        not evidence
        and name.casefold() != "timestamp"
        and stamps.offsets is None
        and _fills_days_as_ends(wall)
    ):
        evidence = "they start a step after midnight"
    return stamps, Marking(evidence is not None, evidence)


def _with_days_closed(wall: Integers) -> tuple[Integers, str | None]:
    for short, size in ((SECOND, MINUTE), (MINUTE, 5 * MINUTE)):
        if (wall[:50] % size == size - short).all() and (wall % size == size - short).all() and len(wall) > 5:
            return wall + short, "they fall just short of round times"
    # The spellings below show as a time off the round ones, or as a step back within a day.
    back = np.flatnonzero(wall[1:] < wall[:-1])
    if are_multiples(wall, 5 * MINUTE) and not (wall[back] // DAY == wall[back + 1] // DAY).any():
        return wall, None
    days = wall // DAY
    clock = wall - days * DAY
    last_minute = clock >= DAY - MINUTE
    if last_minute.any() and clock.all() and not (clock[~last_minute] % (5 * MINUTE)).any():
        return np.where(last_minute, (days + 1) * DAY, wall), "the days run to 23:59"
    # Some write the end of a day as 00:00 of that same day.
    firsts = np.concatenate([[0], np.flatnonzero(np.diff(days)) + 1])
    lasts = np.append(firsts[1:], len(wall)) - 1
    firsts, lasts = firsts[lasts - firsts > 2], lasts[lasts - firsts > 2]
    for opening, closing, inward in ((firsts, lasts, -1), (lasts, firsts, 1)):
        shown = (clock[closing] == 0) & (clock[opening] > 0)
        if 2 * shown.sum() > len(shown):
            # Several series may share the closing stamp, so look for the last that differs.
            timed = np.flatnonzero(clock)
            before = timed[np.searchsorted(timed, closing[shown]) + min(inward, 0)]
            if np.mean((clock[before] > clock[opening[shown]]) & (clock[before] >= 18 * HOUR)) > 0.9:
                return np.where(clock == 0, wall + DAY, wall), "each day closes with 00:00 of the same date"
    return wall, None


def _fills_days_as_ends(wall: Integers) -> bool:
    first, last = int(wall.min()), int(wall.max())
    if min(np.count_nonzero(wall <= first + DAY), np.count_nonzero(wall >= last - DAY)) < 12:
        # A stray stamp must not hide where the whole days start and end.
        whole = np.flatnonzero(np.bincount((wall - first) // DAY) >= 20) * DAY + first
        if len(whole):
            wall = wall[(wall >= whole[0] - DAY) & (wall <= whole[-1] + 2 * DAY)]
            first, last = int(wall.min()), int(wall.max())
    # An export up to the present stops at any time, but whole days of starts stop a step before midnight.
    is_open = last - first >= 2 * DAY and (last + first % DAY) % DAY
    if (last % DAY and not is_open) or not 0 < first % DAY <= HOUR:
        return False
    return usual_step(np.unique(wall[wall <= first + DAY])) == first % DAY


def _numbered(
    table: Table, name: str, stamps: Stamps, counts: Integers, said: str | None
) -> tuple[Stamps, Marking]:
    first = min(int(counts.min()), 1)
    periods = _periods_a_day(table, name, stamps.wall, counts - first + 1)
    lengths = DAY // periods
    if (periods == 24).all() and said == ("start" if first else "end"):
        on_clock = replace(stamps, wall=stamps.wall + counts * HOUR, counts=None)
        return on_clock, Marking(said == "end", f"{name!r} is said to")
    evidence = f"{name!r} counts from {first}, and number {first} starts at midnight"
    return replace(stamps, counts=counts - first + 1, lengths=lengths), Marking(bool(first), evidence)


def _periods_a_day(table: Table, name: str, days: Integers, counts: Integers) -> Integers:
    """For each row. The count may change midway, but a day that is cut short does not change it."""
    codes, _ = pd.factorize(days, sort=True)
    highest = pd.Series(counts).groupby(codes).max().to_numpy()
    choices = np.array(PERIODS_A_DAY)
    periods = choices[np.searchsorted(choices + choices // 24, highest).clip(max=len(choices) - 1)]
    is_whole = np.abs(highest - periods) <= periods // 24
    if not is_whole.any():
        if highest.max() > 24 or says(name, PERIOD):
            raise table.error(
                f"{name!r} counts up to {highest.max()}, so the length of a period is not clear. "
                "Include a whole day, or give times of day."
            )
        return np.full(len(days), 24)
    is_shared = np.diff(periods, prepend=0) == 0
    is_sure = is_whole & (is_shared | np.append(is_shared[1:], False))
    if not is_sure.any():
        is_sure = is_whole & (periods == periods[is_whole].max())
    return pd.Series(periods).where(is_sure).ffill().bfill().to_numpy(dtype=np.int64)[codes]
