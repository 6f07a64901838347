"""The predictors that a regression preset or the LSTM is given for a load series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers
from kilovar.load.conditions import degree_curves
from kilovar.predictors.terms import Predictors


@dataclass(frozen=True)
class RecentLoad:
    """What the origins of a forecast know of the days before them. A plan, years ahead, knows none of it."""

    #: Earlier load, as departures from its recent profile.
    lags: Sequence[Numbers]
    hours_ahead: Floats
    #: The share of days off in that profile.
    share_off: Floats
    #: In °C, by past day and step.
    temperature: Floats | None
    #: From a table of past days to its recent profile, and to its lags, at each origin and lead time.
    profile_of: Callable[[Floats], Floats]
    lags_of: Callable[[Floats], list[Floats]]


def preset_predictors(
    conditions: Predictors, slot_of_day: Integers, slots: int, rows: int, recent: RecentLoad | None = None
) -> Floats:
    """Rows by steps by predictors, for `forecast`, `backtest`, `plan`, and `tune` for any of them.

    `slot_of_day` is each step's place among the `slots` steps of a day. The order of the predictors matters:
    seeded models draw them by position.
    """
    days, temperature, angle = conditions.days, conditions.temperature, 2 * np.pi * slot_of_day / slots
    clock: list[Numbers] = [np.sin(angle), np.cos(angle)]
    calendar: list[Numbers] = [*days.waves(1), days.off]
    weather: list[Numbers] = [*conditions.others]
    if recent is not None:
        clock.append(recent.hours_ahead)
        calendar += [days.kind == 2, days.holiday, days.weekday == 0, days.weekday == 4]
        calendar.append(days.off - recent.share_off)
    if temperature is not None and recent is not None and recent.temperature is not None:
        weather += [temperature.last_hour, temperature.last_day, temperature.mean]
        # A lag of load holds the weather of its own days, which a model must be able to take out.
        curves = zip(degree_curves(temperature.now, 2), degree_curves(recent.temperature, 2), strict=True)
        for now, before in curves:
            weather += [now - recent.profile_of(before), *recent.lags_of(before)]
    elif temperature is not None:
        weather += [temperature.now, temperature.last_day, temperature.last_days, temperature.highest]
        weather += [*degree_curves(temperature.last_hour, 4), *degree_curves(temperature.last_day, 2)]
    columns = [*(recent.lags if recent else ()), *clock, *calendar, *weather]
    # Single precision also hides the last bits of sums that depend on the number of rows.
    return np.stack([np.broadcast_to(one, (rows, len(angle))) for one in columns], axis=2, dtype=np.float32)


def bounded(expected: Floats, seen: Floats) -> Floats:
    """Clips to a quarter of the `seen` range beyond it: polynomials and networks run wild in new weather."""
    margin = np.ptp(seen) / 4
    return np.clip(expected, seen.min() - margin, seen.max() + margin)
