"""Finds predictors that hold the answer, because they are measured with the target or computed from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.notes import Note, Severity

_MOST_ROWS, _FEWEST_ROWS = 5_000, 20
#: Of the columns, only so many are tried in pairs, and in threes.
_MOST_IN = {1: 10_000, 2: 60, 3: 16}
_SIGNS: dict[int, list[tuple[int, ...]]] = {
    1: [(1,)],
    2: [(1, 1), (1, -1), (-1, 1)],
    3: [(1, 1, 1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)],
}
#: A formula gives the target away if it is within 1% in nine rows of ten, and that is small for this target.
_CLOSE, _SHARE_OF_SPREAD = 0.01, 0.05
_RANK_CORRELATION, _EXPLAINED = 0.999, 0.9995
_MARKED_ARE_ZERO, _ZEROS_ARE_MARKED = 0.98, 0.8


@dataclass(frozen=True)
class Giveaway:
    #: `alone`, `product`, `ratio`, `sum` or `zeros`.
    how: str
    columns: tuple[str, ...]
    note: Note


def find_giveaways(predictors: pd.DataFrame, target: Floats, name: str) -> list[Giveaway]:
    """Judged on a fixed sample of rows. This warns and drops nothing, so it has no part in any score."""
    rows = np.random.default_rng(0).permutation(len(target))[:_MOST_ROWS]
    if len(rows) < _FEWEST_ROWS:
        return []
    sample, actual = predictors.iloc[rows].reset_index(drop=True), pd.Series(target[rows])
    found = list(_alone(sample, actual))
    numbers = sample.select_dtypes("number").drop(columns=[c for _, (c,), _ in found], errors="ignore")
    found += [*_formulas(numbers, actual), *_sums(numbers, actual)]
    named = {column for _, columns, _ in found for column in columns}
    found += _zero_indicators(sample.drop(columns=list(named)), actual)
    return [
        Giveaway(
            how,
            columns,
            Note(
                "study.giveaway",
                Severity.WARNING,
                option="drop",
                columns=columns,
                target=name,
                evidence=evidence,
            ),
        )
        for how, columns, evidence in found
    ]


#: How the target is given away, by which columns, and the evidence.
_Found = tuple[str, tuple[str, ...], Note]


def _alone(sample: pd.DataFrame, actual: pd.Series) -> Iterator[_Found]:
    for name in sample.columns:
        column, values = sample[name].dropna(), actual[sample[name].notna()]
        if len(column) < _FEWEST_ROWS or column.nunique() < 2 or values.nunique() < 2:
            continue
        if column.dtype.kind == "f":
            agreement = abs(column.rank().corr(values.rank()))
            if agreement >= _RANK_CORRELATION:
                yield "alone", (name,), Note("study.by_rank", correlation=float(agreement))
        elif 5 * column.nunique() <= len(column):
            within = values - values.groupby(column, observed=True).transform("mean")
            if within.var() <= (1 - _EXPLAINED) * values.var() and within.abs().max() <= 0.01 * values.std():
                yield "alone", (name,), Note("study.by_levels")


def _formulas(numbers: pd.DataFrame, actual: pd.Series) -> Iterator[_Found]:
    """In logarithms a product or ratio is a sum, and its constant, such as √3 or 100, falls out."""
    logs = numbers.abs().where(numbers != 0).apply(np.log)
    goal = np.log(actual.abs().where(actual != 0).to_numpy())
    by_name: dict[str, Floats] = {
        name: logs[name].to_numpy() for name in logs.columns if logs[name].nunique() > 1
    }
    if np.isfinite(goal).sum() < _FEWEST_ROWS or not by_name:
        return
    limit = min(_CLOSE, _SHARE_OF_SPREAD * _spread(goal))
    ranked = sorted(
        by_name, key=lambda name: _spread(goal - by_name[name]) / (_spread(by_name[name]) + limit)
    )
    taken: set[str] = set()
    for count in (1, 2, 3):
        for names in combinations([name for name in by_name if name in ranked[: _MOST_IN[count]]], count):
            for signs in _SIGNS[count] if taken.isdisjoint(names) else ():
                rest = goal - sum(sign * by_name[name] for sign, name in zip(signs, names, strict=True))
                if _spread(rest[:200], fewest=0) < 5 * limit and _spread(rest) < limit:
                    taken.update(names)
                    above, below = (
                        [n for n, s in zip(names, signs, strict=True) if s == side] for side in (1, -1)
                    )
                    factor = float(np.exp(np.nanmedian(rest)))
                    how = "alone" if count == 1 else "ratio" if below else "product"
                    yield (
                        how,
                        (*above, *below),
                        Note("study.by_formula", factor=factor, above=above, below=below),
                    )
                    break


def _spread(values: Floats, fewest: int = _FEWEST_ROWS) -> float:
    """How far from their median nine in ten of the values lie."""
    values = values[np.isfinite(values)]
    if len(values) < max(fewest, 1):
        return np.inf if fewest else 0.0
    distances = np.abs(values - np.median(values))
    rank = int(0.9 * len(values))
    return float(np.partition(distances, rank)[rank])


def _sums(numbers: pd.DataFrame, actual: pd.Series) -> Iterator[_Found]:
    """Such as a total beside its parts."""
    numbers = numbers.loc[:, (numbers.notna().mean() > 0.9) & (numbers.nunique() > 1)].dropna()
    if numbers.columns.empty or len(numbers) < _FEWEST_ROWS + 3 * numbers.shape[1]:
        return
    values, goal = (numbers - numbers.mean()).to_numpy(), actual[numbers.index].to_numpy()
    weights = np.linalg.lstsq(values, goal - goal.mean())[0]
    parts = np.abs(weights - np.sign(weights)) < 0.01
    parts &= np.abs(weights) > 0.5
    if parts.sum() > 1 and np.std(goal - values[:, parts] @ np.sign(weights[parts])) < 1e-3 * goal.std():
        yield "sum", tuple(numbers.columns[parts]), Note("study.by_sum")


def _zero_indicators(sample: pd.DataFrame, actual: pd.Series) -> Iterator[_Found]:
    zeros = (actual == 0).to_numpy()
    if min(zeros.sum(), (~zeros).sum()) < max(10, 0.005 * len(zeros)):
        return
    for name in sample.columns:
        codes, values = pd.factorize(sample[name], use_na_sentinel=False)
        code = int(np.bincount(codes[zeros]).argmax())
        marked = codes == code
        if (marked & zeros).sum() >= max(_MARKED_ARE_ZERO * marked.sum(), _ZEROS_ARE_MARKED * zeros.sum()):
            value = None if pd.isna(values[code]) else values[code]
            yield "zeros", (name,), Note("study.by_zeros", value=value, share=float(marked.mean()))
