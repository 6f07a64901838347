"""A search on the rows that `compare` uses: those of any table, and those of `model.kilovar`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.learners.presets import PRESETS, Preset
from kilovar.learners.spaces import LONGEST_WINDOW
from kilovar.studies.folds import (
    GROUP,
    SHUFFLED,
    TIME,
    Split,
    counterpart,
    holdout_validation,
    honest_validation,
    plan_validation,
)
from kilovar.studies.options import TuneOptions
from kilovar.studies.problem import Problem
from kilovar.studies.scoring import fit_rows, make_pipeline
from kilovar.studies.sequences import in_sequence
from kilovar.studies.tuning.task import HELD_OUT_SHARE, TABLE, Fold, TuningTask

_BLOCKS = 20


def table_task(problem: Problem, preset: Preset, options: TuneOptions, folds: int) -> TuningTask:
    notes = ["A table has no forecaster, so the default that stands beside the model is LightGBM, untuned."]
    if honest_validation(problem) is None:
        problem = replace(problem, groups=np.arange(len(problem)) * _BLOCKS // len(problem))
        notes.append("With no times or groups to follow, blocks of neighbouring rows stand in for groups.")
    validation = options.validation or honest_validation(problem) or GROUP
    if preset.reads_windows and validation != TIME:
        raise InputError(
            "An LSTM reads rows in time order, so it needs a column of times (--time) and --validation time."
        )
    # Whatever the folds do, the last test is on rows whose neighbours were not learned.
    honest = replace(
        options,
        validation=None if validation == SHUFFLED else validation,
        folds=3 if folds == 1 else folds,
        holdout=HELD_OUT_SHARE if options.holdout is None else options.holdout,
    )
    plan = plan_validation(problem, honest)
    assert plan.holdout is not None
    searched = counterpart(problem, plan, options.seed) if validation == SHUFFLED else plan
    notes += [searched.notes[0] + " Only the last is used." * (folds == 1), plan.notes[-1]]
    return TuningTask(
        purpose=TABLE,
        validation=validation,
        test_validation=holdout_validation(problem, plan),
        stages=[[_encoded(problem, split, preset.reads_windows)[0]] for split in searched.folds[-folds:]],
        test=TableTest(problem, plan.holdout),
        problem=problem,
        holdout=plan.holdout,
        notes=(*problem.notes, *notes),
        failures=problem.failures,
    )


@dataclass(frozen=True)
class TableTest:
    problem: Problem
    holdout: Split

    @property
    def rows(self) -> pd.DataFrame:
        problem, held = self.problem, self.holdout.test
        return pd.DataFrame(
            {
                "series": "" if problem.series is None else problem.series[held],
                "timestamp": pd.NaT if problem.time is None else problem.time[held],
                "actual": problem.target[held],
                "extent": np.ptp(problem.target[self.holdout.train]),
            }
        )

    def predict(self, preset: Preset | None, seed: int) -> Floats:
        preset = preset or PRESETS["lightgbm"]
        fold, asked = _encoded(self.problem, self.holdout, preset.reads_windows)
        by_row = np.full(len(self.problem), np.nan)
        by_row[asked] = fold.predict(fold.fit(preset, seed))
        return by_row[self.holdout.test]


def fit_on_all(problem: Problem, preset: Preset, seed: int) -> Pipeline:
    rows = np.arange(len(problem))
    if preset.reads_windows:
        rows = np.concatenate(in_sequence(rows, problem.time, problem.series))
    return fit_rows(problem, make_pipeline(problem, preset.make(seed)), rows)


def _encoded(problem: Problem, split: Split, in_runs: bool) -> tuple[Fold, Integers]:
    """The fold, and the rows that it predicts."""
    train, parts = split.train, [split.test]
    is_tested = np.isin(np.arange(len(problem)), split.test)
    if in_runs:
        train = np.concatenate(in_sequence(train, problem.time, problem.series))
        runs = in_sequence(np.arange(split.test.max() + 1), problem.time, problem.series)
        parts = [
            run[max(is_tested[run].argmax() - LONGEST_WINDOW, 0) :] for run in runs if is_tested[run].any()
        ]
    encoder, asked = make_pipeline(problem, None)[0], np.concatenate(parts)
    x, y = encoder.fit_transform(problem.predictors.iloc[train], problem.target[train]), problem.target[train]
    matrices = np.split(
        encoder.transform(problem.predictors.iloc[asked]), np.cumsum(list(map(len, parts)))[:-1]
    )
    if in_runs:
        x, y, matrices = x[None], y[None], [matrix[None] for matrix in matrices]
    actual = np.where(is_tested[asked], problem.target[asked], np.nan)
    return Fold(x, y, tuple(matrices), actual, float(np.ptp(y))), asked
