"""The regression presets of MATLAB's Regression Learner, with LightGBM and a baseline.

Names are looked up here on every forecast, so an estimator's module is imported only when one is made.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, count
from typing import Any, Protocol, TypeGuard

from kilovar.errors import InputError

# The estimators, by their places in this package.
_BASELINE, _LINEAR = "least_squares.MeanRegressor", "least_squares.LinearRegressor"
_ROBUST, _STEPWISE = "least_squares.RobustRegressor", "least_squares.StepwiseRegressor"
_TREES, _BOOSTED = "forests.TreeRegressor", "forests.BoostedRegressor"
_SVM, _PROCESS = "svm.SupportVectorRegressor", "gaussian_process.ProcessRegressor"
_NETWORK, _LSTM = "networks.NetworkRegressor", "lstm.LstmRegressor"
_OWN = "standardised.OwnRegressor"


class Regressor(Protocol):
    """Any scikit-learn regressor, or a pipeline that ends in one."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def predict(self, X: Any, /) -> Any: ...

    def get_params(self, deep: bool = True) -> Any: ...


@dataclass(frozen=True)
class Preset:
    """A named regressor with its settings, from which unfitted copies are made."""

    name: str
    title: str
    family: str
    #: One of the 14 that Wankhade and Patil compare (2025, doi:10.11591/ijape.v14.i2.pp264-274).
    in_paper: bool
    #: A rough rank of the time to fit, from 0 for the quickest.
    cost: int
    #: The estimator's module and class, and its parameters.
    estimator: str
    settings: Mapping[str, Any]

    @classmethod
    def of_regressor(cls, regressor: Regressor, taken: Collection[str] = ()) -> "Preset":
        """Named after its class, or that of a pipeline's last step, but unlike any name in `taken`."""
        from sklearn.base import clone, is_regressor

        last = regressor
        while steps := getattr(last, "steps", None):
            last = steps[-1][1]
        kind = type(last).__name__
        try:
            copy, fits = clone(regressor), is_regressor(regressor)
        except (AttributeError, TypeError, RuntimeError) as error:
            raise InputError("models.cannot_clone", option="model", model=kind, cause=str(error)) from error
        if not fits:
            raise InputError("models.no_regressor", option="model", model=kind)
        name = unused_name(kind, taken)
        return cls(name, name, "Own", False, 5, _OWN, {"regressor": copy, "name": name})

    @property
    def reads_windows(self) -> bool:
        """Its rows must be consecutive, evenly spaced and in time order."""
        return self.estimator == _LSTM

    def make(self, seed: int = 0) -> Any:
        """A new scikit-learn regressor, for a dense matrix of finite numbers."""
        module, _, name = f"{__package__}.{self.estimator}".rpartition(".")
        return getattr(import_module(module), name)(**self.settings, random_state=seed)


def is_estimator(model: object) -> TypeGuard[Regressor]:
    """Whether it is an object in the manner of scikit-learn. Imports nothing."""
    return not isinstance(model, type) and all(hasattr(model, one) for one in ("fit", "get_params"))


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name, or else the first of `name-2`, `name-3` and so on that is not taken."""
    return next(one for one in chain([name], (f"{name}-{n}" for n in count(2))) if one not in taken)


def _family(family: str, *rows: tuple[str, int, str, dict[str, Any]]) -> dict[str, Preset]:
    """From rows of a title, starred if in the paper, a cost, an estimator and its settings."""
    presets = {}
    for starred, cost, estimator, settings in rows:
        title = starred.removesuffix("*")
        name = title.lower().replace("matérn 5/2", "matern").replace(" ", "-")
        presets[name] = Preset(name, title, family, title != starred, cost, estimator, settings)
    return presets


PRESETS: dict[str, Preset] = {
    **_family("Baseline", ("Baseline", 0, _BASELINE, {})),
    **_family(
        "Linear",
        ("Linear*", 0, _LINEAR, {}),
        ("Interactions", 2, _LINEAR, {"interactions": True}),
        ("Robust", 1, _ROBUST, {}),
        ("Stepwise", 2, _STEPWISE, {}),
    ),
    **_family(
        "Tree",
        ("Fine tree*", 2, _TREES, {"min_leaf": 4}),
        ("Medium tree*", 2, _TREES, {"min_leaf": 12}),
        ("Coarse tree*", 2, _TREES, {"min_leaf": 36}),
    ),
    **_family(
        "SVM",
        ("Linear SVM*", 1, _SVM, {"kernel": "polynomial", "degree": 1}),
        ("Quadratic SVM*", 3, _SVM, {"kernel": "polynomial", "degree": 2}),
        ("Cubic SVM*", 7, _SVM, {"kernel": "polynomial", "degree": 3}),
        ("Fine Gaussian SVM", 8, _SVM, {"sharpness": 16.0}),
        ("Medium Gaussian SVM*", 6, _SVM, {"sharpness": 1.0}),
        ("Coarse Gaussian SVM*", 6, _SVM, {"sharpness": 1 / 16}),
    ),
    **_family(
        "Ensemble",
        ("Boosted trees*", 1, _BOOSTED, {"trees": 30, "leaves": 11, "min_leaf": 8, "learning_rate": 0.1}),
        ("Bagged trees*", 5, _TREES, {"trees": 30, "min_leaf": 8}),
        ("LightGBM", 3, _BOOSTED, {}),
    ),
    **_family(
        "Gaussian process",
        ("Squared exponential GP", 6, _PROCESS, {"kernel": "squared-exponential"}),
        ("Matérn 5/2 GP", 6, _PROCESS, {"kernel": "matern"}),
        ("Exponential GP", 6, _PROCESS, {"kernel": "exponential"}),
        ("Rational quadratic GP", 7, _PROCESS, {"kernel": "rational-quadratic"}),
    ),
    **_family(
        "Network",
        ("Narrow network*", 4, _NETWORK, {"hidden_layers": (10,)}),
        ("Medium network*", 4, _NETWORK, {"hidden_layers": (25,)}),
        ("Wide network*", 5, _NETWORK, {"hidden_layers": (100,)}),
        ("Bilayered network", 4, _NETWORK, {"hidden_layers": (10, 10)}),
        ("Trilayered network", 4, _NETWORK, {"hidden_layers": (10, 10, 10)}),
    ),
}

#: Apart from the others, as it needs PyTorch and rows in time order.
LSTM = Preset("lstm", "LSTM", "Network", False, 8, _LSTM, {})
LEARNERS: dict[str, Preset] = {**PRESETS, LSTM.name: LSTM}

#: All that skops must trust to load any preset. Their learned state is arrays, numbers and text.
TRUSTED_TYPES: tuple[str, ...] = tuple(
    sorted({f"{__package__}.{one.estimator}" for one in LEARNERS.values()})
)


def require_torch() -> None:
    if not find_spec("torch"):
        raise InputError("models.lstm_needs_extra")


def approximation(estimator: Any) -> str | None:
    """In words, any subset or approximation that a fitted estimator used to finish in bounded time."""
    return "; ".join(getattr(estimator, "shortcuts_", ())) or None
