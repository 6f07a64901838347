"""Which phases a fault is on."""

import numpy as np

from kilovar.pmu.frames import Phasors


def faulted_phases(added: Phasors) -> str:
    """Such as `AG` or `BC`, from the three currents that the fault adds to the load."""
    # Differences between phases hold no zero sequence, which also flows in the healthy ones.
    between = abs(added - np.roll(added, -1))
    is_grounded = abs(added.sum()) > 0.15 * abs(added).max()
    if between.min() < 0.3 * between.max():
        return "CAB"[between.argmin()] + "G"
    if between.min() > 0.8 * between.max() and not is_grounded:
        return "ABC"
    return ("AB", "BC", "CA")[between.argmax()] + "G" * bool(is_grounded)
