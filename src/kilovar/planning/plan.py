"""The plan of every series, and of their parents."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.fleet.runner import Wanted, run_fleet
from kilovar.fleet.summing import Common
from kilovar.load.calendar import Calendar
from kilovar.load.series import LoadData, LoadSeries
from kilovar.parallel import Progress
from kilovar.planning import wording
from kilovar.planning.choices import Choices
from kilovar.planning.hindsight import check_plan, findings, measured_years, past_years
from kilovar.planning.model.fitting import fit_past
from kilovar.planning.model.futures import Futures
from kilovar.planning.model.past import YEAR, Past, read_past
from kilovar.planning.model.replay import SCENARIOS
from kilovar.planning.model.transfers import Exchanges
from kilovar.planning.model.vanilla import VanillaResponse
from kilovar.planning.options import PlanOptions
from kilovar.planning.outlook import paths_of, run_outlook
from kilovar.planning.parents import CASE, Recorder, Share
from kilovar.planning.results import Plan, PlanOutcome, SeriesPlan
from kilovar.planning.siblings import find_exchanges
from kilovar.planning.tables import plan_outcome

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
