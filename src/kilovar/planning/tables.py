"""One series' rows of each table of a plan."""

from dataclasses import replace
from math import nan

import pandas as pd

from kilovar.fleet.results import Outcome, Vitals
from kilovar.forecasting.choices import quantile_column
from kilovar.metrics import wape
from kilovar.planning.choices import Choices
from kilovar.planning.periods import ENERGY, PEAK, Totals
from kilovar.planning.results import PlanOutcome, SeriesPlan

_CHECK_COLUMNS = ["period", *ENERGY, *PEAK, "actual_energy", "actual_peak"]


def plan_outcome(
    choices: Choices,
    details: SeriesPlan,
    quantiles: pd.DataFrame,
    totals: Totals,
    others: dict[str, pd.DataFrame],
    bad_data: float = nan,
) -> PlanOutcome:
    """`quantiles` is by stamp, and has no columns if they are not wanted."""
    periods, check = choices.periods, details.check
    months, seasons, years = (
        totals.by(by(totals.months)) for by in (periods.months, periods.seasons, periods.years)
    )
    checked = (months.iloc[:0] if check is None else check.months).reindex(columns=_CHECK_COLUMNS)
    tables = {"months": months, "seasons": seasons, "years": years, **others}
    tables["check"] = _from(check.origin if check else details.origin, checked)
    rows = None
    if len(quantiles.columns):
        asked = quantiles[[*map(quantile_column, choices.quantiles)]]
        rows = _from(details.origin, asked.rename_axis("timestamp").reset_index())

    first_poe10, first_poe50 = (_first_over(years, f"loading_poe{level}") for level in (10, 50))
    details = replace(details, first_poe10=first_poe10, first_poe50=first_poe50)
    brief = replace(details, durations=pd.DataFrame(), check=check and replace(check, replay=None))
    vitals = Vitals(
        p_over_rating=years["p_over_rating"].max() if details.ratings else nan,
        over_from=first_poe10 or "",
        bad_data=bad_data,
        error=wape(checked["actual_energy"], checked["energy_q50"]),
    )
    return Outcome(rows, tables, details, brief, vitals)


def _first_over(years: pd.DataFrame, loading: str) -> str | None:
    return next(iter(years.loc[years[loading] > 1, "period"]), None) if loading in years else None


def _from(origin: pd.Timestamp, table: pd.DataFrame) -> pd.DataFrame:
    origins = pd.DatetimeIndex([origin]).as_unit("us").repeat(len(table))
    return table.assign(origin=origins)[["origin", *table.columns]]
