"""`predict` and its result."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from kilovar.api.options import split_options, takes_options
from kilovar.api.reading import Provenance, provenance_of
from kilovar.api.result import Result
from kilovar.errors import InputError
from kilovar.io.sources import Source
from kilovar.load.options import ReadOptions
from kilovar.reports.comparison_report import summarise_prediction
from kilovar.reports.page import Page, Summary
from kilovar.studies.options import PredictOptions
from kilovar.studies.prediction import Prediction, run_prediction
from kilovar.studies.saved import SavedModel, model_path, open_model


class PredictResult(Result):
    """New rows, each with its prediction.

    Attributes
    ----------
    table : pandas.DataFrame
        `predictions.csv`: the rows as they came, then `prediction`, `outside_range`, `outside_columns` and
        `missing_columns`.
    """

    def __init__(self, prediction: Prediction, provenance: Provenance) -> None:
        super().__init__(provenance, {})
        self._prediction = prediction
        self.table = prediction.table

    def save(self, folder: str | PathLike[str], *, report: bool = False) -> list[Path]:
        """Write `predictions.csv` into `folder`, and return its path in a list."""
        return super().save(folder, report=report)

    def _summarise(self) -> Summary:
        return summarise_prediction(self._prediction)

    def _page(self) -> Page:
        return Page("Predictions", self._summary, None, [])

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"predictions.csv": self.table}

    def _key_figures(self) -> dict[str, Any]:
        found = self._prediction
        return {
            "model": found.model.name,
            "target": found.model.recipe.target,
            "unit": found.model.recipe.unit,
            "rows": len(self.table),
            "rows_outside_range": int(found.outside.any(axis=1).sum()),
        }


@takes_options(ReadOptions, PredictOptions)
def predict(
    model: str | PathLike[str] | Result | SavedModel, source: Source, **options: Any
) -> PredictResult:
    """Apply a model from `compare` or `select` to new rows.

    Parameters
    ----------
    model : path of `model.kilovar` or of its folder, or the result that holds the model
    source : path or pandas.DataFrame
        The new rows. For lags, they may start with earlier rows that hold the target.
    """
    reading, choices = split_options("predict", options, ReadOptions, PredictOptions)
    provenance = provenance_of(source, reading)
    if isinstance(model, str | PathLike):
        path = model_path(Path(model).expanduser())
        saved: object = open_model(path)
        provenance = replace(provenance, files=(*provenance.files, path.absolute()))
    else:
        saved = getattr(model, "model", model)
    if not isinstance(saved, SavedModel):
        raise InputError(
            "predict() takes the model first: the path of a model.kilovar, or a result with a model."
        )
    found = run_prediction(saved, source, ReadOptions(**reading), PredictOptions(**choices))
    return PredictResult(found, provenance)
