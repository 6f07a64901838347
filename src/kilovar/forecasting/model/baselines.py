"""The forecasts that this field measures others against."""

from typing import Any

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers
from kilovar.forecasting.model.bands import Centre, plain_spread
from kilovar.forecasting.model.history import Block
from kilovar.learners.online import refit_rows
from kilovar.load.conditions import Days

#: Just enough to settle the classes that overlap, and months that have not been seen.
_VANILLA_PENALTY = 0.01


def seasonal_naive(block: Block) -> Centre:
    """The latest reading at the same time on the same weekday."""
    median = block.last_week(block.history.filled)
    return Centre(median, plain_spread(block, median))


def vanilla(block: Block) -> Centre:
    """Hong's benchmark: trend, month, weekday by hour, and a cubic of temperature by month and by hour.

    T. Hong, "Short term electric load forecasting", North Carolina State University, 2010. Here each slot of
    the day counts as an hour, and the least squares are refitted as history grows.
    """
    temperature = block.inputs["temperature"].now if "temperature" in block.inputs else None
    design = vanilla_design(block.days, block.origins[:, None] / 365, temperature, block.shape)
    target, steps = block.target.ravel(), block.steps
    refits = refit_rows(block.past_rows)
    fits = np.searchsorted(refits, block.rows_known, side="right") - 1

    median, equations = block.latest(block.history.filled), VanillaEquations(design)
    for fit in range(1, len(refits)):
        equations.add(np.arange(refits[fit - 1] * steps, refits[fit] * steps), target)
        rows = np.flatnonzero(np.repeat(fits == fit, steps))
        median[fits == fit] = (design[rows] @ equations.solve()).reshape(-1, steps)
    return Centre(median, plain_spread(block, median))


class VanillaEquations:
    """The least squares of a `vanilla_design`, over the rows that have been added."""

    def __init__(self, design: Any) -> None:
        from scipy import sparse

        self._design = design
        self._gram = _VANILLA_PENALTY * sparse.eye_array(design.shape[1], format="csc")
        self._moments = np.zeros(design.shape[1])

    def add(self, rows: Integers, target: Floats) -> None:
        rows = rows[~np.isnan(target[rows])]
        design = self._design[rows]
        self._gram, self._moments = self._gram + design.T @ design, self._moments + design.T @ target[rows]

    def solve(self) -> Floats:
        from scipy.sparse.linalg import spsolve

        return spsolve(self._gram.tocsc(), self._moments, permc_spec="MMD_AT_PLUS_A")


def vanilla_design(days: Days, years: Floats, temperature: Floats | None, shape: tuple[int, int]) -> Any:
    """A sparse row for each cell of a table. Its first column is the trend, and the weekdays' come next."""
    from scipy import sparse

    month, slot, steps = days.month - 1, np.arange(shape[1]), shape[1]
    # Each is a class, how many values it has, and a quantity.
    terms: list[tuple[Numbers | int, int, Numbers | int]] = [
        (0, 1, years),
        (days.weekday * steps + slot, 7 * steps, 1),
        (0, 1, 1),
        (month, 12, 1),
    ]
    if temperature is not None:
        tens = (temperature.astype(float) - 15) / 10
        terms += [(*kind, tens**power) for power in (1, 2, 3) for kind in ((month, 12), (slot, steps))]
    firsts = np.cumsum([0, *(count for _, count, _ in terms)])
    columns = [np.broadcast_to(first + term[0], shape) for first, term in zip(firsts, terms, strict=False)]
    values = np.stack([np.broadcast_to(quantity, shape) for *_, quantity in terms], axis=2, dtype=float)
    starts = np.arange(0, values.size + 1, len(terms))
    return sparse.csr_array(
        (values.ravel(), np.stack(columns, axis=2).ravel(), starts), shape=(len(starts) - 1, firsts[-1])
    )
