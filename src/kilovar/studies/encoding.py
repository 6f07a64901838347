"""Numbers and categories with missing cells, as the dense matrix that every estimator takes."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from kilovar.arrays import Floats, Integers

#: The rows that a level needs before its own mean counts as much as the overall one.
_PRIOR_ROWS = 2.0
_INNER_FOLDS = 5


class Encoder(TransformerMixin, BaseEstimator):
    """Prepares a frame of numbers and categories. Fit it on training rows only, as a pipeline does.

    A missing number becomes the median, beside a column that marks it. A category of up to `most_levels`
    levels gets a column for each. A larger one becomes one column: the target's mean in each level, which
    for a training row is taken from other rows. An unseen level gets the average of the levels.

    Parameters
    ----------
    cycles : the length of each column's cycle, such as `{"hour": 24}`. It becomes sines and cosines.
    seasons : those of `cycles` that count only if the training rows hold every whole value, such as all
        twelve months. A wave that is fitted to one season runs wild in the next.

    Attributes
    ----------
    sources_ : for each output column, the name of the input column that it came from.
    columns_ : all that was learned, as plain values by input column.
    """

    def __init__(
        self,
        *,
        cycles: Mapping[str, float] | None = None,
        seasons: Collection[str] = (),
        most_levels: int = 16,
    ) -> None:
        self.cycles = cycles
        self.seasons = seasons
        self.most_levels = most_levels

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        target = np.asarray(y, dtype=np.float64)
        self.columns_ = {name: self._learn(name, X[name], target) for name in X.columns}
        return self

    def fit_transform(self, X: pd.DataFrame, y: ArrayLike) -> Floats:
        matrix, target = self.fit(X, y).transform(X), np.asarray(y, dtype=np.float64)
        # A mean that held a row's own target would look like a perfect predictor of rare levels.
        parts = np.random.default_rng(0).permutation(len(target)) % _INNER_FOLDS
        for name, learned in self.columns_.items():
            if learned["as"] == "mean":
                codes, position = _codes(X[name], learned["levels"]), self.sources_.index(name)
                for part in range(_INNER_FOLDS):
                    inside = parts == part
                    means = _level_means(codes[~inside], target[~inside], len(learned["levels"]))
                    matrix[inside, position] = means[codes[inside]]
        return matrix

    def transform(self, X: pd.DataFrame) -> Floats:
        check_is_fitted(self)
        matrix, start = np.empty((len(X), len(self.sources_))), 0
        for name, learned in self.columns_.items():
            block = _encode(X[name], learned)
            matrix[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return matrix

    @property
    def sources_(self) -> list[str]:
        return [name for name, learned in self.columns_.items() for _ in _suffixes(learned)]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        names = [f"{name}{end}" for name, learned in self.columns_.items() for end in _suffixes(learned)]
        return np.array(names, dtype=object)

    def outside(self, X: pd.DataFrame) -> pd.DataFrame:
        """For each cell, whether it lies beyond the training rows' range or is a level that they lacked."""
        flags = {}
        for name, learned in self.columns_.items():
            if "levels" in learned:
                flags[name] = (_codes(X[name], learned["levels"]) < 0) & X[name].notna().to_numpy()
            elif learned["as"] == "number":
                flags[name] = ((X[name] < learned["low"]) | (X[name] > learned["high"])).to_numpy()
        return pd.DataFrame(flags, index=X.index, dtype=bool)

    def _learn(self, name: str, column: pd.Series, target: Floats) -> dict[str, Any]:
        if column.dtype.kind not in "biuf":
            levels = sorted(map(str, column.dropna().unique()))
            codes = _codes(column, levels)
            if len(levels) > self.most_levels:
                return {
                    "as": "mean",
                    "levels": levels,
                    "means": _level_means(codes, target, len(levels)).tolist(),
                }
            shares = np.bincount(codes[codes >= 0], minlength=len(levels)) / len(codes)
            return {
                "as": "levels",
                "levels": levels,
                "shares": shares.tolist(),
                "marked": bool((codes < 0).any()),
            }
        if cycle := (self.cycles or {}).get(name):
            is_muted = name in self.seasons and column.nunique() < cycle
            return {"as": "cycle", "length": float(cycle), "waves": 2, "height": 0.0 if is_muted else 1.0}
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        present = values[np.isfinite(values)]
        low, middle, high = np.quantile(present, [0, 0.5, 1]).tolist() if len(present) else (0.0, 0.0, 0.0)
        return {
            "as": "number",
            "fill": middle,
            "low": low,
            "high": high,
            "marked": len(present) < len(values),
        }


def _suffixes(learned: dict[str, Any]) -> list[str]:
    if learned["as"] == "cycle":
        return [f" ({wave} {n})" for n in range(1, learned["waves"] + 1) for wave in ("sine", "cosine")]
    own = [f" = {level}" for level in learned["levels"]] if learned["as"] == "levels" else [""]
    return [*own, " is missing"] if learned.get("marked") else own


def _encode(column: pd.Series, learned: dict[str, Any]) -> Floats:
    if learned["as"] == "mean":
        return np.array(learned["means"])[_codes(column, learned["levels"])][:, None]
    if learned["as"] == "levels":
        rows = np.vstack([np.eye(len(learned["levels"])), learned["shares"]])
        block, missing = rows[_codes(column, learned["levels"])], column.isna().to_numpy()
    else:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        missing = ~np.isfinite(values)
        if learned["as"] == "cycle":
            angles = np.outer(values, np.arange(1, learned["waves"] + 1)) * 2 * np.pi / learned["length"]
            waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(values), -1)
            return learned["height"] * np.nan_to_num(waves)
        block = np.where(missing, learned["fill"], values)[:, None]
    return np.column_stack([block, missing]) if learned["marked"] else block


def _codes(column: pd.Series, levels: list[str]) -> Integers:
    """Each row's position among the levels, or -1."""
    own = column.astype("category").cat
    positions = pd.Index(levels, dtype="str").get_indexer(own.categories.astype("str"))
    return np.append(positions, -1)[own.codes.to_numpy()]


def _level_means(codes: Integers, target: Floats, count: int) -> Floats:
    """Shrunk toward the overall mean, which also stands last, for the code -1."""
    seen, overall = codes >= 0, target.mean()
    sums = np.bincount(codes[seen], target[seen] - overall, minlength=count + 1)
    return overall + sums / (np.bincount(codes[seen], minlength=count + 1) + _PRIOR_ROWS)
