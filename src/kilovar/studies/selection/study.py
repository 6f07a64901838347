"""`select`: chooses predictors inside each fold, tests a model on each choice, and refits the best."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from kilovar import metrics
from kilovar.errors import InputError
from kilovar.learners.presets import approximation
from kilovar.load.wording import counted
from kilovar.parallel import Progress, count_workers, parallel_map
from kilovar.studies.calendar_predictors import MONTH
from kilovar.studies.contenders import BASELINE
from kilovar.studies.folds import SHUFFLED, Plan, Split, counterpart, holdout_validation, plan_validation
from kilovar.studies.leaderboard import FOLDS, HOLDOUT
from kilovar.studies.options import StudyOptions
from kilovar.studies.problem import Problem
from kilovar.studies.saved import SavedModel
from kilovar.studies.scoring import Tested, fit_rows, joined, leaderboard_row, run_baseline, run_fold
from kilovar.studies.selection.choosing import METHODS, Choices, choose
from kilovar.studies.selection.effort import Effort, effort_for, shortcuts
from kilovar.studies.selection.hybrids import HYBRIDS, build, chosen_models
from kilovar.studies.selection.outliers import FENCE
from kilovar.studies.selection.results import CHECK, Selection

PAPER_METRICS = {"squared_correlation": metrics.squared_correlation, "accuracy": metrics.accuracy}
#: Each worker holds the table and a fold's matrices, so more need asking for.
_WORKERS = 3


@dataclass(frozen=True)
class _Trial:
    choices: Choices
    tested: dict[str, Tested]
    #: Of each model that cut its own fit short.
    notes: list[str]


def run_selection(problem: Problem, options: StudyOptions, progress: Progress | None = None) -> Selection:
    if options.time_limit is not None:
        raise InputError("select takes no --time-limit, as it bounds its own work. Try fewer --folds.")
    models, seed = chosen_models(options.models), options.seed
    effort = effort_for(*problem.predictors.shape)
    plan = plan_validation(problem, options, effort.folds)
    check = counterpart(problem, plan, seed) if plan.validation == SHUFFLED else None
    splits = [*plan.folds, *([plan.holdout] if plan.holdout else [])]
    steps = len(splits) + (len(check.folds) if check else 0) + 1
    jobs = count_workers(-1, _WORKERS) if options.jobs is None and not options.scheduler else options.jobs
    report = progress or (lambda done, total: None)

    def run(splits: list[Split], models: list[str], before: int) -> list[_Trial]:
        trial = partial(_run_trial, problem, models, effort, seed)
        return parallel_map(
            trial,
            splits,
            jobs=jobs,
            scheduler=options.scheduler,
            progress=lambda done, _: report(before + done, steps),
        )

    trials = run(splits, models, 0)
    folds, held = trials[: len(plan.folds)], trials[len(plan.folds) :]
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
    model = SavedModel.of(narrowed, winner, fit_rows(narrowed, pipeline, choices.rows), scores)
    report(steps, steps)
    notes = (
        *problem.notes,
        *plan.notes,
        *(check.notes if check else ()),
        *_season_notes(problem, plan),
        *shortcuts(effort, len(problem), options.folds is not None),
        *dict.fromkeys(note for trial in trials for note in trial.notes),
        *_method_notes(problem, choices),
    )
    table = _predictor_table(choices, [fold.choices for fold in folds])
    return Selection(problem, plan, pd.concat(parts, ignore_index=True), table, choices, model, notes)


def _run_trial(problem: Problem, models: list[str], effort: Effort, seed: int, split: Split) -> _Trial:
    choices = choose(problem, split.train, effort, seed)
    split = Split(choices.rows, split.test)
    tested, notes = {BASELINE: run_baseline(problem, split)}, []
    for name in models:
        narrowed, pipeline = build(problem, HYBRIDS[name], choices, seed)
        one = run_fold(narrowed, pipeline, split)
        choosing = choices.seconds.get(HYBRIDS[name].method or "", 0)
        tested[name] = replace(one, fit_seconds=one.fit_seconds + choosing)
        if shortcut := approximation(pipeline[-1]):
            notes.append(f"In a fold or more, {name} {shortcut}.")
    return _Trial(choices, tested, notes)


def _scores(problem: Problem, trials: list[_Trial], validation: str, scored_on: str) -> pd.DataFrame:
    rows = [
        leaderboard_row(
            problem, name, validation, joined([one.tested[name] for one in trials]), PAPER_METRICS
        )
        for name in trials[0].tested
    ]
    return pd.DataFrame(rows).assign(scored_on=scored_on)


def _predictor_table(choices: Choices, folds: list[Choices]) -> pd.DataFrame:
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


def _season_notes(problem: Problem, plan: Plan) -> list[str]:
    if problem.time is None or MONTH not in problem.predictors:
        return []
    months = problem.time.month.to_numpy()
    blind = sum(not np.isin(months[fold.test], np.unique(months[fold.train])).all() for fold in plan.folds)
    note = (
        f"In {counted(blind, 'fold')}, the test has months of the year that training lacks. A network "
        "on the weather can do far worse there than the saved model, which has seen them."
    )
    return [note] if blind else []


def _method_notes(problem: Problem, choices: Choices) -> list[str]:
    notes = [
        f"Outliers are dropped from training rows, never from test rows: {counted(choices.outliers, 'row')} "
        f"in the final fit. An outlier's target is over {FENCE} interquartile ranges beyond the quartiles, "
        "both of all rows and of the rows like it.",
        "Each fold chooses its own predictors. The choices shown, and the saved model, come from all rows.",
        f"The screens drop a predictor unrelated to the target (p above {choices.correlation.significance}), "
        f"the weaker of two that correlate above {choices.correlation.max_correlation}, and variance "
        f"inflation above {choices.inflation.max_inflation:g}. Only stepwise regression starts from them.",
    ]
    if zeros := int((problem.target == 0).sum()):
        notes.append(
            f"MAPE and accuracy skip the target's zeros: {counted(zeros, 'row')} of {len(problem):,}."
        )
    return notes
