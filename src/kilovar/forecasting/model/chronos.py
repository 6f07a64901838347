"""Amazon's pretrained Chronos-2 (arXiv 2510.15821), given the repaired load, the weather and the days off."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kilovar.arrays import Floats
from kilovar.errors import InputError, KilovarError
from kilovar.forecasting.model.bands import lingering_noise
from kilovar.forecasting.model.cases import (
    Case,
    Planner,
    WeatherDesk,
    weather_changes,
    weather_errors,
    with_weather_error,
)
from kilovar.forecasting.model.history import Query
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings
from kilovar.predictors.terms import WINDOW_DAYS
from kilovar.predictors.timeline import Timeline

REPOSITORY = "amazon/chronos-2"
_FILES = ("config.json", "model.safetensors")


def locate_chronos(folder: str | PathLike[str] | None) -> str:
    """The folder of the model's files. Without one, they come from Hugging Face, once."""
    if not find_spec("chronos"):
        raise InputError('--model chronos needs the extra "deep". In your clone, run: pip install ".[deep]"')
    if folder is not None:
        path = Path(folder).expanduser().absolute()
        if missing := [name for name in _FILES if not (path / name).is_file()]:
            raise InputError(f"--chronos-folder {folder} has no {missing[0]}. Copy it from {REPOSITORY}.")
        return str(path)
    import huggingface_hub

    files = [huggingface_hub.try_to_load_from_cache(REPOSITORY, name) for name in _FILES]
    if all(isinstance(file, str) for file in files):
        return str(Path(files[0]).parent)
    logging.getLogger("kilovar").warning(
        "Downloading Chronos-2 (%s, about 480 MB) from huggingface.co, once. None of your data is sent.",
        REPOSITORY,
    )
    try:
        return str(huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=list(_FILES)))
    except Exception as error:  # its HTTP client's errors have no base class in common with its own
        raise KilovarError(
            f"Could not download {REPOSITORY} ({type(error).__name__}). Copy its {' and '.join(_FILES)} "
            "into a folder, and name that with --chronos-folder."
        ) from error


def chronos(
    timeline: Timeline, requests: Sequence[Request], settings: Settings
) -> list[Prediction | Refusal]:
    planner = Planner(timeline, WeatherDesk(timeline, settings.weather_error), takes_root=True)
    pipeline = _pipeline(settings.chronos_folder)
    plans = [planner.plan(request) for request in requests]
    return [
        _predict(pipeline, timeline, plan, settings) if isinstance(plan, Case) else plan for plan in plans
    ]


@lru_cache(maxsize=1)
def _pipeline(folder: str) -> Any:
    import torch
    from chronos import Chronos2Pipeline
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return Chronos2Pipeline.from_pretrained(folder, device_map=device, use_safetensors=True)
    except Exception as error:  # a damaged file fails in whichever library meets it first
        raise InputError(f"{folder} does not hold a sound Chronos-2 model: {error}") from error


def _predict(pipeline: Any, timeline: Timeline, case: Case, settings: Settings) -> Prediction:
    from scipy.special import ndtr

    outlook, own_levels, levels = case.outlook, np.array(pipeline.quantiles), np.array(settings.quantiles)
    query = Query(0, {name: values for name, values in outlook.values.items() if outlook.covered[name].any()})
    # One at a time, so that no forecast depends on its neighbours in a batch.
    own, *variations = (
        _own_quantiles(pipeline, timeline, case, one) for one in (query, *weather_errors(case, query))
    )
    middle = len(own_levels) // 2
    quantiles = np.array([np.interp(levels, own_levels, row) for row in own])
    # The model gives each step's distribution alone. Paths assume that an error lasts some hours.
    ranks = ndtr(lingering_noise(len(own), timeline.slots, settings.seed))
    paths = np.column_stack(
        [np.interp(rank, own_levels, row) for rank, row in zip(ranks.T, own, strict=True)]
    )
    if variations:
        median = own[:, middle, None]
        varied, size = np.array(variations)[..., middle] - median.T, case.pieces[0].view.scale.size
        changes = weather_changes(case, varied, case.leads, size)
        offsets, paths = with_weather_error(quantiles - median, paths, changes, settings)
        quantiles = median + offsets
    floor = 0 if case.pieces[0].view.scale.rooted else -np.inf
    quantiles, paths = np.maximum(quantiles, floor), np.maximum(paths, floor)
    return Prediction(quantiles, paths, case.data_end, case.notes, weather=outlook.check)


def _own_quantiles(pipeline: Any, timeline: Timeline, case: Case, query: Query) -> Floats:
    """Stamps by the model's own levels."""
    cutoff, steps = case.cutoff, int(case.leads.max()) + 1
    first = max(cutoff - pipeline.model_context_length, case.pieces[0].view.start)
    off = timeline.days(np.arange(first, cutoff + steps)).off.astype(float)
    past, future = {"day_off": off[:-steps]}, {"day_off": off[-steps:]}
    for number, (name, values) in enumerate(query.inputs.items()):
        ahead = values[WINDOW_DAYS * timeline.slots :][:steps].copy()
        ahead[case.leads[~case.outlook.covered[name]]] = np.nan
        past[f"input_{number}"], future[f"input_{number}"] = (
            timeline.ahead[name].between(first, cutoff),
            ahead,
        )
    target = timeline.load(cutoff).between(first, cutoff)
    task = {"target": target, "past_covariates": past, "future_covariates": future}
    [answer] = pipeline.predict([task], prediction_length=steps, limit_prediction_length=False)
    return np.sort(answer[0].double().numpy().T[case.leads], axis=1)
