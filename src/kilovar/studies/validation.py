"""Which rows train a model and which test it, and the scores of that test."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar import metrics
from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError, KilovarError
from kilovar.load.grid import DAY, in_micros, micros, wall_clock
from kilovar.load.wording import counted, time_text
from kilovar.studies.encoding import Encoder
from kilovar.studies.options import StudyOptions
from kilovar.studies.problem import Problem
from kilovar.studies.recipe import LOAD, MONTH

TIME, GROUP, SHUFFLED = "time", "group", "shuffled"
_FEWEST_TO_TRAIN = 4


@dataclass(frozen=True)
class Split:
    """Positions of rows, rising."""

    train: Integers
    test: Integers


@dataclass(frozen=True)
class Plan:
    #: `time`, `group` or `shuffled`.
    validation: str
    #: No held-out row is in any of these, and no row is tested twice.
    folds: list[Split]
    #: Trains on all rows but those of `--holdout`, and tests on these.
    holdout: Split | None = None
    notes: tuple[str, ...] = ()

    @property
    def tested(self) -> Integers:
        """The rows that the folds test, fold by fold."""
        return np.concatenate([fold.test for fold in self.folds])


def plan_validation(problem: Problem, options: StudyOptions, default_folds: int = 5) -> Plan:
    validation = options.validation or honest_validation(problem) or SHUFFLED
    if validation not in (TIME, GROUP, SHUFFLED):
        raise InputError(f"--validation must be time, group or shuffled, not {validation!r}.")
    if validation == TIME and problem.time is None:
        raise InputError("--validation time needs a column of dates or times. Name it with --time.")
    if validation == GROUP and problem.groups is None:
        raise InputError("--validation group needs the column of groups. Name it with --group.")
    count = default_folds if options.folds is None else options.folds
    if not isinstance(count, int) or count < 2:
        raise InputError(f"--folds must be 2 or more, not {count}.")
    if not isinstance(options.seed, int) or not 0 <= options.seed < 2**31:
        raise InputError(f"--seed must be a whole number from 0 to {2**31 - 1}, not {options.seed}.")
    if options.holdout is None:
        return _plan(problem, validation, np.arange(len(problem)), count, options.seed)
    holdout, note = _holdout(problem, validation, options)
    plan = _plan(problem, validation, holdout.train, count, options.seed)
    return replace(plan, holdout=holdout, notes=(*plan.notes, note))


def counterpart(problem: Problem, plan: Plan, seed: int = 0) -> Plan:
    """Shuffled folds to set beside honest ones, or the most honest to set beside shuffled ones."""
    rows = np.arange(len(problem)) if plan.holdout is None else plan.holdout.train
    count = max(len(plan.folds), 2)
    if plan.validation != SHUFFLED:
        return _plan(problem, SHUFFLED, rows, count, seed)
    if honest := honest_validation(problem):
        with suppress(InputError):  # too few times or groups
            return _plan(problem, honest, rows, count, seed)
    note = "With no times or groups to follow, the score by group holds out blocks of neighbouring rows."
    return Plan(GROUP, _splits(rows, np.arange(len(rows)) * count // len(rows)), notes=(note,))


def honest_validation(problem: Problem) -> str | None:
    if problem.groups is not None:
        return GROUP
    return TIME if problem.time is not None and problem.time.nunique() > 2 else None


def _plan(problem: Problem, validation: str, rows: Integers, count: int, seed: int) -> Plan:
    if validation == TIME:
        assert problem.time is not None
        blocks = _time_blocks(problem.time[rows], count + 1)
        folds = [_before(problem, rows, rows[blocks == block]) for block in np.unique(blocks)[1:]]
        how = "each trains on the past only, and tests the stretch that follows"
    elif validation == GROUP:
        assert problem.groups is not None
        folds = _splits(rows, _deal(problem.groups[rows], count, seed))
        how = "each tests whole groups that it did not train on"
    else:
        folds = _splits(rows, np.random.default_rng(seed).permutation(len(rows)) % count)
        how = "each tests rows drawn at random, whose neighbours it has trained on"
    folds = [fold for fold in folds if len(fold.train) >= _FEWEST_TO_TRAIN]
    if not folds:
        units = {TIME: "times", GROUP: "groups", SHUFFLED: "rows"}[validation]
        raise InputError(f"There are too few {units} to keep some for a test. Try another --validation.")
    fewer = f" The data allows no more, though {count} were asked." if len(folds) < count else ""
    return Plan(
        validation,
        folds,
        notes=(f"Validation {validation!r} has {counted(len(folds), 'fold')}: {how}.{fewer}",),
    )


def _time_blocks(times: pd.DatetimeIndex, count: int) -> Integers:
    """Stretches with about as many stamps each. The rows of one stamp stay together."""
    distinct, ranks = np.unique(micros(times), return_inverse=True)
    return ranks * min(count, len(distinct)) // len(distinct)


def _before(problem: Problem, rows: Integers, test: Integers) -> Split:
    """A day-ahead model is fitted a day before the first reading that it forecasts."""
    assert problem.time is not None
    times, gap = micros(problem.time), in_micros(DAY) if problem.recipe.kind == LOAD else 1
    return Split(rows[times[rows] <= times[test].min() - gap], test)


def _splits(rows: Integers, parts: Integers) -> list[Split]:
    return [Split(rows[parts != part], rows[parts == part]) for part in np.unique(parts)]


def _deal(groups: Integers, count: int, seed: int) -> Integers:
    """Each row's fold: the largest groups first, each to the fold that is then smallest."""
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold_of = [0] * count, np.zeros(len(sizes), dtype=np.int64)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = smallest = filled.index(min(filled))
        filled[smallest] += sizes[group]
    return fold_of[groups]


def _holdout(problem: Problem, validation: str, options: StudyOptions) -> tuple[Split, str]:
    rows, share = np.arange(len(problem)), _share(options.holdout)
    by_time = share is None or validation == TIME
    if share is None:
        held = _from_date(problem, options.holdout)
    else:
        generator = np.random.default_rng(options.seed)
        if validation == SHUFFLED:
            order = generator.permutation(len(rows))
        elif problem.groups is not None and validation == GROUP:
            order = generator.permutation(problem.groups.max() + 1)[problem.groups]
        else:
            assert problem.time is not None
            order = micros(problem.time)
        held = order >= np.sort(order)[min(round((1 - share) * len(rows)), len(rows) - 1)]
    if held.all() or not held.any():
        raise InputError(
            f"--holdout {options.holdout} leaves no rows to {'train' if held.any() else 'test'} on."
        )
    split = _before(problem, rows, rows[held]) if by_time else Split(rows[~held], rows[held])
    if len(split.train) < 2 * _FEWEST_TO_TRAIN:
        raise InputError(
            f"--holdout {options.holdout} leaves only {counted(len(split.train), 'row')} to train on."
        )
    which = "in whole groups" if validation == GROUP else "drawn at random"
    if by_time and problem.time is not None:
        which = f"from {time_text(problem.time[held].min())} on"
    return (
        split,
        f"Held out, with no part in choosing the winner: {counted(int(held.sum()), 'row')}, {which}.",
    )


def holdout_validation(problem: Problem, plan: Plan) -> str:
    """What to call the score on the held-out rows. A date holds out by time, whatever the folds do."""
    if plan.holdout is None or problem.time is None:
        return plan.validation
    is_later = problem.time[plan.holdout.train].max() < problem.time[plan.holdout.test].min()
    return TIME if is_later else plan.validation


def _share(holdout: object) -> float | None:
    """None for what is no number, and may be a date."""
    found = re.fullmatch(r"(-?\d{0,3}(?:\.\d+)?) ?(%?)", str(holdout).strip())
    if not found or not found[1].strip("-"):
        return None
    share = float(found[1]) / (100 if found[2] else 1)
    if not 0 < share < 1:
        raise InputError(f"--holdout must be a share between 0% and 100%, such as 30%, not {holdout}.")
    return share


def _from_date(problem: Problem, holdout: object) -> Flags:
    start = pd.to_datetime(str(holdout), format="ISO8601", errors="coerce")
    if pd.isna(start):
        raise InputError(
            f"--holdout must be a share such as 30% or a date such as 2024-01-31, not {holdout!r}."
        )
    if problem.time is None:
        raise InputError("--holdout with a date needs a column of dates or times. Name it with --time.")
    if start.tz is not None and problem.time.tz is not None:
        return problem.time >= start
    return wall_clock(problem.time) >= start.tz_localize(None)


Metric = Callable[[Floats, Floats], float]

METRICS: dict[str, Metric] = {
    "rmse": metrics.rmse,
    "mae": metrics.mae,
    "mse": metrics.mse,
    "r2": metrics.r2,
    "mape": metrics.mape,
    "smape": metrics.smape,
    "nrmse": metrics.nrmse,
}
#: The first columns of `leaderboard.csv`.
COLUMNS = ["model", "validation", *METRICS, "fit_seconds", "rows_per_second"]


@dataclass(frozen=True)
class Tested:
    """A model's predictions for rows that it did not train on."""

    rows: Integers
    predicted: Floats
    fit_seconds: float
    predict_seconds: float


def make_pipeline(problem: Problem, estimator: Any) -> Pipeline:
    """The steps `encode` and `model`. The estimator gets a dense matrix of finite floats."""
    return Pipeline([("encode", Encoder(cycles=problem.cycles, seasons=(MONTH,))), ("model", estimator)])


def fit_rows(problem: Problem, pipeline: Pipeline, rows: Integers | None = None) -> Pipeline:
    """Fit it in place, on these rows or on all."""
    if rows is None:
        return pipeline.fit(problem.predictors, problem.target)
    return pipeline.fit(problem.predictors.iloc[rows], problem.target[rows])


def run_fold(problem: Problem, pipeline: Pipeline, split: Split) -> Tested:
    """Fit the pipeline in place on the training rows alone, and predict the test rows."""
    start = perf_counter()
    fit_rows(problem, pipeline, split.train)
    fitted = perf_counter()
    predicted = np.asarray(pipeline.predict(problem.predictors.iloc[split.test]), dtype=np.float64)
    if not np.isfinite(predicted).all():
        raise KilovarError("some predictions are not finite")
    return Tested(split.test, predicted, fitted - start, perf_counter() - fitted)


def run_baseline(problem: Problem, split: Split) -> Tested:
    """The problem's own baseline. Where there is none, or it has a gap, the mean of the training rows."""
    start = perf_counter()
    guess = np.full(len(split.test), np.nan) if problem.baseline is None else problem.baseline[split.test]
    predicted = np.where(np.isnan(guess), problem.target[split.train].mean(), guess)
    return Tested(split.test, predicted, 0.0, perf_counter() - start)


def joined(folds: Sequence[Tested]) -> Tested:
    return Tested(
        np.concatenate([fold.rows for fold in folds]),
        np.concatenate([fold.predicted for fold in folds]),
        sum(fold.fit_seconds for fold in folds),
        sum(fold.predict_seconds for fold in folds),
    )


def leaderboard_row(
    problem: Problem, model: str, validation: str, tested: Tested, more: Mapping[str, Metric] | None = None
) -> dict[str, Any]:
    """`COLUMNS`, and then any `more` metrics. `fit_seconds` is that of all folds together."""
    actual = problem.target[tested.rows]
    return {
        "model": model,
        "validation": validation,
        **{name: metric(actual, tested.predicted) for name, metric in METRICS.items()},
        "fit_seconds": tested.fit_seconds,
        "rows_per_second": len(tested.rows) / max(tested.predict_seconds, 1e-9),
        **{name: metric(actual, tested.predicted) for name, metric in (more or {}).items()},
    }
