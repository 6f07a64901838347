"""Finds the step between readings, which may change midway, and mends stamps that are seconds off it."""

import numpy as np

from kilovar.arrays import Integers
from kilovar.io.durations import DAY, HOUR, MINUTE, are_multiples
from kilovar.load.grid import commonest

#: Stamps are moved onto the step by at most this, and at most a tenth of the step.
_MOST_JITTER = 3 * MINUTE // 2
#: Fewer readings in a row at another step are gaps or strays.
_FINER_RUN, _COARSER_RUN, _COARSER_SPAN = 6, 12, 6 * HOUR


def in_order(stamps: Integers) -> Integers:
    """Sorted, and each once."""
    return stamps if (stamps[1:] > stamps[:-1]).all() else np.unique(stamps)


def usual_step(ordered: Integers) -> int:
    """0 for a single stamp."""
    gaps = np.diff(ordered)
    if not len(gaps):
        return 0
    step = commonest(gaps)
    if step > MINUTE // 2 and step % MINUTE:
        step = commonest((gaps + MINUTE // 2) // MINUTE * MINUTE)
    # Among few readings, a day that a clock change has stretched may be the commonest.
    return DAY if abs(step - DAY) <= HOUR else step


def steps_after(ordered: Integers) -> Integers:
    """The length of the interval that starts at each stamp."""
    gaps = np.diff(ordered)
    edges = np.concatenate([[0], np.flatnonzero(gaps[1:] != gaps[:-1]) + 1, [len(gaps)]])
    if len(edges) == 2:
        return np.broadcast_to(np.int64(usual_step(ordered[:2])), len(ordered))
    usual = usual_step(ordered)
    firsts, counts, sizes = edges[:-1], np.diff(edges), gaps[edges[:-1]]
    is_long = (counts >= _COARSER_RUN) & (counts * sizes >= _COARSER_SPAN)
    steady = np.flatnonzero((counts >= _FINER_RUN) & (DAY % sizes == 0) & ((sizes <= usual) | is_long))
    if (sizes[steady] == usual).all():
        return np.broadcast_to(np.int64(usual), len(ordered))
    steps = np.full(len(ordered), sizes[steady[0]])
    for change in np.flatnonzero(np.diff(sizes[steady])):
        before, after = steady[change], steady[change + 1]
        # The new step starts where it is first seen, though gaps may break its first runs.
        first = before + int(np.argmax(sizes[before : after + 1] == sizes[after]))
        steps[firsts[first] :] = sizes[after]
    return steps


def steps_before(stamps: Integers, readings: Integers) -> Integers:
    """The length of the interval that ends at each stamp, going by the stamps of the readings."""
    ordered = in_order(readings)
    steps = steps_after(-ordered[::-1])[::-1]
    if steps.min() == steps.max():
        return np.broadcast_to(steps[0], len(stamps))
    return steps[np.searchsorted(ordered, stamps).clip(max=len(ordered) - 1)]


def without_jitter(stamps: Integers) -> Integers:
    """Stamps a little off the step are moved onto it, unless another is there."""
    if are_multiples(stamps, 5 * MINUTE):
        return stamps
    ordered = in_order(stamps)
    step = min(usual_step(ordered), HOUR)
    if step < MINUTE or DAY % step:
        return stamps
    tolerance = min(_MOST_JITTER, step // 10)
    for phase in (0, commonest((ordered + MINUTE // 2) // MINUTE * MINUTE % step)):
        nearest = (stamps - phase + step // 2) // step * step + phase
        is_near = np.abs(stamps - nearest) <= tolerance
        if is_near.mean() > 0.5:
            return np.where(is_near & ~np.isin(nearest, ordered), nearest, stamps)
    return stamps
