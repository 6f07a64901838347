"""Clock times to instants, telling apart the two showings of the hour that repeats in autumn."""

from collections import Counter
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.io.durations import DAY, HOUR
from kilovar.load.grid import from_micros, in_zone, micros, wall_clock
from kilovar.load.reading.steps import in_order, usual_step


@dataclass(frozen=True)
class Placed:
    starts: Integers
    #: The rows for times that never were, such as the hour that the clocks skip.
    skipped: Flags
    #: Whether an hour that the clock shows twice is there only once.
    lacks_repeat: bool = False


def localise(wall: Integers, zone: tzinfo, flags: Flags | None, values: Floats) -> Placed:
    """For one series, oldest first. `values` tell a copy of a row from its twin an hour later."""
    starts, near = _away_from_changes(wall, zone)
    skipped = np.zeros(len(wall), dtype=bool)
    if not len(near):
        return Placed(starts, skipped)
    index = from_micros(wall[near])
    skipped[near] = wall_clock(in_zone(index, zone)) != index
    repeats = index.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    is_second = np.zeros(len(near), dtype=bool)
    is_second[repeats] = _second_showing(wall, near[repeats], flags, values)
    starts[near] = micros(index.tz_localize(zone, ambiguous=~is_second, nonexistent="shift_forward"))
    # A long interval may well be due to start in the hour that the clocks skip.
    if usual_step(in_order(wall[max(near[0] - 200, 0) : near[0] + 200])) > HOUR:
        return Placed(starts, np.zeros_like(skipped))
    return Placed(starts, skipped, bool(repeats.any() and not is_second.any()))


def _away_from_changes(wall: Integers, zone: tzinfo) -> tuple[Integers, Integers]:
    """Instants by each day's offset, which is quick; and the rows so near a change that it may be wrong."""
    days = wall // DAY
    first = int(days.min())
    noons = np.arange(first - 1, days.max() + 2) * DAY + DAY // 2
    offsets = noons - micros(in_zone(from_micros(noons), zone))
    days -= first
    return wall - offsets[1:][days], np.flatnonzero((offsets[:-2] != offsets[2:])[days])


def _second_showing(wall: Integers, repeated: Integers, flags: Flags | None, values: Floats) -> Flags:
    times = wall[repeated].tolist()
    if flags is not None and flags.any():
        own = flags[repeated]
        if len(set(zip(times, own.tolist(), strict=True))) == len(times):
            marks_summer = flags.sum() > own.sum()
            return ~own if marks_summer else own
    counts, first_values = Counter(times), dict[int, float]()
    seconds, previous, stepped_back = [], 0, False
    for time, value in zip(times, np.nan_to_num(values[repeated]).tolist(), strict=True):
        # Where its twin is missing, a stamp is the second if the file has already stepped back that night.
        stepped_back = abs(time - previous) <= HOUR and (stepped_back or time <= previous)
        is_twin, previous = time in first_values, time
        differs = first_values.setdefault(time, value) != value
        seconds.append({1: stepped_back, 2: is_twin}.get(counts[time], differs))
    return np.array(seconds, dtype=bool)
