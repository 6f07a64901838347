"""Variations of a forecast's weather and calendar, which show what it is sensitive to."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from kilovar.arrays import Floats, Integers, mean_of_present
from kilovar.forecasting.model.block import Query
from kilovar.forecasting.model.cases import Case, Piece
from kilovar.forecasting.model.conditions import WINDOW_DAYS
from kilovar.forecasting.model.timeline import Timeline, repeat_last_day
from kilovar.forecasting.request import Settings

USUAL_DAYS = 28


def weather_errors(case: Case, query: Query) -> list[Query]:
    """For each kind of weather in turn, the query with one standard error less, and with one more."""
    variations = []
    for name, error in case.outlook.errors.items():
        for sign in (-1, 1) if name in query.inputs else ():
            changed = query.inputs[name] + sign * error
            possible = changed if name in ("temperature", "dew_point") else np.maximum(changed, 0)
            variations.append(replace(query, inputs=query.inputs | {name: possible}))
    return variations


def weather_changes(case: Case, varied: Floats, leads: Integers, size: float = 1.0) -> Floats:
    """`varied` is how far each of `weather_errors` moves the median. To it come the effects not yet learned.

    `size` is the usual load, on the scale of `varied`.
    """
    if case.outlook.unlearned is None:
        return varied
    effect = size * case.outlook.unlearned[leads]
    return np.vstack([varied, -effect, effect])


def with_weather_error(
    offsets: Floats, deviations: Floats, changes: Floats, settings: Settings
) -> tuple[Floats, Floats]:
    """Quantiles' offsets from the median and paths' deviations from it, with a normal error added.

    `changes` is what `weather_changes` gives.
    """
    less, more = changes[::2], changes[1::2]
    effects = np.copysign(np.sqrt((less**2 + more**2) / 2), more - less)
    normal = np.array([NormalDist().inv_cdf(level) for level in settings.quantiles])
    wider = np.sign(normal) * np.sqrt(offsets**2 + np.square(effects).sum(axis=0)[:, None] * normal**2)
    draws = np.random.default_rng([settings.seed, 2]).standard_normal((len(effects), len(deviations)))
    return wider, deviations + draws.T @ effects


def usual_conditions(timeline: Timeline, case: Case, piece: Piece, query: Query) -> list[Query]:
    """The query with the usual weather of the last weeks, and that again on each day of the last week."""
    slots, inputs = timeline.slots, dict(query.inputs)
    for name in query.inputs:
        if name in timeline.series.weather:
            past = timeline.ahead[name].between(case.cutoff - USUAL_DAYS * slots, case.cutoff)
            before, ahead = np.split(query.inputs[name], [WINDOW_DAYS * slots])
            inputs[name] = np.concatenate([before, np.resize(usual_day(past, slots), len(ahead))])
    usual, days_ahead = replace(query, inputs=inputs), -(-piece.end // slots)
    return [usual, *(replace(usual, days_earlier=days_ahead + back) for back in range(7))]


def usual_day(past: Floats, slots: int) -> Floats:
    """The mean at each time of day, of whole days."""
    return repeat_last_day(mean_of_present(past.reshape(-1, slots), axis=0), 1)
