"""Prepares training rows: outliers, oversampling, pruning of columns, and folds."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.standardised import chunks

OVERSAMPLERS = ("smote", "borderline", "svm", "adasyn", "tomek", "enn", "none")
#: Classes are out of balance where the smallest has less than this share of the largest's rows.
BALANCED_SHARE = 0.8
_NEIGHBOURS = 5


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


def inliers(rows: Floats, codes: Integers, share: float, seed: int) -> Flags:
    """Judged within each class, as a rare class is made of outliers of the whole."""
    kept = np.ones(len(rows), dtype=bool)
    for code, count in enumerate(np.bincount(codes)):
        if share * count >= 1:
            forest = ExtendedIsolationForest(contamination=share, random_state=seed)
            kept[codes == code] = forest.fit_predict(rows[codes == code]) > 0
    return kept


def is_imbalanced(codes: Integers) -> bool:
    counts = np.bincount(codes)
    return bool(counts[counts > 0].min() < BALANCED_SHARE * counts.max())


def oversampled(rows: Floats, codes: Integers, method: str, seed: int) -> tuple[Floats, Integers]:
    """Each class filled up to the largest, but for one that has too few rows to find neighbours among."""
    counts = np.bincount(codes)
    wanted = {
        code: int(counts.max()) for code, count in enumerate(counts) if _NEIGHBOURS < count < counts.max()
    }
    if method == "none" or not wanted or not is_imbalanced(codes):
        return rows, codes
    # Some variants make rows only where classes meet, and give up where none do. Plain SMOTE then serves.
    with suppress(RuntimeError, ValueError):
        more, labels = _sampler(method, wanted, seed).fit_resample(rows, codes)
        after = np.bincount(labels, minlength=len(counts))
        if np.any(after > counts) and np.all(after[counts > 0]):
            return more, labels
    return _sampler("smote", wanted, seed).fit_resample(rows, codes)


class ColumnPruner(SelectorMixin, BaseEstimator):
    """Drops a column that is constant, or whose correlation with an earlier kept one is above the limit.

    The limit is close to 1, as the small difference between two like measurements may be all that matters.
    """

    def __init__(self, *, max_correlation: float = 0.999999) -> None:
        self.max_correlation = max_correlation

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64)
        self.support_ = np.ptp(rows, axis=0) > 0
        varying = np.flatnonzero(self.support_)
        if len(varying) > 1:
            alike = np.abs(np.corrcoef(rows[:, varying], rowvar=False)) > self.max_correlation
            for position, column in enumerate(varying):
                if self.support_[column]:
                    self.support_[varying[position + 1 :]] &= ~alike[position, position + 1 :]
        self.support_[0] |= not self.support_.any()  # what follows needs a column
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_


def shuffled_folds(codes: Integers, count: int, seed: int) -> Integers:
    """Each row's fold, with a like share of each class in all."""
    count = min(count, len(codes))
    return _fold_of_rows(StratifiedKFold(count, shuffle=True, random_state=seed % 2**32), codes)


def group_folds(codes: Integers, groups: Integers, count: int, seed: int) -> Integers:
    """The same with each group kept whole. There are no more folds than groups."""
    distinct, groups = np.unique(groups, return_inverse=True)
    if len(distinct) == 1:
        return groups
    # Early versions of scikit-learn lose the balance of classes if they shuffle the groups themselves.
    shuffled = np.random.default_rng(seed).permutation(len(distinct))[groups]
    return _fold_of_rows(StratifiedGroupKFold(min(count, len(distinct))), codes, shuffled)


def _usual_depth(counts: Floats) -> Floats:
    """The mean number of further cuts that it would take to isolate one of so many rows."""
    counts = np.maximum(counts, 1)
    return 2 * (digamma(counts) + np.euler_gamma) - 2 * (counts - 1) / counts


def _sampler(method: str, wanted: dict[int, int], seed: int) -> Any:
    from imblearn import combine, over_sampling

    kind = {
        "borderline": over_sampling.BorderlineSMOTE,
        "svm": over_sampling.SVMSMOTE,
        "adasyn": over_sampling.ADASYN,
        "tomek": combine.SMOTETomek,
        "enn": combine.SMOTEENN,
        "smote": over_sampling.SMOTE,
    }[method]
    return kind(sampling_strategy=wanted, random_state=seed)


def _fold_of_rows(splitter: Any, codes: Integers, groups: Integers | None = None) -> Integers:
    if np.bincount(codes).max() < splitter.n_splits:  # too few rows of any class to stratify
        codes = np.zeros_like(codes)
    folds = np.empty(len(codes), dtype=np.intp)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # such a class is reported as too rare
        for fold, (_, tested) in enumerate(splitter.split(codes, codes, groups)):
            folds[tested] = fold
    return folds
