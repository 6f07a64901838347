"""mealpy's PSO and GWO, as they come. Reads a JSON list of runs, and prints the least value of each."""

import json
import sys

from mealpy import GWO, PSO, FloatVar

from benchmarks.shifted_functions import Shifted

OPTIMISERS = {"pso": PSO.OriginalPSO, "gwo": GWO.OriginalGWO}


def least(optimiser: str, function: str, dimensions: int, trials: int, agents: int, seed: int) -> float:
    objective = Shifted(function, dimensions, seed)
    bounds = FloatVar(lb=[-1] * dimensions, ub=[1] * dimensions)
    problem = {"obj_func": objective, "bounds": bounds, "minmax": "min", "log_to": None}
    OPTIMISERS[optimiser](epoch=trials // agents - 1, pop_size=agents).solve(problem, seed=seed)
    # Any call before these only checks the function.
    return min(objective.values[-trials:])


if __name__ == "__main__":
    print(json.dumps([least(*run) for run in json.load(sys.stdin)]))
