"""Gradient-boosted trees, by LightGBM."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from kilovar.arrays import Floats
from kilovar.execution.imports import private_copy


def boost(settings: Mapping[str, Any], rounds: int, rows: Floats, target: Floats, queries: Floats) -> Floats:
    """Trains on the rows and predicts the queries, on one thread."""
    return np.asarray(_train(settings, rounds, rows, target).predict(queries, num_threads=1))


def grow_trees(settings: Mapping[str, Any], rounds: int, rows: Floats, target: Floats) -> str:
    """Trains on one thread, and returns the trees as text."""
    return str(_train(settings, rounds, rows, target).model_to_string())


def apply_trees(text: str, queries: Floats) -> Floats:
    return np.asarray(_lightgbm().Booster(model_str=text).predict(queries, num_threads=1))


def _train(settings: Mapping[str, Any], rounds: int, rows: Floats, target: Floats) -> Any:
    lightgbm = _lightgbm()
    quiet = {"num_threads": 1, "verbose": -1}
    return lightgbm.train(
        {**settings, **quiet}, lightgbm.Dataset(rows, target), rounds, keep_training_booster=True
    )


@cache
def _lightgbm() -> Any:
    """LightGBM imports scikit-learn wherever it finds it, which adds 0.9 s to a forecast."""
    if "sklearn" in sys.modules:
        return import_module("lightgbm")
    return private_copy("lightgbm", without="sklearn")
