"""Deals rows into folds, so that each fold gets its share of each class."""

import numpy as np

from kilovar.arrays import Integers


def shuffled_folds(codes: Integers, count: int, seed: int) -> Integers:
    """Each row's fold."""
    order = np.random.default_rng(seed).permutation(len(codes))
    folds = np.empty(len(codes), dtype=np.intp)
    folds[order[np.argsort(codes[order], kind="stable")]] = np.arange(len(codes)) % count
    return folds


def group_folds(codes: Integers, groups: Integers, count: int, seed: int) -> Integers:
    """Each row's fold. Whole groups go, the weightiest first, to the fold that has least of their classes.

    There are fewer than `count` folds only if there are fewer groups.
    """
    _, groups = np.unique(groups, return_inverse=True)
    shares = np.zeros((groups.max() + 1, codes.max() + 1))
    np.add.at(shares, (groups, codes), 1 / np.bincount(codes)[codes])
    # A little weight on mere size leaves no fold empty.
    shares = np.column_stack([shares, np.bincount(groups) / len(groups) / 100])
    order = np.random.default_rng(seed).permutation(len(shares))
    filled, fold_of = np.zeros((count, shares.shape[1])), np.zeros(len(shares), dtype=np.intp)
    for group in order[np.argsort(-shares[order].max(axis=1).round(9), kind="stable")]:
        fold_of[group] = fold = (filled @ shares[group]).argmin()
        filled[fold] += shares[group]
    return fold_of[groups]
