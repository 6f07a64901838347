"""The search on cross products, against one that refits every candidate."""

import numpy as np
import pytest

from kilovar.learners.least_squares import stepwise_aic


def gram(x, y):
    centred = np.column_stack([x, y]) - np.column_stack([x, y]).mean(axis=0)
    return centred.T @ centred


def refitting_search(x, y, groups, chosen):
    def aic(names):
        design = np.column_stack([np.ones(len(x)), x[:, np.isin(groups, list(names))]])
        coefficients, _, rank, _ = np.linalg.lstsq(design, y)
        return len(y) * np.log(np.mean((design @ coefficients - y) ** 2)) + 2 * rank

    while aic(best := min((chosen ^ {group} for group in set(groups)), key=aic)) < aic(chosen) - 1e-7:
        chosen = best
    return chosen, aic(chosen)


@pytest.mark.parametrize("start", [(), range(8)])
@pytest.mark.parametrize("seed", range(8))
def test_the_search_equals_refitting(seed, start):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(120, 6)) @ (np.eye(6) + 0.5 * random.normal(size=(6, 6)))
    x = np.hstack([numbers, *(np.eye(levels)[random.integers(levels, size=120)] for levels in (3, 5))])
    groups = np.repeat(range(8), [1] * 6 + [3, 5])
    y = x @ (random.normal(size=14) * (random.random(8) < 0.5)[groups]) + random.normal(size=120)
    search = stepwise_aic(gram(x, y), 120, groups, start=start)
    chosen, aic = refitting_search(x, y, groups, set(start))
    assert list(search.kept) == [group in chosen for group in groups]
    assert search.aic == pytest.approx(aic)
    design = np.column_stack([np.ones(120), x[:, search.kept]])
    fitted = design @ np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose((x - x.mean(axis=0)) @ search.coefficients + y.mean(), fitted, atol=1e-8)


def test_an_exact_fit_draws_in_no_copy_constant_or_noise():
    x = np.random.default_rng(0).normal(size=(50, 6))
    x[:, 2], x[:, 3] = x[:, 0], 0
    search = stepwise_aic(gram(x, 3 * x[:, 0] - x[:, 1]), 50)
    assert list(np.flatnonzero(search.kept)) == [0, 1]
    assert [(step.group, step.entered) for step in search.steps] == [(0, True), (1, True)]


def test_more_columns_than_rows_do_not_give_a_perfect_fit():
    random = np.random.default_rng(0)
    assert stepwise_aic(gram(random.normal(size=(20, 60)), random.normal(size=20)), 20).kept.sum() < 10
