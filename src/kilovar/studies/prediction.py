"""Applies a saved model to new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats
from kilovar.errors import InputError
from kilovar.io.table import listed
from kilovar.io.tables import Source
from kilovar.load.options import ReadOptions, refuse_fleet
from kilovar.load.wording import counted
from kilovar.studies.new_rows import NewRows, read_new_rows
from kilovar.studies.normals import usual_weather
from kilovar.studies.options import PredictOptions
from kilovar.studies.saved import SavedModel
from kilovar.studies.sequences import in_sequence

PREDICTION, OUTSIDE, OUTSIDE_COLUMNS, MISSING = (
    "prediction",
    "outside_range",
    "outside_columns",
    "missing_columns",
)
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Prediction:
    model: SavedModel
    #: The rows as they came, and then the four columns above.
    table: pd.DataFrame
    predicted: Floats
    #: NaN where the rows do not hold the target.
    actual: Floats
    #: For each row and predictor: whether it is beyond what the model was trained on, or is blank.
    outside: pd.DataFrame
    missing: pd.DataFrame
    notes: list[str]


def run_prediction(
    model: SavedModel, source: Source, reading: ReadOptions, options: PredictOptions
) -> Prediction:
    refuse_fleet(reading)
    notes: list[str] = []
    if options.normal_weather and model.normals is None:
        raise InputError(
            "--normal-weather needs a model that was fitted with weather and times, and this was not."
        )
    new = read_new_rows(model, source, reading, options.normal_weather, notes)
    if options.normal_weather:
        new = _with_normal_weather(new, model, notes)
    predictors = new.predictors[list(model.encoder.columns_)]
    if model.reads_in_order:
        parts = in_sequence(np.arange(len(predictors)), new.time, new.series)
    else:
        parts = np.split(np.arange(len(predictors)), range(_ROWS_AT_ONCE, len(predictors), _ROWS_AT_ONCE))
    predicted = np.empty(len(predictors))
    for rows in parts:
        predicted[rows] = model.pipeline.predict(predictors.iloc[rows])
    outside, missing = model.encoder.outside(predictors), predictors.isna()
    for name in set(new.stale) & set(missing.columns):
        missing[name] |= new.stale[name]
    added = (predicted, outside.any(axis=1).to_numpy(), _names_by_row(outside), _names_by_row(missing))
    table = new.shown.reset_index(drop=True)
    for name, values in zip((PREDICTION, OUTSIDE, OUTSIDE_COLUMNS, MISSING), added, strict=True):
        if name in table:
            free = next(f"{name}_{n}" for n in range(2, len(table.columns) + 3) if f"{name}_{n}" not in table)
            notes.append(f"The rows already have a column {name!r}, so the new one is {free!r}.")
            name = free
        table[name] = values
    return Prediction(model, table, predicted, new.actual, outside, missing, list(dict.fromkeys(notes)))


def _with_normal_weather(new: NewRows, model: SavedModel, notes: list[str]) -> NewRows:
    assert model.normals is not None
    assert new.time is not None
    usual = usual_weather(model.normals, new.time, new.series)
    own = new.predictors.reindex(columns=usual.columns)
    filled: Flags = (own.isna() & usual.notna()).any(axis=1).to_numpy()
    notes.append(
        f"Each month's usual weather, the mean of the training rows, was filled into "
        f"{counted(int(filled.sum()), 'row')} ({listed(list(usual.columns))}). Weather in the file was kept."
    )
    notes.append("Usual weather has no extremes, so it gives usual load and not the peak to plan for.")
    predictors, shown = new.predictors.copy(), new.shown.reset_index(drop=True)
    for name, values in own.fillna(usual).items():
        predictors[name] = values
        if name in model.recipe.columns:
            shown[f"{name}_used"] = values
    return replace(new, predictors=predictors, shown=shown)


def _names_by_row(flags: pd.DataFrame) -> np.ndarray:
    names = np.full(len(flags), "", dtype=object)
    for name in flags.columns[flags.any()]:
        rows = flags[name].to_numpy()
        names[rows] += np.where(names[rows] == "", "", "; ").astype(object) + name
    return names
