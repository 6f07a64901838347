"""Runs every way of choosing predictors on one set of training rows, within bounded time and memory."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.selectors import (
    CorrelationScreen,
    ForestSelector,
    InflationScreen,
    PrincipalComponents,
    StepwiseSelector,
)
from kilovar.learners.selectors.base import GroupSelector
from kilovar.learners.standardised import sample
from kilovar.notes import Note, Severity
from kilovar.studies.encoding import Encoder
from kilovar.studies.problem import Problem
from kilovar.studies.validation import make_pipeline

PAPER_TREES, _FEWEST_TREES = 1000, 100
_LARGE_ROWS = 100_000
#: Bounds on rows, and on rows times predictors, for a model and for the forest.
_MODEL_ROWS, _MODEL_CELLS = 200_000, 5_000_000
_FOREST_ROWS, _FOREST_CELLS = 30_000, 600_000
_FEWEST_ROWS = 5_000
#: Rows times predictors times trees. The forest then takes a few seconds.
_FOREST_WORK = 50_000_000
#: Tukey's outer fences, in interquartile ranges beyond the quartiles.
FENCE = 3
_FEWEST_PEERS, _MOST_TREE_ROWS = 10, 20_000
#: The methods, as `predictors.csv` names them. Each of the first three starts from what the last left.
CORRELATION, INFLATION, STEPWISE = "correlation_screen", "inflation_screen", "stepwise"
FOREST_LARGER, FOREST_SMALLER = "forest_0.01", "forest_0.02"
THRESHOLDS = {FOREST_LARGER: 0.01, FOREST_SMALLER: 0.02}
METHODS = (CORRELATION, INFLATION, STEPWISE, *THRESHOLDS)


@dataclass(frozen=True)
class SampleSizes:
    """How much of a large table each fit sees."""

    #: Unless the option `folds` says otherwise.
    folds: int
    model_rows: int
    forest_rows: int
    trees: int


@dataclass(frozen=True)
class Screening:
    #: The rows to fit on: a sample of the training rows, less its outliers.
    rows: Integers
    outliers: int
    #: By method, the predictors that it kept, and the time that it took.
    kept: dict[str, list[str]]
    seconds: dict[str, float]
    correlation: CorrelationScreen
    #: Fitted on all predictors, to show. The one that chooses sees only what the correlations left.
    inflation: InflationScreen
    components: PrincipalComponents
    forest: ForestSelector


def sample_sizes(rows: int, predictors: int) -> SampleSizes:
    model_rows = min(rows, _MODEL_ROWS, max(_MODEL_CELLS // predictors, _FEWEST_ROWS))
    forest_rows = min(rows, _FOREST_ROWS, max(_FOREST_CELLS // predictors, _FEWEST_ROWS))
    trees = int(np.clip(_FOREST_WORK // (forest_rows * predictors), _FEWEST_TREES, PAPER_TREES))
    return SampleSizes(3 if rows > _LARGE_ROWS else 5, model_rows, forest_rows, trees)


def find_outliers(problem: Problem, rows: Integers, seed: int) -> Flags:
    """For each of these rows, whether it is beyond the fences both of them all and of those like it.

    Consumption is skewed: a rule on the target alone would drop the largest customers, who matter most.
    """
    target = problem.target[rows]
    low, high = np.quantile(target, [0.25, 0.75])
    is_far = _beyond(target, low, high) & (high > low)
    if not is_far.any():
        return is_far
    # Learned from ranks, the groups of like rows do not bend around the outliers themselves.
    ranks = pd.Series(target).rank().to_numpy()
    table = Encoder(cycles=problem.cycles).fit_transform(problem.predictors.iloc[rows], ranks)
    some = sample(len(rows), _MOST_TREE_ROWS, np.random.default_rng(seed))
    tree = DecisionTreeRegressor(min_samples_leaf=_FEWEST_PEERS, random_state=seed)
    peers = pd.Series(target).groupby(tree.fit(table[some], ranks[some]).apply(table))
    lows, highs = (peers.transform("quantile", level).to_numpy() for level in (0.25, 0.75))
    return is_far & _beyond(target, lows, highs)


def shortcuts(effort: SampleSizes, rows: int, are_folds_given: bool) -> list[Note]:
    """A note of the limits that make this fall short of the paper, if any do."""
    limits: dict[str, Any] = {
        "model_rows": effort.model_rows if effort.model_rows < rows else None,
        "forest_rows": effort.forest_rows if effort.forest_rows < effort.model_rows else None,
        "trees": effort.trees if effort.trees < PAPER_TREES else None,
        "folds": effort.folds if rows > _LARGE_ROWS and not are_folds_given else None,
    }
    if not any(limits.values()):
        return []
    return [Note("select.large_table", Severity.CAUTION, rows=rows, paper_trees=PAPER_TREES, **limits)]


def choose(problem: Problem, training: Integers, effort: SampleSizes, seed: int) -> Screening:
    random = np.random.default_rng(seed)
    rows = training[sample(len(training), effort.model_rows, random)]
    is_outlier = find_outliers(problem, rows, seed)
    rows = rows[~is_outlier]
    encoder, target = make_pipeline(problem, None)["encode"], problem.target[rows]
    table = encoder.fit_transform(problem.predictors.iloc[rows], target)
    sources = np.array(encoder.sources_)
    screened, kept, seconds = _screened_columns(encoder, table), {}, {}

    start, left = perf_counter(), list(dict.fromkeys(encoder.sources_))
    correlation = CorrelationScreen()
    chain: dict[str, GroupSelector] = {
        CORRELATION: correlation,
        INFLATION: InflationScreen(),
        STEPWISE: StepwiseSelector(),
    }
    for method, selector in chain.items():
        if left:
            offered = np.isin(sources, left) & (screened | (method == STEPWISE))
            left = selector.set_params(groups=sources[offered]).fit(table[:, offered], target).kept_groups()
        kept[method], seconds[method] = left, perf_counter() - start

    start, some = perf_counter(), sample(len(rows), effort.forest_rows, random)
    forest = ForestSelector(n_estimators=effort.trees, groups=sources, random_state=seed)
    forest.fit(table[some], target[some])
    for method, threshold in THRESHOLDS.items():
        kept[method] = forest.set_params(threshold=threshold).kept_groups()
        seconds[method] = perf_counter() - start

    inflation = InflationScreen(groups=sources[screened]).fit(table[:, screened], target)
    components = PrincipalComponents().fit(table)
    return Screening(rows, int(is_outlier.sum()), kept, seconds, correlation, inflation, components, forest)


def _beyond(values: Floats, low: Floats, high: Floats) -> Flags:
    return np.maximum(low - values, values - high) > FENCE * (high - low)


def _screened_columns(encoder: Encoder, table: Floats) -> Flags:
    """All but the marks of missing cells, which would hide a number's sign and halve its inflation."""
    sources = np.array(encoder.sources_)
    is_mark = encoder.get_feature_names_out() == [f"{name} is missing" for name in sources]
    # A column of ticks and blanks is nothing but its mark.
    return ~is_mark | ~np.isin(sources, sources[~is_mark & (np.ptp(table, axis=0) > 0)])
