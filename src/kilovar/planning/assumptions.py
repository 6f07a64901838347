"""What a plan assumed, and why its bands are wide, as notes."""

import numpy as np
import pandas as pd

from kilovar.io.table import listed
from kilovar.learners.presets import Preset, approximation
from kilovar.load.audit.repair import repair_notes
from kilovar.load.grid import DAY, HOUR
from kilovar.load.wording import duration_text
from kilovar.planning.model.fitting import Fit, PresetResponse
from kilovar.planning.model.futures import WARMING, Futures
from kilovar.planning.model.growth import Growth
from kilovar.planning.model.trend import BOOM_HALF_LIFE, LASTING_RATE
from kilovar.planning.results import GrowthRates

#: With fewer years than these, the bands are much wider for it.
_SHORT_HISTORY, _FEW_SCENARIO_YEARS = 2.9, 4.9
_STALE_DAYS = 14

PARENT_NOTE = (
    "A parent's peaks are coincident: its children are added within each scenario. Its median in plan.csv "
    "is the sum of theirs."
)


def years_text(years: float) -> str:
    rounded = round(years, 1 if years < 10 else 0)
    return f"{rounded:g} year{'' if rounded == 1 else 's'}"


def growth_rates(energy: Growth, peak: float | None, line: float = 0.0) -> GrowthRates:
    """`line` is the growth that a model holds in itself."""
    year, rule = np.ones(1), energy.rule
    rate = float(energy.ahead(year)[0])
    is_set = rule.rate is not None and not line
    return GrowthRates(
        "driver" if rule.driver else "set" if is_set else "history",
        float(np.expm1(rate)) + line,
        None if peak is None else peak + line,
        energy.span if energy.is_fitted and not is_set else None,
        rule.driver.name if rule.driver else None,
        energy.elasticity if rule.driver else None,
    )


def growth_notes(energy: Growth, end_year: int) -> list[str]:
    rule, notes = energy.rule, []
    if rule.driver and (last := int(rule.driver.years[-1])) < end_year:
        notes.append(f"The driver ends in {last}, and is taken to go on at its last rate.")
    if rule.driver and not energy.is_fitted:
        notes.append("The driver covers under two years of the history, so load follows it in proportion.")
    if not rule.is_told and (spells := energy.likeliest.spells):
        start, end = max(spells, key=lambda spell: spell[1])
        outlook = "may level off" if end == 0 else f"levelled off in {energy.month_at(end)}"
        notes.append(
            f"The history is best told by a straight change from {energy.month_at(start)} that {outlook}, "
            "and not by compound growth. The scenarios hold each story by its fit."
        )
    if not rule.is_told and abs(energy.likeliest.trend.slope) > LASTING_RATE:
        notes.append(
            f"Rates beyond {LASTING_RATE:.0%} a year seldom last, so the part beyond that halves every "
            f"{BOOM_HALF_LIFE} years. --growth sets a steady rate."
        )
    return notes


def short_history_warnings(years: float, energy: Growth) -> list[str]:
    if years >= _SHORT_HISTORY:
        return []
    growth = (
        "" if energy.rule.is_told else ", so growth rests largely on what is usual elsewhere (see --growth)"
    )
    return [f"The history is short: only {years_text(years)}{growth}. The bands are wider for it."]


def plan_warnings(futures: Futures, days_lacking: int, *, actual_weather: bool) -> list[str]:
    """`days_lacking` lie between the last sound reading and the origin."""
    fit, past = futures.fit, futures.fit.past
    warnings = short_history_warnings(past.years, fit.energy)
    if days_lacking > _STALE_DAYS:
        warnings.append(
            f"The sound readings end on {_date(past.today - 1)}. The plan takes it that the load went on as "
            "before."
        )
    if not actual_weather and futures.replayed.years < _FEW_SCENARIO_YEARS:
        warnings.append(
            f"A peak of one year in ten is hard to judge from {years_text(futures.replayed.years)} of "
            f"{'weather' if past.weather else 'load'}, and the bands allow for that. "
            "More years of weather (--weather or --location) would help, even from before the first reading."
        )
    if len(fit.back_fed):
        warnings.append(
            f"On {listed([*map(_date, fit.back_fed)])} the load rose far above what weather and calendar "
            "explain. The plan takes it for back-feeding, and leaves it out."
        )
    warnings += [
        f"The load was switched from {_date(first)} to {_date(end)}. The plan takes it that this happens "
        "each year. If it was a single spell, leave it out with --exclude."
        for first, end in past.seasons
    ]
    return warnings + [
        f"The load changed by {one.factor - 1:+.0%} on {_date(one.day)}, too lately to be sure that it will "
        f"last. It goes back in {one.goes_back:.0%} of the scenarios."
        for one in fit.transfers
        if one.goes_back >= 0.01
    ]


def finding_notes(findings: pd.DataFrame) -> list[str]:
    moved = findings["kind"] == "transfer"
    steps = "; ".join(f"{row['start']:%Y-%m-%d}, {row['detail']}" for _, row in findings[moved].iterrows())
    transfers = f"Taken as load transfers, and not as growth: {steps}. Earlier load is rescaled to match."
    repairs = repair_notes(findings[~moved & (findings["kind"] != "switched_season")])
    return [*repairs, transfers] if steps else repairs


def model_notes(fit: Fit, model: str | Preset, *, actual_weather: bool) -> list[str]:
    past, series = fit.past, fit.past.timeline.series
    notes = list(past.notes)
    if actual_weather:
        notes.append(
            "The weather after the origin is taken as known, so the bands are narrower than a real plan's."
        )
    elif past.weather and "temperature" in past.weather.values:
        notes.append(f"Past temperatures are brought to today's climate, at {WARMING} °C a year.")
    if isinstance(model, Preset) and not past.weather:
        notes.append(
            f"Without weather, --model {model.name} has nothing to learn, and past years are replayed."
        )
    if isinstance(fit.response, PresetResponse) and approximation(fit.response.estimator):
        notes.append("To finish in bounded time, this model was fitted with a subset or an approximation.")
    if len(series.known.columns):
        notes.append("A plan does not use --known columns, whose values are not known years ahead.")
    if series.step > HOUR:
        notes.append(f"Each reading spans {duration_text(series.step)}, so true peaks are higher than these.")
    return notes


def _date(day: int) -> str:
    return f"{pd.Timestamp(0) + day * DAY:%Y-%m-%d}"
