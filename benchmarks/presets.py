"""The paper's 14 presets beside the same ones in plain scikit-learn, on one thread.

Both sides get `compare`'s predictors for the last 21,891 hours of New England's load, and the same five
shuffled folds, as in the paper. Times are CPU seconds to fit and predict. The plain side is slow, so each of
its folds is cached.
"""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks.cases import ROOT, parser_with_data, select_cases
from benchmarks.tables import LOSS, RATIO, SECONDS, formatted, print_table
from kilovar.learners.presets import PRESETS
from kilovar.options import StudyOptions
from kilovar.studies.encoding import Encoder
from kilovar.studies.problem import prepare

ROWS = 21_891
CACHE = ROOT / "benchmarks" / ".cache" / "presets"


def plain_presets(columns: int, y: np.ndarray) -> dict[str, Any]:
    """Each preset as scikit-learn has it. The networks use L-BFGS for 1,000 iterations, as MATLAB's do."""
    quartiles = float(np.ptp(np.percentile(y, [25, 75])))

    def svm(**kernel: Any) -> Any:
        # libsvm's tolerance is absolute, so a target in megawatts would make it work harder than need be.
        spread = quartiles / y.std()
        return standardised(SVR(C=spread / 1.349, epsilon=spread / 13.49, **kernel))

    def standardised(model: Any) -> Any:
        return TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model), transformer=StandardScaler()
        )

    def network(units: int) -> Any:
        return standardised(
            MLPRegressor(hidden_layer_sizes=(units,), solver="lbfgs", alpha=0, max_iter=1000, random_state=0)
        )

    tree = partial(DecisionTreeRegressor, random_state=0)
    ensemble = {"n_estimators": 30, "min_samples_leaf": 8, "random_state": 0}
    return {
        "linear": LinearRegression(),
        "fine-tree": tree(min_samples_leaf=4),
        "medium-tree": tree(min_samples_leaf=12),
        "coarse-tree": tree(min_samples_leaf=36),
        "linear-svm": svm(kernel="linear"),
        "quadratic-svm": svm(kernel="poly", degree=2, gamma=1 / columns, coef0=1),
        "cubic-svm": svm(kernel="poly", degree=3, gamma=1 / columns, coef0=1),
        "medium-gaussian-svm": svm(gamma=1 / columns),
        "coarse-gaussian-svm": svm(gamma=1 / (16 * columns)),
        "boosted-trees": GradientBoostingRegressor(max_leaf_nodes=11, max_depth=None, **ensemble),
        "bagged-trees": RandomForestRegressor(**ensemble),
        "narrow-network": network(10),
        "medium-network": network(25),
        "wide-network": network(100),
    }


def day_ahead_table(data: Path) -> tuple[np.ndarray, np.ndarray]:
    [case] = select_cases(data, ["isone"])
    problem = prepare(case.path, StudyOptions(**case.place))
    predictors, y = problem.predictors.iloc[-ROWS:], problem.target[-ROWS:]
    return Encoder(cycles=problem.cycles).fit_transform(predictors, y), y


def run_fold(
    model: Any, x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> dict[str, float]:
    started = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        predicted = model.fit(x[train], y[train]).predict(x[test])
    return {"seconds": time.process_time() - started, "mse": float(np.mean((predicted - y[test]) ** 2))}


def cached(key: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
    if not path.is_file():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()), encoding="utf-8")
    return json.loads(path.read_text(encoding="utf-8"))


def compare_preset(name: str, x: np.ndarray, y: np.ndarray, folds: int) -> dict[str, float]:
    table, ours, plain = hashlib.sha256(x.tobytes() + y.tobytes()).hexdigest(), [], []
    for fold, (train, test) in enumerate(list(KFold(5, shuffle=True, random_state=0).split(x))[:folds]):
        model = plain_presets(x.shape[1], y[train])[name]
        key = f"{table} {fold} {sklearn.__version__} {model!r}"
        plain.append(cached(key, partial(run_fold, model, x, y, train, test)))
        ours.append(run_fold(PRESETS[name].make(), x, y, train, test))
    sides = {"Kilovar": pd.DataFrame(ours), "plain": pd.DataFrame(plain)}
    seconds = {f"{side} s": one["seconds"].sum() for side, one in sides.items()}
    return seconds | {f"{side} RMSE": one["mse"].mean() ** 0.5 for side, one in sides.items()}


def main() -> None:
    names = [name for name, preset in PRESETS.items() if preset.in_paper]
    parser = parser_with_data(__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument(
        "--folds", type=int, choices=range(1, 6), default=5, help="run only the first so many"
    )
    options = parser.parse_args()
    x, y = day_ahead_table(options.data)
    with threadpool_limits(1):
        table = pd.DataFrame({name: compare_preset(name, x, y, options.folds) for name in options.models}).T
    table.loc["all"] = table[["Kilovar s", "plain s"]].sum()
    table["time ratio"] = table["Kilovar s"] / table["plain s"]
    table["RMSE ratio"] = table["Kilovar RMSE"] / table["plain RMSE"]
    formats = {"Kilovar s": SECONDS, "plain s": SECONDS, "time ratio": RATIO}
    formats |= {"Kilovar RMSE": LOSS, "plain RMSE": LOSS, "RMSE ratio": RATIO}
    print_table(f"{len(x):,} rows by {x.shape[1]}, {options.folds} of 5 folds", formatted(table, formats))


if __name__ == "__main__":
    main()
