"""What a search minimises."""

from collections.abc import Sequence

import numpy as np

from kilovar import metrics
from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.studies.scoring import METRICS
from kilovar.studies.tuning.task import Fold, TuningTask

FITNESS = "fitness"
OBJECTIVES = (FITNESS, "rmse", "mae", "mse", "mape", "smape")
#: The smallest values rule a MAPE once they weigh this many times more than usual ones would.
_MOST_LEVERAGE = 2.0


def fitness(actual: Floats, predicted: Floats, extent: Floats | float) -> float:
    """(MSE + RMSE + MAPE) / 3, of Mani et al. (2024, doi:10.11591/ijece.v14i6.pp7080-7089).

    So that the unit does not matter, MSE and RMSE are of values divided by `extent`, and MAPE is a fraction.
    """
    squared = metrics.mse(actual / extent, predicted / extent)
    return float(squared + np.sqrt(squared) + metrics.mape(actual, predicted) / 100) / 3


def score(objective: str, folds: Sequence[Fold], predictions: Sequence[Floats]) -> float:
    """Over the rows of these folds together."""
    actual, predicted = np.concatenate([fold.actual for fold in folds]), np.concatenate(predictions)
    if objective != FITNESS:
        return METRICS[objective](actual, predicted)
    extents = np.repeat([fold.extent or 1.0 for fold in folds], list(map(len, predictions)))
    return fitness(actual, predicted, extents)


def check_objective(given: str | None) -> str | None:
    name = None if given is None else str(given).strip().lower()
    if name not in (None, *OBJECTIVES):
        raise InputError(f"--objective must be one of {', '.join(OBJECTIVES)}, not {given!r}.")
    return name


def default_objective(task: TuningTask) -> str:
    """The paper's fitness, unless values near zero would rule its MAPE."""
    actuals = (fold.actual[~np.isnan(fold.actual)] for stage in task.stages for fold in stage)
    return "rmse" if any(map(_nears_zero, actuals)) else FITNESS


def _nears_zero(actual: Floats) -> bool:
    sizes = np.abs(actual[actual != 0])
    return not len(sizes) or bool(np.mean(sizes.mean() / sizes) > _MOST_LEVERAGE)
