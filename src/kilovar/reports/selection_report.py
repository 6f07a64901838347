"""The page of `select`."""

import pandas as pd

from kilovar.load.wording import counted
from kilovar.reports import wording
from kilovar.reports.page import Block, Card, Page, Section, Summary, Table
from kilovar.reports.selection_figures import MAX_INFLATION, MAX_PREDICTORS, components_figure, correlation_figure, importance_figure, inflation_figure
from kilovar.reports.selection_summary import METHOD_TITLES, baseline_name, score_table
from kilovar.studies.contenders import BASELINE
from kilovar.studies.leaderboard import HOLDOUT
from kilovar.studies.selection.hybrids import HYBRIDS
from kilovar.studies.selection.results import TIE, Selection

MAX_LISTED = 300

_GLOSSARY = {
    "RMSE": "Root mean squared error, in the target's unit. Models are ranked by it.",
    "R²": "1 − squared error / the target's variance. 1 is perfect, and the mean scores 0.",
    "MAPE": "The mean of |error| / |actual|, without the zeros. Small actual values can make it huge.",
    "NRMSE": "RMSE / the range of the actual values.",
    "SMAPE": "The mean of |error| / (|actual| + |predicted|), from 0 to 100%.",
    "Corr.²": "The squared correlation of actual and predicted, which the paper calls R². It ignores bias.",
    "Accuracy": "1 − |the mean of error / actual|, as in the paper. Opposite errors cancel.",
    "The paper": "Kesornsit and Sirisathitkul (2022), doi:10.1155/2022/1562942.",
}


def selection_page(selection: Selection, summary: Summary) -> Page:
    folds = f"{counted(len(selection.plan.folds), 'fold')}, validation “{selection.plan.validation}”"
    text = f"Over the test rows of {folds}. Each fold chose its own predictors, from its training rows."
    blocks = [_choices(selection), Block("How well each set predicts", text, table=summary.table)]
    if selection.plan.holdout:
        table = score_table(selection, selection.scores(HOLDOUT))
        blocks.append(Block("On the held-out rows", "These had no part in choosing the winner.", table=table))
    section = Section(selection.problem.target_name, "", _cards(selection), blocks + _figures(selection))
    return Page("Predictor selection", summary, None, [section], _GLOSSARY)


def _cards(selection: Selection) -> list[Card]:
    errors, shortlist, unit = selection.scores()["rmse"], selection.shortlist, selection.problem.unit
    kept = f"{len(shortlist.predictors)} of {len(selection.predictors)}"
    best, baseline = (wording.amount(errors[name], unit) for name in (selection.model.name, BASELINE))
    return [
        Card("Predictors that matter", kept, METHOD_TITLES[shortlist.method]),
        Card("Best RMSE", best, selection.model.name, flagged=selection.gain <= TIE),
        Card("Baseline RMSE", baseline, baseline_name(selection)),
        Card("Rows tested", f"{len(selection.plan.tested):,}", f"of {len(selection.problem):,}"),
    ]


def _choices(selection: Selection) -> Block:
    folds = len(selection.plan.folds)
    giveaways = {name for one in selection.problem.giveaways for name in one.columns}
    table = selection.predictors.head(MAX_LISTED)

    def cell(row: pd.Series, method: str) -> str:
        count = round(folds * row[f"{method}_share"])
        mark = "✓" if row[method] else wording.MISSING
        return mark if count == folds * row[method] else f"{mark} ({count} of {folds})"

    rows = [
        [row["predictor"], _remark(row, giveaways), *(cell(row, method) for method in METHOD_TITLES)]
        for _, row in table.iterrows()
    ]
    text = (
        "✓ is kept, on all rows. Where the folds did not all agree, the brackets say how many kept it. "
        "Each of the first three methods starts from what the one before it left. A dropped predictor may "
        "still drive the target, through another that says the same."
    )
    if len(table) < len(selection.predictors):
        text += f" Here are the {len(table)} most important; predictors.csv has them all."
    flagged = frozenset(row for row, name in enumerate(table["predictor"]) if name in giveaways)
    header = ["Predictor", "", "Correlation", "Inflation", "Stepwise", "Forest 0.01", "Forest 0.02"]
    return Block("Which predictors each method kept", text, table=Table(header, rows, 2, flagged))


def _remark(row: pd.Series, giveaways: set[str]) -> str:
    if row["predictor"] in giveaways:
        return "gives the target away"
    return f"says much the same as {row['repeats']}" if pd.notna(row["repeats"]) else ""


def _figures(selection: Selection) -> list[Block]:
    cut = f" The {MAX_PREDICTORS} most important are shown." * (len(selection.predictors) > MAX_PREDICTORS)
    components, limit = selection.choices.components, selection.choices.inflation.max_inflation
    needed = [
        f"{components.count_for(one.variance)} hold {one.variance:.0%}"
        for one in HYBRIDS.values()
        if one.variance
    ]
    return [
        Block(
            "Importance in a random forest",
            "Measured on rows that the forest did not learn from. The dotted lines are the two thresholds. "
            f"Predictors that say the same share their importance.{cut}",
            importance_figure(selection),
        ),
        Block(
            "Correlations",
            "Pearson's below the diagonal, and Spearman's, of ranks, above it. A predictor of several "
            f"columns, such as a category, has a strength but no sign.{cut}",
            correlation_figure(selection),
        ),
        Block(
            "Variance inflation",
            f"At {limit:g}, the dotted line, the other predictors explain {1 - 1 / limit:.0%} of this one. "
            f"Dropping one lowers the factors of the rest. Bars end at {MAX_INFLATION:,.0f}.{cut}",
            inflation_figure(selection),
        ),
        Block(
            "Principal components",
            f"Of {len(components.cumulative_variance_)} components of the standardised columns, "
            f"{' and '.join(needed)} of the variance. Each mixes all predictors, so none is dropped.",
            components_figure(selection),
        ),
    ]
