"""The options of a plan, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import pandas as pd

from kilovar.errors import InputError
from kilovar.fleet.ratings import FleetRatings
from kilovar.fleet.trees import REST
from kilovar.forecasting.choices import check_seed, parse_models, parse_quantiles
from kilovar.forecasting.times import Moment, Span, parse_moment, parse_span
from kilovar.learners.presets import LEARNERS, Preset
from kilovar.load.grid import DAY, in_zone, wall_clock
from kilovar.load.options import each_of
from kilovar.load.ratings import month_number, parse_seasons
from kilovar.load.series import Fleet
from kilovar.load.units import Unit
from kilovar.load.wording import time_text
from kilovar.planning.model.futures import Addition
from kilovar.planning.model.growth import Drivers, Rule, read_drivers
from kilovar.planning.new_loads import NewLoad, parse_new_loads
from kilovar.planning.options import PlanOptions
from kilovar.planning.periods import Periods

_DEFAULT_MONTHS, _MOST_MONTHS = 120, 240
#: From the last reading to the end of a plan.
_MOST_YEARS_AHEAD = 25
_FASTEST_GROWTH = 0.5
_OWN_MODELS = ("default", "vanilla", "naive")


@dataclass(frozen=True)
class Horizon:
    months: int = 0
    rest: Span = Span()  # noqa: RUF009

    def after(self, origin: pd.Timestamp) -> pd.Timestamp:
        later = pd.DatetimeIndex([origin])
        if self.months:
            later = in_zone(wall_clock(later) + pd.DateOffset(months=self.months), origin.tz)
        return self.rest.after(later)[0]

    @property
    def years(self) -> float:
        return self.months / 12 + self.rest.nominal / DAY / 365.25


@dataclass(frozen=True)
class Choices:
    horizon: Horizon
    origin: Moment | None
    actual_weather: bool
    periods: Periods
    rule: Rule
    drivers: Drivers | None
    new_loads: tuple[NewLoad, ...]
    ratings: FleetRatings
    power_factor: float | None
    model: str | Preset
    quantiles: tuple[float, ...]
    seed: int

    @classmethod
    def parse(cls, options: PlanOptions, names: Sequence[str], fleet: Fleet, notes: list[str]) -> "Choices":
        given = [name for name in ("growth", "growth_from", "driver") if getattr(options, name) is not None]
        if len(given) > 1 and "growth" in given:
            raise InputError(f"Give either --growth or --{given[1].replace('_', '-')}, not both.")
        if options.actual_weather and options.origin is None:
            raise InputError("--actual-weather is for a plan from a past date. Give that as --origin.")
        parents = set(fleet.parents.values())
        leaves = [name for name in names if name not in parents] or names
        return cls(
            horizon=_parse_horizon(options.horizon),
            origin=None if options.origin is None else parse_moment(options.origin, "--origin"),
            actual_weather=options.actual_weather,
            periods=Periods(_parse_year_start(options.year_start), parse_seasons(options.season)),
            rule=Rule(_parse_growth(options.growth), options.growth_from),
            drivers=None if options.driver is None else read_drivers(options.driver, names, notes),
            new_loads=parse_new_loads(each_of(options.new_load), leaves),
            ratings=FleetRatings.parse(fleet, options.rating, options.season, options.power_factor),
            power_factor=options.power_factor,
            model=_parse_model(options.model),
            quantiles=parse_quantiles(options.quantiles),
            seed=check_seed(options.seed),
        )

    def span(self, start: pd.Timestamp, data_end: pd.Timestamp) -> tuple[pd.Timestamp, pd.Timestamp]:
        """The origin, which is `start` by default, and the end."""
        origin = start if self.origin is None else self.origin.in_zone(start.tz)
        end = self.horizon.after(origin)
        if end - data_end > _MOST_YEARS_AHEAD * 365.25 * DAY:
            raise InputError(
                f"The plan would end over {_MOST_YEARS_AHEAD} years after the last reading, at "
                f"{time_text(data_end)}. Give an earlier --origin or a shorter --horizon."
            )
        return origin, end

    def rule_of(self, name: str) -> Rule:
        if self.drivers is None:
            return self.rule
        return Rule(since=self.rule.since, driver=self.drivers.of(name.removesuffix(REST)))

    def additions(
        self, name: str, unit: Unit | None, step: pd.Timedelta, today: int
    ) -> list[tuple[Addition, str]]:
        """A series' new loads, each with a sentence on it."""
        own = (one for one in self.new_loads if one.series == name)
        return [one.addition(unit, step, self.power_factor, today) for one in own]


def _parse_horizon(value: str | timedelta | None) -> Horizon:
    if value is None:
        return Horizon(_DEFAULT_MONTHS)
    advice = "A plan reaches from a month to 20 years: write it like 1mo, 90d or 10y."
    if match := re.fullmatch(
        r"(\d{1,4}(?:\.\d+)?)\s*(?:(y|yrs?|years?)|m|mo|months?)", str(value).strip().lower()
    ):
        horizon = Horizon(round(float(match[1]) * (12 if match[2] else 1)))
    else:
        horizon = Horizon(rest=parse_span(value, "--horizon", advice))
    if horizon.years > _MOST_MONTHS / 12:
        raise InputError(f"--horizon {value} is too long. {advice}")
    if horizon.years < 27 / 365:
        raise InputError(f"--horizon {value} is too short. {advice} For up to 14 days, use kilovar forecast.")
    return horizon


def _parse_year_start(value: str | int | None) -> int:
    if not (month := 1 if value is None else month_number(str(value).strip().lower())):
        raise InputError(f"Cannot read --year-start {value!r}. Give a month, like apr or 4.")
    return month


def _parse_growth(value: str | float | None) -> float | None:
    """Text needs its percent sign, since 0.5 could be half a percent or fifty. A number is a fraction."""
    if value is None:
        return None
    match = re.fullmatch(r"([-+]?\d*[.,]?\d+)\s*%|[-+]?0*\.?0", str(value).strip().replace("−", "-"))
    if match:
        rate = float((match[1] or "0").replace(",", ".")) / 100
    elif isinstance(value, str):
        raise InputError(
            f"Cannot read --growth {value!r}. Give a yearly rate with its sign, like 2% or -0.5%."
        )
    else:
        rate = float(value)
    if not abs(rate) <= _FASTEST_GROWTH:
        raise InputError(f"--growth must be within {_FASTEST_GROWTH:.0%} a year, like '2%', not {rate:.0%}.")
    return rate


def _parse_model(model: str | Sequence[str]) -> str | Preset:
    (name, *others), tuned = parse_models(model, [*_OWN_MODELS, *LEARNERS])
    if others:
        raise InputError("A plan takes one --model.")
    return (LEARNERS | tuned).get(name, name)
