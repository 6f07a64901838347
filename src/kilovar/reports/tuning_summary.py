"""A search in sentences: what the best settings gain on the held-out rows, and over what."""

from collections import Counter

import pandas as pd

from kilovar.load.wording import counted
from kilovar.reports import wording
from kilovar.reports.page import Summary, Table, failure_warnings
from kilovar.studies.folds import SHUFFLED
from kilovar.studies.tuning.objectives import FITNESS, default_objective
from kilovar.studies.tuning.study import DEFAULT, UNTUNED, Tuning
from kilovar.studies.tuning.task import FORECAST, PLAN, TABLE
from kilovar.studies.tuning.trial import COMPLETE, FAILED, PRUNED

_DEFAULTS = {
    FORECAST: "the default forecaster",
    PLAN: "the default planning model",
    TABLE: "untuned LightGBM",
}


def summarise_tuning(found: Tuning) -> Summary:
    task, search, best = found.task, found.search, found.best
    errors = found.scores.set_index("technique")["rmse"]
    facts = [f"The best is trial {best.number} of {technique_title(best.optimizer)}: {settings_text(found)}."]
    if best.number == 0:
        facts = [f"No trial beat the untuned settings, so they are kept: {settings_text(found)}."]
    headline, warnings = f"The best settings of {search.preset.title} could not be tested.", []
    if best.optimizer in errors.index:
        own = errors[best.optimizer]
        rivals = {UNTUNED: "untuned", DEFAULT: _DEFAULTS[task.purpose]}
        changes = [
            f"{change_text(own, errors[name])} {title}"
            for name, title in rivals.items()
            if name in errors.index
        ]
        headline = (
            f"{search.preset.title}, tuned, has an RMSE of {wording.amount(own, task.problem.unit)} "
            f"on {len(found.held):,} held-out rows{': ' * bool(changes)}{', and '.join(changes)}."
        )
        warnings = _verdicts(found, errors)
    facts.append(_effort(found))
    if task.purpose != TABLE:
        facts.append(f"To use them: kilovar {task.purpose} FILE --model settings.json")
    warnings += [
        *found.warnings,
        *_failed_trials(found),
        *task.problem.warnings,
        *failure_warnings(task.failures),
    ]
    return Summary(headline, facts, warnings, scores_table(found), [*task.notes, *_notes(found)])


def technique_title(name: str) -> str:
    return name if name in (UNTUNED, DEFAULT, "random") else name.upper()


def objective_title(found: Tuning) -> str:
    return FITNESS if found.search.objective == FITNESS else found.search.objective.upper()


def settings_text(found: Tuning) -> str:
    return ", ".join(f"{name} {value}" for name, value in found.best.values.items())


def change_text(own: float, other: float) -> str:
    if not other or abs(own / other - 1) < 5e-4:
        return "level with"
    return f"{wording.percent(100 * abs(own / other - 1))} {'below' if own < other else 'above'}"


def scores_table(found: Tuning) -> Table:
    scores = found.scores
    numbers = {"objective": f"Folds' {objective_title(found)}", "mse": "MSE", "rmse": "RMSE", "mae": "MAE"}
    rows = [
        [
            technique_title(row["technique"]),
            *(wording.number(row[name], like=scores[name].max() or None) for name in numbers),
            wording.percent(row["mape"], 2),
        ]
        for _, row in scores.iterrows()
    ]
    return Table(["Technique", *numbers.values(), "MAPE"], rows, sortable=True)


def _verdicts(found: Tuning, errors: pd.Series) -> list[str]:
    own, said = errors[found.best.optimizer], []
    if errors.get(UNTUNED, own) < 0.995 * own:
        said.append("The gain on the folds did not last: the untuned model did better on the held-out rows.")
    if found.task.purpose != TABLE and errors.get(DEFAULT, own) < 0.995 * own:
        said.append(f"On this data, {found.task.purpose} does better without --model.")
    if found.task.validation == SHUFFLED:
        said.append(
            "The folds are shuffled, which favours settings that memorise. The held-out rows are not."
        )
    return said


def _effort(found: Tuning) -> str:
    states = Counter(trial.verdict.state for trial in found.trials)
    words = {COMPLETE: "complete", PRUNED: "cut short", FAILED: "failed"}
    counts = ", ".join(f"{states[state]} {word}" for state, word in words.items() if states[state])
    resumed = sum(trial.is_resumed for trial in found.trials)
    return f"{counted(len(found.trials), 'trial')}: {counts}." + (
        f" Resumed: {resumed} came from an earlier run in this folder." * bool(resumed)
    )


def _failed_trials(found: Tuning) -> list[str]:
    failed = [trial for trial in found.trials if trial.verdict.state == FAILED]
    return [f"{counted(len(failed), 'trial')} failed. The first: {one.verdict.note}." for one in failed[:1]]


def _notes(found: Tuning) -> list[str]:
    if found.search.objective == FITNESS:
        aim = "the paper's fitness, (MSE + RMSE + MAPE) / 3 on scaled values"
    elif found.search.objective == default_objective(found.task):
        aim = "RMSE, as values near zero would rule the MAPE in the paper's fitness"
    else:
        aim = objective_title(found)
    notes = [f"The search minimised {aim}. The folds alone chose the settings."]
    if found.model and found.task.purpose != TABLE:
        sees = "load at least a day old" if found.task.purpose == FORECAST else "no earlier load"
        error = wording.amount(found.model.scores.get("rmse", float("nan")), found.task.problem.unit)
        notes.append(
            f"model.kilovar, for predict, has these settings on the predictors of compare, with {sees}. "
            f"Its own RMSE on the held-out rows is {error}."
        )
    return notes
