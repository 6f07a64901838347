"""The plan of every series."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.forecasting.fleet import run_each
from kilovar.forecasting.rows import labelled
from kilovar.load.audit.repair import COLUMNS
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY, in_zone
from kilovar.load.series import LoadData, LoadSeries
from kilovar.load.wording import time_text
from kilovar.parallel import Progress
from kilovar.planning import wording
from kilovar.planning.choices import Choices
from kilovar.planning.hindsight import check_plan, past_years
from kilovar.planning.model.fitting import Fit, fit_past
from kilovar.planning.model.futures import Futures
from kilovar.planning.model.past import YEAR, Past, read_past
from kilovar.planning.model.replay import SCENARIOS
from kilovar.planning.model.vanilla import VanillaResponse
from kilovar.planning.options import PlanOptions
from kilovar.planning.outlook import paths_of, run_outlook
from kilovar.planning.results import Outcome, Plan, SeriesPlan
from kilovar.planning.tables import plan_tables

#: From the last reading to the end of a plan.
_MOST_YEARS_AHEAD = 25


def run_plan(data: LoadData, options: PlanOptions, *, progress: Progress | None = None) -> Plan:
    notes = list(data.notes)
    choices = Choices.parse(options, [*data.series, *data.failures], notes)
    outcomes, failures = run_each(
        partial(_plan_series, data.calendar, choices), data.series, data.failures, options.jobs, progress
    )
    return gather(outcomes, failures, notes)


def gather(outcomes: Mapping[str, Outcome], failures: dict[str, str], notes: list[str]) -> Plan:
    tables = {
        table: pd.concat(
            [labelled(one.tables[table], series=name) for name, one in outcomes.items()], ignore_index=True
        )
        for table in next(iter(outcomes.values())).tables
    }
    details = {name: one.details for name, one in outcomes.items()}
    return Plan(**tables, series=details, failures=failures, notes=tuple(dict.fromkeys(notes)))


def plan_span(choices: Choices, data_end: pd.Timestamp) -> tuple[pd.Timestamp, pd.Timestamp]:
    origin = data_end if choices.origin is None else choices.origin.in_zone(data_end.tz)
    end = choices.horizon.after(origin)
    if end - data_end > _MOST_YEARS_AHEAD * YEAR * DAY:
        raise InputError(
            f"The plan would end over {_MOST_YEARS_AHEAD} years after the last reading, at "
            f"{time_text(data_end)}. Give an earlier --origin or a shorter --horizon."
        )
    return origin, end


def _plan_series(calendar: Calendar, choices: Choices, series: LoadSeries) -> Outcome:
    origin, end = plan_span(choices, series.end)
    stamps, actual_weather = series.stamps(origin, end), choices.actual_weather
    rating, notes = choices.ratings.at(stamps, series.unit, series.step) if choices.ratings else (None, [])
    past = read_past(series, calendar, origin, end, uses_weather=choices.model != "naive")
    if actual_weather:
        _check_weather(past, stamps)
    new_loads = [
        one.addition(series.unit, series.step, choices.power_factor, past.today)
        for one in choices.new_loads
        if one.series == series.name
    ]
    fit = fit_past(past, choices.rule_of(series.name), choices.model, choices.seed)
    last = max(past.cells(stamps[-1:])[0][-1] + 1, past.today + round(YEAR))
    additions = [addition for addition, _ in new_loads]
    futures = Futures(fit, last, choices.seed, actual_weather=actual_weather, additions=additions)
    outlook = run_outlook(
        series, stamps, paths_of(futures), choices.quantiles, None if rating is None else rating.to_numpy()
    )
    usual = Futures(fit, past.today + round(YEAR), choices.seed) if actual_weather else futures
    history, check, audit = (
        past_years(series, usual, choices.periods),
        check_plan(series, fit, choices),
        _audit(fit),
    )
    tables = plan_tables(origin, outlook.table, outlook.totals, choices.periods, history, check, audit)

    if rating is not None and not fit.scale.rooted and np.nanmin(fit.load) < 0:
        notes.append("The load goes negative, so reverse flow beyond the rating also counts as passing it.")
    line = fit.response.slope if isinstance(fit.response, VanillaResponse) else 0.0
    details = SeriesPlan(
        unit=series.unit,
        step=series.step,
        origin=origin,
        history_years=past.years,
        growth=wording.growth_rates(fit.energy, fit.peakiness, line),
        replayed="actual weather" if actual_weather else "weather" if past.weather else "load",
        replayed_years=futures.replayed.years,
        scenarios=SCENARIOS,
        ratings=() if rating is None else tuple(np.unique(rating).tolist()),
        first_poe10=_first_over(tables["years"], "loading_poe10"),
        first_poe50=_first_over(tables["years"], "loading_poe50"),
        durations=outlook.durations,
        check=check,
        warnings=tuple(wording.plan_warnings(futures, actual_weather=actual_weather)),
        notes=(
            *wording.finding_notes(audit),
            *wording.model_notes(fit, choices.model, actual_weather=actual_weather),
            *wording.growth_notes(fit.energy, stamps[-1].year),
            *(note for _, note in new_loads),
            *notes,
        ),
    )
    return Outcome(tables, details)


def _check_weather(past: Past, stamps: pd.DatetimeIndex) -> None:
    days = past.cells(stamps)[0]
    missing = days if past.weather is None else days[~past.weather.knows(days)]
    if len(missing) > 0.05 * len(days):
        raise InputError(
            f"--actual-weather needs the weather of the whole plan, and {len(missing):,} of its "
            f"{len(days):,} days lack it, from {missing[0].astype('datetime64[D]')}. Give --weather, or a "
            "shorter --horizon."
        )


def _first_over(years: pd.DataFrame, loading: str) -> str | None:
    return next(iter(years.loc[years[loading] > 1, "period"]), None) if loading in years else None


def _audit(fit: Fit) -> pd.DataFrame:
    """The audit's findings, with the plan's verdict on transfers in place of its own."""
    found, zone = fit.past.timeline.audit.table, fit.past.timeline.series.grid.zone
    found = found[found["kind"] != "transfer"]
    if not fit.transfers:
        return found
    days = np.array([one.day for one in fit.transfers]).astype("datetime64[D]").astype("datetime64[us]")
    starts, ends = (in_zone(pd.DatetimeIndex(days) + later * DAY, zone) for later in (0, 1))
    details = [f"by a factor of {one.factor:.3g}" for one in fit.transfers]
    own = pd.DataFrame(
        dict(
            zip(
                COLUMNS, [starts, ends, "transfer", "earlier readings rescaled", details, "load"], strict=True
            )
        )
    )
    return pd.concat([found, own]).sort_values("start", kind="stable", ignore_index=True)
