"""Changes after which all earlier readings are of another size: a new unit, or a feeder's first load.

Either is a leap to a size that the load has not had, and which it then keeps for a whole day.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, mean_of_present
from kilovar.load.audit.usual import by_day

_UNIT_FACTORS = np.array([1e3, 1e-3, 1e6, 1e-6])
#: A new unit's day is this many times beyond the last weeks, of which at most this share was of its size.
_LEAP, _RARE = 30, 0.02
#: A day is like earlier ones unless one of its `_traits` is this many times beyond all of theirs.
_LEEWAY = np.array([2, 4, 3, 1.4])
#: A feeder was idle if it never carried this share of its new load, for longer than a long weekend.
_IDLE_SHARE, _IDLE_DAYS = 0.1, 4
_LASTING_DAYS = 3


@dataclass(frozen=True)
class Rescale:
    kind: str
    #: The first reading of the new size, and how many readings it takes to be sure of it.
    first: int
    known: int
    #: What earlier readings are multiplied by. NaN where they say nothing of the load.
    factor: float


def unit_changes(values: Floats, slots: int) -> Iterator[Rescale]:
    """The load leaps by a power of a thousand, and a whole day is then like earlier days but for that."""
    at, width = np.flatnonzero(np.abs(values) > 0), max(slots, 7)
    readings, last = values[at], 0
    ratios = np.abs(readings[1:] / readings[:-1])
    numbers = np.flatnonzero((ratios > _LEAP) | (ratios < 1 / _LEAP)) + 1
    for number in numbers[(numbers >= max(slots // 2, 3)) & (numbers + width <= len(at))].tolist():
        before, after = readings[max(number - 28 * width, 0) : number], readings[number : number + width]
        times = np.abs(after).mean() / np.abs(before).mean()
        if 1 / _LEAP < times < _LEAP or number < last + 3:
            continue
        factor = float(_UNIT_FACTORS[np.abs(np.log(_UNIT_FACTORS / times)).argmin()])
        earlier, day = _traits(before, width), _traits(after, width)[0]
        is_new = np.mean(np.abs(np.log(np.abs(before) / day[0])) < np.log(3)) < _RARE
        starts_here = earlier[:, 1].min() / _LEAP < abs(after[0] / factor) < _LEAP * earlier[:, 0].max()
        if is_new and starts_here and _is_alike(earlier, day, factor):
            readings[:number] *= factor
            last = number
            yield Rescale("unit_change", int(at[number]), int(at[number + width - 1]) + 1, factor)


def energisings(values: Floats, slots: int) -> Iterator[Rescale]:
    """The load dwarfs all that came before, and is no mere multiple of it."""
    sizes, width, done = by_day(np.abs(values), slots), max(slots, 7), 0
    means = mean_of_present(sizes, axis=1)
    limits = np.fmax.accumulate(means)[:-1] / _IDLE_SHARE
    limits[np.cumsum(~np.isnan(means[:-1])) <= _IDLE_DAYS] = np.nan
    for first in (np.flatnonzero(sizes[1:] > limits[:, None]) + slots).tolist():
        # A fault may outweigh a small load for a day or two. After zeros there is nothing to lose.
        limit = limits[first // slots - 1]
        days = _LASTING_DAYS if limit and slots > 1 else 1
        after = values[first : first + days * width]
        if first < done or len(after) < days * width:
            continue
        if (np.mean(np.abs(after).reshape(days, -1) > limit, axis=1) < 0.25).any():
            continue
        done, before = first + len(after), values[:first]
        earlier = _traits(before[~np.isnan(before)][-28 * width :], width)
        size, day = np.median(earlier[:, 0]), _traits(after[~np.isnan(after)], width)[-1]
        if day[0] > limit and not (size and _is_alike(earlier, day, day[0] / size)):
            yield Rescale("energised", first, done, np.nan)


def _traits(readings: Floats, width: int) -> Floats:
    """Of each day: its mean size, its least, its swing, and how rough it is, as a dead meter's noise is."""
    days = readings[len(readings) % width :].reshape(-1, width) if len(readings) >= width else readings[None]
    sizes, swing = np.abs(days), days.std(axis=1)
    roughness = np.abs(np.diff(days)).mean(axis=1) / np.where(swing > 0, swing, 1)
    return np.column_stack([sizes.mean(axis=1), np.quantile(sizes, 0.1, axis=1), swing, roughness])


def _is_alike(earlier: Floats, day: Floats, factor: float) -> bool:
    day = day / np.array([factor, factor, factor, 1])
    return bool(((earlier.min(axis=0) / _LEEWAY <= day) & (day <= earlier.max(axis=0) * _LEEWAY)).all())
