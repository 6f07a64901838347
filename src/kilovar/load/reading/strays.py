"""Finds mistyped years and placeholder dates, which would otherwise set the start or the end of a series."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Integers
from kilovar.io.durations import DAY
from kilovar.load.grid import from_micros, micros, wall_clock
from kilovar.load.reading.steps import usual_step

#: No meter is silent for longer.
LONGEST_GAP = 3653 * DAY
#: More readings in a row than this, a day of five minutes or so, are no slip.
_MOST_IN_A_ROW = 300
_YEAR = 365.25 * DAY


def strays(starts: Integers, zone: tzinfo | None) -> Flags:
    """Of stamps in order: the few that lie apart, before or after the rest, and cannot be the meter's own."""
    found, gaps = np.zeros(len(starts), dtype=bool), np.diff(starts)
    if gaps.max() <= DAY:
        return found
    step = usual_step(starts)
    edges = np.concatenate([[0], np.flatnonzero(gaps > max(DAY, 3 * step)) + 1, [len(starts)]])
    counts = np.diff(edges)
    solid = np.flatnonzero((counts > _MOST_IN_A_ROW) | (4 * counts >= len(starts)) | (counts == counts.max()))
    # Outwards, so that each run is judged beside the readings that have been kept.
    first, end = edges[solid[0]], edges[solid[-1] + 1]
    for run in (*range(solid[0] - 1, -1, -1), *range(solid[-1] + 1, len(counts))):
        own = slice(edges[run], edges[run + 1])
        if _is_stray(starts[own], starts[first:end][~found[first:end]], step, zone):
            found[own] = True
        else:
            first, end = min(first, own.start), max(end, own.stop)
    found[first:end] = False  # between readings that are kept, one sets neither end
    return found & (4 * found.sum() < len(starts))


def _is_stray(run: Integers, kept: Integers, step: int, zone: tzinfo | None) -> bool:
    distance = max(run[0] - kept[-1], kept[0] - run[-1])
    tomorrow = pd.Timestamp.now("UTC").value // 1000 + DAY
    # A meter that comes back gives one reading after another.
    is_scattered = not (np.diff(run) <= 2 * step).any() and distance > max(2 * DAY, 30 * step)
    if distance > LONGEST_GAP or kept[-1] < tomorrow < run[0] or is_scattered:
        return True
    # A row with the wrong year leaves a hole of its own size in the right one.
    wall = wall_clock(from_micros(run, zone))
    for years in range(int((kept[0] - run[-1]) // _YEAR), int((kept[-1] - run[0]) // _YEAR) + 2):
        moved = wall + pd.DateOffset(years=years)
        places = micros(moved.tz_localize(zone, ambiguous=False, nonexistent="shift_forward"))
        after = np.searchsorted(kept, places)
        nearest = np.abs(kept[np.clip([after - 1, after], 0, len(kept) - 1)] - places).min(axis=0)
        if years and (nearest > 0).all() and (nearest <= len(run) * step).all():
            return True
    return False
