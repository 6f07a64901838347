"""A long short-term memory network (Hochreiter and Schmidhuber, 1997) for rows in time order."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    check_scalar,
    column_or_1d,
    validate_data,
)

from kilovar.arrays import Floats
from kilovar.learners.presets import require_torch
from kilovar.learners.standardised import inverse, one_thread, standardise

#: Called with the epoch, from 1, and its mean squared error on held-out rows over the target's variance.
OnEpoch = Callable[[int, float], bool | None]

_FLOATS = (np.float64, np.float32)
_HELD_SHARE = 0.1
_RIDGE = 1e-3
_LARGEST = {"units": 1024, "layers": 8, "window": 2016, "batch_size": 100_000, "max_epochs": 10_000}


class LstmRegressor(RegressorMixin, BaseEstimator):
    """A linear regression on each row, plus an LSTM that learns what the regression leaves.

    Rows are consecutive, evenly spaced and in time order. A prediction comes from its own row and from
    between half of `window` and `window` rows before it, as the rows are worked through in overlapping
    chunks. A row whose target is NaN only gives context.

    `batch_size` counts the rows whose errors make one step. `learning_rate` is the highest of a schedule
    that rises and falls. An epoch sees each row once, or a random part of them where the fit would take more
    than some seconds: `effort` multiplies that bound. The last tenth of the rows chooses the best epoch and
    stops the training, and is then learned in a short last pass.
    """

    def __init__(
        self,
        *,
        units: int = 32,
        layers: int = 1,
        window: int = 24,
        learning_rate: float = 0.01,
        dropout: float = 0.1,
        batch_size: int = 256,
        max_epochs: int = 30,
        effort: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.units = units
        self.layers = layers
        self.window = window
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, on_epoch: OnEpoch | None = None) -> Self:
        """If `on_epoch` returns true, the fit ends there with the best weights so far."""
        rows = validate_data(self, X, dtype=_FLOATS)
        target = column_or_1d(y, dtype=np.float64, warn=True)
        check_array(target, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
        check_consistent_length(rows, target)
        return self.fit_runs(rows[None], target[None], on_epoch)

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.predict_runs(validate_data(self, X, dtype=_FLOATS, reset=False)[None])[0]

    def fit_runs(self, x: Floats, y: Floats, on_epoch: OnEpoch | None = None) -> Self:
        """Like `fit`, on runs by rows by columns. The runs are in time order, and none sees another."""
        self._check_settings()
        require_torch()
        from kilovar.learners.recurrent import Chunks, LstmTraining, one_torch_thread

        known = ~np.isnan(y)
        if not known.any():
            raise ValueError("y has no values to learn from.")
        held = known & (known.cumsum().reshape(y.shape) > np.ceil((1 - _HELD_SHARE) * known.sum()))
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        with one_thread(), one_torch_thread():
            rows, left, unexplained = self._fit_line(x, y)
            shape = (self.units, self.layers, self.learning_rate, self.dropout, self.batch_size)
            self.weights_, self.n_iter_ = LstmTraining(Chunks(rows, self.window), left, *shape, random).run(
                held,
                self.max_epochs,
                self.effort,
                lambda epoch, error: on_epoch(epoch, error * unexplained) if on_epoch else None,
            )
        return self

    def predict_runs(self, x: Floats, *, first: int = 0, double: bool = False) -> Floats:
        """Runs by rows, from row `first` on. With `double`, no run's last digits depend on the others."""
        require_torch()
        from kilovar.learners.recurrent import Chunks, LstmNetwork, one_torch_thread

        rows = self._standardised(x, np.float64 if double else np.float32)
        chunks, wanted = Chunks(rows, self.window), np.arange(x.shape[1]) >= first
        with one_thread(), one_torch_thread():
            network = LstmNetwork(x.shape[2], self.units, self.layers, double=double)
            network.load(network.tensor(self.weights_))
            outputs = chunks.outputs(network, chunks.covering(np.tile(wanted, (len(x), 1))), self.units)
            line = rows[:, first:] @ self.slopes_.astype(rows.dtype)
        left = outputs.T.reshape(len(x), -1)[:, : wanted.sum()]
        return self.target_centre_ + line.astype(np.float64) + self.left_spread_ * left

    def _fit_line(self, x: Floats, y: Floats) -> tuple[Floats, Floats, float]:
        """The standardised rows, what the line leaves, standardised, and its share of the variance."""
        known = ~np.isnan(y)
        self.centres_, spreads = standardise(x.reshape(-1, x.shape[2]).astype(np.float64))
        self.factors_ = inverse(spreads)
        rows = self._standardised(x, np.float32)
        design, target = rows[known].astype(np.float64), y[known].astype(np.float64)
        centres = design.mean(axis=0)
        design -= centres
        gram = design.T @ design + _RIDGE * len(design) * np.eye(len(centres))
        self.slopes_ = np.linalg.solve(gram, design.T @ (target - target.mean()))
        self.target_centre_ = float(target.mean() - centres @ self.slopes_)
        errors = target - target.mean() - design @ self.slopes_
        self.left_spread_ = float(errors.std())
        left = np.full(y.shape, np.nan, dtype=np.float32)
        left[known] = errors / (self.left_spread_ or 1)
        return rows, left, self.left_spread_**2 / (float(target.var()) or 1)

    def _standardised(self, x: Floats, kind: Any) -> Floats:
        rows = np.subtract(x, self.centres_, out=np.empty(x.shape, kind), casting="same_kind")
        rows *= self.factors_
        return rows

    def _check_settings(self) -> None:
        for name, largest in _LARGEST.items():
            check_scalar(getattr(self, name), name, Integral, min_val=1, max_val=largest)
        for name, largest in (("learning_rate", 1), ("effort", 10_000)):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=largest, include_boundaries="right")
        check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")
