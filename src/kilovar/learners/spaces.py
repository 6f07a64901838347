"""The settings of each model that a search may change, by the names that users see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kilovar.learners.presets import Preset

#: A value for each setting, by name.
Values = dict[str, Any]

LONGEST_WINDOW = 96
_UNITS = ("units_1", "units_2", "units_3")


@dataclass(frozen=True)
class Range:
    """Numbers, whole if the bounds are."""

    low: float
    high: float
    #: What a settings file may hold, which is more than is worth a search.
    allowed: tuple[float, float]
    log: bool = True
    #: Values up to this stand for zero, which a logarithmic scale cannot reach.
    zero_up_to: float = 0.0

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int)


@dataclass(frozen=True)
class Choice:
    options: tuple[str | bool, ...]


Space = dict[str, Range | Choice]

_LEAF = Range(1, 500, (1, 10**6))
_RIDGE: Space = {"penalty": Range(1e-6, 10.0, (0, 1e6), zero_up_to=1e-5)}
_MARGIN: Space = {"box": Range(0.01, 100.0, (1e-6, 1e6)), "epsilon": Range(0.01, 1.0, (0, 100))}

#: By the name of the estimator's class.
_SPACES: dict[str, Space] = {
    "LinearRegressor": _RIDGE,
    "RobustRegressor": _RIDGE,
    "StepwiseRegressor": {"interactions": Choice((False, True)), "max_steps": Range(1, 1000, (0, 10**4))},
    "TreeRegressor": {"trees": Range(10, 150, (1, 2000)), "min_leaf": _LEAF},
    "BoostedRegressor": {
        "trees": Range(20, 1500, (1, 20_000)),
        "leaves": Range(4, 128, (2, 4096)),
        "min_leaf": _LEAF,
        "learning_rate": Range(0.01, 0.3, (1e-6, 1)),
    },
    "SupportVectorRegressor": _MARGIN | {"sharpness": Range(0.01, 32.0, (1e-6, 1e4))},
    "ProcessRegressor": {
        "kernel": Choice(("squared-exponential", "matern", "exponential", "rational-quadratic")),
        "max_centres": Range(200, 3000, (1, 10_000)),
    },
    "NetworkRegressor": {
        "layers": Range(1, 3, (1, 3), log=False),
        **dict.fromkeys(_UNITS, Range(4, 200, (1, 2000))),
        "penalty": Range(1e-8, 0.01, (0, 1e3), zero_up_to=1e-7),
    },
    "LstmRegressor": {
        "units": Range(8, 96, (1, 1024)),
        "layers": Range(1, 2, (1, 8), log=False),
        "window": Range(6, LONGEST_WINDOW, (1, 2016)),
        "learning_rate": Range(0.002, 0.04, (1e-6, 1)),
        "dropout": Range(0.0, 0.4, (0, 0.9), log=False),
        "batch_size": Range(64, 1024, (1, 65_536)),
    },
}


def space_of(preset: Preset) -> Space:
    """Empty for a model without settings."""
    space = dict(_SPACES.get(preset.estimator.rpartition(".")[2], {}))
    if preset.settings.get("degree") == 1:
        del space["sharpness"]  # a plain product has none
    if "trees" in space and preset.family == "Tree":
        del space["trees"]
    return space


def untuned_point(preset: Preset) -> Values:
    """Where the preset's own settings lie in its space."""
    own, space = preset.make().get_params(), space_of(preset)
    if layers := own.get("hidden_layers"):
        own |= {"layers": len(layers), **dict(zip(_UNITS, [*layers, *layers[-1:] * 2], strict=False))}
    return {
        name: max(own[name], scope.low) if isinstance(scope, Range) else own[name]
        for name, scope in space.items()
    }


def values_at(space: Space, point: Mapping[str, Any]) -> Values:
    """Rounded to three digits and without unused layers, so that points which make one model are equal."""
    unused = _UNITS[point["layers"] :] if _UNITS[0] in space else ()
    values = {name: point[name] for name in space if name not in unused}
    for name, value in values.items():
        if isinstance(scope := space[name], Range) and not scope.is_whole:
            values[name] = float(f"{value:.3g}") if value > scope.zero_up_to else 0.0
    return values


def with_values(preset: Preset, values: Mapping[str, Any]) -> Preset:
    """The preset with these settings in place of its own."""
    settings = {**preset.settings, **values}
    if "hidden_layers" in settings:
        network = untuned_point(preset) | settings
        settings = {
            "hidden_layers": tuple(network[name] for name in _UNITS[: network["layers"]]),
            "penalty": settings.get("penalty", 0.0),
        }
    return replace(preset, settings=settings)
