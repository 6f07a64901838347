"""`events.train` and its result. Apart from the others, since it needs scikit-learn."""

from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from kilovar.api.reading import Provenance, provenance_of
from kilovar.api.result import Result, records
from kilovar.errors import InputError
from kilovar.execution.parallel import Progress
from kilovar.io.files import named_paths
from kilovar.io.model_file import FILE_NAME
from kilovar.io.sources import Source, read_tables
from kilovar.notes import Note
from kilovar.options import TrainOptions, names_in, takes_options
from kilovar.options.declarations import TrainKeywords
from kilovar.pmu.learning.examples import read_examples
from kilovar.pmu.learning.training import EventTraining, class_table, event_table, run_training, score_table
from kilovar.reports.page import Page, Summary
from kilovar.reports.training_report import (
    confusion_figure,
    importance_figure,
    precision_recall_figure,
    roc_figure,
    summarise_training,
    training_page,
)

if TYPE_CHECKING:
    from plotly import graph_objects


_PLOTS = {
    "roc": roc_figure,
    "precision-recall": precision_recall_figure,
    "confusion": confusion_figure,
    "inputs": importance_figure,
}


class TrainResult(Result):
    """Models of events with their scores, and the first of them, refitted.

    Attributes
    ----------
    scores, table : pandas.DataFrame
        `scores.csv`: each model with recordings held out, and on shuffled rows.
    classes : pandas.DataFrame
        `classes.csv`: the scores of each label, with recordings held out.
    events : pandas.DataFrame
        `labelled_events.csv`: whether each labelled event was found, and how soon.
    model
        Refitted on all rows. Give it to `scan` or `watch`. Its `estimator` is scikit-learn's kind.
    """

    def __init__(self, training: EventTraining, provenance: Provenance) -> None:
        super().__init__(provenance, {})
        self._training = training
        self.scores = self.table = score_table(training)
        self.classes = class_table(training)
        self.events = event_table(training)
        self.model = training.model

    def plot(self, model: str | None = None, kind: str = "roc") -> "graph_objects.Figure":
        """The `roc`, `precision-recall` or `confusion` plot of a model, or the saved one's `inputs`."""
        from plotly import graph_objects

        model = model or self.model.name
        for name, known in ((model, list(self._training.tested)), (kind, list(_PLOTS))):
            if name not in known:
                raise InputError("event_training.no_such_plot", name=name, choices=known)
        return graph_objects.Figure(_PLOTS[kind](self._training, model))

    def _summarise(self) -> Summary:
        return summarise_training(self._training)

    def _page(self) -> Page:
        return training_page(self._training, self._summary)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"scores.csv": self.scores, "classes.csv": self.classes, "labelled_events.csv": self.events}

    def _other_files(self) -> dict[str, bytes]:
        return {FILE_NAME: self.model.to_bytes()}

    def _key_figures(self) -> dict[str, Any]:
        examples = self._training.examples
        return {
            "model": self.model.name,
            "label": examples.label_column,
            "rows": len(examples.codes),
            "simulated": examples.is_simulated,
            "features": self.model.inputs.features,
            "scores": records(self.scores),
            "classes": records(self.classes),
        }


@takes_options(TrainOptions)
def train(
    source: Source, *, progress: Progress | None = None, **options: Unpack[TrainKeywords]
) -> TrainResult:
    """Learn kinds of event from labelled recordings, and test that on recordings that were held out.

    Parameters
    ----------
    source : path, pandas.DataFrame, or a list of them
        Tables of phasors, or of any measurements, with a column of labels.
    progress : callable, optional
        Called with the fits done and the fits in all.

    Returns
    -------
    TrainResult
        The scores, and the first model, refitted for `scan` and `watch`.

    Examples
    --------
    >>> import kilovar as kv
    >>> result = kv.events.train(kv.example_data("phasors"), label="marker", folds=2)
    >>> result.model.name
    'default'
    """
    chosen, notes = TrainOptions(**options), list[Note]()
    tables = read_tables(source, notes, skip=named_paths(chosen.channels))
    drop, keep = (names_in(option, tables[0].columns) for option in (chosen.drop, chosen.keep))
    chosen = chosen.replace(drop=drop, keep=keep)
    examples = read_examples(tables, chosen, notes)
    del tables
    found = run_training(examples, chosen, progress)
    return TrainResult(found, provenance_of(source, chosen))
