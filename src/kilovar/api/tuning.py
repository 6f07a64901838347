"""`tune` and its result."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kilovar.api.options import split_options, takes_options
from kilovar.api.reading import Provenance, provenance_of
from kilovar.api.result import Result, records
from kilovar.errors import InputError
from kilovar.execution.parallel import Progress
from kilovar.io import model_file
from kilovar.io.sources import Source
from kilovar.learners import settings as settings_file
from kilovar.load.options import ReadOptions
from kilovar.load.series import LoadData
from kilovar.reports.page import Page, Summary
from kilovar.reports.tuning_report import summarise_tuning, tuning_figures, tuning_page
from kilovar.studies.comparison import time_limit
from kilovar.studies.options import TuneOptions
from kilovar.studies.tuning.request import check_counts, chosen_preset, prepare_task
from kilovar.studies.tuning.search import SearchSettings, chosen_optimizers
from kilovar.studies.tuning.study import Tuning, run_tuning
from kilovar.studies.tuning.task import check_objective, default_objective

if TYPE_CHECKING:
    from plotly import graph_objects


class TuneResult(Result):
    """The settings that each optimiser tried, and how the best of them did on rows that it never saw.

    Attributes
    ----------
    trials, table : pandas.DataFrame
        `trials.csv`: each trial's state, objective and settings.
    settings : dict
        The best trial's settings, as in `settings.json`.
    scores : pandas.DataFrame
        `scores.csv`: the held-out errors of each optimiser's best, the untuned model and the default.
    holdout : pandas.DataFrame
        `holdout.csv`: those rows, and each of these predictions.
    model
        The model with the best settings, with all rows to learn from. Give it to `predict`. Its `scores` are
        the best optimiser's row of `scores`.
    """

    def __init__(self, tuning: Tuning, provenance: Provenance) -> None:
        super().__init__(provenance, tuning.task.failures)
        self._tuning = tuning
        self.trials = self.table = tuning.table
        self.settings = dict(tuning.best.values)
        self.scores = tuning.scores
        self.holdout = tuning.held
        self.model = tuning.model
        self.is_complete = not tuning.warnings

    def plot(self, figure: str = "convergence") -> "graph_objects.Figure":
        """`convergence`, `mse`, `rmse`, `mape`, `months`, or the name of a setting, as a Plotly figure."""
        from plotly import graph_objects

        known = tuning_figures(self._tuning)
        if figure not in known:
            raise InputError("select.no_such_figure", name=figure, known=list(known))
        return graph_objects.Figure(known[figure])

    def _summarise(self) -> Summary:
        return summarise_tuning(self._tuning)

    def _page(self) -> Page:
        return tuning_page(self._tuning, self._summary)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"trials.csv": self.trials, "scores.csv": self.scores, "holdout.csv": self.holdout}

    def _other_files(self) -> dict[str, bytes]:
        settings = settings_file.settings_bytes(self._tuning.search.preset, self.settings, self._found_by())
        model = {} if self.model is None else {model_file.FILE_NAME: self.model.to_bytes()}
        return {settings_file.FILE_NAME: settings, **model}

    def _found_by(self) -> dict[str, Any]:
        best, search = self._tuning.best, self._tuning.search
        return {
            "for": self._tuning.task.purpose,
            "optimizer": best.optimizer,
            "trial": best.number,
            "objective": search.objective,
            "value": best.verdict.objective,
            "seed": search.seed,
        }

    def _key_figures(self) -> dict[str, Any]:
        return {
            "model": self._tuning.search.preset.name,
            "settings": self.settings,
            "found_by": self._found_by(),
            "scores": records(self.scores),
        }


@takes_options(ReadOptions, TuneOptions)
def tune(
    source: Source | LoadData,
    *,
    folder: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> TuneResult:
    """Search for the settings of an LSTM or a regression preset, and test them on rows kept from the search.

    Parameters
    ----------
    source : path, pandas.DataFrame, or what `read_load` returned
        A load series, tuned `for_` forecast or plan, or any table with a `target`.
    folder : path
        Keeps each trial as it ends, so that the same call goes on from there. `save` writes the results.
    progress : callable
        Called with the work done and the work in all.
    """
    options = {"for_" if name == "for" else name: value for name, value in options.items()}
    reading, choices = split_options("tune", options, ReadOptions, TuneOptions)
    asked = TuneOptions(**choices)
    check_counts(asked)
    preset, optimizers = chosen_preset(asked), chosen_optimizers(asked.optimizer)
    objective, limit = check_objective(asked.objective), time_limit(asked)
    task = prepare_task(source, ReadOptions(**reading), asked, preset)
    search = SearchSettings(
        preset=preset,
        optimizers=optimizers,
        trials=asked.trials,
        agents=asked.agents,
        objective=objective or default_objective(task),
        seed=asked.seed,
    )
    kept_in = None if folder is None else Path(folder).expanduser()
    found = run_tuning(task, search, asked, limit=limit, folder=kept_in, progress=progress)
    return TuneResult(found, provenance_of(source, reading))
