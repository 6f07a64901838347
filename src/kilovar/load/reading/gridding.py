"""Puts readings on one regular grid."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.cells import sample_rows
from kilovar.io.durations import DAY, HOUR, MINUTE
from kilovar.load.grid import Grid, from_micros, in_micros, in_zone, micros, wall_clock
from kilovar.load.reading.merging import Event, Readings
from kilovar.load.reading.steps import steps_after, usual_step
from kilovar.load.units import Unit
from kilovar.load.wording import duration_text, time_text

SHORTEST_STEP = 5 * MINUTE
_MOST_OFF_GRID = 0.1
#: A longer step that lasts for less of the history than this does not make all of it coarser.
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Gridded:
    grid: Grid
    load: pd.Series
    #: Whether finer readings were gathered into the grid's intervals.
    is_gathered: bool


def on_grid(
    name: str,
    readings: Readings,
    unit: Unit | None,
    zone: tzinfo | None,
    events: list[Event],
    notes: list[str],
) -> Gridded:
    if len(readings.starts) < 2:
        raise InputError(f"{name!r} has fewer than two whole intervals.")
    steps = steps_after(readings.starts)
    step = _choose_step(readings.starts, steps)
    if step > DAY or DAY % step or (steps.min() < step and (step % np.unique(steps[steps < step])).any()):
        found = " and ".join(_text(one) for one in np.unique(steps))
        raise InputError(
            f"readings are {found} apart. Export them at one step of up to a day that divides a day, such as "
            "15 minutes or an hour."
        )
    if steps.max() > step and unit and unit.adds_up:
        events.append(
            Event(readings.starts[steps > step], "step_change", "dropped", "energy of longer intervals")
        )
        readings, steps = readings.take(steps <= step), steps[steps <= step]
    is_fine = steps < step
    if is_fine.any():
        return _gathered(name, readings, steps, step, unit, zone, events, notes)
    spread = readings.starts[sample_rows(len(readings.starts), 1000)]
    grid = Grid.through(from_micros(spread, zone), pd.Timedelta(microseconds=step))
    stamps = covering(grid, int(readings.starts[0]), int(readings.starts[-1]))
    if np.array_equal(readings.starts, micros(stamps)):
        return Gridded(grid, pd.Series(readings.values, stamps, name=name, copy=True), False)
    positions, is_on = locate(grid, stamps, readings.starts)
    _report_off_grid(readings.starts, is_on, grid, events)
    values = np.full(len(stamps), np.nan)
    values[positions[is_on]] = readings.values[is_on]
    return Gridded(grid, _trimmed(name, values, stamps), False)


def _text(step: int) -> str:
    return duration_text(pd.Timedelta(microseconds=int(step)))


def _choose_step(starts: Integers, steps: Integers) -> int:
    """The longest that matters: fine readings can be gathered, but coarse ones cannot be split."""
    if steps.min() == steps.max():
        return max(int(steps[0]), SHORTEST_STEP)
    sizes, counts = np.unique(steps, return_counts=True)
    matters = sizes * counts >= _LEAST_SHARE * (sizes * counts).sum()
    last_change = starts[np.flatnonzero(steps != steps[-1])[-1]]
    latest = int(steps[-1]) if starts[-1] - last_change >= DAY else 0
    return max(int(sizes[matters].max()), latest, SHORTEST_STEP)


@lru_cache(maxsize=2)  # a fleet's series mostly share one index
def covering(grid: Grid, first: int, last: int) -> pd.DatetimeIndex:
    """The grid's stamps from one instant up to and including another."""
    return grid.between(*from_micros(np.array([first, last + 1]), grid.zone))


def locate(grid: Grid, stamps: pd.DatetimeIndex, starts: Integers) -> tuple[Integers, Flags]:
    """The interval of `stamps` that each start lies in, or -1; and whether it opens that interval."""
    instants = micros(stamps)
    if grid.follows_wall_clock:
        positions = np.searchsorted(instants, starts, side="right") - 1
    else:
        positions = ((starts - instants[0]) // in_micros(grid.step)).clip(-1, len(instants) - 1)
    return positions, instants[positions] == starts


def _report_off_grid(starts: Integers, is_on: Flags, grid: Grid, events: list[Event]) -> None:
    strays = starts[~is_on]
    step = duration_text(grid.step)
    if len(strays) > max(2, _MOST_OFF_GRID * len(starts)) or is_on.sum() < 2:
        example = time_text(from_micros(strays, grid.zone)[0])
        raise InputError(
            f"{len(strays):,} of {len(starts):,} stamps, such as {example}, are off the usual step of "
            f"{step}. Export the readings at one regular step, as averages."
        )
    events.append(Event(strays, "off_grid", "dropped", f"off the step of {step}"))


def _trimmed(name: str, values: Floats, stamps: pd.DatetimeIndex) -> pd.Series:
    is_reading = ~np.isnan(values)
    if is_reading.sum() < 2:
        raise InputError(f"{name!r} has fewer than two whole intervals.")
    first, last = int(is_reading.argmax()), len(values) - int(is_reading[::-1].argmax())
    return pd.Series(values[first:last], stamps[first:last], name=name, copy=False)


def _gathered(
    name: str,
    readings: Readings,
    steps: Integers,
    step: int,
    unit: Unit | None,
    zone: tzinfo | None,
    events: list[Event],
    notes: list[str],
) -> Gridded:
    """Energy adds, and needs every part of an interval. Power averages, and needs half."""
    starts, is_fine = readings.starts, steps < step
    duration = pd.Timedelta(microseconds=step)
    grid = (
        Grid(duration, 0, zone, False)
        if is_fine.all()
        else Grid.through(from_micros(starts[~is_fine], zone), duration)
    )
    stamps = covering(grid, int(starts[0]) - step - HOUR, int(starts[-1]) + step + HOUR)
    positions, is_on = locate(grid, stamps, starts)
    is_on |= is_fine & ((starts - micros(stamps)[positions]) % steps == 0)
    _report_off_grid(starts, is_on, grid, events)
    adds = unit.adds_up if unit else _adds_up(name, readings, steps, step)
    weights = np.minimum(steps, step) * is_on
    covered = np.bincount(positions, weights, len(stamps))
    total = np.bincount(positions, readings.values * (is_on if adds else weights), len(stamps))
    needed = np.minimum(np.diff(micros(stamps), append=micros(stamps)[-1] + step), step)
    is_whole = covered >= (needed if adds else needed / 2)
    values = np.where(is_whole, total if adds else total / np.maximum(covered, 1), np.nan)
    action = f"{'added up' if adds else 'averaged'} to {_text(step)}"
    fine = " and ".join(_text(one) for one in np.unique(steps[is_fine]))
    events.append(
        Event(micros(stamps)[np.unique(positions[is_fine])], "step_change", action, f"readings {fine} apart")
    )
    notes.append(
        f"Readings {fine} apart were {action}"
        + ("." if unit else ". The unit (--unit) would settle which is right.")
    )
    return Gridded(grid, _trimmed(name, values, stamps), True)


def _adds_up(name: str, readings: Readings, steps: Integers, step: int) -> bool:
    """Without a unit, the size of the readings tells: energy shrinks with the step, and power does not."""
    is_fine = steps < step
    if is_fine.all():
        return False
    change = readings.starts[np.argmax(is_fine != is_fine[0])]
    near = np.abs(readings.starts - change) <= 7 * DAY
    sizes = np.abs(readings.values)
    for adds, scaled in ((False, sizes), (True, sizes * step / steps)):
        fine, coarse = scaled[near & is_fine], scaled[near & ~is_fine]
        if len(fine) and len(coarse) and 0.75 * fine.mean() <= coarse.mean() <= fine.mean() / 0.75:
            return adds
    raise InputError(
        f"the step of {name!r} changes midway. Energy adds up and power averages, so give the unit, such as "
        "--unit kWh or --unit kW."
    )


def at_one_time_of_day(starts: Integers, zone: tzinfo | None) -> Integers:
    """Daily stamps that drift by an hour at clock changes, as those kept in UTC do, at one local time."""
    if zone is None or len(starts) < 2 or usual_step(np.unique(starts[:500])) != DAY:
        return starts
    wall = micros(wall_clock(from_micros(starts, zone)))
    time_of_day = wall[0] % DAY
    steady = (wall - time_of_day + DAY // 2) // DAY * DAY + time_of_day
    return micros(in_zone(from_micros(steady), zone)) if (np.abs(steady - wall) <= HOUR).all() else starts
