"""The plan of every series and of their parents, from readings or from monthly bills."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.execution.parallel import Progress
from kilovar.fleet.parents import Wanted
from kilovar.fleet.runner import run_each, run_fleet
from kilovar.fleet.summing import Common
from kilovar.forecasting.choices import quantile_column
from kilovar.load.audit.repair import COLUMNS
from kilovar.load.bills import Bills
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY
from kilovar.load.series import Fleet, LoadData, LoadSeries
from kilovar.planning import assumptions as wording
from kilovar.planning.choices import Choices
from kilovar.planning.hindsight import (
    HISTORY_COLUMNS,
    check_plan,
    findings,
    measured_years,
    months_checked,
    past_years,
)
from kilovar.planning.model.fitting import VanillaResponse, fit_past
from kilovar.planning.model.futures import Futures
from kilovar.planning.model.growth import MonthlyFit, Rule, days_in, fit_months
from kilovar.planning.model.past import SCENARIOS, YEAR, Past, read_past
from kilovar.planning.model.transfers import Exchanges
from kilovar.planning.options import PlanOptions
from kilovar.planning.parents import CASE, Recorder, Share, find_exchanges
from kilovar.planning.periods import Totals, month_numbers, month_starts
from kilovar.planning.results import Check, Plan, PlanOutcome, SeriesPlan
from kilovar.planning.tables import paths_of, plan_outcome, run_outlook

#: A `plan.csv` of more rows, about 2.5 GB, is written only when its quantiles are asked for.
_MOST_ROWS_UNASKED = 20_000_000


def run_plan(data: LoadData, options: PlanOptions, *, progress: Progress | None = None) -> Plan:
    notes = list(data.notes)
    choices = Choices.parse(options, [*data.series, *data.failures], data.fleet, notes)
    step = next(iter(data.series.values())).step
    rows = round(len(data.series) * choices.horizon.years * YEAR * (pd.Timedelta(days=1) / step))
    levels = tuple(sorted({*choices.quantiles, 0.5}))
    if options.quantiles is None and rows > _MOST_ROWS_UNASKED:
        levels = ()
        notes.append(
            f"plan.csv is not written, as it would hold about {rows / 1e6:,.0f} million rows. --quantiles "
            "asks for it."
        )
    job = _Job(data.calendar, choices, levels, find_exchanges(data, choices.origin))
    return Plan(**vars(run_fleet(job, data, options, progress, notes)))


@dataclass(frozen=True)
class _Job:
    calendar: Calendar
    choices: Choices
    #: The quantiles to work out for each interval, if any.
    levels: Sequence[float]
    exchanges: Mapping[str, Exchanges]

    def run(self, series: LoadSeries, common: Common | None) -> tuple[PlanOutcome, Share | None]:
        choices, actual_weather = self.choices, self.choices.actual_weather
        origin, end = choices.span((common or series).end, series.end)
        stamps = series.stamps(origin, end)
        rating, notes = self._rating(series, stamps)
        past = read_past(series, self.calendar, origin, end, uses_weather=choices.model != "naive")
        if actual_weather:
            _check_weather(past, stamps)
        new_loads = choices.additions(series.name, series.unit, series.step, past.today)
        fit = fit_past(
            past, choices.rule_of(series.name), choices.model, choices.seed, self.exchanges.get(series.name)
        )
        futures = Futures(
            fit,
            past.cells(stamps[-1:])[0][-1] + 1,
            choices.seed,
            actual_weather=actual_weather,
            additions=[addition for addition, _ in new_loads],
            own_seed=zlib.crc32(series.name.encode()) if common else None,
        )
        recorder = Recorder(common, series, stamps, paths_of(futures)) if common else None
        outlook = run_outlook(series, stamps, recorder or paths_of(futures), self.levels, rating)

        audit, lacking = findings(fit), int(past.cells(stamps[:1])[0][0]) - past.today
        if rating is not None and np.nanmin(fit.load) < 0:
            notes.append(
                "The load goes negative, so reverse flow beyond the rating also counts as passing it."
            )
        line = fit.response.slope if isinstance(fit.response, VanillaResponse) else 0.0
        usual = Futures(fit, past.today, choices.seed) if actual_weather else futures
        details = SeriesPlan(
            unit=series.unit,
            step=series.step,
            origin=origin,
            growth=wording.growth_rates(fit.energy, usual.peak_growth, line),
            replayed="actual weather" if actual_weather else "weather" if past.weather else "load",
            replayed_years=futures.replayed.years,
            scenarios=SCENARIOS,
            ratings=_distinct(rating),
            durations=outlook.durations,
            check=check_plan(series, fit, choices),
            warnings=(
                *wording.plan_warnings(futures, lacking, actual_weather=actual_weather),
                *self.calendar.table_warnings(stamps),
            ),
            notes=(
                *wording.finding_notes(audit),
                *wording.model_notes(fit, choices.model, actual_weather=actual_weather),
                *wording.growth_notes(fit.energy, stamps[-1].year),
                *(note for _, note in new_loads),
                *notes,
            ),
        )
        tables = {"history": past_years(series, usual, choices.periods), "audit": audit}
        bad_data = (np.isnan(fit.load[-round(YEAR) :]).mean(axis=1).sum() + lacking) / (YEAR + lacking)
        outcome = plan_outcome(choices, details, outlook.table, outlook.totals, tables, bad_data)
        return outcome, recorder.share(outlook, details.growth) if recorder else None

    def estimate(self, reference: LoadSeries, common: Common, wanted: Wanted) -> Share | None:
        total = None
        for child in wanted(CASE, self.choices.span(common.end, common.end)[0]):
            # Planned under its own name, it gets its own new loads, and none of the reference's.
            if share := self.run(child.load(reference), common)[1]:
                share = replace(share, summand=child.widened(share.summand))
                total = share if total is None else total + share
        return total

    def add_up(self, total: LoadSeries, share: Share) -> PlanOutcome:
        rating, notes = self._rating(total, share.summand.stamps)
        outlook = share.outlook(total, self.levels, rating)
        origin = self.choices.span(total.end, total.end)[0]
        details = SeriesPlan(
            unit=total.unit,
            step=total.step,
            origin=origin,
            growth=share.rates,
            replayed="children",
            scenarios=len(share.summand.paths),
            ratings=_distinct(rating),
            durations=outlook.durations,
            notes=(wording.PARENT_NOTE, *notes),
        )
        tables = {"history": measured_years(total, self.calendar, origin, self.choices.periods)}
        outcome = plan_outcome(self.choices, details, outlook.table, outlook.totals, tables)
        return outcome.estimating(share.summand.estimated)

    def _rating(self, series: LoadSeries, stamps: pd.DatetimeIndex) -> tuple[Floats | None, list[str]]:
        if (ratings := self.choices.ratings.of(series.name)) is None:
            return None, []
        rating, notes = ratings.at(stamps, series.unit, series.step)
        return rating.to_numpy(), notes


def _distinct(rating: Floats | None) -> tuple[float, ...]:
    return () if rating is None else tuple(np.unique(rating).tolist())


def _check_weather(past: Past, stamps: pd.DatetimeIndex) -> None:
    days = past.cells(stamps)[0]
    missing = days if past.weather is None else days[~past.weather.knows(days)]
    if len(missing) > 0.05 * len(days):
        raise InputError(
            f"--actual-weather needs the weather of the whole plan, and {len(missing):,} of its "
            f"{len(days):,} days lack it, from {missing[0].astype('datetime64[D]')}. Give --weather, or a "
            "shorter --horizon."
        )


def run_billing_plan(
    bills: Mapping[str, Bills], options: PlanOptions, notes: list[str], *, progress: Progress | None = None
) -> Plan:
    choices = Choices.parse(options, list(bills), Fleet(), notes)
    needless = {
        "rating": options.rating,
        "actual-weather": choices.actual_weather,
        "model": choices.model != "default",
    }
    if given := [name for name, value in needless.items() if value]:
        raise InputError(
            f"--{given[0]} needs readings at most a day apart, and this is monthly energy. Leave it out."
        )
    job = partial(_plan_bills, choices)
    return Plan(**vars(run_each(job, bills, options, progress, notes=notes, failures={}, fleet=Fleet())))


def _plan_bills(choices: Choices, bills: Bills) -> PlanOutcome:
    read, energy = month_numbers(pd.DatetimeIndex(bills.energy.index)), bills.energy.to_numpy()
    data_end = month_starts(read[-1:] + 1)[0]
    origin, end = choices.span(data_end, data_end)
    first, last = month_numbers(pd.DatetimeIndex([origin, end - DAY]))
    months, origin = np.arange(first, last + 1), month_starts(np.array([first]))[0]
    read, energy = read[read < first], energy[read < first]
    fit = _fit(read, energy, choices.rule_of(bills.name))
    drawn, notes = fit.futures(months, choices.seed), []
    today = (month_starts(np.array([fit.today]))[0] - pd.Timestamp(0)).days
    for addition, note in choices.additions(bills.name, bills.unit, DAY, today):
        days = (month_starts(months + 1) - pd.Timestamp(0)).days.to_numpy() - addition.day
        drawn += (addition.at_peak * addition.load_factor * np.clip(days, 0, days_in(months)))[:, None]
        notes.append(note)
    columns = [*map(quantile_column, choices.quantiles)]
    table = pd.DataFrame(np.quantile(drawn, choices.quantiles, axis=1).T, month_starts(months), columns)
    check, audit, years = _check(fit, read, energy, choices), _audit(fit), (fit.today - read[0]) / 12
    details = SeriesPlan(
        unit=bills.unit,
        step=None,
        origin=origin,
        growth=wording.growth_rates(fit.growth, None),
        replayed="energy",
        replayed_years=years,
        scenarios=SCENARIOS,
        check=check,
        warnings=tuple(wording.short_history_warnings(years, fit.growth)),
        notes=(*wording.finding_notes(audit), *wording.growth_notes(fit.growth, last // 12), *notes),
    )
    tables = {"history": _history(fit, choices), "audit": audit}
    bad_data = 1 - np.count_nonzero(fit.months >= first - 12) / 12 if first <= read[-1] + 1 else np.nan
    return plan_outcome(choices, details, table, _totals(months, drawn), tables, bad_data)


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
