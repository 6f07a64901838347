"""One series' rows of each table of a plan."""

import pandas as pd

from kilovar.planning.periods import ENERGY, PEAK, Periods, Totals
from kilovar.planning.results import Check

_CHECK_NUMBERS = [*ENERGY, *PEAK, "actual_energy", "actual_peak"]


def plan_tables(
    origin: pd.Timestamp,
    quantiles: pd.DataFrame,
    totals: Totals,
    periods: Periods,
    history: pd.DataFrame,
    check: Check | None,
    audit: pd.DataFrame,
) -> dict[str, pd.DataFrame]:
    months = totals.by(periods.months(totals.months))
    checked = (months.iloc[:0] if check is None else check.months).reindex(
        columns=["period", *_CHECK_NUMBERS]
    )
    return {
        "table": _from(origin, quantiles),
        "months": months,
        "seasons": totals.by(periods.seasons(totals.months)),
        "years": totals.by(periods.years(totals.months)),
        "history": history,
        "check": _from(check.origin if check else origin, checked),
        "audit": audit,
    }


def _from(origin: pd.Timestamp, table: pd.DataFrame) -> pd.DataFrame:
    origins = pd.DatetimeIndex([origin]).as_unit("us").repeat(len(table))
    return table.assign(origin=origins)[["origin", *table.columns]]
