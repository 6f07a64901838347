"""Choosing by stepwise linear regression."""

import numpy as np
from numpy.typing import ArrayLike

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.least_squares import stepwise_aic
from kilovar.learners.selectors.base import GroupSelector


class StepwiseSelector(GroupSelector):
    """Starts from all groups, and drops or brings back whichever lowers the AIC most, until none does.

    Akaike's criterion keeps about one noise column in six, so screen the columns first.

    Attributes
    ----------
    aic_ : of the final regression
    """

    def __init__(self, *, groups: ArrayLike | None = None) -> None:
        self.groups = groups

    def _learn(self, table: Floats, target: Floats, members: list[Integers]) -> None:
        centred = np.column_stack([table, target])
        # Less its first value, a constant column is exactly zero.
        centred -= centred[0].copy()
        centred -= centred.mean(axis=0)
        # With nearly a column to each row, the full regression fits anything. The search then starts empty.
        start = range(len(members)) if table.shape[1] < len(table) / 2 else ()
        search = stepwise_aic(centred.T @ centred, len(table), self.column_groups_, start=start)
        self.kept_, self.aic_ = search.kept[[columns[0] for columns in members]], search.aic

    def _kept(self) -> Flags:
        return self.kept_
