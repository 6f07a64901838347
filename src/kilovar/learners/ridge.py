"""Ridge regressions through their Gram matrices, which can be added up as rows arrive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, Integers, Term
from kilovar.learners.linear import Coefficients, Design
from kilovar.learners.smoothing import nearness

_GROWTH_PER_REFIT = 0.04
_MOST_ROWS_PER_REFIT = 14


@dataclass(frozen=True)
class NormalEquations:
    """Of each group's weighted least squares."""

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
