"""The plan of monthly energy alone: its trend and pattern of months, without hours or peaks."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.forecasting.choices import quantile_column
from kilovar.forecasting.fleet import run_each
from kilovar.load.audit.repair import COLUMNS
from kilovar.load.bills import Bills
from kilovar.load.grid import DAY
from kilovar.parallel import Progress
from kilovar.planning import wording
from kilovar.planning.choices import Choices
from kilovar.planning.hindsight import HISTORY_COLUMNS, months_checked
from kilovar.planning.model.growth import Rule
from kilovar.planning.model.monthly import MonthlyFit, days_in, fit_months
from kilovar.planning.model.replay import SCENARIOS
from kilovar.planning.options import PlanOptions
from kilovar.planning.periods import Totals, month_numbers, month_starts
from kilovar.planning.plan import gather, plan_span
from kilovar.planning.results import Check, Outcome, Plan, SeriesPlan
from kilovar.planning.tables import plan_tables


def run_billing_plan(
    bills: Mapping[str, Bills], options: PlanOptions, notes: list[str], *, progress: Progress | None = None
) -> Plan:
    choices = Choices.parse(options, list(bills), notes)
    needless = {
        "rating": choices.ratings,
        "actual-weather": choices.actual_weather,
        "model": choices.model != "default",
    }
    if given := [name for name, value in needless.items() if value]:
        raise InputError(
            f"--{given[0]} needs readings at most a day apart, and this is monthly energy. Leave it out."
        )
    return gather(*run_each(partial(_plan_bills, choices), bills, {}, options.jobs, progress), notes)


def _plan_bills(choices: Choices, bills: Bills) -> Outcome:
    read, energy = month_numbers(pd.DatetimeIndex(bills.energy.index)), bills.energy.to_numpy()
    origin, end = plan_span(choices, month_starts(read[-1:] + 1)[0])
    first, last = month_numbers(pd.DatetimeIndex([origin, end - DAY]))
    months, origin = np.arange(first, last + 1), month_starts(np.array([first]))[0]
    read, energy = read[read < first], energy[read < first]
    fit = _fit(read, energy, choices.rule_of(bills.name))
    drawn, notes = fit.futures(months, choices.seed), []
    for one in choices.new_loads:
        if one.series == bills.name:
            today = (month_starts(np.array([fit.today]))[0] - pd.Timestamp(0)).days
            addition, note = one.addition(bills.unit, DAY, choices.power_factor, today)
            ends = (month_starts(months + 1) - one.date).days.to_numpy()
            drawn += (addition.at_peak * addition.load_factor * np.clip(ends, 0, days_in(months)))[:, None]
            notes.append(note)
    quantiles = np.quantile(drawn, choices.quantiles, axis=1)
    table = pd.DataFrame(
        {
            "timestamp": month_starts(months),
            **dict(zip(map(quantile_column, choices.quantiles), quantiles, strict=True)),
        }
    )
    check, audit, years = _check(fit, read, energy, choices), _audit(fit), (fit.today - read[0]) / 12
    details = SeriesPlan(
        unit=bills.unit,
        step=None,
        origin=origin,
        history_years=years,
        growth=wording.growth_rates(fit.growth, None),
        replayed="energy",
        replayed_years=years,
        scenarios=SCENARIOS,
        check=check,
        warnings=tuple(wording.short_history_warnings(years, fit.growth)),
        notes=(*wording.finding_notes(audit), *wording.growth_notes(fit.growth, last // 12), *notes),
    )
    history = _history(fit, choices)
    return Outcome(
        plan_tables(origin, table, _totals(months, drawn), choices.periods, history, check, audit), details
    )


def _fit(months: Integers, energy: Floats, rule: Rule) -> MonthlyFit:
    if (count := len(set(months[energy > 0] % 12))) < 12:
        raise InputError(
            f"A plan needs a year of history, and only {count} of the 12 months have any energy."
        )
    return fit_months(months, energy, rule)


def _totals(months: Integers, energy: Floats) -> Totals:
    return Totals(months, np.zeros(len(months), dtype=bool), energy)


def _history(fit: MonthlyFit, choices: Choices) -> pd.DataFrame:
    table = pd.DataFrame({"energy": fit.energy, "normal_energy": fit.normal(fit.months)})
    years = table.groupby(pd.Series(choices.periods.years(fit.months).names, name="period"))
    return years.sum()[years.size() == 12].reset_index().reindex(columns=HISTORY_COLUMNS)


def _check(fit: MonthlyFit, read: Integers, energy: Floats, choices: Choices) -> Check | None:
    if not (count := months_checked(fit.today - int(read[0]), choices.horizon.years)):
        return None
    months = np.arange(fit.today - count, fit.today)
    try:
        refit = _fit(read[read < months[0]], energy[read < months[0]], Rule())
    except InputError:
        return None
    moved = np.prod([factor for month, factor in fit.transfers.items() if month >= refit.today])
    actual = pd.Series(fit.energy / moved, fit.months).reindex(months).to_numpy()
    table = _totals(months, refit.futures(months, choices.seed)).by(choices.periods.months(months))
    return Check(month_starts(months)[0], table.assign(actual_energy=actual, actual_peak=np.nan))


def _audit(fit: MonthlyFit) -> pd.DataFrame:
    found = [(month, "odd_month", "masked", "far from the months around it") for month in fit.left_out]
    found += [
        (month, "transfer", "earlier readings rescaled", f"by a factor of {factor:.3g}")
        for month, factor in fit.transfers.items()
    ]
    table = pd.DataFrame(sorted(found), columns=["month", "kind", "action", "detail"])
    months = table["month"].to_numpy(dtype=int)
    return table.assign(start=month_starts(months), end=month_starts(months + 1), column="load")[COLUMNS]
