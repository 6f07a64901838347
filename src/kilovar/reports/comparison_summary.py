"""A comparison of models, and a prediction, in sentences and a table."""

import numpy as np
import pandas as pd

from kilovar import metrics
from kilovar.io.table import listed
from kilovar.load.units import Unit, parse_unit
from kilovar.load.wording import counted
from kilovar.reports import wording
from kilovar.reports.page import Summary, Table, failure_warnings
from kilovar.studies.comparison import Comparison
from kilovar.studies.contenders import BASELINE
from kilovar.studies.folds import GROUP, SHUFFLED, TIME
from kilovar.studies.leaderboard import FOLDS, HOLDOUT, INTERRUPTED
from kilovar.studies.prediction import Prediction
from kilovar.studies.recipe import LOAD, Recipe
from kilovar.workers import DONE

TESTED = {
    TIME: "on later rows than it trained on",
    GROUP: "on groups that it did not train on",
    SHUFFLED: "on shuffled rows",
}
#: A smaller gain over the baseline is within what picking the best of many models gives by chance.
_LEAST_GAIN = 0.02


def r2_text(value: float) -> str:
    """With enough decimals to tell 0.9999 from 0.99999."""
    if np.isnan(value):
        return wording.MISSING
    return f"{value:z,.{int(np.clip(2 - np.log10(max(1 - value, 1e-9)), 3, 7))}f}"


def score_text(row: pd.Series, unit: Unit | None) -> str:
    return f"RMSE {wording.amount(row['rmse'], unit)}, R² {r2_text(row['r2'])}"


def leaderboard_table(board: pd.DataFrame, *, in_full: bool = False) -> Table:
    columns = {
        "RMSE": ("rmse", wording.number),
        "MAE": ("mae", wording.number),
        "R²": ("r2", r2_text),
        "MAPE": ("mape", wording.percent),
        **({"SMAPE": ("smape", wording.percent)} if in_full else {}),
        "Fit (s)": ("fit_seconds", lambda seconds: wording.number(seconds, 100)),
        **({"Rows/s": ("rows_per_second", lambda speed: wording.number(speed, 1e4))} if in_full else {}),
    }
    rows = []
    for _, row in board.iterrows():
        how = row["validation"] + ", held out" * (row["scored_on"] == HOLDOUT)
        mark = "*" * bool(row["note"] and pd.notna(row["rank"]) and row["model"] != BASELINE)
        scores = [show(row[name]) for name, show in columns.values()]
        rows.append([row["model"] + mark, how if row["status"] == DONE else row["status"], *scores])
    flagged = frozenset(np.flatnonzero(board["status"] != DONE).tolist())
    return Table(["Model", "Validation", *columns], rows, labels=2, flagged=flagged, sortable=True)


def model_row(found: Comparison, model: str) -> pd.Series:
    board = found.board.table
    return board[board["rank"].notna() & (board["model"] == model)].iloc[0]


def gain(row: pd.Series, baseline: pd.Series) -> float:
    """The share by which the RMSE is below the baseline's."""
    return 1 - row["rmse"] / baseline["rmse"] if baseline["rmse"] > 0 else -np.inf


def _against(row: pd.Series, baseline: pd.Series, unit: Unit | None) -> str:
    share = gain(row, baseline)
    how = (
        f"{wording.percent(100 * abs(share), int(0.99 < share < 1))} {'below' if share >= 0 else 'above'}"
        if share > -np.inf
        else "above"
    )
    return f"{how} the baseline's {wording.amount(baseline['rmse'], unit)}"


def _task(recipe: Recipe, has_lags: bool = True) -> str:
    if recipe.kind != LOAD or not (has_lags or recipe.present):
        return f"predicts {recipe.target}"
    return (
        f"estimates the present {recipe.target}"
        if recipe.present
        else f"forecasts {recipe.target} a day ahead"
    )


def summarise_comparison(found: Comparison) -> Summary:
    problem, board, unit = found.problem, found.board.table, found.problem.unit
    best, baseline = model_row(found, found.winner), model_row(found, BASELINE)
    ranked = board[board["rank"].notna()]
    among = f"is the best of {len(ranked) - 1} models. It " if len(ranked) > 2 else ""
    headline = (
        f"{found.winner} {among}{_task(problem.recipe)} with {score_text(best, unit)} "
        f"{TESTED[found.plan.validation]}."
    )
    facts = [f"That RMSE is {_against(best, baseline, unit)} ({baseline['note']})."]
    warnings = [*problem.warnings, *failure_warnings(problem.failures), *found.warnings]
    beside = board[board["rank"].isna() & (board["status"] == DONE)]
    for _, row in beside[beside["scored_on"] == FOLDS].iterrows():
        if row["validation"] == SHUFFLED:
            facts.append(f"On shuffled rows, as many papers test, it scores {score_text(row, unit)}.")
        else:
            facts.append(
                f"Shuffling can flatter: {TESTED[row['validation']]}, it scores {score_text(row, unit)}."
            )
    if found.plan.validation == SHUFFLED and FOLDS not in set(beside["scored_on"]):
        warnings.append(
            "These scores are on shuffled rows, which can flatter, and no other test was finished."
        )
    if len(held := beside[beside["scored_on"] == HOLDOUT]) == 2:
        own, guess = held.iloc[0], held.iloc[1]
        facts.append(f"On the held-out rows it scores {score_text(own, unit)}, {_against(own, guess, unit)}.")
    if found.model is not None:
        needs = listed(found.model.needs, 40)
        facts.append(
            f"It was refitted on all {len(problem):,} rows. To predict, it needs the columns {needs}."
        )
    if gain(best, baseline) < _LEAST_GAIN:
        warnings.append(
            f"No model clearly beats the baseline, {baseline['note']}. Prefer that to the saved model."
        )
    unfinished = board[board["status"] != DONE]
    if found.interrupted:
        count = int((unfinished["status"] == INTERRUPTED).sum())
        warnings.append(f"Interrupted, with {counted(count, 'model')} unfinished. What was done is kept.")
    warnings += [
        f"{row.model!s} {row.status!s}: {row.note!s}." for row in unfinished.itertuples() if row.note
    ]
    shortcuts = ranked[(ranked["note"] != "") & (ranked["model"] != BASELINE)].groupby("note", sort=False)
    notes = [*found.notes, *(f"* {listed(list(rows['model']))}: {note}." for note, rows in shortcuts)]
    if problem.history is not None and found.model is not None:
        notes.append(
            f"The model file keeps the latest values of {problem.target_name}, for the lags of new rows."
        )
    return Summary(headline, facts, warnings, leaderboard_table(board), notes)


def summarise_prediction(found: Prediction) -> Summary:
    model, predicted = found.model, found.predicted
    unit = parse_unit(model.recipe.unit) if model.recipe.unit else None
    low, high = predicted.min(), predicted.max()
    span = wording.band(low, high, unit, max(-low, high)) if low < high else wording.amount(low, unit)
    task = _task(model.recipe, has_lags=model.history is not None)
    headline = f"{model.name} {task} for {counted(len(predicted), 'row')}: {span}."
    facts, warnings = [], []
    if {"rmse", "validation"} <= set(model.scores):
        tested = TESTED.get(model.scores["validation"], "")
        facts.append(
            f"When it was chosen, its RMSE was {wording.amount(model.scores['rmse'], unit)} {tested}."
        )
    if known := int(np.isfinite(found.actual).sum()):
        error = wording.amount(metrics.rmse(found.actual, predicted), unit)
        facts.append(
            f"In the {counted(known, 'row')} with {model.recipe.target}, its RMSE is {error}. That is a "
            "fair test only if it did not train on them."
        )
    for flags, said in (
        (found.outside, "Outside the training range, so less to be trusted"),
        (found.missing, "With a missing value, for which a typical or an older one stands in"),
    ):
        if rows := int(flags.any(axis=1).sum()):
            warnings.append(f"{said}: {counted(rows, 'row')} ({listed(list(flags.columns[flags.any()]))}).")
    return Summary(headline, facts, warnings, None, found.notes)
