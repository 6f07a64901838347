"""What the online linear learners share: predictors with priors, and coefficients that change by row.

Targets are tables of rows in time order by columns. Each run of `group` neighbouring columns has a
regression of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, Integers, Term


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
