"""Gaussian-process regression in which each query learns only from the rows before it."""

import numpy as np

from kilovar.arrays import Floats, Integers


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
