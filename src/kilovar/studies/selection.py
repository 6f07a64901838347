"""`select`: chooses predictors inside each fold, tests a model on each choice, and refits the best.

After Kesornsit and Sirisathitkul (2022), doi:10.1155/2022/1562942.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar import metrics
from kilovar.errors import InputError
from kilovar.execution.parallel import Progress, count_workers, parallel_map
from kilovar.learners.networks import NetworkRegressor
from kilovar.learners.presets import PRESETS, approximation
from kilovar.learners.selectors import PrincipalComponents
from kilovar.notes import Note, Severity
from kilovar.options import StudyOptions
from kilovar.predictors.presets import MONTH
from kilovar.studies.comparison import BASELINE, FOLDS, HOLDOUT
from kilovar.studies.problem import Problem
from kilovar.studies.saved import SavedModel
from kilovar.studies.screening import (
    FENCE,
    FOREST_LARGER,
    FOREST_SMALLER,
    METHODS,
    STEPWISE,
    SampleSizes,
    Screening,
    choose,
    sample_sizes,
    shortcuts,
)
from kilovar.studies.validation import (
    SHUFFLED,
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

PLAIN, LIGHTGBM = "network", "lightgbm"
#: In `scored_on`, the second validation that is set beside a shuffled score.
CHECK = "check"
#: Errors within this share of each other are a tie.
TIE = 0.02
PAPER_METRICS = {"squared_correlation": metrics.squared_correlation, "accuracy": metrics.accuracy}
#: Each worker holds the table and a fold's matrices, so more need asking for.
_WORKERS = 3


@dataclass(frozen=True)
class Hybrid:
    #: The network's hidden layers. None for LightGBM.
    layers: tuple[int, ...] | None
    #: The method that chooses its predictors, or the share of variance that its components hold.
    method: str | None = None
    variance: float | None = None


@dataclass(frozen=True)
class Shortlist:
    method: str
    #: The most important first.
    predictors: list[str]
    #: The model that was tested on this method's choices, unless the option `models` left it out.
    model: str | None


@dataclass(frozen=True)
class Selection:
    problem: Problem
    plan: FoldPlan
    #: The folds' rows, the best first. Then any on the held-out rows, and any check of a shuffled score.
    leaderboard: pd.DataFrame
    predictors: pd.DataFrame
    #: Made on all rows, as for the saved model.
    choices: Screening
    model: SavedModel
    notes: tuple[Note, ...]

    def scores(self, scored_on: str = FOLDS) -> pd.DataFrame:
        """By model."""
        return self.leaderboard[self.leaderboard["scored_on"] == scored_on].set_index("model")

    @property
    def gain(self) -> float:
        """The share of the baseline's RMSE that the saved model takes away."""
        errors = self.scores()["rmse"]
        return 1 - errors[self.model.name] / errors[BASELINE] if errors[BASELINE] else -1.0

    @property
    def has_skill(self) -> bool:
        """Whether the predictors tell more than the target's mean does."""
        return bool(self.gain > TIE or self.scores()["r2"][self.model.name] > 2 * TIE)

    @property
    def shortlist(self) -> Shortlist:
        """The smallest set whose network ties with that of the best set. Empty where there is no skill."""

        def of(method: str, model: str | None) -> Shortlist:
            kept = self.predictors["predictor"][self.predictors[method] & self.has_skill]
            return Shortlist(method, kept.tolist(), model)

        errors = self.scores()["rmse"]
        methods = {name: one.method for name, one in HYBRIDS.items() if one.method and name in errors}
        if not methods:
            return of(FOREST_LARGER, None)
        errors = errors[errors.index.isin(methods)]
        ties = [of(methods[name], name) for name in errors.index[errors <= (1 + TIE) * errors.min()]]
        return min(ties, key=lambda one: len(one.predictors) or len(self.predictors) + 1)


HYBRIDS = {
    PLAIN: Hybrid((12, 8, 2)),
    "pca-95-network": Hybrid((8, 2), variance=0.95),
    "pca-99-network": Hybrid((8, 2), variance=0.99),
    "stepwise-network": Hybrid((8, 2), STEPWISE),
    "forest-0.01-network": Hybrid((12, 8, 2), FOREST_LARGER),
    "forest-0.02-network": Hybrid((8, 2), FOREST_SMALLER),
    LIGHTGBM: Hybrid(None),
}


def chosen_models(names: Sequence[str] | None) -> list[str]:
    """Those of the option `models`, apart from the baseline, which always runs."""
    asked = list(names or HYBRIDS)
    if "paper" in asked:
        asked += [name for name in HYBRIDS if name != LIGHTGBM]
    chosen = [name for name in HYBRIDS if name in asked]
    unknown = [name for name in asked if name not in (*HYBRIDS, BASELINE, "paper")]
    if unknown:
        raise InputError("select.no_such_model", option="models", given=unknown[0], known=[*HYBRIDS, "paper"])
    if not chosen:
        raise InputError("select.baseline_alone", option="models", known=[*HYBRIDS, "paper"])
    return chosen


def build(problem: Problem, hybrid: Hybrid, choices: Screening, seed: int) -> tuple[Problem, Pipeline]:
    """The problem cut down to the model's predictors, and a pipeline to fit on it."""
    if hybrid.method:
        if not choices.kept[hybrid.method]:
            return problem, make_pipeline(problem, PRESETS[BASELINE].make(seed))
        problem = problem.narrowed(choices.kept[hybrid.method])
    if hybrid.layers is None:
        return problem, make_pipeline(problem, PRESETS[LIGHTGBM].make(seed))
    network = NetworkRegressor(
        hybrid.layers, solver="adam", learning_rate=0.001, max_iter=1000, random_state=seed
    )
    pipeline = make_pipeline(problem, network)
    if hybrid.variance:
        pipeline.steps.insert(1, ("components", PrincipalComponents(variance=hybrid.variance)))
    return problem, pipeline


def run_selection(problem: Problem, options: StudyOptions, progress: Progress | None = None) -> Selection:
    models, seed = chosen_models(options.models), options.seed
    effort = sample_sizes(*problem.predictors.shape)
    plan = plan_validation(problem, options, effort.folds)
    check = counterpart(problem, plan, seed) if plan.validation == SHUFFLED else None
    splits = [*plan.folds, *([plan.holdout] if plan.holdout else [])]
    steps = len(splits) + (len(check.folds) if check else 0) + 1
    jobs = count_workers(-1, _WORKERS) if options.jobs is None and not options.scheduler else options.jobs
    report = progress or (lambda done, total: None)

    def run(splits: list[Split], models: list[str], before: int) -> list[_FoldResult]:
        one_fold = partial(_run_fold, problem, models, effort, seed)
        return parallel_map(
            one_fold,
            splits,
            jobs=jobs,
            scheduler=options.scheduler,
            progress=lambda done, _: report(before + done, steps),
        )

    results = run(splits, models, 0)
    folds, held = results[: len(plan.folds)], results[len(plan.folds) :]
    parts = [_scores(problem, folds, plan.validation, FOLDS).sort_values("rmse", kind="stable")]
    ranked = parts[0]["model"]
    winner = ranked[ranked != BASELINE].iloc[0]
    if held:
        parts.append(_scores(problem, held, holdout_validation(problem, plan), HOLDOUT).loc[ranked.index])
    if check:
        parts.append(_scores(problem, run(check.folds, [winner], len(splits)), check.validation, CHECK))

    choices = choose(problem, np.arange(len(problem)), effort, seed)
    narrowed, pipeline = build(problem, HYBRIDS[winner], choices, seed)
    scores = {name: parts[0][name][ranked == winner].item() for name in ("validation", "rmse", "mae", "r2")}
    model = SavedModel.of(narrowed, winner, fit_rows(narrowed, pipeline, choices.rows)).with_scores(scores)
    report(steps, steps)
    notes = (
        *problem.notes,
        *plan.notes,
        *(check.notes if check else ()),
        *_season_notes(problem, plan),
        *shortcuts(effort, len(problem), options.folds is not None),
        *dict.fromkeys(note for one_fold in results for note in one_fold.notes),
        *_method_notes(problem, choices),
    )
    table = _predictor_table(choices, [fold.choices for fold in folds])
    return Selection(problem, plan, pd.concat(parts, ignore_index=True), table, choices, model, notes)


@dataclass(frozen=True)
class _FoldResult:
    choices: Screening
    tested: dict[str, OutOfSample]
    #: Of each model that cut its own fit short.
    notes: list[Note]


def _run_fold(
    problem: Problem, models: list[str], effort: SampleSizes, seed: int, split: Split
) -> _FoldResult:
    choices = choose(problem, split.train, effort, seed)
    split = Split(choices.rows, split.test)
    tested, notes = {BASELINE: run_baseline(problem, split)}, []
    for name in models:
        narrowed, pipeline = build(problem, HYBRIDS[name], choices, seed)
        one = run_fold(narrowed, pipeline, split)
        choosing = choices.seconds.get(HYBRIDS[name].method or "", 0)
        tested[name] = replace(one, fit_seconds=one.fit_seconds + choosing)
        if shortcut := approximation(pipeline[-1]):
            notes.append(Note("select.approximation", Severity.CAUTION, model=name, shortcut=shortcut))
    return _FoldResult(choices, tested, notes)


def _scores(problem: Problem, results: list[_FoldResult], validation: str, scored_on: str) -> pd.DataFrame:
    rows = [
        leaderboard_row(
            problem, name, validation, pooled([one.tested[name] for one in results]), PAPER_METRICS
        )
        for name in results[0].tested
    ]
    return pd.DataFrame(rows).assign(scored_on=scored_on)


def _predictor_table(choices: Screening, folds: list[Screening]) -> pd.DataFrame:
    names = choices.forest.group_labels_
    table = pd.DataFrame(
        {
            "predictor": names,
            "importance": choices.forest.importances_,
            "pearson": choices.correlation.pearson_[-1, :-1],
            "spearman": choices.correlation.spearman_[-1, :-1],
            "vif": choices.inflation.inflation_,
            "repeats": [names[other] if other >= 0 else None for other in choices.correlation.duplicates_],
        }
    )
    for method in METHODS:
        table[method] = [name in choices.kept[method] for name in names]
        table[f"{method}_share"] = [np.mean([name in fold.kept[method] for fold in folds]) for name in names]
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _season_notes(problem: Problem, plan: FoldPlan) -> list[Note]:
    if problem.time is None or MONTH not in problem.predictors:
        return []
    months = problem.time.month.to_numpy()
    blind = sum(not np.isin(months[fold.test], np.unique(months[fold.train])).all() for fold in plan.folds)
    return [Note("select.unseen_months", Severity.CAUTION, count=blind)] if blind else []


def _method_notes(problem: Problem, choices: Screening) -> list[Note]:
    notes = [
        Note("select.outliers", count=choices.outliers, fence=FENCE),
        Note("select.folds_choose"),
        Note(
            "select.screens",
            significance=choices.correlation.significance,
            correlation=choices.correlation.max_correlation,
            inflation=choices.inflation.max_inflation,
        ),
    ]
    if zeros := int((problem.target == 0).sum()):
        notes.append(Note("select.zeros", count=zeros, rows=len(problem)))
    return notes
