"""Lasting steps in the load, judged with hindsight. They are moved load, and not growth.

The audit must decide within two days, so it may take a hurricane for a transfer and miss a small one. Here
each step has up to a season on either side. Sizes are differences of logarithms.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.planning.model.daily import DailySizes
from kilovar.planning.model.past import YEAR, Past

_LEAST_STEP = 0.05
#: A step must show over each of these numbers of days, so that it is both sudden and lasting.
_WINDOWS = np.array([7, 28, 91])
#: How many times the usual change it must be: if the audit saw it too, and if not.
_CLEAR, _VERY_CLEAR = 2.5, 4.5
_MOST_STEPS = 24


@dataclass(frozen=True)
class Transfer:
    #: The first day of the new size, and what earlier load is multiplied by.
    day: int
    factor: float
    #: False where too few days have passed to tell it from a storm or a closure.
    is_settled: bool = True


@dataclass(frozen=True)
class Levels:
    #: Each day's size, in normal weather and on a normal day, with transfers taken out.
    daily: Floats
    transfers: list[Transfer]
    #: The days of each step, and those between two close ones.
    left_out: Flags
    #: The load as it would have been on today's network, without those days.
    load: Floats


def find_levels(past: Past) -> Levels:
    sizes = DailySizes(past)
    known = past.timeline.audit
    rows = [
        int(past.timeline.reading_positions[one.first]) // past.slots - past.first for one in known.transfers
    ]
    # Load that moves and soon moves again was abnormal in between.
    spells: list[list[int]] = []
    for row in sorted(row for row in rows if 0 < row < len(past.load) - 1):
        if spells and row - spells[-1][1] < _WINDOWS[1]:
            spells[-1][1] = row
        else:
            spells.append([row, row])
    for first, last in spells:
        sizes.leave_out(first, last + 1)
    steps = [last for _, last in spells]
    daily = sizes.normalised(steps)
    steps = [step for step in steps if _holds(daily, step, steps)]
    daily = sizes.normalised(steps)
    while len(steps) < _MOST_STEPS and (step := _clearest(_level(daily, steps), steps)):
        steps = sorted([*steps, step])
        sizes.leave_out(step - 1, step + 1)
        daily = sizes.normalised(steps)
    if (lasting := _without_seasons(daily, steps)) != steps:
        steps, daily = lasting, sizes.normalised(lasting)

    load, transfers = np.where(sizes.left_out[:, None], np.nan, past.load), []
    for step in steps:
        factor = float(np.exp(_changes_at(daily, step, steps)[-1]))
        load[:step] *= factor
        transfers.append(Transfer(past.first + step, factor, len(load) - step >= _WINDOWS[1]))
    return Levels(_level(daily, steps), transfers, sizes.left_out, load)


def _changes(daily: Floats) -> Floats:
    """Windows by days: the median of the days from each on, less that of the days before it."""
    series, changes = pd.Series(daily), []
    for window in _WINDOWS:
        least = min(window // 2, 14) + 1
        before = series.rolling(window, min_periods=least).median().shift(1)
        changes.append(series[::-1].rolling(window, min_periods=least).median()[::-1] - before)
    return np.array(changes)


def _usual_changes(changes: Floats) -> tuple[Floats, Floats]:
    """For each window, the change that growth makes, and the spread around that."""
    growth = np.nanmedian(changes, axis=1, keepdims=True)
    return growth, np.nanquantile(np.abs(changes - growth), 0.68, axis=1, keepdims=True) + 1e-3


def _changes_at(daily: Floats, step: int, steps: list[int]) -> Floats:
    """For each window, which stops short of the neighbouring steps, and skips gaps."""
    first = max((one for one in steps if one < step), default=0)
    end = min((one for one in steps if one > step), default=len(daily))
    before, after = (days[~np.isnan(days)] for days in (daily[first:step][::-1], daily[step:end]))
    if not len(before) or not len(after):
        return np.zeros(len(_WINDOWS))
    yearly = daily[round(YEAR) :] - daily[: -round(YEAR)]
    eras = np.searchsorted(steps, np.arange(len(daily)), "right")
    yearly[eras[round(YEAR) :] != eras[: len(yearly)]] = np.nan
    growth = np.nanmedian(yearly) / YEAR if np.count_nonzero(~np.isnan(yearly)) > 90 else 0
    return np.array(
        [
            np.median(after[:window])
            - np.median(before[:window])
            - growth * (len(after[:window]) + len(before[:window])) / 2
            for window in _WINDOWS
        ]
    )


def _level(daily: Floats, steps: list[int]) -> Floats:
    level = daily.copy()
    for step in steps:
        level[:step] += _changes_at(daily, step, steps)[-1]
    return level


def _recurs(changes: Floats) -> Flags:
    """Whether a like change comes a year earlier or later, as where pumps or a mill run for a season."""
    near = pd.Series(changes).rolling(2 * _WINDOWS[1], center=True, min_periods=1)
    rises, falls = (
        np.array([one.shift(years * round(YEAR)) for years in (-1, 1)]) for one in (near.max(), near.min())
    )
    before, after = np.where(changes > 0, rises > 0.6 * changes, falls < 0.6 * changes)
    return before | after


def _without_seasons(daily: Floats, steps: list[int]) -> list[int]:
    """Load that comes and goes again, on dates that no other year shows, may well do so each year."""
    kept, sizes = list(steps), {step: _changes_at(daily, step, steps)[-1] for step in steps}
    for first, second in pairwise(steps):
        is_unique = second < YEAR + _WINDOWS[1] and first > len(daily) - YEAR - _WINDOWS[1]
        if is_unique and first in kept and -2 < sizes[first] / (sizes[second] or np.nan) < -0.5:
            kept = [step for step in kept if step not in (first, second)]
    return kept


def _holds(daily: Floats, step: int, steps: list[int]) -> bool:
    changes = _changes_at(daily, step, steps)
    if _recurs(_changes(daily)[1])[step]:
        return False
    spread = _usual_changes(_changes(_level(daily, steps)))[1][:, 0]
    alike = (changes[1:] * np.sign(changes[-1]) > np.maximum(_CLEAR * spread[1:], _LEAST_STEP)).all()
    return bool(alike and abs(changes[-1]) > 0.5 * abs(changes[0]))


def _clearest(level: Floats, steps: list[int]) -> int | None:
    changes = _changes(level)
    growth, spread = _usual_changes(changes)
    sizes = np.nan_to_num((changes - growth) * np.sign(changes[-1]))
    clear = (sizes[1:] > np.maximum(_VERY_CLEAR * spread[1:], _LEAST_STEP)).all(axis=0)
    clear &= (sizes.min(axis=0) > 0.6 * sizes.max(axis=0)) & (sizes[0] > _CLEAR * spread[0])
    clear &= ~_recurs(changes[1])
    for step in steps:
        clear[max(step - 14, 0) : step + 14] = False
    clear[-_WINDOWS[1] :] = False
    if not clear.any():
        return None
    return _sharpest(level, int(np.where(clear, sizes.sum(axis=0), 0).argmax()))


def _sharpest(level: Floats, near: int) -> int:
    """Medians change over several days. This is the day that best splits those around it in two."""
    rows: Integers = np.arange(max(near - 14, 0), min(near + 14, len(level)))
    rows = rows[~np.isnan(level[rows])]
    if len(rows) < 2:
        return near
    sums = np.cumsum(level[rows] - level[rows].mean())[:-1]
    return int(rows[np.abs(sums).argmax() + 1])
