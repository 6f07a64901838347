"""Online learners, in which each row learns only from those before it: averages, ridge, Kalman and kernel.

Targets are tables of rows in time order by columns. Each run of `group` neighbouring columns has a
regression of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers, Term

_GROWTH_PER_REFIT = 0.04
_MOST_ROWS_PER_REFIT = 14

#: Rows that one Cholesky factorisation filters together. It changes the speed, and not the result.
_BATCH = 16
_HUBER_LIMIT = 2.0
_ERROR_HALF_LIFE = 40


@dataclass(frozen=True)
class Design:
    #: Groups by rows by columns of a group by predictors.
    values: Floats
    #: The term of each predictor.
    terms: list[Term]

    @classmethod
    def stack(cls, terms: Sequence[Term], shape: tuple[int, int], group: int) -> "Design":
        rows, columns = shape
        owners = [term for term in terms for _ in term.predictors]
        predictors = [np.broadcast_to(values, shape) for term in terms for values in term.predictors]
        values = np.empty((columns // group, rows, group, len(owners)), dtype=np.float32)
        step = max(4096 // columns, 1)  # few enough rows to turn them over within the cache
        for first in range(0, rows, step):
            some = np.array([one[first : first + step] for one in predictors], dtype=np.float32)
            values[:, first : first + step] = some.reshape(len(owners), -1, len(values), group).transpose(
                2, 1, 3, 0
            )
        return cls(values, owners)

    def grouped(self, table: Floats) -> Floats:
        """Rows by columns, as groups by rows by columns of a group."""
        return table.reshape(len(table), len(self.values), -1).transpose(1, 0, 2)


@dataclass(frozen=True)
class Coefficients:
    #: Groups by fits by predictors.
    values: Floats
    #: How many rows each fit has learned from, ascending from zero.
    rows_learned: Integers
    #: The share of each coefficient that lasts from one row to the next.
    persistence: Floats

    def predict(self, design: Design, rows_known: Integers, rows_skipped: int = 0) -> Floats:
        """Each row of the design, by the latest fit that learned from no more rows than it knows."""
        fits = np.searchsorted(self.rows_learned, rows_known, side="right") - 1
        lasting = self.persistence**rows_skipped
        groups = [
            np.einsum("rcp,rp->rc", predictors, values[fits] * lasting)
            for predictors, values in zip(design.values, self.values, strict=True)
        ]
        return np.concatenate(groups, axis=1)


def fading_mean(values: Floats, half_life: float) -> Floats:
    """For each row, the mean of the rows up to it, with weights that halve every `half_life` rows.

    NaN is skipped, and stays only where nothing came before.
    """
    if np.isnan(values).any():
        table = pd.DataFrame(values.reshape(len(values), -1), copy=False)
        return table.ewm(halflife=half_life, ignore_na=True).mean().to_numpy().reshape(values.shape)
    # Each pass doubles the reach of the sums, which is several times quicker than pandas on wide tables.
    sums, keep, reach = values.astype(np.float64), 0.5 ** (1 / half_life), 1
    while reach < len(values) and keep**reach > 1e-17:
        sums[reach:] += keep**reach * sums[:-reach]
        reach *= 2
    weights = (1 - keep ** np.arange(1, len(values) + 1)) / (1 - keep)
    sums /= weights.reshape(-1, *[1] * (values.ndim - 1))
    return sums


def from_recent(values: Floats, half_life: float) -> Floats:
    """Each row less the fading mean of the rows before it."""
    return values - np.vstack([values[:1], fading_mean(values, half_life)[:-1]])


@lru_cache(maxsize=64)
def nearness(count: int, width: float) -> Floats:
    """A Gaussian bell around each of `count` places, with a height of one."""
    places = np.arange(count)
    bells: Floats = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2)
    bells[bells < 1e-12] = 0  # subnormal numbers would slow every product with these
    return bells


def blur(values: Floats, width: float) -> Floats:
    """Gaussian means along the last axis, over `width` columns. NaN is skipped."""
    bells, present = nearness(values.shape[-1], width), ~np.isnan(values)
    if present.all():
        return values @ (bells / bells.sum(axis=0))
    weights = present @ bells
    return (np.where(present, values, 0) @ bells) / np.where(weights > 1e-6, weights, np.nan)


@dataclass(frozen=True)
class NormalEquations:
    """The normal equations of each group's weighted least squares."""

    gram: Floats
    moments: Floats
    weight: float

    @classmethod
    def of(
        cls, design: Design, target: Floats, weights: Floats, rows: slice = slice(None)
    ) -> "NormalEquations":
        """From these rows of `target`, which the design's first rows belong to. NaN is skipped."""
        groups, _, group, size = design.values.shape
        target = target[rows]
        root_weights = np.sqrt(design.grouped(np.where(np.isnan(target), 0, weights[rows])) / group)[
            ..., None
        ]
        weighted_target = design.grouped(np.nan_to_num(target))[..., None] * root_weights
        values = (design.values[:, rows] * root_weights).reshape(groups, -1, size)
        moments = (weighted_target.reshape(groups, 1, -1) @ values)[:, 0]
        return cls(values.mT @ values, moments, float(np.square(root_weights).sum()))

    def plus(self, other: "NormalEquations", times: float = 1.0) -> "NormalEquations":
        return NormalEquations(
            self.gram + times * other.gram,
            self.moments + times * other.moments,
            self.weight + times * other.weight,
        )

    def solve(self, terms: Sequence[Term], pooling: float = 0.0) -> Floats:
        """Groups by predictors. Each group also learns from its neighbours, by a Gaussian `pooling` wide."""
        penalties = np.array([1 / term.variance for term in terms])
        standardised = np.array([term.standardised for term in terms])
        neighbours = nearness(len(self.gram), pooling or 1e-3)
        mean_squares = np.einsum("gpp->p", self.gram) / (self.weight + 1e-9)
        pooled = (neighbours @ self.gram.reshape(len(self.gram), -1)).reshape(self.gram.shape)
        np.einsum("gpp->gp", pooled)[:] += penalties * np.where(standardised, mean_squares + 1e-9, 1)
        return np.linalg.solve(pooled, (neighbours @ self.moments)[..., None])[..., 0]


def fit_ridge(
    design: Design, target: Floats, weights: Floats, *, half_life: float, pooling: float = 0.0
) -> Coefficients:
    """Fits on ever more rows of `target`. A row's weight halves every `half_life` rows."""
    groups, _, _, size = design.values.shape
    refits = refit_rows(len(target))
    coefficients = np.zeros((groups, len(refits), size))
    weights = np.broadcast_to(weights, target.shape)
    equations = NormalEquations(np.zeros((groups, size, size)), np.zeros((groups, size)), 0.0)
    for fit in range(1, len(refits)):
        new = slice(refits[fit - 1], refits[fit])
        kept = 0.5 ** ((new.stop - new.start) / half_life)
        equations = NormalEquations.of(design, target, weights, new).plus(equations, kept)
        coefficients[:, fit] = equations.solve(design.terms, pooling)
    return Coefficients(coefficients, refits, np.ones(size))


def refit_rows(count: int) -> Integers:
    """The numbers of rows at which to refit: after every row at first, then ever less often."""
    refits = [0]
    while True:
        rows = refits[-1] + min(max(int(_GROWTH_PER_REFIT * refits[-1]), 1), _MOST_ROWS_PER_REFIT)
        if rows > count:
            return np.array(refits)
        refits.append(rows)


def fit_kalman(design: Design, target: Floats, weights: Floats, *, robust: bool = True) -> Coefficients:
    """Fits after each row of `target`, which the design's first rows belong to. NaN is skipped.

    Each group learns from the mean of its columns. If `robust`, a row with a surprise of more than twice the
    usual size counts for less. Without drift, this is a ridge regression that is refitted after every row.
    """
    groups, _, group, size = design.values.shape
    observed = design.grouped(target).mean(axis=2)
    precision = np.where(np.isnan(observed), 0, design.grouped(weights).mean(axis=2))
    observed = np.nan_to_num(observed)
    variances = np.array([term.variance for term in design.terms], dtype=float)
    persistence = 0.5 ** (1 / np.array([term.half_life for term in design.terms]))

    # Dividing out the decay turns each coefficient into a random walk within a batch. The covariance of
    # two rows is then the later one's predictors times the earlier one's `links`.
    decay = persistence ** np.arange(_BATCH + 1)[:, None]
    drift = variances * (decay**-2 - 1)
    batch_decay = np.outer(decay[-1], decay[-1])
    earlier = np.tri(_BATCH)

    coefficients = np.zeros((groups, len(target) + 1, size))
    covariance = np.tile(np.diag(variances), (groups, 1, 1))
    surprises = _UsualSurprise(groups)
    for first in range(0, len(target), _BATCH):
        count = min(_BATCH, len(target) - first)
        new = slice(first, first + count)
        rows = design.values[:, new].sum(axis=2, dtype=np.float64) * (decay[:count] / group)
        start = coefficients[:, first, None]
        links = rows @ covariance + rows * drift[:count]
        signal = rows @ links.mT
        errors = observed[:, new, None] - rows @ start.mT
        noise = 1 / (precision[:, new] + 1e-12)
        if robust:
            surprise = np.abs(np.linalg.solve(_factor(signal, noise), errors)[..., 0])
            noise *= np.maximum(surprises.relative(surprise, precision[:, new]) / _HUBER_LIMIT, 1) ** 2
        whitener = np.linalg.inv(_factor(signal, noise))
        gains = whitener @ links
        moves = (earlier[:count, :count] * (whitener @ errors).mT) @ gains
        coefficients[:, first + 1 : first + count + 1] = (start + moves) * decay[1 : count + 1]
        covariance -= gains.mT @ gains
        np.einsum("gpp->gp", covariance)[:] += drift[-1]
        covariance *= batch_decay
    return Coefficients(coefficients, np.arange(len(target) + 1), persistence)


class _UsualSurprise:
    """The running mean size of each group's standardised errors."""

    def __init__(self, groups: int) -> None:
        self._sum, self._count = np.zeros((groups, 1)), np.zeros((groups, 1))

    def relative(self, surprise: Floats, weights: Floats) -> Floats:
        sums, counts = self._sum + surprise.cumsum(axis=1), self._count + weights.cumsum(axis=1)
        kept = 0.5 ** (_BATCH / _ERROR_HALF_LIFE)
        self._sum, self._count = kept * sums[:, -1:], kept * counts[:, -1:]
        # Each is judged by those before it, lest a wild one excuse itself.
        return surprise * (counts - weights) / (sums - surprise + 1e-6)


def likeness(points: Floats, count: int) -> Floats:
    """The exponential kernel between every point and the first `count`."""
    norms = np.square(points).sum(axis=1, keepdims=True)
    ones = np.ones_like(norms)
    # The offset keeps rounding from making a distance negative, or being magnified by the root.
    kernel: Floats = np.hstack([points, norms + 1e-4, ones]) @ np.hstack([-2 * points, ones, norms])[:count].T
    np.sqrt(kernel, out=kernel)
    np.negative(kernel, out=kernel)
    return np.exp(kernel, out=kernel)


def predict_in_order(kernel: Floats, noise: Floats, target: Floats, lag: int, rows_known: Integers) -> Floats:
    """Posterior means for each row of `target`, and then for each query. Overwrites `kernel`.

    `kernel` has the rows and then the queries down, and the rows across. A row knows the rows at least `lag`
    before it, and a query its first `rows_known`. One Cholesky factorisation serves them all, since the
    factor of the first rows is a corner of the whole.
    """
    from scipy.linalg import cholesky, solve_triangular

    count = len(target)
    np.einsum("ii->i", kernel[:count])[:] += noise
    factor = cholesky(kernel[:count].T, lower=True, overwrite_a=True, check_finite=False)
    surprises = solve_triangular(factor, target, lower=True, check_finite=False)
    means = target.copy()
    for back in range(min(lag, count)):
        means[back:] -= np.diagonal(factor, -back)[:, None] * surprises[: count - back]
    links = solve_triangular(factor, kernel[count:].T, lower=True, check_finite=False).T
    return np.vstack([means, (links * (np.arange(count) < rows_known[:, None])) @ surprises])


def _factor(signal: Floats, noise: Floats) -> Floats:
    """Only the lower triangle of `signal` is right, and only that is read."""
    return np.linalg.cholesky(signal + noise[..., None] * np.eye(noise.shape[1]))
