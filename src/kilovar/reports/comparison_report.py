"""The report of a comparison: the leaderboard, each model's errors, and what the winner relies on."""

from typing import Any

import numpy as np
import pandas as pd

from kilovar.learners.presets import PRESETS
from kilovar.reports import figures, wording
from kilovar.reports.comparison_summary import TESTED, gain, leaderboard_table, model_row, r2_text, score_text
from kilovar.reports.figures import BLUE, GREY, INK, label
from kilovar.reports.page import Block, Card, Figure, Page, Section, Summary
from kilovar.studies.comparison import Comparison
from kilovar.studies.contenders import BASELINE
from kilovar.studies.explaining import Explanation

_MOST_BARS, _LONGEST_LABEL = 20, 40
_CLOUD = "rgba(0,114,178,0.45)"
_GLOSSARY = {
    "RMSE": "Root mean squared error. It ranks the models, and weighs large errors most.",
    "MAE": "Mean absolute error.",
    "R²": "1 is perfect, and 0 is no better than the mean of the tested rows.",
    "MAPE": "Mean absolute error in percent of each actual value. It skips zeros, and is large near them.",
    "SMAPE": "The same in percent of actual plus predicted, from 0 to 100.",
    "time": "Each fold trains on the past and is tested on what followed.",
    "group": "Each fold is tested on whole groups that it did not train on.",
    "shuffled": "Test rows are drawn at random. Their neighbours are in training, which flatters a forecast.",
}


def comparison_page(found: Comparison, summary: Summary) -> Page:
    text = "Click a heading to sort. Every ranked model was tested on the same rows."
    if any(note.startswith("*") for note in summary.notes):
        text += " A star marks an approximation, which the assumptions name."
    overview = Block("Leaderboard", text, table=leaderboard_table(found.board.table, in_full=True))
    models = sorted(found.board.ranking, key=lambda name: name != found.winner)
    return Page("Model comparison", summary, overview, [_section(found, name) for name in models], _GLOSSARY)


def _section(found: Comparison, model: str) -> Section:
    row, unit = model_row(found, model), found.problem.unit
    shown, tested = len(found.board.scattered), len(found.plan.tested)
    rows = f"A sample of {shown:,} of the {tested:,} tested rows." if shown < tested else "Every tested row."
    cards = [
        Card("RMSE", wording.amount(row["rmse"], unit), TESTED[found.plan.validation]),
        Card("MAE", wording.amount(row["mae"], unit), f"MAPE {wording.percent(row['mape'])}"),
        Card("R²", r2_text(row["r2"]), f"over {tested:,} rows"),
    ]
    if model != BASELINE:
        share = gain(row, model_row(found, BASELINE))
        side = "lower" if share >= 0 else "higher"
        cards.append(
            Card("Against the baseline", wording.percent(100 * abs(share), 0), f"{side} RMSE", share < 0)
        )
    blocks = [
        Block("Response", _response_text(found), response_figure(found, model)),
        Block(
            "Predicted against actual", f"{rows} Perfect ones lie on the line.", scatter_figure(found, model)
        ),
        Block(
            "Residuals",
            "A slope, a curve or a funnel is a pattern that the model misses.",
            residual_figure(found, model),
        ),
    ]
    if model == found.winner and found.explanation is not None:
        blocks += _explained(found, found.explanation)
    title = row["note"] if model == BASELINE else PRESETS[model].title if model in PRESETS else model
    return Section(model, f"{title}: {score_text(row, unit)}", cards, blocks)


def _is_one_series(found: Comparison) -> bool:
    time, series, rows = found.problem.time, found.problem.series, found.board.in_a_row
    return time is not None and time[rows].is_unique and (series is None or len(series[rows].unique()) == 1)


def _response_text(found: Comparison) -> str:
    series, rows = found.problem.series, found.board.in_a_row
    if not _is_one_series(found):
        return f"{len(rows):,} tested rows, in their order."
    which = (
        f" of {series[rows[0]]}, the largest series"
        if series is not None and len(series.categories) > 1
        else ""
    )
    return f"The latest {len(rows):,} tested rows{which}."


def _figure(
    found: Comparison, traces: list[figures.Trace], x_axis: dict[str, Any], y: str, **layout: Any
) -> Figure:
    return figures.figure(traces, x_axis, y[:_LONGEST_LABEL], found.problem.unit, **layout)


def _number_axis(title: str) -> dict[str, Any]:
    return {"title": {"text": label(title)}, "tickformat": ",~r", "hoverformat": ",.5~r"}


def response_figure(found: Comparison, model: str) -> Figure:
    problem, rows = found.problem, found.board.in_a_row
    draw = figures.line if _is_one_series(found) else _dots
    x: list[Any] = (rows + 1).tolist()
    axis = _number_axis("Row")
    if problem.time is not None:
        x, axis = figures.local_times(problem.time[rows]), figures.time_axis(problem.time)
    traces = [
        draw("Actual", x, problem.target[rows], INK, 1.2),
        draw("Predicted", x, found.board.predictions[model][1], BLUE, 1.6),
    ]
    return _figure(found, traces, axis, problem.target_name)


def _dots(name: str, x: list[Any], y: Any, colour: str, width: float = 0) -> figures.Trace:
    return figures.dots(name, x, y, colour, 5)


def scatter_figure(found: Comparison, model: str) -> Figure:
    actual = found.problem.target[found.board.scattered]
    ends: list[Any] = figures.values([actual.min(), actual.max()])
    traces = [
        _dots("Rows", figures.values(actual), found.board.predictions[model][0], _CLOUD),
        figures.line("Perfect", ends, ends, INK, 1) | {"mode": "lines"},
    ]
    axis = _number_axis(wording.titled("Actual", found.problem.unit))
    return _figure(found, traces, axis, "Predicted", hovermode="closest", showlegend=False)


def residual_figure(found: Comparison, model: str) -> Figure:
    predicted = found.board.predictions[model][0]
    residuals = found.problem.target[found.board.scattered] - predicted
    axis = _number_axis(wording.titled("Predicted", found.problem.unit))
    traces = [_dots("Rows", figures.values(predicted), residuals, _CLOUD)]
    return _figure(found, traces, axis, "Actual minus predicted", hovermode="closest", showlegend=False)


def _explained(found: Comparison, explanation: Explanation) -> list[Block]:
    top = explanation.importance.head(_MOST_BARS)
    bars = figures.bars("RMSE increase", _labels(top["predictor"]), top["rmse_increase"], BLUE)
    bars["error_y"] = {"array": figures.values(top["spread"]), "color": GREY, "thickness": 1.5}
    rows = "the held-out rows" if found.plan.holdout else "the test rows of the last fold"
    blocks = [
        Block(
            "What the winner relies on",
            f"How much the RMSE grows on {rows} when one predictor is shuffled. Predictors that move "
            "together can stand in for each other, so each may look less needed than it is.",
            _figure(found, [bars], figures.category_axis(""), "Increase in RMSE", showlegend=False),
        )
    ]
    # One scale for all, so that a small effect looks small.
    means = np.concatenate([[], *explanation.dependence.values()])
    for position, (name, curve) in enumerate(explanation.dependence.items()):
        if curve.index.dtype.kind == "f":
            x, axis = figures.values(curve.index), _number_axis(name)
            trace = figures.line(name, x, curve, BLUE) | {"mode": "lines+markers"}
        else:
            trace, axis = (
                figures.dots(name, _labels(curve.index), curve, BLUE, 9),
                figures.category_axis(name),
            )
        figure = _figure(found, [trace], axis, "Prediction", showlegend=False, height=260)
        margin = 0.08 * np.ptp(means) or 1.0
        figure["layout"]["yaxis"]["range"] = [means.min() - margin, means.max() + margin]
        text = "The mean prediction if every row had each value. It shows the model's habit, not a cause."
        blocks.append(Block(f"Partial dependence on {name}", text * (position == 0), figure))
    return blocks


def _labels(names: pd.Series | pd.Index) -> list[str]:
    return [label(str(name)[:200]) for name in names]
