"""Learns from a load which holidays of its country's subdivisions it keeps.

Each such day in the past is evidence: its profile is that of a working day, or of a day off. The evidence
weighs the subdivisions, so that one day tells of the others, and then each of their holidays by itself.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.load.grid import DAY, in_micros, micros, wall_clock

#: The chance that a load keeps any one holiday of its own subdivision.
KEPT = 0.9
#: A day is judged beside those from eight weeks before it to a week after it.
_WINDOW = np.arange(-56, 8)
#: A day's evidence counts only this many days later. That is further than any forecast reaches past its last
#: reading, so every origin has the same calendar, and a backtest equals the live forecast.
_DELAY_DAYS = 91
#: The log of the odds that one day can give.
_MOST_EVIDENCE = 4.0
_PARTS_OF_DAY = 8


@dataclass(frozen=True, eq=False)
class DailyProfiles:
    #: The first row's day, from 1970.
    first: int
    #: Local days by parts of the day, with NaN where there is no reading.
    values: Floats

    @classmethod
    def of(cls, load: pd.Series) -> "DailyProfiles":
        wall, day = micros(wall_clock(pd.DatetimeIndex(load.index))), in_micros(DAY)
        first, readings = int(wall.min() // day), load.to_numpy(dtype=np.float64)
        cells, present = (wall - first * day) * _PARTS_OF_DAY // day, ~np.isnan(readings)
        size = (int(cells.max()) // _PARTS_OF_DAY + 1) * _PARTS_OF_DAY
        sums, counts = (np.bincount(cells[present], one, size) for one in (readings[present], None))
        values = (sums / np.where(counts, counts, np.nan)).reshape(-1, _PARTS_OF_DAY)
        # Readings of over three hours leave some parts empty on every day.
        return cls(first, values[:, np.unique(cells % _PARTS_OF_DAY)])

    def evidence(self, off: Flags, days: Integers) -> Floats:
        """The log of the odds that each of these days, from 1970, was a day off. `off` marks the known ones.

        A discriminant is fitted on the weeks around each. It discounts the ways in which working days differ
        among themselves, such as by weather, and gives no evidence where the load has no weekly pattern.
        """
        evidence, rows = np.zeros(len(days)), days - self.first
        departures = self._departures(off)
        is_whole = ~np.isnan(departures.sum(axis=1))
        judged = np.flatnonzero((rows >= 0) & (rows < len(off)))
        judged = judged[is_whole[rows[judged]] & ~off[rows[judged]]]
        around = rows[judged, None] + _WINDOW[_WINDOW != 0]
        counts = (around >= 0) & (around < len(off)) & is_whole.take(around, mode="clip")
        are_off = off.take(around, mode="clip")
        working, free = counts & ~are_off, counts & are_off
        windows = np.nan_to_num(departures).take(around, axis=0, mode="clip")
        contrast = (windows * free[..., None]).sum(axis=1) / np.maximum(free.sum(axis=1), 1)[:, None]
        noise = windows * working[..., None]
        covariance = noise.mT @ noise / np.maximum(working.sum(axis=1), 1)[:, None, None]
        # Few days and many parts would flatter the discriminant without this ridge.
        ridge = 0.1 * np.einsum("nii->n", covariance) / departures.shape[1] + 1e-4 * np.square(contrast).sum(
            1
        )
        covariance += (ridge + 1e-30)[:, None, None] * np.eye(departures.shape[1])
        weights = np.linalg.solve(covariance, contrast[..., None])[..., 0]
        separation = np.maximum((weights * contrast).sum(axis=1), 1e-9)
        # From 0 for a working day to 1 for a weekend.
        score, variance = (weights * departures[rows[judged]]).sum(axis=1) / separation, 1.5 / separation
        odds = _log_density(score - 0.9, variance + 0.25**2) - _log_density(score, variance + 0.15**2)
        enough = (working.sum(axis=1) >= 12) & (free.sum(axis=1) >= 4)
        evidence[judged] = enough * odds.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
        return evidence

    def _departures(self, off: Flags) -> Floats:
        """From the mean of the other working days within four days."""
        counts = ~off & ~np.isnan(self.values).any(axis=1)
        table = np.pad(
            np.column_stack([np.nan_to_num(self.values), counts]) * counts[:, None], ((4, 4), (0, 0))
        )
        sums = np.sum([table[shift : shift + len(off)] for shift in range(9) if shift != 4], axis=0)
        return self.values - sums[:, :-1] / np.where(sums[:, -1:], sums[:, -1:], np.nan)


def _log_density(miss: Floats, variance: Floats) -> Floats:
    """Of Student's t with six degrees of freedom, less a constant."""
    return -3.5 * np.log1p(miss**2 / variance / 6) - np.log(variance) / 2


def chances(holidays: pd.DataFrame, evidence: Floats, subdivisions: int) -> pd.Series:
    """By day, the chance that the load keeps it, from the evidence of days well before it.

    `holidays` has a row for each `day` of each `subdivision`, both as numbers, with its `name`.
    `evidence` has a value for each row.
    """
    days, day_of = np.unique(holidays["day"].to_numpy(), return_inverse=True)
    places = holidays["subdivision"].to_numpy()
    kinds, kind_of = np.unique(pd.factorize(holidays["name"])[0] * subdivisions + places, return_inverse=True)
    # Days by the holidays of each subdivision: the log of the odds that its earlier returns give.
    totals = np.zeros((len(days) + 1, len(kinds)))
    np.add.at(totals, (np.searchsorted(days, days[day_of] + _DELAY_DAYS), kind_of), evidence)
    if_kept = KEPT * np.exp(totals[:-1].cumsum(axis=0).clip(-30, 30))
    fits = np.log(if_kept + 1 - KEPT) @ (kinds[:, None] % subdivisions == np.arange(subdivisions))
    weights = np.exp(fits - fits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    kept = if_kept[day_of, kind_of] / (if_kept[day_of, kind_of] + 1 - KEPT)
    return pd.Series(np.bincount(day_of, weights[day_of, places] * kept), days)
