"""The STAT word, with which a device vouches for a frame."""

import numpy as np

from kilovar.arrays import Flags, Integers
from kilovar.pmu.frames import Quality

_ERROR, _DO_NOT_USE, _UNSYNCHRONISED, _SORTED_BY_ARRIVAL = 1 << 14, 1 << 15, 1 << 13, 1 << 12
#: Set for a minute before a device changes its configuration, and cleared when it has.
WILL_CHANGE = 1 << 10


def status_quality(status: Integers, *, has_test_mode: Flags | bool = True) -> Integers:
    """`Quality` flags. The edition of 2005 does not tell test mode from invalid data."""
    trouble = status & (_ERROR | _DO_NOT_USE)
    is_test = (trouble == _DO_NOT_USE) & has_test_mode
    quality = np.where(is_test, Quality.TEST_MODE.value, (trouble > 0) * Quality.INVALID.value)
    return quality | (status & (_UNSYNCHRONISED | _SORTED_BY_ARRIVAL) > 0) * Quality.UNSYNCHRONISED.value
