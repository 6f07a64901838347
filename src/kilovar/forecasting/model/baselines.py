"""The forecasts that this field measures others against."""

import numpy as np

from kilovar.forecasting.model.bands import Centre, plain_spread
from kilovar.forecasting.model.history import LeadBlock
from kilovar.learners.online import refit_rows
from kilovar.predictors.terms import VanillaEquations, vanilla_design


def seasonal_naive(block: LeadBlock) -> Centre:
    """The latest reading at the same time on the same weekday."""
    median = block.last_week(block.history.filled)
    return Centre(median, plain_spread(block, median))


def vanilla(block: LeadBlock) -> Centre:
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
