"""Drops the columns that add nothing."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kilovar.arrays import Flags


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
