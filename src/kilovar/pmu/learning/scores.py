"""Scores of the predictions for held-out rows: row by row, and event by event."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from kilovar.arrays import Flags, Floats, Integers
from kilovar.pmu.learning.examples import Examples
from kilovar.pmu.learning.merging import QUIET, row_stretches, verdicts

_CURVE_POINTS = 200


@dataclass(frozen=True)
class RowScores:
    #: `auc`, `macro_f1` and `accuracy`.
    overall: dict[str, float]
    #: By class: `auc`, `precision`, `recall` and `f1`. They are NaN for a class that is too rare.
    classes: pd.DataFrame
    #: Counts of rows, by actual and predicted class.
    confusion: Integers
    #: By class: its false and true positive rates; its recall and precision.
    roc: dict[int, Floats]
    precision_recall: dict[int, Floats]


@dataclass(frozen=True)
class EventScores:
    #: `events`, `events_found`, `events_named`, `false_alarms` and `false_alarms_per_hour`.
    overall: dict[str, float]
    #: A row for each labelled event.
    events: pd.DataFrame


def score_rows(codes: Integers, chances: Floats, scorable: Flags, *, curves: bool) -> RowScores:
    """Each scorable class is set against all other rows, and counts the same in `auc` and `macro_f1`."""
    count = chances.shape[1]
    confusion = np.bincount(codes * count + chances.argmax(axis=1), minlength=count**2).reshape(count, count)
    hits, actual, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    areas, roc, precision_recall = np.full(count, np.nan), {}, {}
    for code in np.flatnonzero(scorable).tolist():
        false, true, _ = roc_curve(codes == code, chances[:, code])
        areas[code] = auc(false, true)
        if curves and scorable.sum() > 1:
            precision, recall, _ = precision_recall_curve(codes == code, chances[:, code])
            roc[code], precision_recall[code] = _thinned(false, true), _thinned(recall, precision)
    shares = {"precision": hits / np.maximum(called, 1), "recall": hits / actual}
    classes = pd.DataFrame({"auc": areas, **shares, "f1": 2 * hits / (actual + called)})
    classes.loc[~scorable] = np.nan
    means = classes.mean() if scorable.sum() > 1 else classes.mean() * np.nan
    overall = {"auc": means["auc"], "macro_f1": means["f1"], "accuracy": hits.sum() / len(codes)}
    return RowScores(overall, classes, confusion, roc, precision_recall)


def _thinned(x: Floats, y: Floats) -> Floats:
    """Points at even distances along a curve."""
    points = np.stack([x, y])
    along = np.cumsum(np.abs(np.diff(points, prepend=points[:, :1])).sum(axis=0))
    return points[:, np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))]


def score_events(examples: Examples, predicted: Integers) -> EventScores:
    """Alarms are made as in a scan. One is false if most of its rows lie outside any labelled event."""
    actual = row_stretches(verdicts(examples.codes, examples.normal), examples.starts, confirming=1)
    alarms = row_stretches(verdicts(predicted, examples.normal, examples.trusted), examples.starts)
    labelled, called = (_by_row(one, len(predicted)) for one in (actual, alarms))
    code, first, last = actual.T
    is_found = _sums(called != QUIET, first, last) > 0
    is_named = _sums(called == labelled, first, last) > 0
    alarmed = np.append(np.flatnonzero(called != QUIET), len(called) - 1)
    noticed = alarmed[np.searchsorted(alarmed[:-1], first)]
    events = pd.DataFrame(
        {
            "source": np.array(examples.sources, dtype=object)[examples.source_codes[first]],
            "first_row": examples.row_numbers[first],
            "last_row": examples.row_numbers[last],
            "label": np.array(examples.labels, dtype=object)[code],
            "found": is_found,
            "named": is_named,
            "delay_rows": pd.Series(noticed - first, dtype="Int64").where(is_found),
            "delay_seconds": np.where(is_found, examples.seconds[noticed] - examples.seconds[first], np.nan),
        }
    )
    _, first, last = alarms.T
    false = int(np.sum(2 * _sums(labelled == QUIET, first, last) > last - first + 1))
    hours = _hours(examples, labelled == QUIET)
    overall = {
        "events": len(events),
        "events_found": int(is_found.sum()),
        "events_named": int(is_named.sum()),
        "false_alarms": np.nan if examples.normal is None else false,
        "false_alarms_per_hour": false / hours if hours > 0 else np.nan,
        "normal_hours": hours if hours > 0 else np.nan,
    }
    return EventScores(overall, events)


def _by_row(stretches: Integers, count: int) -> Integers:
    codes = np.full(count, QUIET)
    for code, first, last in stretches.tolist():
        codes[first : last + 1] = code
    return codes


def _sums(flags: Flags, first: Integers, last: Integers) -> Integers:
    totals = np.concatenate([[0], np.cumsum(flags)])
    return totals[last + 1] - totals[first]


def _hours(examples: Examples, rows: Flags) -> float:
    """How long these rows lasted. A gap in the recording counts as one usual step. NaN without times."""
    steps = np.where(examples.starts, np.inf, np.diff(examples.seconds, prepend=0))
    rising = steps[(steps > 0) & np.isfinite(steps)]
    if np.isnan(examples.seconds).any() or not len(rising):
        return np.nan
    usual = np.median(rising)
    return float(np.where(steps > 10 * usual, usual, steps)[rows].sum() / 3600)
