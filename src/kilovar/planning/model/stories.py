"""The stories that a history of growth allows, and the weight that its fit gives each.

Growth may compound, as `Trend` has it. It may be straight, and add as much each year. Or it may come in
spells that level off, as when an estate fills up or load recovers from a dip. Each story has a `Trend` for
what it leaves unexplained, and counts by its marginal likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kilovar.arrays import Floats
from kilovar.planning.model.trend import Evidence, Prior, Trend

#: Booms and slumps end. The part of a compound rate beyond this halves in so many years.
LASTING_RATE, BOOM_HALF_LIFE = 0.05, 7
#: As shares of today's size: the usual yearly rise of steady growth, and the usual whole rise of a spell.
_STEADY_RATE, _SPELL_RISE = 0.15, 0.4
#: Before the history is seen: the odds of fast and steady growth of either kind, and of each further spell.
_STEADY_ODDS, _SPELL_ODDS = 0.5, 0.1
_MOST_SPELLS = 4
#: Stories that are less likely than this are dropped.
_LEAST_STORY_WEIGHT = 0.02
#: A spell goes on about as long again as it has, give or take this much in logarithms.
_DOUBT_OF_LENGTH = 1.2
#: Growth that is older than the history is taken to be so many times as old.
_OLDER = 6
#: The chance that a spell which has just ended starts again. It halves in a third of the spell's length.
_RESUMES = 0.35
#: The chance that growth beyond a slow rate has just stopped, too lately for the history to show it.
_STOPS, _SLOW = 0.15, 0.03
#: Of today's size.
_LEAST_SIZE = 0.005


@dataclass(frozen=True)
class Story:
    trend: Trend
    #: The logarithm of its odds.
    score: float
    #: Each spell's start and end, in years from today. One that ends today is still going on.
    spells: tuple[tuple[float, float], ...] = ()
    #: What each adds in a year, as a share of today's size.
    rates: tuple[float, ...] = ()

    def level(self, times: Floats) -> Floats:
        """Of the past, in logarithms from today's."""
        return _logs(_ramps(self.spells, times) @ self.rates) + self.trend.level(times)

    def ahead(self, times: Floats, chances: Floats, normals: Floats) -> Floats:
        """Scenarios by times. Each has a draw for whether growth goes on, and one for how long."""
        rises = np.zeros((len(chances), len(times)))
        for (start, end), rate in zip(self.spells, self.rates, strict=True):
            years = self._years_left(start, end, rate) * np.exp(_DOUBT_OF_LENGTH * normals)
            goes_on = chances < (1 - _STOPS if end == 0 else _RESUMES * 0.5 ** (3 * end / (start - end)))
            rises += rate * np.minimum(times, (years * goes_on)[:, None])
        slope = np.where(chances < 1 - _STOPS, self.trend.slope, np.clip(self.trend.slope, -_SLOW, _SLOW))[
            :, None
        ]
        lasting, years = np.clip(slope, -LASTING_RATE, LASTING_RATE), BOOM_HALF_LIFE / np.log(2)
        # A straight fall would end at nothing, so it slows as the load shrinks.
        logs = np.log1p(np.maximum(rises, 0)) + np.minimum(rises, 0)
        return logs + lasting * times - (slope - lasting) * years * np.expm1(-times / years)

    def _years_left(self, start: float, end: float, rate: float) -> float:
        length = end - start
        if start <= self.trend.start:
            return _OLDER * length
        # A recovery aims for the level from before the dip.
        before = np.array(
            [one for (one, _), own in zip(self.spells, self.rates, strict=True) if own * rate < 0]
        )
        gaps = _ramps(self.spells, np.append(before, start)) @ self.rates / rate
        if len(before) and (gap := gaps[:-1].max()) > gaps[-1] / 2:
            return max(float(gap), length / 10)
        return length


class Stories:
    def __init__(self, evidence: Evidence, prior: Prior, driver: Floats | None = None) -> None:
        trend = Trend(evidence, prior, driver)
        stories = [Story(trend, trend.score)]
        if prior.has_spells:
            # What these leave unexplained is slow, or fast growth would compound after all.
            stories += _other_stories(evidence, replace(prior, fastest=1), stories[0])
        scores = np.array([one.score for one in stories])
        odds = np.exp(scores - scores.max())
        kept = odds > _LEAST_STORY_WEIGHT * odds.sum()
        self.each = [one for one, is_kept in zip(stories, kept, strict=True) if is_kept]
        self.weights: Floats = odds[kept] / odds[kept].sum()
        self.likeliest = stories[int(scores.argmax())]

    def level(self, times: Floats) -> Floats:
        """Of the past, in logarithms from today's."""
        return self.weights @ np.array([one.level(times) for one in self.each])

    def usual(self, times: Floats) -> Floats:
        """See `Trend.usual`."""
        return self.weights @ np.array([one.trend.usual(times) for one in self.each])


def _ramps(spells: tuple[tuple[float, float], ...], times: Floats) -> Floats:
    """Times by spells: the years of each spell that were still to come, with a minus."""
    starts, ends = np.reshape(spells, (-1, 2)).T
    return np.clip(times[:, None], starts, ends) - ends


def _logs(rises: Floats) -> Floats:
    return np.log(np.maximum(1 + rises, _LEAST_SIZE))


def _other_stories(evidence: Evidence, prior: Prior, usual: Story) -> Iterator[Story]:
    """Steady growth, and then ever more spells for as long as they fit better."""
    search = _Search(evidence, prior, usual.trend)
    yield from (search.straight(), search.compound())
    best, spells, costs = usual.score, list[tuple[float, float]](), list[float]()
    while len(spells) < _MOST_SPELLS:
        spell, cost, odds = search.best_beside(spells)
        if odds < np.log(_LEAST_STORY_WEIGHT):
            return
        spells, costs = [*spells, spell], [*costs, cost]
        # The dates were found against a poorer fit, whose noise was overrated.
        search = _Search(evidence, prior, search.story(spells, 0).trend)
        for number in range(len(spells)):
            spells[number], costs[number], _ = search.best_beside(spells[:number] + spells[number + 1 :])
        yield (story := search.story(spells, sum(costs)))
        if len(spells) > 1 and story.score < best + np.log(_LEAST_STORY_WEIGHT):  # a dip takes two
            return
        best = max(best, story.score)


class _Search:
    """Generalised least squares for the rates of spells, with the noise that `trend` found.

    A month's error in logarithms is nearly 1 - fitted size / its size, which is linear in the rates.
    """

    def __init__(self, evidence: Evidence, prior: Prior, trend: Trend) -> None:
        self._evidence, self._prior, self._precision = evidence, prior, trend.precision
        self._sizes = np.exp(evidence.values - trend.usual(evidence.times))[:, None]
        self._target = 1 - 1 / self._sizes[:, 0] - prior.slope * evidence.times
        self._knots = np.linspace(trend.start, 0, min(round(-24 * trend.start), 240) + 1)

    def straight(self) -> Story:
        spells = ((float(self._knots[0]), 0.0),)
        rate, cost = self._steady_rate(self._evidence.times / self._sizes[:, 0], self._target)
        return self._story(spells, np.array([rate]), cost)

    def compound(self) -> Story:
        """At a rate as free as that of straight growth, so that only the fit tells them apart."""
        evidence, prior = self._evidence, self._prior
        rate, cost = self._steady_rate(
            evidence.times, np.log(self._sizes[:, 0]) - prior.slope * evidence.times
        )
        trend = Trend(evidence, replace(prior, slope=prior.slope + rate))
        return Story(trend, trend.score - cost)

    def _steady_rate(self, column: Floats, target: Floats) -> tuple[float, float]:
        """Also gives what its freedom costs."""
        information = _STEADY_RATE**2 * (column @ self._precision @ column)
        rate = _STEADY_RATE**2 * (column @ self._precision @ target) / (1 + information)
        return float(rate), (np.log1p(information) + (rate / _STEADY_RATE) ** 2) / 2 - np.log(_STEADY_ODDS)

    def story(self, spells: list[tuple[float, float]], cost: float) -> Story:
        return self._story(tuple(spells), self._solver(spells)[1] @ self._target, cost)

    def best_beside(self, spells: list[tuple[float, float]]) -> tuple[tuple[float, float], float, float]:
        """One more spell, what its freedom costs, and its odds. Both are logarithms."""
        design, solver = self._solver(spells)
        precision = self._precision - self._precision @ design @ solver
        # A spell is the difference of two hinges, so all pairs follow from the hinges' own products.
        hinges = np.maximum(self._evidence.times[:, None], self._knots) / self._sizes
        gram, moments = hinges.T @ precision @ hinges, hinges.T @ precision @ self._target
        starts, ends = np.triu_indices(len(self._knots), 2)
        variances = (_SPELL_RISE / (self._knots[ends] - self._knots[starts])) ** 2
        information = variances * (gram[starts, starts] + gram[ends, ends] - 2 * gram[starts, ends]).clip(0)
        rates = variances * (moments[starts] - moments[ends]) / (1 + information)
        gains = rates * (moments[starts] - moments[ends]) / 2
        # As many spells go on today as have ended.
        is_open = ends == len(self._knots) - 1
        chances = _SPELL_ODDS / 2 / np.where(is_open, is_open.sum(), (~is_open).sum())
        odds = gains - np.log1p(information) / 2 + np.log(chances)
        if any(end == 0 for _, end in spells):
            odds[is_open] = -np.inf
        best, total = odds.argmax(), float(np.logaddexp.reduce(odds))
        cost = gains[best] + rates[best] ** 2 / variances[best] / 2 - total
        return (float(self._knots[starts[best]]), float(self._knots[ends[best]])), float(cost), total

    def _solver(self, spells: list[tuple[float, float]]) -> tuple[Floats, Floats]:
        """The design, and what turns a target into rates."""
        design = _ramps(tuple(spells), self._evidence.times) / self._sizes
        weighted, ridge = (
            design.T @ self._precision,
            [((end - start) / _SPELL_RISE) ** 2 for start, end in spells],
        )
        return design, np.linalg.solve(weighted @ design + np.diag(ridge), weighted)

    def _story(self, spells: tuple[tuple[float, float], ...], rates: Floats, cost: float) -> Story:
        evidence = self._evidence
        rest = replace(evidence, values=evidence.values - _logs(_ramps(spells, evidence.times) @ rates))
        trend = Trend(rest, self._prior)
        return Story(trend, trend.score - cost, spells, tuple(rates.tolist()))
