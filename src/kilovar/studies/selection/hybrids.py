"""The models that are compared: the paper's network on each set of predictors, and LightGBM on all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sklearn.pipeline import Pipeline

from kilovar.errors import InputError
from kilovar.io.table import listed
from kilovar.learners.networks import NetworkRegressor
from kilovar.learners.presets import PRESETS
from kilovar.learners.selectors import PrincipalComponents
from kilovar.load.options import names_in
from kilovar.studies.contenders import BASELINE
from kilovar.studies.load_rows import DAY_TEMPERATURE
from kilovar.studies.problem import Problem
from kilovar.studies.recipe import LOAD
from kilovar.studies.scoring import make_pipeline
from kilovar.studies.selection.choosing import FOREST_LARGER, FOREST_SMALLER, STEPWISE, Choices

PLAIN, LIGHTGBM = "network", "lightgbm"


@dataclass(frozen=True)
class Hybrid:
    #: The network's hidden layers. None for LightGBM.
    layers: tuple[int, ...] | None
    #: The method that chooses its predictors, or the share of variance that its components hold.
    method: str | None = None
    variance: float | None = None


HYBRIDS = {
    PLAIN: Hybrid((12, 8, 2)),
    "pca-95-network": Hybrid((8, 2), variance=0.95),
    "pca-99-network": Hybrid((8, 2), variance=0.99),
    "stepwise-network": Hybrid((8, 2), STEPWISE),
    "forest-0.01-network": Hybrid((12, 8, 2), FOREST_LARGER),
    "forest-0.02-network": Hybrid((8, 2), FOREST_SMALLER),
    LIGHTGBM: Hybrid(None),
}


def chosen_models(option: str | Sequence[str] | None) -> list[str]:
    """Those of `--models`, apart from the baseline, which always runs."""
    asked = [name.lower() for name in names_in(option)] or list(HYBRIDS)
    if "paper" in asked:
        asked += [name for name in HYBRIDS if name != LIGHTGBM]
    chosen = [name for name in HYBRIDS if name in asked]
    unknown = [name for name in asked if name not in (*HYBRIDS, BASELINE, "paper")]
    if unknown or not chosen:
        fault = f"select has no model {unknown[0]!r}" if unknown else "The baseline alone selects nothing"
        raise InputError(f"{fault}. Give --models some of: {listed([*HYBRIDS, 'paper'], 10)}.")
    return chosen


def build(problem: Problem, hybrid: Hybrid, choices: Choices, seed: int) -> tuple[Problem, Pipeline]:
    """The problem cut down to the model's predictors, and a pipeline to fit on it."""
    if hybrid.method:
        if not choices.kept[hybrid.method]:
            return problem, make_pipeline(problem, PRESETS[BASELINE].make(seed))
        problem = _narrowed(problem, choices.kept[hybrid.method])
    if hybrid.layers is None:
        return problem, make_pipeline(problem, PRESETS[LIGHTGBM].make(seed))
    network = NetworkRegressor(
        hybrid.layers, solver="adam", learning_rate=0.001, max_iter=1000, random_state=seed
    )
    pipeline = make_pipeline(problem, network)
    if hybrid.variance:
        pipeline.steps.insert(1, ("components", PrincipalComponents(variance=hybrid.variance)))
    return problem, pipeline


def _narrowed(problem: Problem, names: list[str]) -> Problem:
    """A model saved from this asks new rows only for the columns that it uses."""
    recipe, read = problem.recipe, names + ["temperature"] * (DAY_TEMPERATURE in names)
    return replace(
        problem,
        predictors=problem.predictors[names],
        history=problem.history if recipe.kind == LOAD or problem.baseline_name in names else None,
        recipe=replace(
            recipe,
            columns={name: kind for name, kind in recipe.columns.items() if name in read},
            weather=[name for name in recipe.weather if name in names],
            present=[name for name in recipe.present if name in names],
        ),
    )
