"""The swarms on shifted test functions, beside mealpy's, random search and TPE, at equal evaluations.

mealpy is installed under benchmarks/.cache.
"""

import argparse
import json
import subprocess
from itertools import product

import numpy as np
import optuna
import pandas as pd

from benchmarks.cases import ROOT
from benchmarks.peers.catalogue import Library
from benchmarks.peers.environments import ensure_environment
from benchmarks.shifted_functions import FUNCTIONS, Shifted
from benchmarks.tables import formatted, print_table
from benchmarks.versus import CACHE
from kilovar.learners.swarms import SWARMS

MEALPY = Library("mealpy", ("mealpy==3.0.3",))
#: Dimensions, trials, agents and seeds. The first is the size of a search for an LSTM.
BUDGETS = [(6, 20, 5, 60), (6, 100, 10, 25), (10, 1000, 20, 12)]
#: TPE's time grows with the square of the trials.
MOST_TPE_TRIALS = 100


def least(optimiser: str, function: str, dimensions: int, trials: int, agents: int, seed: int) -> float:
    if optimiser in SWARMS:
        sampler = SWARMS[optimiser](trials=trials, agents=agents, seed=seed)
    elif optimiser == "tpe":
        sampler = optuna.samplers.TPESampler(n_startup_trials=agents, seed=seed)
    else:
        sampler = optuna.samplers.RandomSampler(seed)
    objective, study = Shifted(function, dimensions, seed), optuna.create_study(sampler=sampler)
    study.optimize(
        lambda trial: objective([trial.suggest_float(f"x{n}", -1, 1) for n in range(dimensions)]), trials
    )
    return study.best_value


def least_by_mealpy(optimiser: str, runs: list[tuple]) -> list[float]:
    command = [ensure_environment(MEALPY, CACHE / "envs", None), "-m", "benchmarks.peers.run_mealpy"]
    asked = json.dumps([(optimiser, *run) for run in runs])
    return json.loads(subprocess.check_output(command, input=asked, text=True, cwd=ROOT))


def print_budget(dimensions: int, trials: int, agents: int, seeds: int) -> None:
    runs = [
        (function, dimensions, trials, agents, seed) for function, seed in product(FUNCTIONS, range(seeds))
    ]
    names = [*SWARMS, *["tpe"] * (trials <= MOST_TPE_TRIALS), "random"]
    values = {name: [least(name, *run) for run in runs] for name in names}
    values |= {f"mealpy {name}": least_by_mealpy(name, runs) for name in ("pso", "gwo")}
    logs = np.log(pd.DataFrame(values, index=[run[0] for run in runs]))

    def ratio(name: str, other: str) -> str:
        differences = logs[name] - logs[other]
        low, mean, high = np.exp(differences.mean() + 1.96 * differences.sem() * np.array([-1, 0, 1]))
        return f"{mean:.2f} ({low:.2f}-{high:.2f})"

    table = formatted(np.exp(logs.groupby(level=0, sort=False).mean()).T, "{:.3g}")
    table["vs random"] = pd.Series({name: ratio(name, "random") for name in logs if name != "random"})
    table["vs mealpy"] = pd.Series({name: ratio(name, f"mealpy {name}") for name in ("pso", "gwo")})
    print_table(f"{trials} trials, {agents} agents, {dimensions} dimensions, {seeds} seeds", table)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("The least value found (geometric mean over seeds), and ratios with their 95% intervals.")
    for budget in BUDGETS:
        print_budget(*budget)


if __name__ == "__main__":
    main()
