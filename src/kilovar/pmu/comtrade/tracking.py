"""Follows a record's frequency, which may be far from nominal, as on a generator that has lost its load."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kilovar.arrays import Floats

#: Of three channels together, so about nine cycles: the jumps of angle at a fault are outvoted.
_PERIODS = 27


@dataclass(frozen=True)
class Track:
    seconds: Floats
    hertz: Floats

    def at(self, seconds: Floats) -> Floats:
        return np.interp(seconds, self.seconds, self.hertz)


def track(seconds: Floats, values: Floats, nominal: float) -> Track | None:
    """From the zero crossings of the three liveliest channels. None where they hold no steady wave."""
    if not values.shape[1]:
        return None
    values = np.nan_to_num(values)
    values = values - np.median(values, axis=0)
    strongest = np.argsort(-np.abs(values).mean(axis=0))[:3]
    crossings = [_crossings(seconds, values[:, channel]) for channel in strongest]
    times = np.concatenate([(one[1:] + one[:-1]) / 2 for one in crossings])
    hertz = 1 / np.concatenate([np.diff(one) for one in crossings])[np.argsort(times)]
    if len(times) < 6:
        return None
    width = min(len(times), _PERIODS * len(strongest) // 3)
    low, middle, high = np.quantile(sliding_window_view(hertz, width), [0.25, 0.5, 0.75], axis=1)
    is_steady = (high - low < 0.03 * middle) & (middle > 0.6 * nominal) & (middle < 1.8 * nominal)
    centres = np.sort(times)[width // 2 :][: len(middle)]
    return Track(centres[is_steady], middle[is_steady]) if is_steady.mean() > 0.25 else None


def _crossings(seconds: Floats, wave: Floats) -> Floats:
    """The last upward crossing before each swing from well below zero to well above it."""
    clear = np.flatnonzero(np.abs(wave) > 0.3 * np.abs(wave).mean())
    risen = clear[1:][(wave[clear[1:]] > 0) & (wave[clear[:-1]] < 0)]
    ups = np.flatnonzero((wave[:-1] <= 0) & (wave[1:] > 0))
    before = ups[np.searchsorted(ups, risen) - 1]
    share = wave[before] / (wave[before] - wave[before + 1])
    return seconds[before] + share * (seconds[before + 1] - seconds[before])
