"""The extended isolation forest of Hariri, Carrasco Kind and Brunner (doi:10.1109/TKDE.2019.2947676)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from kilovar.arrays import Floats, Integers
from kilovar.learners.standardised import chunks


class ExtendedIsolationForest(OutlierMixin, BaseEstimator):
    """Finds outliers as the rows that few random hyperplanes cut off. Scale the columns first.

    The trees are complete, in heap order, and are all grown and walked together, a level at a time. The nodes
    of one level of a tree share their slope, and each has its own intercept. A row still meets a new random
    slope at every step, and one matrix product gives all its projections.

    Parameters
    ----------
    tree_rows : int
        How many rows each tree is grown on.
    contamination : float
        The share of the training rows that `predict` calls outliers, as -1.
    """

    def __init__(
        self,
        *,
        trees: int = 100,
        tree_rows: int = 256,
        contamination: float = 0.01,
        random_state: int | None = 0,
    ) -> None:
        self.trees = trees
        self.tree_rows = tree_rows
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._grow(validate_data(self, X, dtype=np.float64))
        return self

    def fit_predict(self, X: ArrayLike, y: object = None) -> Integers:
        scores = self._grow(validate_data(self, X, dtype=np.float64))
        return np.where(scores < self.offset_, -1, 1)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the anomaly score: near -1 for an outlier, and above about -0.5 for a usual row."""
        check_is_fitted(self)
        return self._scores(validate_data(self, X, dtype=np.float64, reset=False))

    def decision_function(self, X: ArrayLike) -> Floats:
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Integers:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _grow(self, rows: Floats) -> Floats:
        """Returns the scores of the rows."""
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        size = min(self.tree_rows, len(rows))
        depth = max(int(np.ceil(np.log2(size))), 1)
        self.slopes_ = random.normal(size=(depth, self.trees, rows.shape[1]))
        self.intercepts_ = np.full((self.trees, 2**depth), np.inf)
        samples = [random.choice(len(rows), size, replace=False) for _ in range(self.trees)]
        heights = np.stack(
            [self.slopes_[:, tree] @ rows[some].T for tree, some in enumerate(samples)], axis=1
        )
        trees, nodes = np.arange(self.trees)[:, None], np.ones((self.trees, size), dtype=np.intp)
        # For each node, how many cuts lie above it. One that has nothing to divide passes all rows left.
        cuts = np.zeros((self.trees, 2 ** (depth + 1)))
        for level in range(depth):
            first = 2**level
            low, high = np.full((2, self.trees, first), [[[np.inf]], [[-np.inf]]])
            np.minimum.at(low, (trees, nodes - first), heights[level])
            np.maximum.at(high, (trees, nodes - first), heights[level])
            divides = high > low
            here = self.intercepts_[:, first : 2 * first]
            here[divides] = random.uniform(low[divides], high[divides])
            cuts[:, 2 * first : 4 * first] = np.repeat(cuts[:, first : 2 * first] + divides, 2, axis=1)
            nodes = 2 * nodes + (heights[level] > self.intercepts_[trees, nodes])
        left = np.zeros_like(cuts)
        np.add.at(left, (trees, nodes), 1)
        self.lengths_ = (cuts + _usual_depth(left)) / (_usual_depth(np.array(float(size))) or 1)
        scores = self._scores(rows)
        self.offset_ = float(np.quantile(scores, self.contamination))
        return scores

    def _scores(self, rows: Floats) -> Floats:
        trees, means = np.arange(len(self.lengths_)), []
        for some in chunks(len(rows), 16 * len(trees)):
            nodes = np.ones((len(rows[some]), len(trees)), dtype=np.intp)
            for slopes in self.slopes_:
                nodes = 2 * nodes + (rows[some] @ slopes.T > self.intercepts_[trees, nodes])
            means.append(self.lengths_[trees, nodes].mean(axis=1))
        return -(2.0 ** -np.concatenate(means))


def _usual_depth(counts: Floats) -> Floats:
    """The mean number of further cuts that it would take to isolate one of so many rows."""
    counts = np.maximum(counts, 1)
    return 2 * (digamma(counts) + np.euler_gamma) - 2 * (counts - 1) / counts
