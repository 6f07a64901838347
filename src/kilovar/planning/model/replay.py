"""Replays past days on future ones: whole years of weather, and seasons of a model's errors."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.planning.model.past import YEAR

#: A multiple of most counts of years, so that each year is replayed as often.
SCENARIOS = 420
#: The most that a scenario's start can still tell of, in days.
_MEMORY_DAYS = 90
_MEAN_DAYS = (1, 7, 28)
#: With this many days of history, what the last weeks tell of the week after counts half.
_HALF_TRUST_DAYS = 300


@dataclass(frozen=True)
class Archive:
    """A table of past days by slots, which ends today."""

    table: Floats
    is_known: Flags
    today: int

    @property
    def years(self) -> float:
        return float(len(self.table) - self.is_known.argmax()) / YEAR

    def rows(
        self, days: Integers, *, reach: int, seed: list[int], parts: int = 1, by_weeks: bool = False
    ) -> Integers:
        """Scenarios by days: the row to replay. It is of the same season, give or take `reach` days.

        A scenario keeps its year and shift through each of a year's `parts`, and all are used equally often.
        It replays the same days in every year ahead, so that years differ by their growth and not by chance.
        """
        count, ahead = int(np.ceil(self.years - 0.05)), days - self.today
        anniversaries = (ahead // YEAR).astype(int)
        numbers = np.tile(np.arange(SCENARIOS), (parts, 1))
        if parts > 1:
            numbers = np.random.default_rng(seed).permuted(numbers, axis=1)
        numbers = numbers.T[:, (ahead % YEAR / YEAR * parts).astype(int)]
        shifts, backs = ((numbers + 0.5) / SCENARIOS * 2 - 1) * (reach + 0.5), numbers % count
        spare = np.random.default_rng([*seed, 1]).permuted(
            np.tile(np.arange(-1, count + 1), (SCENARIOS, 1)), axis=1
        )

        def shifted(ahead: Integers, years: Integers, shifts: Floats) -> Integers:
            unit = 7 if by_weeks else 1
            return len(self.table) + ahead + unit * np.rint((shifts - (years + 1) * YEAR) / unit).astype(int)

        rows = shifted(ahead, anniversaries + backs, shifts)
        which, when = np.nonzero(~self._knows(rows))
        for other in spare.T:
            tried = shifted(ahead[when], anniversaries[when] + other[which], shifts[which, when])
            found = self._knows(tried)
            rows[which[found], when[found]] = tried[found]
            which, when = which[~found], when[~found]
        # No year has this date, so the days before the gap stand in for it.
        known = np.flatnonzero(self.is_known)
        missing = rows[which, when] % round(count * YEAR)
        edges = known[np.maximum(np.searchsorted(known, missing) - 1, 0)]
        rows[which, when] = known[np.maximum(np.searchsorted(known, edges - (edges - missing) % 14), 0)]
        return rows

    def _knows(self, rows: Integers) -> Flags:
        return (rows >= 0) & (rows < len(self.table)) & self.is_known.take(rows, mode="clip")

    def remembers(self, lead: int) -> bool:
        """Whether the last days are known, and tell anything of the day so far ahead."""
        return bool(lead < _MEMORY_DAYS and self.is_known[-3:].any())

    def carry_over(self, starts: Integers, leads: Integers) -> Floats:
        """Scenarios by days by slots: what makes each start from the last weeks, and not from its own."""
        signs, weights = self._signs, self._weights
        lasting = weights.take(leads, axis=0, mode="clip") * (leads < _MEMORY_DAYS)[:, None]
        return lasting.astype(np.float32) @ (signs[-1] - signs[starts])

    @cached_property
    def anomalies(self) -> Floats:
        """From the season's usual values. Zero on days that are not known."""
        usual = self.usual(self.table, self.days)
        return np.where(self.is_known[:, None], self.table - usual, 0).astype(np.float32)

    @property
    def days(self) -> Integers:
        return np.arange(self.today - len(self.table), self.today)

    def usual(self, values: Floats, days: Integers, cycles: int = 3) -> Floats:
        """The smooth yearly course of values that go with the table's rows, on any days."""

        def waves(days: Integers) -> Floats:
            angles = 2 * np.pi * np.outer(days / YEAR, np.arange(cycles + 1))
            return np.hstack([np.cos(angles), np.sin(angles[:, 1:])])

        return waves(days) @ np.linalg.lstsq(waves(self.days[self.is_known]), values[self.is_known])[0]

    @cached_property
    def _signs(self) -> Floats:
        """For each row and the one after the last, by slots: the hours, day, week and month before it."""
        anomalies, longest = self.anomalies, max(_MEAN_DAYS)
        sums = np.cumsum(np.pad(anomalies, ((longest + 1, 0), (0, 0))), axis=0, dtype=np.float64)
        means = [(sums[longest:] - sums[longest - days : -days]) / days for days in _MEAN_DAYS]
        evening = means[0][:, -max(anomalies.shape[1] // 6, 1) :].mean(axis=1, keepdims=True)
        return np.stack([np.broadcast_to(evening, means[0].shape), *means], axis=1, dtype=np.float32)

    @cached_property
    def _weights(self) -> Floats:
        """Days ahead by signs, by least squares. None is negative, and a short history shrinks them."""
        signs, anomalies = self._signs.transpose(1, 0, 2), self.anomalies
        flat = signs.reshape(len(signs), -1)
        gram = (flat @ flat.T).astype(float)
        gram += np.diag(0.02 * np.diag(gram) + 1e-12)
        moments = np.array(
            [flat[:, : anomalies[lead:].size] @ anomalies[lead:].ravel() for lead in range(_MEMORY_DAYS)]
        )
        weights = np.zeros_like(moments)
        for sign in list(range(len(gram))) * 30:
            weights[:, sign] += (moments[:, sign] - weights @ gram[sign]) / gram[sign, sign]
            weights = np.maximum(weights, 0)
        count, leads = self.is_known.sum(), np.arange(_MEMORY_DAYS)[:, None]
        return weights * count / (count + _HALF_TRUST_DAYS * leads / 7) * (1 - leads / _MEMORY_DAYS)


def even_normals(covariance: Floats, seed: list[int], own_seed: int | None = None) -> Floats:
    """Scenarios by variables, each with evenly spread values, so that its quantiles are exact.

    Draws with the same seed and different own seeds have a correlation of a half.
    """
    count, values = (
        len(covariance),
        [NormalDist().inv_cdf((rank + 0.5) / SCENARIOS) for rank in range(SCENARIOS)],
    )
    # A triangular root keeps the first variables the same, however many follow.
    root = np.linalg.cholesky(covariance + 1e-9 * np.eye(count))
    seeds = [seed] if own_seed is None else [seed, [*seed, own_seed]]
    drawn = root @ sum(np.random.default_rng(one).standard_normal((count, SCENARIOS // 2)) for one in seeds)
    ranks = np.hstack([drawn, -drawn]).argsort(axis=1).argsort(axis=1)
    return np.array(values)[ranks.T] * np.linalg.norm(root, axis=1)
