"""Durations in microseconds, which is how stamps are held while they are read."""

import numpy as np

from kilovar.arrays import Integers

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
#: Of hours, half-hours, quarters, ten and five minutes.
PERIODS_A_DAY = (24, 48, 96, 144, 288)
_CHUNK = 1 << 15


def are_multiples(values: Integers, size: int) -> bool:
    # NumPy divides by a constant several times as fast as it takes the remainder.
    parts = (values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK))
    return all(np.array_equal(part // size * size, part) for part in parts)
