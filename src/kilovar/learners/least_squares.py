"""The mean, and linear regressions: plain, with interactions, robust and stepwise."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from kilovar.arrays import Floats
from kilovar.learners.standardised import StandardisedRegressor, chunks
from kilovar.learners.stepwise import stepwise_aic

#: Products are made of this many predictors at most, which gives 990 of them.
_MOST_INTERACTING = 45
#: Tukey's constant, which loses 5% of the efficiency of least squares on normal errors.
_BISQUARE = 4.685


class MeanRegressor(StandardisedRegressor):
    """The mean of the target, which any model must beat."""

    def __init__(self, *, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags

    def _learn(self, x: Floats, y: Floats, random: np.random.Generator) -> None:
        """Standardising has found the mean."""

    def _apply(self, x: Floats) -> Floats:
        return np.zeros(len(x))


class _TermsRegressor(StandardisedRegressor):
    """Least squares on the predictors and, with `interactions`, on their products in pairs."""

    interactions, penalty = False, 0.0

    def _learn(self, x: Floats, y: Floats, random: np.random.Generator) -> None:
        self.pairs_ = self._choose_pairs(x, y)
        self._fit_weighted(x, y, np.ones(len(x)))

    def _apply(self, x: Floats) -> Floats:
        return self._terms(x) @ self.coefficients_ + self.intercept_

    def _most_rows(self, columns: int) -> int:
        terms = columns + self.interactions * min(columns, _MOST_INTERACTING) ** 2 // 2
        return super()._most_rows(terms)

    def _width(self) -> int:
        return int(self.n_features_in_ + self.pairs_.shape[1])

    def _choose_pairs(self, x: Floats, y: Floats) -> Any:
        columns = np.flatnonzero(self.factors_ * self.interactions)
        if len(columns) > _MOST_INTERACTING:
            self.shortcuts_.append(
                f"products of only the {_MOST_INTERACTING} predictors most correlated with the target"
            )
            columns = np.sort(np.argsort(-np.abs(y @ x), kind="stable")[:_MOST_INTERACTING])
        return columns[np.array(np.triu_indices(len(columns), 1))]

    def _terms(self, x: Floats) -> Floats:
        return np.hstack([x, x[:, self.pairs_[0]] * x[:, self.pairs_[1]]]) if self.pairs_.size else x

    def _fit_weighted(self, x: Floats, y: Floats, root_weights: Floats) -> None:
        size = self._width() + 2
        sums = np.zeros((size, size))
        for some in chunks(len(x), size):
            table = np.column_stack([np.ones_like(y[some]), self._terms(x[some]), y[some]])
            table *= root_weights[some, None]
            sums += table.T @ table
        means = sums[0, 1:] / sums[0, 0]
        gram = sums[1:, 1:] - sums[0, 0] * np.outer(means, means)
        constant = np.diag(gram) <= 1e-12 * sums[0, 0]
        gram[constant] = gram[:, constant] = 0
        self.coefficients_ = self._solve(gram, len(x))
        self.intercept_ = float(means[-1] - means[:-1] @ self.coefficients_)

    def _solve(self, gram: Floats, rows: int) -> Floats:
        """The smallest coefficients that fit best, so that collinear predictors share their effect."""
        values, vectors = eigh(gram[:-1, :-1])
        kept = values > 1e-12 * max(values[-1], 1)
        return vectors[:, kept] @ (gram[-1, :-1] @ vectors[:, kept] / (values[kept] + self.penalty * rows))


class LinearRegressor(_TermsRegressor):
    """Least squares. `interactions` adds the product of each pair of predictors.

    `penalty` makes it a ridge regression: it weighs the sum of the squared coefficients of standardised
    predictors against the mean squared error.
    """

    def __init__(
        self, *, interactions: bool = False, penalty: float = 0.0, random_state: int | None = 0
    ) -> None:
        self.penalty = penalty
        self.interactions = interactions
        self.random_state = random_state


class RobustRegressor(_TermsRegressor):
    """Least squares, reweighted by Tukey's bisquare until it settles, so that wild rows count for nothing."""

    def __init__(self, *, max_iter: int = 50, penalty: float = 0.0, random_state: int | None = 0) -> None:
        self.penalty = penalty
        self.max_iter = max_iter
        self.random_state = random_state

    def _most_rows(self, columns: int) -> int:
        return super()._most_rows(10 * columns)

    def _learn(self, x: Floats, y: Floats, random: np.random.Generator) -> None:
        super()._learn(x, y, random)
        errors, self.n_iter_ = y - self._apply(x), 0
        while self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            scale = max(float(np.median(np.abs(errors))) / 0.6745, 1e-9)
            self._fit_weighted(x, y, np.maximum(1 - (errors / (_BISQUARE * scale)) ** 2, 0))
            before, errors = errors, y - self._apply(x)
            if np.abs(errors - before).mean() < 1e-4 * scale:
                break


class StepwiseRegressor(_TermsRegressor):
    """Starts from all predictors, then adds or drops them and their products while the AIC falls."""

    def __init__(
        self, *, interactions: bool = True, max_steps: int = 1000, random_state: int | None = 0
    ) -> None:
        self.interactions = interactions
        self.max_steps = max_steps
        self.random_state = random_state

    def _solve(self, gram: Floats, rows: int) -> Floats:
        start = range(self.n_features_in_ if 2 * self.n_features_in_ < rows else 0)
        return stepwise_aic(gram, rows, start=start, max_steps=self.max_steps).coefficients
