"""Brings load of today's size to that of another time, and measures the size of each past month."""

from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, Integers, mean_of_present
from kilovar.planning.model.past import YEAR, Past
from kilovar.planning.model.trend import Evidence

_LEAST_DAYS_A_MONTH = 10


@dataclass(frozen=True)
class Size:
    """Of the load today: its mean, its mean distance from zero, and a usual year's highest readings."""

    mean: float
    magnitude: float
    top: float

    @classmethod
    def of(cls, load: Floats) -> "Size":
        read = load[~np.isnan(load)]
        magnitude = float(np.abs(read).mean()) or 1e-12  # a spare feeder carries nothing
        return cls(float(read.mean()), magnitude, float(np.quantile(read, 0.9995)))

    @property
    def swing(self) -> float:
        return max(self.top - self.mean, 1e-6 * self.magnitude)

    @property
    def swing_share(self) -> float:
        return max(self.swing / (self.swing + self.magnitude), 0.15)

    def stretch(self, energy: Floats, peakiness: Floats | float) -> tuple[Floats, Floats]:
        """A gain and then a shift, which make the mean grow by `energy` and peaks by the sum of both."""
        gain = np.exp(energy) * np.maximum(1 + np.expm1(peakiness) / self.swing_share, 0.25)
        return gain, self.mean + self.magnitude * np.expm1(energy) - gain * self.mean

    def today(self, load: Floats, energy: Floats, peakiness: Floats | float = 0.0) -> Floats:
        gain, shift = self.stretch(energy, peakiness)
        return (load - shift[:, None]) / gain[:, None]


def _months(past: Past, present: Floats) -> list[tuple[float, Integers]]:
    """The time and rows of each twelfth of a year before today that has enough days."""
    rows = np.flatnonzero(~np.isnan(present))
    ages = np.floor(-12 * past.times(past.days[rows]))
    months = np.split(rows, np.flatnonzero(np.diff(ages)) + 1)
    pairs = zip(-(np.unique(ages)[::-1] + 0.5) / 12, months, strict=True)
    return [(time, some) for time, some in pairs if len(some) >= _LEAST_DAYS_A_MONTH]


def _thinness(rows: Integers) -> float:
    return float((YEAR / 12 / len(rows)) ** 0.5)


def energy_evidence(past: Past, daily: Floats) -> Evidence:
    months = []
    for time, rows in _months(past, daily):
        middle = np.median(daily[rows])
        reach = 4 * np.median(np.abs(daily[rows] - middle))
        months.append((time, np.clip(daily[rows], middle - reach, middle + reach).mean(), _thinness(rows)))
    times, logs, noise = np.array(months).T
    # While the load was small, each customer that joined was a large share of it.
    return Evidence(times, logs, noise * np.maximum(np.exp(np.median(logs[-12:]) - logs) / 2, 1))


def peak_evidence(past: Past, size: Size, load: Floats, fitted: Floats) -> Evidence:
    """How far each month's highest readings lie above the model's. Those near the year's peak tell most."""
    months = []
    for time, rows in _months(past, mean_of_present(load + fitted, axis=1)):
        both = np.array([load[rows].ravel(), fitted[rows].ravel()])
        both = np.sort(both[:, ~np.isnan(both).any(axis=0)], axis=1)
        actual, expected = both[:, -max(both.shape[1] // 150, 1) :].mean(axis=1)
        months.append((time, (actual - expected) / (size.magnitude + size.swing), expected, _thinness(rows)))
    times, excess, tops, noise = np.array(months).T
    # Each month's height is that of its season, or a month would count the more for having been hot.
    seasons = np.floor(12 * times).astype(int) % 12
    usual = (np.bincount(seasons, tops) / np.maximum(np.bincount(seasons), 1))[seasons] - size.mean
    heights = np.clip(usual / max(usual.max(), 1e-6 * size.magnitude), 0.05, 1)
    # A year's peak lies further above the mean than a month's, and grows so much the more.
    reach = np.clip(usual.max() / size.swing, 0.6, 1)
    return Evidence(times, excess / np.maximum(heights, 0.3) / reach, noise / heights**1.5)
