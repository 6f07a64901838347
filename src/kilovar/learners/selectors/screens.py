"""The two screens that come before stepwise regression."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from scipy.linalg import block_diag

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.selectors.base import GroupSelector

#: Variance below this share is rounding, so it also caps the inflation of an exact copy.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Associations:
    """The correlations of columns that have been made uncorrelated within each group."""

    matrix: Floats
    #: The group of each row of `matrix`. A constant group has none, and a category one less than its levels.
    owners: Integers
    #: How many rows each group has.
    freedom: Integers

    def correlations(self) -> Floats:
        """Between each two groups: the root of their mean squared canonical correlation.

        That is r, with its sign, for two numbers, the correlation ratio for a number and a category,
        and Cramér's V for two categories.
        """
        belongs = (self.owners[:, None] == np.arange(len(self.freedom))).astype(np.float64)
        smaller = np.minimum.outer(self.freedom, self.freedom).clip(min=1)
        sizes = np.sqrt((belongs.T @ self.matrix**2 @ belongs / smaller).clip(max=1))
        two_numbers = np.outer(self.freedom, self.freedom) == 1
        return np.where(two_numbers, np.copysign(sizes, belongs.T @ self.matrix @ belongs), sizes)

    def inflation(self, groups: Integers) -> Floats:
        """For each of these groups, 1 / (1 - R²), where R² is its share that the others explain."""
        chosen = np.isin(self.owners, groups)
        owners = self.owners[chosen]
        precision = np.linalg.inv(self.matrix[np.ix_(chosen, chosen)] + _ROUNDING * np.eye(len(owners)))
        blocks = [precision[np.ix_(owners == group, owners == group)] for group in groups]
        return np.array([len(block) / np.trace(np.linalg.inv(block)) for block in blocks])


def associate(table: Floats, members: list[Integers]) -> Associations:
    order = np.concatenate(members)
    scaled = table - table.mean(axis=0)
    # Rounding leaves a constant column a tiny spread, which scaling would blow up.
    scaled /= np.where(np.ptp(table, axis=0) > 0, np.linalg.norm(scaled, axis=0), np.inf)
    products = scaled.T @ scaled
    bases = [_whitening(products[np.ix_(columns, columns)]) for columns in members]
    freedom = np.array([basis.shape[1] for basis in bases])
    whitening = block_diag(*bases)
    matrix = whitening.T @ products[np.ix_(order, order)] @ whitening
    return Associations(matrix, np.repeat(np.arange(len(members)), freedom), freedom)


def _whitening(correlations: Floats) -> Floats:
    variances, directions = np.linalg.eigh(correlations)
    real = variances > _ROUNDING
    return directions[:, real] / np.sqrt(variances[real])


class CorrelationScreen(GroupSelector):
    """Drops what is unrelated to the target, and the weaker of two predictors that say the same.

    Parameters
    ----------
    significance : float
        A group is unrelated if chance would give both its Pearson and its Spearman correlation with the
        target more often than this.
    max_correlation : float
        Two groups say the same if either correlation between them is above this.
    groups : a label for each column

    Attributes
    ----------
    pearson_, spearman_ : between each two groups, with the target in the last row and column
    p_values_ : of each group's stronger correlation with the target
    duplicates_ : for each group, the position of the kept one that it repeats, or -1
    """

    def __init__(
        self, *, significance: float = 0.01, max_correlation: float = 0.9, groups: ArrayLike | None = None
    ) -> None:
        self.significance = significance
        self.max_correlation = max_correlation
        self.groups = groups

    def _learn(self, table: Floats, target: Floats, members: list[Integers]) -> None:
        both = np.column_stack([table, target])
        members = [*members, np.array([table.shape[1]])]
        linear = associate(both, members)
        ranked = associate(_ranked_in_place(both), members)
        self.pearson_, self.spearman_ = linear.correlations(), ranked.correlations()
        self.p_values_ = np.minimum(
            _p_values(self.pearson_[-1, :-1], linear.freedom[:-1], len(table)),
            _p_values(self.spearman_[-1, :-1], ranked.freedom[:-1], len(table)),
        )
        alike = np.maximum(np.abs(self.pearson_), np.abs(self.spearman_))
        # The regression that follows is linear, so Pearson's correlation decides between two alike.
        strongest_first = np.argsort(-np.abs(self.pearson_[-1, :-1]).round(9), kind="stable")
        self.kept_ = np.zeros(len(strongest_first), dtype=bool)
        self.duplicates_ = np.full(len(strongest_first), -1)
        for group in strongest_first[self.p_values_[strongest_first] < self.significance]:
            with_kept = alike[group, :-1] * self.kept_
            if with_kept.max() > self.max_correlation:
                self.duplicates_[group] = with_kept.argmax()
            else:
                self.kept_[group] = True

    def _kept(self) -> Flags:
        return self.kept_


class InflationScreen(GroupSelector):
    """Drops the group with the highest variance inflation factor, until none is above `max_inflation`.

    A factor is 1 / (1 - R²), where R² is the share of the group's variance that the others explain.

    Attributes
    ----------
    inflation_ : each group's factor among all groups; NaN for a constant, which is dropped
    final_inflation_ : the same among those kept
    """

    def __init__(self, *, max_inflation: float = 10.0, groups: ArrayLike | None = None) -> None:
        self.max_inflation = max_inflation
        self.groups = groups

    def _learn(self, table: Floats, target: Floats, members: list[Integers]) -> None:
        associations = associate(table, members)
        left = np.flatnonzero(associations.freedom)
        self.inflation_, self.final_inflation_ = np.full((2, len(members)), np.nan)
        factors = self.inflation_[left] = associations.inflation(left)
        while len(left) > 1 and factors.max() > self.max_inflation:
            # Of equals, the first stays, whatever the rounding.
            left = np.delete(left, np.flatnonzero(factors >= factors.max() * (1 - 1e-4))[-1])
            factors = associations.inflation(left)
        self.final_inflation_[left] = factors

    def _kept(self) -> Flags:
        return ~np.isnan(self.final_inflation_)


def _ranked_in_place(table: Floats) -> Floats:
    for column in table.T:
        # Ranks change no correlation of an indicator, and most columns of a wide table are indicators.
        if ((column != column.min()) & (column != column.max())).any():
            column[:] = stats.rankdata(column)
    return table


def _p_values(correlations: Floats, freedom: Integers, rows: int) -> Floats:
    """Of the F test, which allows for the correlation that a category of many levels has by chance."""
    spare = rows - 1 - freedom
    chances = special.betainc(spare.clip(min=1) / 2, freedom.clip(min=1) / 2, 1 - correlations**2)
    return np.where((freedom > 0) & (spare > 0), chances, 1.0)
