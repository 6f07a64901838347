"""Earlier load as predictors. Each is at least a day old, and repaired only with what was known by then."""

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.forecasting.times import shift_days
from kilovar.load.audit.repair import Audit
from kilovar.load.grid import DAY, Grid, micros, wall_clock

YESTERDAY = "load_1_day_before"
LAGS = (YESTERDAY, "load_2_days_before", "load_1_week_before", "load_mean_of_day_before")
#: Set where the reading of a day before is missing, so that an older one stands in.
STALE = "stale"


def readings_as_known(
    found: Audit, positions: Integers, seen: Integers | int, transfers: bool = True
) -> Floats:
    """These readings, as a forecaster had them once `seen` readings were in. NaN where one was masked.

    A change of unit is always undone, as it is for the target: it only chooses the unit of the results.
    """
    values = found.values[positions]
    for step in found.steps if transfers else ():
        factor, offset = step.as_known(seen)
        values = np.where(positions < step.first, values * factor + offset, values)
    is_fit = (seen < found.masked_from[positions]) & (seen >= found.doubted_until[positions])
    return np.where(is_fit, values, np.nan)


def day_ahead_lags(
    stamps: pd.DatetimeIndex, grid: Grid, found: Audit | None, earlier: pd.Series | None = None
) -> pd.DataFrame:
    """`LAGS` and `STALE` for each stamp. `earlier` holds repaired readings from before the audited ones."""
    starts = [
        stamps.min(),
        *(() if found is None else found.edges[:1]),
        *(() if earlier is None else earlier.index[:1]),
    ]
    steps = grid.between(min(starts), stamps.max() + grid.step)
    wall = wall_clock(steps)
    time_of_day = wall - wall.normalize()
    before = {days: shift_days(steps, -days) for days in (1, 2, 7)}

    def lag(days: int) -> pd.Series:
        values = np.full(len(steps), np.nan)
        if found is not None:
            index = micros(found.edges[:-1])
            positions = pd.Index(index).get_indexer(pd.Index(micros(before[days])))
            seen = np.searchsorted(index, micros(before[1]), side="right")
            values = np.where(positions >= 0, readings_as_known(found, positions, seen), np.nan)
        if earlier is not None:
            values = np.where(np.isnan(values), earlier.reindex(before[days]).to_numpy(), values)
        return pd.Series(values, index=steps)

    exact = lag(1)
    yesterday = exact.groupby(time_of_day).ffill()
    if earlier is not None:  # rows from before those readings get this series' size, and not a typical one
        then = wall_clock(pd.DatetimeIndex(earlier.index))
        usual = earlier.groupby(then - then.normalize()).mean().reindex(time_of_day)
        yesterday = yesterday.fillna(usual.set_axis(steps))
    columns = (
        yesterday,
        lag(2).fillna(yesterday),
        lag(7).groupby([wall.day_of_week, time_of_day]).ffill().fillna(yesterday),
        yesterday.rolling(DAY).mean(),
    )
    return pd.DataFrame({**dict(zip(LAGS, columns, strict=True)), STALE: exact.isna()}).reindex(stamps)
