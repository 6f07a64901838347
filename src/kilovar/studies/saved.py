"""A fitted model with all that it needs to predict new rows, and its file."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar.arrays import Floats, Integers
from kilovar.io import model_file
from kilovar.io.model_file import FILE_NAME, ModelFile, damaged, model_bytes, model_path, read_model_file
from kilovar.learners.presets import require_torch
from kilovar.load.grid import wall_clock
from kilovar.studies.encoding import Encoder
from kilovar.studies.problem import Problem
from kilovar.studies.recipe import LOAD, Recipe

_KEYS = ["@series", "@month", "@hour"]


def normal_weather(problem: Problem) -> pd.DataFrame | None:
    """The mean of each weather column by series, month and hour of the day."""
    if problem.time is None or not problem.recipe.weather:
        return None
    weather = problem.predictors[problem.recipe.weather]
    rows = pd.concat([_keys(problem.time, problem.series), weather], axis=1)
    return rows.groupby(_KEYS, observed=True).mean().reset_index()


def usual_weather(
    normals: pd.DataFrame, time: pd.DatetimeIndex, series: pd.Categorical | None
) -> pd.DataFrame:
    """A row for each time. A new series gets the mean of the others, and an unseen month gets NaN."""
    keys, columns = _keys(time, series), [name for name in normals.columns if name not in _KEYS]
    usual = pd.DataFrame(np.nan, index=keys.index, columns=columns)
    for by in (_KEYS, _KEYS[1:], _KEYS[1:2]):
        means = normals.groupby(by, observed=True)[columns].mean().reset_index()
        usual = usual.fillna(keys.merge(means, how="left", on=by)[columns])
    return usual


def _keys(time: pd.DatetimeIndex, series: pd.Categorical | None) -> pd.DataFrame:
    wall = wall_clock(time)
    keys = ("" if series is None else series, wall.month.astype(float), wall.hour.astype(float))
    return pd.DataFrame(dict(zip(_KEYS, keys, strict=True)))


__all__ = ["FILE_NAME", "SavedModel", "model_path", "open_model"]

_CHECK_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    name: str
    recipe: Recipe
    #: Fitted. Its first step is the `Encoder`.
    pipeline: Pipeline
    #: The latest values of the target, for lags; and each month's usual weather.
    history: pd.DataFrame | None
    normals: pd.DataFrame | None
    #: `validation`, `rmse` and the like, of the test that chose it.
    scores: dict[str, Any]

    @classmethod
    def of(
        cls, problem: Problem, name: str, pipeline: Pipeline, scores: dict[str, Any] | None = None
    ) -> "SavedModel":
        """`pipeline` is fitted, and starts with an `Encoder`. `scores` is its row of the leaderboard."""
        return cls(
            name=name,
            recipe=problem.recipe,
            pipeline=pipeline,
            history=problem.history,
            normals=normal_weather(problem),
            scores={key: value for key, value in (scores or {}).items() if pd.notna(value)},
        )

    @property
    def encoder(self) -> Encoder:
        return self.pipeline[0]

    @property
    def reads_in_order(self) -> bool:
        """An LSTM predicts a row from those before it in its series."""
        return hasattr(self.pipeline[-1], "predict_runs")

    @property
    def needs(self) -> list[str]:
        """The columns that new rows must have."""
        is_timed = not set(self.encoder.columns_) <= set(self.recipe.columns)
        is_timed |= self.recipe.kind == LOAD or self.reads_in_order
        series = self.recipe.series if self.history is not None or self.reads_in_order else []
        return list(dict.fromkeys([*(self.recipe.time if is_timed else []), *series, *self.recipe.columns]))

    def to_bytes(self) -> bytes:
        """The content of `model.kilovar`. All but the estimator is plain data, which outlasts libraries."""
        estimator = self.pipeline[1] if len(self.pipeline) == 2 else self.pipeline[1:]
        rows = _check_rows(self.encoder)
        about = {
            "task": "regression",
            "name": self.name,
            "made_with": model_file.library_versions(),
            "scores": self.scores,
            "recipe": asdict(self.recipe),
            "encoding": self.encoder.columns_,
            "check": {"rows": rows.tolist(), "predictions": estimator.predict(rows).tolist()},
        }
        tables = {"history": self.history, "normals": self.normals}
        return model_bytes(ModelFile(about, estimator, {k: v for k, v in tables.items() if v is not None}))


def open_model(path: Path) -> SavedModel:
    file = read_model_file(path, "regression", _trusted_types())
    about, known = file.about, {field.name for field in fields(Recipe)}
    try:
        encoder = Encoder()
        encoder.columns_ = dict(about["encoding"])
        model = SavedModel(
            name=str(about["name"]),
            recipe=Recipe(**{name: value for name, value in about["recipe"].items() if name in known}),
            pipeline=Pipeline([("encode", encoder), ("model", file.estimator)]),
            history=file.tables.get("history"),
            normals=file.tables.get("normals"),
            scores=dict(about["scores"]),
        )
        rows, expected = _check_rows(encoder), np.array(about["check"]["predictions"], dtype=np.float64)
        made_with = model_file.saved_versions(about)
        rows = np.array(about["check"]["rows"], dtype=np.float64).reshape(-1, rows.shape[1])
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        raise damaged(path) from error
    if model.reads_in_order:
        require_torch()
    model_file.check_predictions(path, lambda: file.estimator.predict(rows), expected, made_with)
    return model


def _trusted_types() -> frozenset[str]:
    from kilovar.learners import presets, selectors

    return frozenset((*presets.TRUSTED_TYPES, *selectors.TRUSTED_TYPES))


def _check_rows(encoder: Encoder) -> Floats:
    """Made-up rows within the training range. Their predictions prove that a file was opened rightly."""
    generator, columns = np.random.default_rng(0), {}
    for name, learned in encoder.columns_.items():
        if "levels" in learned:
            columns[name] = generator.choice(learned["levels"] or [""], _CHECK_ROWS)
        else:
            high = learned["high"] if "high" in learned else learned["length"]
            columns[name] = generator.uniform(learned.get("low", 0), high, _CHECK_ROWS)
    return encoder.transform(pd.DataFrame(columns))


def in_sequence(
    rows: Integers, time: pd.DatetimeIndex | None, series: "pd.Categorical[Any] | None"
) -> list[Integers]:
    """These rows, as one run for each series."""
    if time is not None:
        rows = rows[time[rows].argsort(kind="stable")]
    if series is None:
        return [rows]
    rows = rows[np.argsort(series.codes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(series.codes[rows])) + 1)
