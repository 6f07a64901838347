"""Test functions whose least value, zero, lies away from the middle of the box and moves with the seed."""

import numpy as np


def _ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


#: Each function, and half the width of its usual box.
FUNCTIONS = {
    "sphere": (lambda x: np.sum(x**2), 5.12),
    "rosenbrock": (lambda x: np.sum(100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2), 2.048),
    "rastrigin": (lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)), 5.12),
    "ackley": (_ackley, 32.768),
}


class Shifted:
    """A function on the box from -1 to 1. It keeps its values, so that every optimiser is counted alike."""

    def __init__(self, name: str, dimensions: int, seed: int) -> None:
        self._function, self._half_width = FUNCTIONS[name]
        self._optimum = np.random.default_rng([seed, dimensions]).uniform(-0.8, 0.8, dimensions)
        self.values: list[float] = []

    def __call__(self, x) -> float:
        self.values.append(float(self._function(self._half_width * (np.asarray(x) - self._optimum))))
        return self.values[-1]
