"""Tests models on held-out recordings and on shuffled rows, and refits the first on all rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.classifiers import BoostedClassifier, PaperClassifier
from kilovar.learners.classifiers.base import probabilities, thinned
from kilovar.learners.classifiers.preparation import group_folds, shuffled_folds
from kilovar.parallel import Progress, parallel_map
from kilovar.pmu.learning.choices import DEFAULT, Choices
from kilovar.pmu.learning.examples import Examples
from kilovar.pmu.learning.groups import groups_of_each_class
from kilovar.pmu.learning.saved import EventModel, check_rows
from kilovar.pmu.learning.scores import EventScores, RowScores, score_events, score_rows

GROUP, SHUFFLED = "group", "shuffled"
#: Below so many cells times classes, boosted trees are done before other processes have started.
_WORK_FOR_WORKERS = 5_000_000
_PLOTTED_FEATURES, _PLOTTED_ROWS = 6, 20_000


@dataclass(frozen=True)
class Tested:
    #: By validation.
    rows: dict[str, RowScores]
    #: With recordings held out.
    events: EventScores


@dataclass(frozen=True, kw_only=True)
class Training:
    examples: Examples
    choices: Choices
    #: How many the recordings were dealt into.
    folds: int
    #: By class: `label`, `rows`, `recordings` and `scorable`.
    classes: pd.DataFrame
    tested: dict[str, Tested]
    model: EventModel
    #: A model's name, and in words a subset that it used in its last fit.
    shortcuts: list[tuple[str, str]]
    #: Each feature's share of the default model's gain, or of its rank variance that lies between classes.
    importance: pd.Series
    #: For the first few of those: the 5, 25, 50, 75 and 95% quantiles by class.
    spreads: dict[str, Floats]


def run_training(examples: Examples, choices: Choices, progress: Progress | None = None) -> Training:
    codes, saved = examples.codes, choices.models[0]
    folds = {
        GROUP: group_folds(codes, examples.grouping.groups, choices.folds, choices.seed),
        SHUFFLED: shuffled_folds(codes, choices.folds, choices.seed),
    }
    classes = pd.DataFrame({"label": examples.labels, "rows": np.bincount(codes)})
    classes["recordings"] = groups_of_each_class(codes, examples.grouping.groups)
    # A class in one fold only is never in both training and test.
    scorable = (classes["rows"].to_numpy() >= choices.folds) & (groups_of_each_class(codes, folds[GROUP]) > 1)

    parts = [
        (name, how, folds[how] == fold)
        for name in choices.models
        for how in folds
        for fold in np.unique(folds[how])
    ]
    work = examples.matrices[saved].size * (len(classes) - 1)
    is_light = choices.models == [DEFAULT] and work < _WORK_FOR_WORKERS
    *results, (estimator, shortcuts) = parallel_map(
        partial(_fit, examples.matrices, codes, examples.grouping.groups, choices),
        [*parts, (saved, GROUP, None)],
        jobs=1 if choices.jobs is None and is_light else choices.jobs,
        progress=progress,
    )
    tested, latest = {}, {}
    for name in choices.models:
        chances = {how: np.empty((len(codes), len(classes)), dtype=np.float32) for how in folds}
        for (model, how, rows), result in zip(parts, results, strict=True):
            if model == name:
                chances[how][rows], latest[name] = result
        scores = {how: score_rows(codes, chances[how], scorable, curves=how == GROUP) for how in folds}
        tested[name] = Tested(scores, score_events(examples, chances[GROUP].argmax(axis=1)))

    matrix, inputs = examples.matrices[saved], examples.inputs[saved]
    importance, spreads = _describe(matrix, inputs.features, codes, estimator)
    return Training(
        examples=examples,
        choices=choices,
        folds=len(np.unique(folds[GROUP])),
        classes=classes.assign(scorable=scorable),
        tested=tested,
        model=EventModel(
            name=saved,
            inputs=inputs,
            estimator=estimator,
            labels=examples.labels,
            normal=examples.normal,
            is_simulated=examples.is_simulated,
            check_rows=check_rows(matrix),
        ),
        shortcuts=[(name, text) for name, texts in (latest | {saved: shortcuts}).items() for text in texts],
        importance=importance,
        spreads=spreads,
    )


def _fit(
    matrices: dict[str, Floats],
    codes: Integers,
    groups: Integers,
    choices: Choices,
    part: tuple[str, str, Flags | None],
) -> tuple[Any, list[str]]:
    """The probabilities for the tested rows, or with none to test the estimator; and its shortcuts."""
    name, validation, tested = part
    matrix, rows = matrices[name], slice(None) if tested is None else ~tested
    count = int(codes.max()) + 1
    if tested is not None and tested.all():  # nothing could be held out
        return np.full((len(codes), count), 1 / count), []
    if name == DEFAULT:
        estimator: Any = BoostedClassifier(random_state=choices.seed).fit(matrix[rows], codes[rows])
    else:
        estimator = PaperClassifier(model=name, oversample=choices.oversample, random_state=choices.seed)
        estimator.fit(matrix[rows], codes[rows], groups[rows] if validation == GROUP else None)
    if tested is None:
        return estimator, estimator.shortcuts_
    return probabilities(estimator, matrix[tested], count).astype(np.float32), estimator.shortcuts_


def _describe(
    matrix: Floats, names: list[str], codes: Integers, estimator: Any
) -> tuple[pd.Series, dict[str, Floats]]:
    some = thinned(codes, _PLOTTED_ROWS, 0)
    sample, classes = pd.DataFrame(matrix[some], columns=names), codes[some]
    if isinstance(estimator, BoostedClassifier):
        importance = pd.Series(estimator.feature_importances_, index=names)
    else:
        ranks = sample.rank()
        importance = (ranks.groupby(classes).transform("mean").var() / ranks.var()).fillna(0)
    importance = importance.sort_values(ascending=False, kind="stable")
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    return importance, {
        name: sample[name].groupby(classes).quantile(levels).to_numpy().reshape(-1, len(levels))
        for name in importance.index[:_PLOTTED_FEATURES]
    }


def score_table(training: Training) -> pd.DataFrame:
    """`scores.csv`. Shuffled rows make no events."""
    table = pd.DataFrame(
        {"model": name, "validation": how, **rows.overall, **(tested.events.overall if how == GROUP else {})}
        for name, tested in training.tested.items()
        for how, rows in tested.rows.items()
    )
    return table.astype(dict.fromkeys(["events", "events_found", "events_named", "false_alarms"], "Int64"))


def class_table(training: Training) -> pd.DataFrame:
    """`classes.csv`, with recordings held out."""
    parts = []
    for name, tested in training.tested.items():
        counts = tested.events.events.groupby("label").agg(
            events=("found", "size"), events_found=("found", "sum"), events_named=("named", "sum")
        )
        counts = counts.reindex(training.examples.labels, fill_value=0).reset_index(drop=True)
        part = pd.concat([training.classes, tested.rows[GROUP].classes, counts], axis=1)
        parts.append(part.assign(model=name)[["model", *part.columns]])
    return pd.concat(parts, ignore_index=True)


def event_table(training: Training) -> pd.DataFrame:
    """`labelled_events.csv`."""
    parts = {name: tested.events.events for name, tested in training.tested.items()}
    return pd.concat(parts, names=["model", None]).reset_index("model").reset_index(drop=True)
