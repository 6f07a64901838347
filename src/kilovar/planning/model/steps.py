"""Finds and measures sudden, lasting steps in a daily series. A step is the row of its first day."""

from functools import cached_property

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers, mean_of_present
from kilovar.planning.model.past import YEAR

#: A step must show over each of these numbers of days, so that it is both sudden and lasting.
WINDOWS = np.array([7, 28, 91])
#: How many times the usual change it must be, on average over the windows: with other evidence, and alone.
CLEAR, VERY_CLEAR = 2.5, 3.6
#: Steps lie at least this many days apart.
_APART = 14
#: A year's growth, in logarithms.
_FAST = 0.15


class Changes:
    """Windows by days: the median of the days from each on, less that of the days before it."""

    def __init__(self, daily: Floats) -> None:
        self._daily, series, changes = daily, pd.Series(daily), []
        for window in WINDOWS:
            least = min(window // 2, 14) + 1
            before = series.rolling(window, min_periods=least).median().shift(1)
            changes.append(series[::-1].rolling(window, min_periods=least).median()[::-1] - before)
        table = pd.concat(changes, axis=1)
        table -= table.median()  # what growth makes
        self.sizes: Floats = table.fillna(0).to_numpy().T
        #: Of the usual change over each window.
        self.spreads: Floats = table.abs().quantile(0.68).fillna(np.inf).to_numpy() + 1e-3

    def spread_at(self, step: int, steps: list[int]) -> float:
        """Of the measure of this step, which may have few days on one side."""
        days = max(min(map(len, _sides(self._daily, step, steps))), 1)
        return float(
            np.interp(days, WINDOWS, np.minimum.accumulate(self.spreads)) * max(WINDOWS[0] / days, 1) ** 0.5
        )

    def recurs(self, changes: Floats | float) -> Flags:
        """Whether a like change comes a year before or after each day, as where a mill runs for a season."""
        signs = np.sign(self.sizes[-1])
        near = pd.Series(signs * (signs * self.sizes[1:]).min(axis=0).clip(0)).rolling(
            2 * WINDOWS[1], center=True, min_periods=1
        )
        rises, falls = (_other_years(one, 1) for one in (near.max(), near.min()))
        return np.any(np.where(changes > 0, rises > 0.6 * changes, falls < 0.6 * changes), axis=0)

    @cached_property
    def _seasonal_spreads(self) -> Floats:
        """Windows by days. They are wider in seasons that are unsteady in other years too."""
        spreads = self.spreads[:, None]
        squares = pd.DataFrame(np.minimum(np.abs(self.sizes) / spreads, VERY_CLEAR).T ** 2)
        local = squares.rolling(WINDOWS[2], center=True, min_periods=1).mean()
        return spreads * np.sqrt(np.fmax(mean_of_present(_other_years(local, 2), axis=0).T, 1))

    def clarity(self, step: int, changes: Floats) -> float:
        """How many times the usual these changes are on that row, on average over the windows."""
        spreads = self._seasonal_spreads[:, step]
        # Near either end of the history, the longer windows are cut short.
        cut = np.interp(np.minimum(WINDOWS, min(step, len(self._daily) - step)), WINDOWS, spreads)
        return abs(float(np.mean(changes / np.maximum(cut, spreads))))

    def clearest(self, least: float, others: list[int], clear: float = VERY_CLEAR) -> int | None:
        """The clearest step of at least this size, away from the others, with a month on either side."""
        sizes, spreads = self.sizes * np.sign(self.sizes[-1]), self._seasonal_spreads
        clarity = (sizes / spreads).mean(axis=0)
        is_step = (clarity > clear) & (sizes[1:] > least).all(axis=0)
        is_step &= ~self.recurs(np.sign(self.sizes[-1]) * sizes[1:].min(axis=0))
        # Growth shows the more, and a storm the less, the longer the window.
        is_step &= (sizes + spreads / 2).min(axis=0) > 0.6 * (sizes - spreads / 2).max(axis=0)
        for step in others:
            is_step[max(step - _APART, 0) : step + _APART] = False
        is_step[: WINDOWS[1]] = is_step[-WINDOWS[1] :] = False
        if not is_step.any():
            return None
        near = int(np.where(is_step, clarity, 0).argmax())
        return _sharpest(self._daily, np.arange(near - _APART, near + _APART))

    def latest(self, least: float, others: list[int]) -> int | None:
        """A step in the last month, which all of the days since have kept."""
        count = len(self._daily)
        step = _sharpest(self._daily, np.arange(max([count - WINDOWS[1] - _APART, *others]), count))
        if step is None or step < max([count - WINDOWS[1], *(one + _APART for one in others)]):
            return None
        before, after = _sides(self._daily, step, others)
        changes = after - np.median(before[: WINDOWS[0]])
        change, widening = float(np.median(changes)), self._seasonal_spreads[0, step] / self.spreads[0]
        is_clear = abs(change) > max(least, 2 * CLEAR * widening * self.spread_at(step, others))
        is_kept = len(after) > 1 and np.quantile(changes / (change or np.inf), 0.1) > 0.5
        return step if is_clear and is_kept and not self.recurs(change)[step] else None


def _other_years(daily: pd.Series | pd.DataFrame, most: int) -> Floats:
    return np.array([daily.shift(round(years * YEAR)) for years in range(-most, most + 1) if years])


def _sides(daily: Floats, step: int, steps: list[int]) -> list[Floats]:
    """The days before and after it, nearest first, without gaps and up to the neighbouring steps."""
    first = max((one for one in steps if one < step), default=0)
    end = min((one for one in steps if one > step), default=len(daily))
    return [days[~np.isnan(days)] for days in (daily[first:step][::-1], daily[step:end])]


def changes_at(daily: Floats, step: int, steps: list[int]) -> Floats:
    """For each window, beyond what growth makes."""
    before, after = _sides(daily, step, steps)
    if not len(before) or not len(after):
        return np.zeros(len(WINDOWS))
    yearly = daily[round(YEAR) :] - daily[: -round(YEAR)]
    eras = np.searchsorted(steps, np.arange(len(daily)), "right")
    yearly[eras[round(YEAR) :] != eras[: len(yearly)]] = np.nan
    growth = np.nanmedian(yearly) / YEAR if np.count_nonzero(~np.isnan(yearly)) > 90 else 0
    # Fast growth is too unsteady to be allowed for over a whole season.
    windows = WINDOWS if abs(growth) * YEAR < _FAST else np.minimum(WINDOWS, WINDOWS[1])
    return np.array(
        [
            np.median(after[:window])
            - np.median(before[:window])
            - growth * (len(after[:window]) + len(before[:window])) / 2
            for window in windows
        ]
    )


def levelled(daily: Floats, steps: list[int]) -> Floats:
    """With the steps taken out."""
    level = daily.copy()
    for step in steps:
        level[:step] += changes_at(daily, step, steps)[-1]
    return level


def _sharpest(daily: Floats, rows: Integers) -> int | None:
    """Medians change over several days. This is the row that best splits these in two."""
    rows = rows[~np.isnan(daily[rows])]
    if len(rows) < 2:
        return None
    sums, before = np.cumsum(daily[rows] - daily[rows].mean())[:-1], np.arange(1, len(rows))
    return int(rows[np.argmax(sums**2 / (before * (len(rows) - before))) + 1])
