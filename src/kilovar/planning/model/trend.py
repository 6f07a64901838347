"""The lasting part of a monthly index, and where it may go.

The index is a line whose slope and level both wander, plus a pattern of twelve months, plus anomalies that
pass. Each mix of these is a Gaussian process, and counts by how well it explains the history. So a steady
history gives narrow bands, and a short one leaves the priors to speak.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from kilovar.arrays import Floats

#: In years.
_ANOMALY_MEMORY = 0.12
#: Mixes that are less likely than this are dropped.
_NEGLIGIBLE = 0.003
#: Each size is tried at these multiples of its usual value.
_MULTIPLES = 2.2 ** np.arange(-2, 3)
#: How far the two drifts and the anomaly may lie from their usual sizes, in logarithms.
_DOUBTS = np.array([0.8, 0.8, 1.0])


@dataclass(frozen=True)
class Prior:
    """Usual sizes, in logarithms of load and in years."""

    slope: float
    slope_spread: float
    #: How far the slope and the level wander in a year.
    slope_drift: float
    level_drift: float
    anomaly: float
    #: Whether all months share one doubt about their pattern. Where some tell little, theirs would be vast.
    shares_doubt: bool = False
    #: How much faster one season may grow than the year. Without this, a wandering level would follow it.
    season_spread: float = 0.0
    #: Whether it may also grow in a straight line, or in spells.
    has_spells: bool = False
    #: The highest multiple of the usual slope and its drift.
    fastest: float = np.inf


@dataclass(frozen=True)
class Evidence:
    #: The middle of each month, in years from today. They lie whole twelfths apart.
    times: Floats
    values: Floats
    #: Of each month's anomaly, beside the usual one.
    noise: Floats


class Trend:
    """`driver`, if any, is the logarithm of something that load follows, at the evidence's times."""

    def __init__(self, evidence: Evidence, prior: Prior, driver: Floats | None = None) -> None:
        self._evidence, self._prior, self._driver = evidence, prior, driver
        times = evidence.times
        self._departures = evidence.values - prior.slope * times - (0 if driver is None else driver)
        self._departures -= self._departures.mean()
        self.start = times[0] - 1 / 12
        parts = np.array([*self._lasting(times, times), self._passing(times, times, evidence.noise)])
        fixed = _seasons(times, times) + self._driven(driver, driver)
        angles = 2 * np.pi * (times[:, None] - times)
        fixed += prior.season_spread**2 * np.outer(times, times) * (np.cos(angles) + np.cos(2 * angles) / 2)
        self._calm = fixed + np.tensordot(
            np.square([prior.slope_spread, prior.slope_drift, prior.level_drift]), parts[:3], 1
        )
        # Growth that is fast is also unsteady, so one multiple serves the slope and its drift.
        slopes = _MULTIPLES[prior.fastest >= _MULTIPLES]
        sizes = np.array(
            [
                (
                    prior.slope_spread * max(slope, 1),
                    prior.slope_drift * slope,
                    prior.level_drift * level,
                    noise,
                )
                for slope, level, noise in product(slopes, _MULTIPLES, self._anomalies())
            ]
        )
        roots = np.linalg.cholesky(np.tensordot(sizes**2, parts, 1) + fixed)
        whitened = _solve_lower(roots, self._departures)
        usual = np.array([prior.slope_drift or 1, prior.level_drift, prior.anomaly])
        surprise = np.square(np.log(np.maximum(sizes[:, 1:], 1e-9) / usual) / _DOUBTS).sum(axis=1)
        scores = -0.5 * (np.square(whitened).sum(axis=1) + surprise)
        scores -= np.log(np.einsum("mii->mi", roots)).sum(axis=1)
        #: The logarithm of the evidence's likelihood, but for a constant.
        self.score = float(np.logaddexp.reduce(scores))
        weights = np.exp(scores - scores.max())
        kept = weights > _NEGLIGIBLE * weights.sum()
        self._sizes, self._weights = sizes[kept], weights[kept] / weights[kept].sum()
        inverse_roots = np.linalg.inv(roots[kept])
        self._inverses = inverse_roots.mT @ inverse_roots
        self._pulls = self._inverses @ self._departures

    def _anomalies(self) -> Floats:
        """Sizes to try: around that which the changes from year to year show, where there are enough."""
        evidence = self._evidence
        months = np.rint(12 * (evidence.times - evidence.times[0])).astype(int)
        table = np.full((2, months[-1] + 1), np.nan)
        table[:, months] = evidence.values, evidence.noise
        noise = np.hypot(table[1, 13:], table[1, 12:-1])
        changes = np.diff(table[0, 12:] - table[0, :-12]) / noise
        if (known := ~np.isnan(changes)).sum() < 12:
            return self._prior.anomaly * _MULTIPLES
        size = np.sqrt(np.average(changes[known] ** 2, weights=noise[known] ** -2))
        return max(float(size), 1e-3) * np.array([0.7, 1, 1.4])

    def _lasting(self, these: Floats, those: Floats) -> list[Floats]:
        """The covariances of a line, of a wandering slope, and of a wandering level."""
        first, second = these[:, None] - self.start, those - self.start
        early, late = np.maximum(np.minimum(first, second), 0), np.maximum(first, second)
        return [first * second, early**2 * (3 * late - early) / 6, early]

    @staticmethod
    def _passing(these: Floats, those: Floats, noise: Floats) -> Floats:
        return np.exp(-np.abs(these[:, None] - those) / _ANOMALY_MEMORY) * np.outer(noise, noise)

    @staticmethod
    def _driven(these: Floats | None, those: Floats | None) -> Floats | float:
        """Load grows in proportion to its driver, give or take a half."""
        return 0.0 if these is None or those is None else 0.25 * np.outer(these, those)

    @cached_property
    def _pull(self) -> Floats:
        """Of the line, the wandering slope and the wandering level, on each month of evidence."""
        return (self._weights[:, None] * self._sizes[:, :3] ** 2).T @ self._pulls

    @property
    def precision(self) -> Floats:
        """The inverse of the evidence's covariance, with these anomalies and drifts of the usual size."""
        times, noise = self._evidence.times, self._evidence.noise
        return np.linalg.inv(
            self._calm + self._weights @ self._sizes[:, 3] ** 2 * self._passing(times, times, noise)
        )

    @cached_property
    def elasticity(self) -> float:
        return 1.0 if self._driver is None else 1 + 0.25 * float(self._driver @ (self._weights @ self._pulls))

    def level(self, times: Floats) -> Floats:
        """From today's, and without the driver's share."""
        asked = np.append(times, 0)
        parts = self._lasting(asked, self._evidence.times)
        levels = self._prior.slope * asked + sum(
            part @ pull for part, pull in zip(parts, self._pull, strict=True)
        )
        return levels[:-1] - levels[-1]

    @property
    def slope(self) -> float:
        """From today on."""
        return float(self.level(np.ones(1))[0])

    def usual(self, times: Floats) -> Floats:
        """What the evidence would be at these times, at today's level and without anomalies."""
        evidence = self._evidence
        driven = 0 if self._driver is None else self.elasticity * self._driver
        departures = evidence.values - self.level(evidence.times) - driven
        pattern = _seasons(times, evidence.times) @ (self._weights @ self._pulls)
        fitted = _seasons(evidence.times, evidence.times) @ (self._weights @ self._pulls)
        return pattern + np.average(departures - fitted, weights=evidence.noise**-2)

    def doubt(self, times: Floats, *, knows_slope: bool, driver: Floats | None, anomalies: bool) -> Floats:
        """The covariance of the index at these times, around `level`."""
        past = self._evidence.times
        ahead, across = np.array(self._lasting(times, times)), np.array(self._lasting(times, past))
        today = np.zeros(1)
        if knows_slope:  # the line and its slope stop at today
            ahead[:2] = np.array(self._lasting(today, today))[:2]
            across[:2] = np.array(self._lasting(today, past))[:2]
        variances = self._sizes**2
        pattern, own_pattern = _seasons(times, past), _seasons(times, times)
        if self._prior.shares_doubt:
            shares = self._evidence.noise**-2 / np.sum(self._evidence.noise**-2)
            pattern = shares @ _seasons(past, past)
            own_pattern = np.full_like(own_pattern, pattern @ shares)
        crosses = np.tensordot(variances[:, :3], across, 1) + pattern
        crosses += self._driven(driver, self._driver)
        means = np.einsum("mtp,mp->mt", crosses, self._pulls)
        means -= self._weights @ means
        covariance = np.tensordot(self._weights @ variances[:, :3], ahead, 1) + own_pattern
        covariance += (self._weights[:, None] * means).T @ means + self._driven(driver, driver)
        covariance -= np.tensordot(self._weights, crosses @ self._inverses @ crosses.mT, 1)
        if anomalies:
            covariance += self._weights @ variances[:, 3] * self._passing(times, times, np.ones(len(times)))
        return covariance


def _seasons(these: Floats, those: Floats) -> Floats:
    """The covariance of an unknown size, and of an unknown effect of each month."""
    apart = np.abs((these[:, None] - those + 0.5) % 1 - 0.5)
    return 1 + 0.25 * (apart < 1 / 24)


def _solve_lower(roots: Floats, values: Floats) -> Floats:
    """For many lower triangles at once."""
    solved = np.zeros(roots.shape[:2])
    for row in range(len(values)):
        known = np.einsum("mi,mi->m", roots[:, row, :row], solved[:, :row])
        solved[:, row] = (values[row] - known) / roots[:, row, row]
    return solved
