"""Growth: as the history shows it, as the user sets it, or as a driver leads it."""

from dataclasses import dataclass, replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.planning.model.replay import SCENARIOS, even_normals
from kilovar.planning.model.stories import Stories, Story
from kilovar.planning.model.trend import Evidence, Prior
from kilovar.planning.periods import month_name

#: Of energy, and of how far peaks outgrow it.
ENERGY = Prior(
    slope=0.01,
    slope_spread=0.015,
    slope_drift=0.004,
    level_drift=0.012,
    anomaly=0.02,
    season_spread=0.002,
    has_spells=True,
)
PEAKINESS = Prior(
    slope=0.0, slope_spread=0.007, slope_drift=0.001, level_drift=0.003, anomaly=0.025, shares_doubt=True
)

_LEAST_MONTHS = 24
#: The future holds recessions and new industry that a history of a few years does not.
_SURPRISES = 1.3


@dataclass(frozen=True)
class Driver:
    name: str
    #: Ascending years, with fractions, and the logarithm of the driver then.
    years: Floats
    logs: Floats

    def at(self, years: Floats) -> Floats:
        """Beyond its ends, it goes on as it went there."""
        first, last = (
            np.diff(self.logs[ends])[0] / np.diff(self.years[ends])[0] for ends in ([0, 1], [-2, -1])
        )
        beyond = first * np.minimum(years - self.years[0], 0) + last * np.maximum(years - self.years[-1], 0)
        return np.interp(years, self.years, self.logs) + beyond


@dataclass(frozen=True)
class Rule:
    """What the user says of growth. With nothing said, all of the history counts."""

    rate: float | None = None
    since: int | None = None
    driver: Driver | None = None

    @property
    def is_told(self) -> bool:
        return self.rate is not None or self.driver is not None


STEADY = Rule(rate=0.0)


class Growth:
    """One index, in logarithms from today's level. Times are years from today, which is the year `now`."""

    def __init__(self, evidence: Evidence, prior: Prior, rule: Rule, now: float) -> None:
        self.evidence, self.rule, self._prior, self._now = evidence, rule, prior, now
        self.history = self._outlook = Stories(evidence, prior)
        self._times = evidence.times
        counts = now + evidence.times >= (rule.since or 0)
        if rule.since and counts.sum() < _LEAST_MONTHS and not counts.all():
            raise InputError(
                f"--growth-from {rule.since} leaves under two years of history. Give an earlier year."
            )
        if rule.driver:
            counts &= now + evidence.times >= rule.driver.years[0] - 0.5
        self.is_fitted = bool(counts.all() or counts.sum() >= _LEAST_MONTHS)
        if self.is_fitted and (rule.driver or not counts.all()):
            chosen = _rows(evidence, counts)
            self._times = chosen.times
            driven = replace(prior, slope=0, slope_spread=0, slope_drift=0, has_spells=False)
            self._outlook = Stories(chosen, driven if rule.driver else prior, self._driver(chosen.times))

    @property
    def span(self) -> tuple[str, str]:
        """The first and last month that bear on the rate."""
        return self.month_at(self._times[0]), self.month_at(self._times[-1])

    def month_at(self, time: float) -> str:
        return month_name(int(12 * (self._now + time)))

    def under(self, rule: Rule) -> "Growth":
        return Growth(self.evidence, self._prior, rule, self._now)

    @property
    def likeliest(self) -> Story:
        return self._outlook.likeliest

    @property
    def elasticity(self) -> float:
        return self.likeliest.trend.elasticity

    def ahead(self, times: Floats) -> Floats:
        """The median of the stories."""
        if self.rule.rate is not None:
            return np.log1p(self.rule.rate) * times
        if (driver := self._driver(times)) is not None:
            return self.elasticity * driver
        return np.median(self._paths(times, even_normals(np.eye(3), [0]))[1], axis=0)

    def doubts(
        self, times: Floats, seed: list[int], *, anomalies: bool, own_seed: int | None = None
    ) -> Floats:
        """Scenarios by times: how far the index may lie from `ahead`."""
        is_told, driver = self.rule.is_told, self._driver(times)
        told, paths = self._paths(times, even_normals(np.eye(3), [*seed, 1], own_seed))
        doubts = np.zeros_like(paths) if is_told else paths - self.ahead(times)
        for number, story in enumerate(self._outlook.each):
            covariance = story.trend.doubt(times, knows_slope=is_told, driver=driver, anomalies=anomalies)
            doubts[told == number] += _SURPRISES * even_normals(covariance, seed, own_seed)[told == number]
        return doubts

    def _paths(self, times: Floats, normals: Floats) -> tuple[Integers, Floats]:
        """For each scenario: the number of its story, and its index at these times."""
        chances = (normals.argsort(axis=0).argsort(axis=0) + 0.5) / SCENARIOS
        told = np.searchsorted(np.cumsum(self._outlook.weights), chances[:, 0])
        paths = np.empty((SCENARIOS, len(times)))
        for number, story in enumerate(self._outlook.each):
            own = told == number
            paths[own] = story.ahead(times, chances[own, 1], normals[own, 2])
        return told, paths

    def _driver(self, times: Floats) -> Floats | None:
        driver = self.rule.driver
        return None if driver is None else driver.at(self._now + times) - driver.at(np.array([self._now]))


def _rows(evidence: Evidence, chosen: Flags) -> Evidence:
    return Evidence(evidence.times[chosen], evidence.values[chosen], evidence.noise[chosen])
