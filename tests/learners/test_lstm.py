"""The LSTM regressor."""

import numpy as np
import pytest
import skops.io
from scipy.special import expit
from sklearn.utils.estimator_checks import estimator_checks_generator

from kilovar.learners.lstm import LstmRegressor
from kilovar.learners.presets import TRUSTED_TYPES

torch = pytest.importorskip("torch")

SMALL = {"units": 8, "window": 9, "max_epochs": 4, "batch_size": 64}


def echo(rows=1500, seed=0):
    """The target rests on the row itself, and on the size of the one three before it."""
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    return x, 100 + 2 * x[:, 0] + 3 * np.abs(np.roll(x[:, 1], 3))


@pytest.fixture(scope="module")
def fitted():
    return LstmRegressor(**SMALL, layers=2).fit(*echo())


def test_it_learns_from_earlier_rows_that_have_no_target():
    x, y = echo(4000)
    y[::2] = np.nan
    model = LstmRegressor(units=16, window=9, dropout=0, learning_rate=0.03, max_epochs=15).fit(x, y)
    assert model.score(*echo(seed=1)) > 0.9  # the row itself explains 0.55


def plain_prediction(model, x, row):
    """The textbook's gates, a step at a time, from the start of this row's chunk."""
    units, scored = model.units, model.window // 2 + 1
    weights = iter(model.weights_.astype(float))

    def take(*shape):
        return np.fromiter(weights, float, np.prod(shape)).reshape(shape)

    rows = (x - model.centres_) * model.factors_
    first = row // scored * scored + scored - model.window - 1
    states = [rows[one] if one >= 0 else np.zeros(2) for one in range(first, row + 1)]
    for _ in range(model.layers):
        inputs, links = take(4 * units, len(states[0])), take(4 * units, units)
        biases, cell, state = take(2, 4 * units).sum(axis=0), np.zeros(units), np.zeros(units)
        for step, value in enumerate(states):
            enter, forget, news, leave = (inputs @ value + links @ state + biases).reshape(4, units)
            cell = expit(forget) * cell + expit(enter) * np.tanh(news)
            state = states[step] = expit(leave) * np.tanh(cell)
    hidden = take(units, units + 2) @ np.append(state, rows[row]) + take(units)
    left = take(units) @ (hidden * expit(hidden)) + take(1)[0]
    return model.target_centre_ + rows[row] @ model.slopes_ + model.left_spread_ * left


def test_predictions_match_the_equations(fitted):
    x = echo(23, seed=2)[0]
    expected = [plain_prediction(fitted, x, row) for row in range(23)]
    np.testing.assert_allclose(fitted.predict(x), expected, atol=1e-4)
    np.testing.assert_allclose(fitted.predict_runs(x[None], double=True)[0], expected, atol=1e-10)


@pytest.mark.parametrize("window", [1, 2, 9, 24])
def test_a_row_changes_only_itself_and_the_window_after_it(window):
    model = LstmRegressor(**SMALL | {"window": window, "max_epochs": 1}).fit(*echo(300))
    x = echo(90)[0]
    before = model.predict(x)
    for row in range(20, 46):
        changed = x.copy()
        changed[row] += 1
        moved = np.flatnonzero(model.predict(changed) != before) - row
        assert moved.min() == 0
        assert window // 2 <= moved.max() <= window


def test_runs_do_not_see_each_other(fitted):
    runs = echo(120)[0].reshape(6, 20, 2)
    alone = [fitted.predict_runs(run[None], first=7, double=True)[0] for run in runs]
    np.testing.assert_allclose(fitted.predict_runs(runs, first=7, double=True), alone, atol=1e-11)


def test_a_fit_repeats_and_leaves_the_inputs_and_global_state_alone(fitted):
    x, y = echo()
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    again = LstmRegressor(**SMALL, layers=2).fit(x, y).predict(x)
    np.testing.assert_array_equal(again, fitted.predict(x))
    np.testing.assert_equal((x, y), echo())
    assert torch.equal(states[0], torch.get_rng_state())
    np.testing.assert_equal(states[1:], (np.random.get_state()[1], torch.get_num_threads()))
    assert (LstmRegressor(**SMALL, layers=2, random_state=1).fit(x, y).predict(x) != again).any()


def test_units_of_measure_do_not_matter(fitted):
    x, y = echo()
    moved = x * [1e6, 1e-3] + 50
    scaled = LstmRegressor(**SMALL, layers=2).fit(moved, 1e4 * y)
    np.testing.assert_allclose(scaled.predict(moved) / 1e4, fitted.predict(x), atol=0.01)


def test_constant_columns_and_targets_give_the_constant():
    model = LstmRegressor(**SMALL).fit(np.ones((40, 2)), np.full(40, 7.0))
    np.testing.assert_allclose(model.predict(echo(5)[0]), 7)


def test_training_stops_when_the_last_rows_stop_gaining_or_on_request():
    x, y = echo(300)
    noise, errors = np.random.default_rng(3).normal(size=300), []
    model = LstmRegressor(**SMALL | {"max_epochs": 80})
    model.fit(x, noise, on_epoch=lambda epoch, error: errors.append(error))
    assert model.n_iter_ == len(errors) == np.argmin(errors) + 13 < 80
    assert 0.5 < min(errors) < 2
    assert model.fit(x, y, on_epoch=lambda epoch, error: epoch == 2).n_iter_ == 2


def test_work_is_bounded_however_many_rows_there_are(monkeypatch):
    from kilovar.learners.recurrent import Adam

    def batches(rows):
        steps = []
        monkeypatch.setattr(Adam, "step", lambda *arguments: steps.append(1))
        LstmRegressor(**SMALL, effort=0.01).fit(*echo(rows))
        return len(steps)

    assert batches(200) < batches(5000) == batches(50_000)


def test_it_is_saved_without_pickle(fitted):
    loaded = skops.io.loads(skops.io.dumps(fitted), trusted=list(TRUSTED_TYPES))
    np.testing.assert_array_equal(loaded.predict(echo()[0]), fitted.predict(echo()[0]))


@pytest.mark.parametrize("setting", [{"units": 0}, {"window": 10**6}, {"dropout": 1}, {"learning_rate": 0}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        LstmRegressor(**setting).fit(*echo(50))


def test_scikit_learns_checks_but_those_that_reorder_rows():
    reordering = ("check_methods_sample_order_invariance", "check_methods_subset_invariance")
    model = LstmRegressor(units=4, window=3, max_epochs=1)
    for estimator, check in estimator_checks_generator(model):
        if check.func.__name__ not in (*reordering, "check_array_api_input"):
            check(estimator)
