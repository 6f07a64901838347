"""The plots of a classifier's scores and inputs."""

from typing import Any

import numpy as np

from kilovar.pmu.learning.training import GROUP, Training
from kilovar.reports import figures
from kilovar.reports.figures import BLUE, GREY, PALETTE, label
from kilovar.reports.page import Figure

_MOST_BARS, _LONGEST_LABEL = 15, 60
#: Beyond this, the counts no longer fit in the cells.
_MOST_WRITTEN_CLASSES = 12
_DASHES = ("solid", "dash", "dot")


def _figure(
    found: Training, traces: list[figures.Trace], x_axis: dict[str, Any], y: str, **layout: Any
) -> Figure:
    figure = figures.figure(traces, x_axis, "", None, hovermode="closest", **layout)
    figure["layout"]["yaxis"]["title"]["text"] = label(y[:_LONGEST_LABEL])
    if found.examples.is_simulated:
        place = {"xref": "paper", "yref": "paper", "x": 1, "y": 1, "yanchor": "top", "showarrow": False}
        figure["layout"]["annotations"] = [{"text": "Simulated data", "font": {"color": GREY}, **place}]
    return figure


def _names(found: Training) -> list[str]:
    return [label(name) for name in found.examples.labels]


def _curves(found: Training, curves: dict[int, Any], x: str, y: str, *more: figures.Trace) -> Figure:
    traces = []
    for place, (code, points) in enumerate(curves.items()):
        dash, colour = divmod(place, len(PALETTE))
        across: list[Any] = figures.values(points[0])
        trace = figures.line(
            found.examples.labels[code], across, points[1], PALETTE[colour], 2, _DASHES[dash % 3]
        )
        traces.append(trace | {"mode": "lines"})
    axis = {"title": {"text": x}, "range": [-0.01, 1.01]}
    figure = _figure(found, [*traces, *more], axis, y, height=380 + 20 * (len(traces) // 10))
    figure["layout"]["yaxis"]["range"] = [0, 1.02]
    return figure


def roc_figure(found: Training, model: str) -> Figure:
    ends: list[Any] = [0, 1]
    chance = figures.line("Chance", ends, ends, GREY, 1, "dot") | {"mode": "lines"}
    curves = found.tested[model].rows[GROUP].roc
    return _curves(found, curves, "False positive rate", "True positive rate", chance)


def precision_recall_figure(found: Training, model: str) -> Figure:
    return _curves(found, found.tested[model].rows[GROUP].precision_recall, "Recall", "Precision")


def confusion_figure(found: Training, model: str) -> Figure:
    counts, names = found.tested[model].rows[GROUP].confusion, _names(found)
    cells = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": (counts / counts.sum(axis=1, keepdims=True)).round(4).tolist(),
        "text": [[f"{count:,}" for count in row] for row in counts.tolist()],
        "texttemplate": "%{text}" if len(names) <= _MOST_WRITTEN_CLASSES else "",
        "hovertemplate": "%{text} rows of %{y} were called %{x} (%{z:.1%})<extra></extra>",
        "colorscale": [[0, "#f4f8fb"], [1, BLUE]],
        "zmin": 0,
        "zmax": 1,
        "xgap": 1,
        "ygap": 1,
        "colorbar": {"tickformat": ".0%", "thickness": 12},
    }
    height = min(220 + 30 * len(names), 800)
    figure = _figure(found, [cells], figures.category_axis("Predicted"), "", showlegend=False, height=height)
    figure["layout"]["yaxis"] = figures.category_axis("") | {
        "autorange": "reversed",
        "automargin": True,
        "title": {"text": "Labelled", "standoff": 16},
    }
    return figure


def importance_figure(found: Training, model: str | None = None) -> Figure:
    top = found.importance.head(_MOST_BARS)
    bars = figures.bars("Share", [label(name) for name in top.index], top, BLUE)
    return _figure(found, [bars], figures.category_axis(""), "Share", showlegend=False, height=400)


def spread_figure(found: Training, feature: str) -> Figure:
    spread = found.spreads[feature]
    present = ~np.isnan(spread).any(axis=1)
    edges = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), spread[present].T, strict=True))
    boxes = {
        "type": "box",
        "name": "",
        "x": np.array(_names(found))[present].tolist(),
        "marker": {"color": BLUE},
        **{name: [float(f"{value:.6g}") for value in values] for name, values in edges.items()},
    }
    return _figure(found, [boxes], figures.category_axis(""), feature, showlegend=False, height=280)
