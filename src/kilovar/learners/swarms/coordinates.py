"""Each setting as one coordinate from -1 to 1. Some moves pull toward zero, so zero must be the middle."""

from math import exp, log
from typing import Any

from optuna.distributions import CategoricalDistribution


def to_value(coordinate: float, distribution: Any) -> Any:
    """The setting at this coordinate. It is always one that the distribution allows."""
    first, last = _ends(distribution)
    number = first + (last - first) * (float(coordinate) + 1) / 2
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[min(max(round(number), 0), len(distribution.choices) - 1)]
    low, high, step = distribution.low, distribution.high, distribution.step
    number = exp(number) if distribution.log else number
    if step:
        number = low + step * round((number - low) / step)
    return min(max(number, low), high)


def to_coordinate(value: Any, distribution: Any) -> float:
    first, last = _ends(distribution)
    number = distribution.to_internal_repr(value)
    number = log(number) if getattr(distribution, "log", False) else number
    return min(max(2 * (number - first) / (last - first) - 1, -1), 1)


def _ends(distribution: Any) -> tuple[float, float]:
    """Half a step beyond the bounds, so that the first and last values get as much room as the others."""
    if isinstance(distribution, CategoricalDistribution):
        return -0.5, len(distribution.choices) - 0.5
    margin = (distribution.step or 0) / 2
    first, last = distribution.low - margin, distribution.high + margin
    return (log(first), log(last)) if distribution.log else (first, last)
