"""The default model: experts, blended by their recent errors, and then corrected."""

import numpy as np

from kilovar.arrays import Floats
from kilovar.forecasting.model.bands import Centre, learned_spread
from kilovar.forecasting.model.block import Block, Conditions
from kilovar.forecasting.model.corrections import boosted_trees, similar_days
from kilovar.forecasting.model.experts import Experts
from kilovar.forecasting.model.history import History
from kilovar.learners.smoothing import fading_mean

#: An expert whose recent error is 5% larger than another's gets half of its weight.
_BLEND_POWER = 15


class DefaultModel:
    def __init__(self, history: History, seed: int) -> None:
        self._experts, self._seed = Experts(history), seed

    def __call__(self, block: Block) -> Centre:
        conditions = Conditions(block)
        experts = list(self._experts.forecasts(conditions).values())
        median, disagreement = blend(block, np.array(experts))
        median += similar_days(conditions, median)
        spread = learned_spread(conditions, median, disagreement)
        if block.is_near:
            median += boosted_trees(conditions, median, experts, self._seed)
        return Centre(median, spread)


def blend(block: Block, experts: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the experts, and their mean distance from it."""
    errors = np.nan_to_num(np.abs(experts[:, : block.past_rows] - block.target)) * block.weights
    errors = 0.7 * block.blur(errors, 2) + 0.3 * errors.mean(axis=2, keepdims=True)
    recent = np.array([block.known(fading_mean(one, 10), 0) for one in errors]) + 1e-12
    weights = (recent.min(axis=0) / recent) ** _BLEND_POWER
    weights /= weights.sum(axis=0)
    mean = (weights * experts).sum(axis=0)
    return mean, (weights * np.abs(experts - mean)).sum(axis=0)
