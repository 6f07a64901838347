"""Tests each model on the same folds, then examines, refits and keeps the best."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar import metrics
from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError, KilovarError
from kilovar.execution.parallel import DONE, Progress, Steps, Task, Workers, count_workers
from kilovar.learners.presets import PRESETS, Preset, approximation
from kilovar.learners.settings import read_settings
from kilovar.notes import Note, Severity
from kilovar.options import StudyOptions
from kilovar.predictors.presets import DAY_OFF, HOLIDAY, WEEKDAY
from kilovar.studies.problem import Problem
from kilovar.studies.saved import SavedModel
from kilovar.studies.validation import (
    COLUMNS,
    METRICS,
    FoldPlan,
    OutOfSample,
    Split,
    counterpart,
    fit_rows,
    holdout_validation,
    leaderboard_row,
    make_pipeline,
    plan_validation,
    pooled,
    run_baseline,
    run_fold,
)

#: The sizes of the samples that explain the winner.
_ROWS, _REPEATS = 2_000, 3
_CURVES, _CURVE_ROWS, _CURVE_POINTS = 6, 300, 24
BASELINE = "baseline"
# Each worker holds the table, its encoded copy and a model's own copies. Unasked, all stay within this.
_MEMORY_BYTES, _BYTES_A_CELL = 8e9, 80
FOLDS, HOLDOUT, INTERRUPTED = "folds", "holdout", "interrupted"
#: The rows that a scatter plot and a plot over time show.
_SCATTERED, _IN_A_ROW = 1_200, 700
#: Called with the leaderboard so far, each time that a model ends.
Watch = Callable[[pd.DataFrame], None]
_BESIDE, _EXAMINE, _REFIT = "beside", "examine", "refit"


@dataclass(frozen=True)
class Explanation:
    #: `predictor`, and the mean `rmse_increase` and its `spread` when it is shuffled. The largest is first.
    importance: pd.DataFrame
    #: For the most important predictors: the mean prediction, indexed by the value that all rows were given.
    dependence: dict[str, pd.Series]


class Leaderboard:
    """The models' scores as they finish, and the few of their predictions that plots need."""

    def __init__(self, problem: Problem, plan: FoldPlan, seed: int) -> None:
        self._problem, self._plan = problem, plan
        self._ranked: list[dict[str, Any]] = []
        self._beside: list[dict[str, Any]] = []
        self._unfinished: list[dict[str, Any]] = []
        #: Tested rows: a sample of all, and the latest of the largest series.
        self.scattered = np.sort(np.random.default_rng(seed).permutation(plan.tested)[:_SCATTERED])
        self.in_a_row = self.scattered[:: 1 + len(self.scattered) // _IN_A_ROW]
        if problem.time is not None and (latest := _latest_of_one_series(problem, plan)) is not None:
            self.in_a_row = latest
        #: By model, for those two sets of rows. All predictions of all models might not fit in memory.
        self.predictions: dict[str, tuple[Floats, Floats]] = {}

    def add(self, model: str, tested: OutOfSample, note: str = "") -> None:
        self._ranked.append(self._row(model, self._plan.validation, tested, FOLDS, note))
        self._ranked.sort(key=lambda row: (row["rmse"], row["model"]))
        by_row = np.full(len(self._problem), np.nan)
        by_row[tested.rows] = tested.predicted
        self.predictions[model] = by_row[self.scattered], by_row[self.in_a_row]

    def add_beside(self, model: str, validation: str, tested: OutOfSample, scored_on: str, note: str) -> None:
        """A score that has no part in the ranking."""
        self._beside.append(self._row(model, validation, tested, scored_on, note))
        self._beside.sort(key=lambda row: row["scored_on"])

    def add_unfinished(self, model: str, status: str, reason: str) -> None:
        row = {"model": model, "validation": self._plan.validation, "scored_on": FOLDS}
        self._unfinished.append(row | {"status": status, "note": reason})

    def scores(self, model: str) -> dict[str, Any]:
        row = next(row for row in self._ranked if row["model"] == model)
        return {name: row[name] for name in ("validation", *METRICS)}

    @property
    def ranking(self) -> list[str]:
        return [row["model"] for row in self._ranked]

    @property
    def table(self) -> pd.DataFrame:
        ranked = [row | {"rank": rank} for rank, row in enumerate(self._ranked, 1)]
        columns = [*COLUMNS, "rank", "scored_on", "status", "note"]
        return pd.DataFrame([*ranked, *self._beside, *self._unfinished], columns=columns).astype(
            {"rank": "Int64"}
        )

    def _row(
        self, model: str, validation: str, tested: OutOfSample, scored_on: str, note: str
    ) -> dict[str, Any]:
        row = leaderboard_row(self._problem, model, validation, tested)
        return row | {"scored_on": scored_on, "status": DONE, "note": note}


@dataclass
class Comparison:
    problem: Problem
    plan: FoldPlan
    board: Leaderboard
    #: The best model other than the baseline.
    winner: str = ""
    #: Refitted on all rows. None if that failed or was interrupted.
    model: SavedModel | None = None
    explanation: Explanation | None = None
    interrupted: bool = False
    notes: list[Note] = field(default_factory=list)


def explain(problem: Problem, pipeline: Pipeline, unseen: Integers, seed: int) -> Explanation:
    """Permutation importance and partial dependence, on rows that the model did not train on."""
    generator = np.random.default_rng(seed)
    rows = generator.permutation(unseen)[:_ROWS]
    sample, actual = problem.predictors.iloc[rows].reset_index(drop=True), problem.target[rows]
    error, found = metrics.rmse(actual, pipeline.predict(sample)), []
    groups = _tied_columns(list(sample.columns))
    for name, tied in groups.items():
        orders = (generator.permutation(len(rows)) for _ in range(_REPEATS))
        shuffled = (_with(sample, {one: sample[one].array[order] for one in tied}) for order in orders)
        errors = [metrics.rmse(actual, pipeline.predict(one)) for one in shuffled]
        found.append((name, np.mean(errors) - error, np.std(errors)))
    importance = pd.DataFrame(found, columns=["predictor", "rmse_increase", "spread"])
    importance = importance.sort_values("rmse_increase", ascending=False, kind="stable", ignore_index=True)
    curves = {name: _dependence(pipeline, sample, groups[name]) for name in importance["predictor"][:_CURVES]}
    return Explanation(importance, {name: curve for name, curve in curves.items() if len(curve) > 1})


def chosen_presets(options: StudyOptions) -> list[Preset]:
    """The quickest first, so that the leaderboard fills early. The baseline needs no naming."""
    sets = {"all": list(PRESETS), "paper": [name for name, one in PRESETS.items() if one.in_paper]}
    for name, one in PRESETS.items():
        sets.setdefault(spelled(one.family), []).append(name)
    known = sets | {name: [name] for name in PRESETS}
    names: list[str] = []
    tuned: dict[str, Preset] = {}
    for given in options.models or ["all"]:
        if isinstance(given, Path):
            preset = read_settings(given, taken=tuned)
            if preset.reads_windows:
                raise InputError("compare.lstm_settings", option="models", file=str(given))
            tuned[preset.name] = preset
            continue
        found = known.get(spelled(given)) or sets.get(spelled(given).removesuffix("s"))
        if not found:
            close = get_close_matches(spelled(given), known, n=1)
            raise InputError(
                "compare.no_such_model", option="models", given=given, close=close, known=list(known)
            )
        names += found
    presets = [PRESETS[name] for name in dict.fromkeys(names) if name != BASELINE] + list(tuned.values())
    if not presets:
        raise InputError("compare.baseline_alone", option="models")
    return sorted(presets, key=lambda preset: preset.cost)


def spelled(name: str) -> str:
    return re.sub(r"[ _]", "-", name.lower())


def start_workers(problem: Problem, options: StudyOptions, tasks: int, shared: object) -> Workers:
    if options.jobs is not None or options.scheduler:
        return Workers(count_workers(options.jobs, tasks, options.scheduler), shared, options.scheduler)
    fitting = max(1, int(_MEMORY_BYTES / _BYTES_A_CELL / problem.predictors.size))
    return Workers(min(count_workers(-1, tasks), fitting), shared)


def try_fold(problem: Problem, preset: Preset, seed: int, split: Split) -> tuple[OutOfSample, str | None]:
    """The predictions, and any approximation that the model made."""
    pipeline = make_pipeline(problem, preset.make(seed))
    return run_fold(problem, pipeline, split), approximation(pipeline[-1])


def examine(
    problem: Problem, preset: Preset, seed: int, split: Split, explained: bool
) -> tuple[OutOfSample, Explanation | None]:
    pipeline = make_pipeline(problem, preset.make(seed))
    tested = run_fold(problem, pipeline, split)
    return tested, explain(problem, pipeline, split.test, seed) if explained else None


def refit(problem: Problem, preset: Preset, seed: int) -> Pipeline:
    return fit_rows(problem, make_pipeline(problem, preset.make(seed)))


def run_comparison(
    problem: Problem,
    presets: Sequence[Preset],
    options: StudyOptions,
    *,
    limit: float,
    explain: bool = True,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Comparison:
    """Ranks the presets. Ctrl-C stops those unfinished; a second one skips the refit."""
    plan = plan_validation(problem, options)
    other = counterpart(problem, plan, options.seed)
    found = Comparison(problem, plan, Leaderboard(problem, plan, options.seed))
    found.notes += [*problem.notes, *plan.notes, *other.notes]
    found.board.add(
        BASELINE, pooled([run_baseline(problem, fold) for fold in plan.folds]), _baseline(problem)
    )
    tasks = len(presets) * len(plan.folds)
    steps = Steps(progress, tasks + len(other.folds) + 2)
    with start_workers(problem, options, tasks + len(other.folds), problem) as workers:
        _rank_models(found, workers, presets, options.seed, limit, steps, watch or (lambda table: None))
        by_name = {preset.name: preset for preset in presets}
        found.winner = next((name for name in found.board.ranking if name != BASELINE), "")
        if not found.winner:
            raise KeyboardInterrupt if found.interrupted else _none_finished(found.board.table)
        try:
            _examine_winner(found, workers, by_name[found.winner], other, options.seed, explain, steps)
        except KeyboardInterrupt:
            found.interrupted = True
    if found.model is None:
        found.notes.append(Note("compare.not_refitted", Severity.WARNING))
    return found


def _with(sample: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    changed = sample.copy(deep=False)
    for name, values in columns.items():
        changed[name] = values
    return changed


def _tied_columns(names: list[str]) -> dict[str, list[str]]:
    """Each predictor, with those that must change with it. No model has seen a Sunday that is a workday."""
    followers = [name for name in (DAY_OFF, HOLIDAY) if name in names and {WEEKDAY, DAY_OFF} <= {*names}]
    return {
        name: [name, *followers] if name == WEEKDAY else [name] for name in names if name not in followers
    }


def _dependence(pipeline: Pipeline, sample: pd.DataFrame, tied: list[str]) -> pd.Series:
    name, *followers = tied
    column = sample[name].dropna()
    if column.dtype.kind != "f":
        counts = column.value_counts()
        points = counts[counts > 0].head(_CURVE_POINTS).sort_index().index.astype("str").tolist()
    elif column.nunique() <= _CURVE_POINTS:
        points = sorted(column.unique())
    else:
        points = sorted(set(column.quantile(np.linspace(0.02, 0.98, _CURVE_POINTS))))
    means = {}
    for point in points:
        usual = {one: sample.loc[sample[name] == point, one].mode().max() for one in followers}
        means[point] = pipeline.predict(_with(sample[:_CURVE_ROWS], {name: point, **usual})).mean()
    return pd.Series(means)


def _latest_of_one_series(problem: Problem, plan: FoldPlan) -> Integers | None:
    """None where rows share their times and no series tells them apart."""
    rows = np.sort(plan.tested)
    if problem.series is not None:
        codes = problem.series.codes[rows] + 1
        rows = rows[codes == np.bincount(codes, np.abs(problem.target[rows])).argmax()]
    rows = rows[-_IN_A_ROW:]
    return rows if problem.time is not None and len(rows) > 2 and problem.time[rows].is_unique else None


def _baseline(problem: Problem) -> str:
    return (problem.baseline_name or "the mean of the training rows").replace("_", " ")


def _none_finished(table: pd.DataFrame) -> KilovarError:
    failed = table.loc[table["status"] != DONE, ["model", "status", "note"]]
    return KilovarError("compare.none_finished", option="models", reasons=failed[:3].to_numpy().tolist())


def _rank_models(
    found: Comparison,
    workers: Workers,
    presets: Sequence[Preset],
    seed: int,
    limit: float,
    steps: Steps,
    watch: Watch,
) -> None:
    folds, board = found.plan.folds, found.board
    running: dict[str, list[tuple[OutOfSample, str | None]]] = {preset.name: [] for preset in presets}
    # The last fold is the largest: begun first, it keeps no core waiting, and soon shows a model too slow.
    tasks = [Task(one.name, try_fold, (one, seed, fold)) for one in presets for fold in reversed(folds)]
    try:
        steps.advance(0)
        for outcome in workers.run(tasks, limit):
            name = str(outcome.task.group)
            if outcome.status != DONE:
                steps.advance(len(folds) - len(running[name]))
                board.add_unfinished(name, outcome.status, str(outcome.value))
            else:
                running[name].append(outcome.value)
                steps.advance()
                if len(running[name]) < len(folds):
                    continue
                parts = sorted(running[name], key=lambda part: part[0].rows[0])
                shortcut = next((note for _, note in reversed(parts) if note), "")
                board.add(name, pooled([tested for tested, _ in parts]), shortcut)
            del running[name]
            watch(board.table)
    except KeyboardInterrupt:
        found.interrupted = True
        for name in [name for name in running if name not in set(board.table["model"])]:
            steps.done += len(folds) - len(running[name])
            board.add_unfinished(name, INTERRUPTED, "")


def _examine_winner(
    found: Comparison,
    workers: Workers,
    winner: Preset,
    other: FoldPlan,
    seed: int,
    explain: bool,
    steps: Steps,
) -> None:
    problem, plan, board = found.problem, found.plan, found.board
    tasks = [Task(_REFIT, refit, (winner, seed))]
    if explain or plan.holdout:
        tasks.append(Task(_EXAMINE, examine, (winner, seed, plan.holdout or plan.folds[-1], explain)))
    tasks += [Task(_BESIDE, try_fold, (winner, seed, fold)) for fold in other.folds]
    beside: list[OutOfSample] = []
    for outcome in workers.run(tasks):
        steps.advance()
        step = outcome.task.group
        if outcome.status != DONE:
            found.notes.append(
                Note(
                    "compare.step_failed",
                    Severity.WARNING,
                    model=winner.name,
                    step=step,
                    reason=outcome.value,
                )
            )
        elif step == _REFIT:
            found.model = SavedModel.of(problem, winner.name, outcome.value).with_scores(
                board.scores(winner.name)
            )
        elif step == _EXAMINE:
            tested, found.explanation = outcome.value
            if plan.holdout:
                validation = holdout_validation(problem, plan)
                board.add_beside(winner.name, validation, tested, HOLDOUT, "on the held-out rows")
                guess = run_baseline(problem, plan.holdout)
                board.add_beside(BASELINE, validation, guess, HOLDOUT, "on the held-out rows")
        else:
            beside.append(outcome.value[0])
            if len(beside) == len(other.folds):
                tested = pooled(sorted(beside, key=lambda part: part.rows[0]))
                board.add_beside(
                    winner.name, other.validation, tested, FOLDS, "the winner, tested another way"
                )
    steps.advance(steps.total - steps.done)
