"""What a search is run on: folds for its trials, and held-out rows for the last test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.learners.presets import Preset
from kilovar.studies.folds import Split
from kilovar.studies.problem import Problem

FORECAST, PLAN, TABLE = "forecast", "plan", "table"
HELD_OUT_SHARE = "20%"


@dataclass(frozen=True)
class Fold:
    """Made once for all trials, so that a trial only fits and predicts."""

    #: The rows to learn from, and their target as the model learns it. NaN marks a row to pass over.
    #: For an LSTM, these and `asked` are runs by rows; for any other model, just rows.
    x: Floats
    y: Floats
    #: The rows to predict, in parts. A run may start with rows that only fill its window.
    asked: tuple[Floats, ...]
    #: For the predicted rows of all parts, in the target's unit. NaN marks a row that is not scored.
    actual: Floats
    #: The range of the training rows' target, which scales the errors in the paper's fitness.
    extent: float
    #: From the model's predictions to the target's unit.
    restore: Callable[[Floats], Floats] = np.asarray
    #: How many rows at the start of each run are not predicted at all.
    context: int = 0

    def fit(self, preset: Preset, seed: int, on_epoch: Callable[[int, float], None] | None = None) -> Any:
        if preset.reads_windows:
            return preset.make(seed).fit_runs(self.x, self.y, on_epoch)
        known = ~np.isnan(self.y)
        return preset.make(seed).fit(self.x[known], self.y[known])

    def predict(self, estimator: Any) -> Floats:
        in_runs = hasattr(estimator, "predict_runs")
        apply = partial(estimator.predict_runs, first=self.context) if in_runs else estimator.predict
        return self.restore(np.concatenate([apply(rows).ravel() for rows in self.asked]))


class LastTest(Protocol):
    @property
    def rows(self) -> pd.DataFrame:
        """`series`, `timestamp` and `actual` of each held-out row, and the `extent` that scales its error."""

    def predict(self, preset: Preset | None, seed: int) -> Floats:
        """For each of these rows, or NaN. Without a preset, by the model that Kilovar uses unasked."""


@dataclass(frozen=True, kw_only=True)
class TuningTask:
    #: `forecast`, `plan` or `table`.
    purpose: str
    #: `time`, `group` or `shuffled`: of the folds, and of the held-out rows.
    validation: str
    test_validation: str
    #: A trial takes these in turn, and may be cut short after each. A stage has a fold for each load series.
    stages: list[list[Fold]]
    test: LastTest
    #: The rows of `model.kilovar`, and those of them that are held out.
    problem: Problem
    holdout: Split
    notes: tuple[str, ...]
    #: The reason, for each of several load series that is left out.
    failures: dict[str, str]
