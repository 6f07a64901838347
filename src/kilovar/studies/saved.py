"""A fitted model with all that it needs to predict new rows, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io import model_file
from kilovar.io.model_file import ModelFile, damaged, model_bytes, read_model_file
from kilovar.learners.presets import Preset, require_torch
from kilovar.learners.settings import tuned_preset
from kilovar.load.grid import wall_clock
from kilovar.load.series import LoadSeries
from kilovar.studies.encoding import Encoder
from kilovar.studies.problem import Problem
from kilovar.studies.recipe import LOAD, Recipe

#: The commands that a load series can be tuned for.
FORECAST, PLAN = "forecast", "plan"
_CHECK_ROWS = 16
#: Key columns, named so that no column of a user's has the same name.
_SERIES, _TIME = "@series", "@time"
_KEYS = [_SERIES, "@month", "@hour"]
_INPUTS = ("weather", "known", "stations")


@dataclass(frozen=True, kw_only=True)
class LoadModel:
    """Settings for `forecast` or `plan`, and the series to learn from. It is fitted when it is used."""

    purpose: str
    #: `model` and `settings`, as in `settings.json`, and the preset that they describe.
    settings: dict[str, Any]
    preset: Preset
    seed: int
    #: The local date on which the last test of `tune` started.
    test_start: pd.Timestamp
    #: Of all series: `history` (the load as read), `weather`, `known`, `stations` and `excluded`.
    tables: Mapping[str, pd.DataFrame]

    @staticmethod
    def tables_of(series: Sequence[LoadSeries]) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[pd.DataFrame]] = {name: [] for name in ("history", "excluded", *_INPUTS)}
        for one in series:
            parts["history"].append(
                pd.DataFrame({"series": one.name, "time": one.load.index, "value": one.load.to_numpy()})
            )
            parts["excluded"].append(
                pd.DataFrame(one.excluded, columns=["start", "end"]).assign(series=one.name)
            )
            for name in _INPUTS:
                if not (frame := getattr(one, name)).empty:
                    parts[name].append(frame.reset_index(names=_TIME).assign(**{_SERIES: one.name}))
        filled = {name: [frame for frame in frames if len(frame)] for name, frames in parts.items()}
        return {name: pd.concat(frames, ignore_index=True) for name, frames in filled.items() if frames}

    @property
    def names(self) -> list[str]:
        return list(self.tables["history"]["series"].unique())

    def series(self, name: str, like: LoadSeries) -> LoadSeries | None:
        """The kept series of that name, if there is one, with the step, unit and time zone of `like`."""

        def rows(table: str, key: str) -> pd.DataFrame:
            frame = self.tables.get(table, pd.DataFrame({key: []}))
            return frame[frame[key] == name].drop(columns=key)

        def by_time(frame: pd.DataFrame, column: str) -> pd.DataFrame:
            stamps = pd.DatetimeIndex(frame.get(column, [])).as_unit("us").rename(None)
            stamps = stamps if stamps.tz is None else stamps.tz_convert(like.grid.zone)
            return frame.drop(columns=column, errors="ignore").set_axis(stamps).dropna(axis=1, how="all")

        if (readings := rows("history", "series")).empty:
            return None
        weather, known, stations = (by_time(rows(table, _SERIES), _TIME) for table in _INPUTS)
        excluded = tuple((start, end) for start, end in rows("excluded", "series").to_numpy())
        load = by_time(readings, "time")["value"]
        return LoadSeries(name, load, like.step, like.unit, weather, known, stations, excluded)


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    """The model that `compare`, `select` or `tune` chose. Give it to `predict`.

    Attributes
    ----------
    name : str
    scores : dict
        `validation`, `rmse` and the like, of the test that chose it. Errors are in the target's unit.
    pipeline : sklearn.pipeline.Pipeline or None
        Fitted on all rows. None for a model tuned for `forecast` or `plan`, which is fitted when it is used.
    """

    name: str
    recipe: Recipe
    #: Knows the columns that the model uses, and their ranges in training.
    encoder: Encoder
    pipeline: Pipeline | None = None
    load_model: LoadModel | None = None
    #: The latest values of the target, for lags; and each month's usual weather.
    history: pd.DataFrame | None
    normals: pd.DataFrame | None
    scores: dict[str, Any]

    @classmethod
    def of(cls, problem: Problem, name: str, model: Pipeline | LoadModel) -> "SavedModel":
        """A pipeline must be fitted, and start with an `Encoder`."""
        saved = partial(cls, name=name, recipe=problem.recipe, normals=normal_weather(problem), scores={})
        if isinstance(model, LoadModel):
            encoder = Encoder().fit(problem.predictors, problem.target)
            return saved(encoder=encoder, load_model=model, history=model.tables["history"])
        return saved(encoder=model[0], pipeline=model, history=problem.history)

    def with_scores(self, scores: Mapping[str, Any]) -> "SavedModel":
        return replace(self, scores={name: value for name, value in scores.items() if pd.notna(value)})

    @property
    def reads_in_order(self) -> bool:
        """An LSTM predicts a row from those before it in its series."""
        return self.pipeline is not None and hasattr(self.pipeline[-1], "predict_runs")

    @property
    def needs(self) -> list[str]:
        """The columns that new rows must have."""
        is_timed = not set(self.encoder.columns_) <= set(self.recipe.columns)
        is_timed |= self.recipe.kind == LOAD or self.reads_in_order
        series = self.recipe.series if self.history is not None or self.reads_in_order else []
        return list(dict.fromkeys([*(self.recipe.time if is_timed else []), *series, *self.recipe.columns]))

    def to_bytes(self) -> bytes:
        """The content of `model.kilovar`. All but the estimator is plain data, which outlasts libraries."""
        about: dict[str, Any] = {
            "task": "regression",
            "name": self.name,
            "made_with": model_file.library_versions(),
            "scores": self.scores,
            "recipe": asdict(self.recipe),
            "encoding": self.encoder.columns_,
        }
        tables = {"history": self.history, "normals": self.normals}
        kept = {name: table for name, table in tables.items() if table is not None}
        if own := self.load_model:
            about |= {"task": "load", "for": own.purpose, "settings": own.settings, "seed": own.seed}
            about["test_start"] = own.test_start.date().isoformat()
            return model_bytes(ModelFile(about, None, {**kept, **own.tables}))
        assert self.pipeline is not None
        estimator = self.pipeline[1] if len(self.pipeline) == 2 else self.pipeline[1:]
        rows = _check_rows(self.encoder)
        about["check"] = {"rows": rows.tolist(), "predictions": estimator.predict(rows).tolist()}
        return model_bytes(ModelFile(about, estimator, kept))


def open_model(path: Path) -> SavedModel:
    file = read_model_file(path, "regression", _trusted_types())
    about, known = file.about, {field.name for field in fields(Recipe)}
    try:
        encoder = Encoder()
        encoder.columns_ = dict(about["encoding"])
        model = SavedModel(
            name=str(about["name"]),
            recipe=Recipe(**{name: value for name, value in about["recipe"].items() if name in known}),
            encoder=encoder,
            history=file.tables.get("history"),
            normals=file.tables.get("normals"),
            scores=dict(about["scores"]),
        )
        if about["task"] == "load":
            return replace(model, load_model=_load_model(file, path))
        model = replace(model, pipeline=Pipeline([("encode", encoder), ("model", file.estimator)]))
        rows, expected = _check_rows(encoder), np.array(about["check"]["predictions"], dtype=np.float64)
        made_with = model_file.saved_versions(about)
        rows = np.array(about["check"]["rows"], dtype=np.float64).reshape(-1, rows.shape[1])
    except InputError:
        raise
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        raise damaged(path) from error
    if model.reads_in_order:
        require_torch()
    model_file.check_predictions(path, lambda: file.estimator.predict(rows), expected, made_with)
    return model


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


def _keys(time: pd.DatetimeIndex, series: pd.Categorical | None) -> pd.DataFrame:
    wall = wall_clock(time)
    keys = ("" if series is None else series, wall.month.astype(float), wall.hour.astype(float))
    return pd.DataFrame(dict(zip(_KEYS, keys, strict=True)))


def _load_model(file: ModelFile, path: Path) -> LoadModel:
    about = file.about
    model = LoadModel(
        purpose=about["for"],
        settings=about["settings"],
        preset=tuned_preset(about["settings"], str(path)),
        seed=int(about["seed"]),
        test_start=pd.Timestamp(about["test_start"]),
        tables={name: table for name, table in file.tables.items() if name != "normals"},
    )
    if model.purpose not in (FORECAST, PLAN) or not model.names:
        raise damaged(path)
    if model.preset.reads_windows:
        require_torch()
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
