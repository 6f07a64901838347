"""What the linear experts miss, learned from the errors of their blend."""

import numpy as np

from kilovar.arrays import Floats, Integers, Numbers
from kilovar.forecasting.model.block import Conditions
from kilovar.learners.kernel import likeness, predict_in_order
from kilovar.learners.smoothing import fading_mean
from kilovar.learners.trees import boost

_DAYS_BETWEEN_TREES = 182
_TREE_DAYS = 1092
_TREE_ROWS_A_DAY = 12
_LEAST_TREE_ROWS = 320
_TREE_ROUNDS = 45
_TREE_SETTINGS = {
    "objective": "huber",
    "alpha": 1.0,
    "learning_rate": 0.14,
    "num_leaves": 31,
    "min_data_in_leaf": 40,
    "lambda_l2": 10,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "max_bin": 31,
    "force_col_wise": True,
}


def similar_days(conditions: Conditions, forecast: Floats) -> Floats:
    """The error on past days with like weather, at a like time of year, or on the same holiday."""
    block, count = conditions.block, conditions.block.past_rows
    errors = block.errors(forecast)
    special = (block.days.occasion > 0) | block.days.year_end
    limit = (block.usual_error(errors, 60) * np.where(special, 6, 1.5))[:count]
    clipped = np.nan_to_num(np.clip(errors, -limit, limit))
    clipped[:3] = 0
    correction = np.empty(block.shape)
    for part in _parts_of_day(conditions):
        kernel = likeness(_description(conditions, part), count)
        kernel *= 0.15
        _add_returning_days(kernel, conditions, part)
        # The first errors are those of experts that had yet to learn.
        noise = (1 + 30 / np.arange(1, count + 1)) * np.where(
            np.isnan(errors[:, part]).mean(axis=1) > 0.5, 1e3, 1
        )
        correction[:, part] = predict_in_order(
            kernel, noise, clipped[:, part], block.lag, block.rows_known[count:]
        )
    return block.blur(correction, 0.3)


def _parts_of_day(conditions: Conditions) -> list[Integers]:
    """The block's columns in runs of about eight hours, or of a day further ahead, none across midnight."""
    block = conditions.block
    parts = block.slot_of_day * (3 if block.is_near else 1) // block.history.slots
    breaks = (np.diff(parts) != 0) | (np.diff(block.slot_of_day) < 0)
    return np.split(np.arange(block.steps), np.flatnonzero(breaks) + 1)


def _description(conditions: Conditions, part: Integers) -> Floats:
    """Rows by traits, scaled so that days about one apart are still alike."""
    days = conditions.block.days
    traits: list[Numbers] = [0.9 * days.holiday, *(0.2 * (days.weekday == day) for day in range(7))]
    traits += [0.6 * days.off, 0.6 * days.year_end, 0.4 * days.eve, 0.4 * days.after]
    traits += [0.6 * wave for wave in days.waves(1)]
    traits += [4 * other for other in conditions.others]
    if (temperature := conditions.temperature) is not None:
        hourly = temperature.last_hour
        traits += [0.16 * one for one in (hourly, hourly[:, part[:1]], hourly[:, part[-1:]])]
        traits += [0.08 * temperature.last_day, 0.05 * temperature.last_days]
        traits += [0.05 * (temperature.highest - temperature.lowest)]
    shape = conditions.block.shape
    return np.column_stack([np.broadcast_to(one, shape)[:, part].mean(axis=1, dtype=float) for one in traits])


def _add_returning_days(kernel: Floats, conditions: Conditions, part: Integers) -> None:
    """Makes each holiday like its other years, and each date a little so. Weekends hide most of that."""
    block = conditions.block
    days = block.days.take((slice(None), min(part[0], block.days.off.shape[1] - 1)))
    free = days.holiday | days.weekend_holiday
    working = ~days.off | days.holiday
    for labels, strength in (
        (days.occasion, np.where(free, 1, 0.3) * (days.occasion > 0)),
        (days.anniversary, np.where(days.year_end, 0.5, 0.05)),
    ):
        rows = np.flatnonzero(strength)
        past = rows[rows < block.past_rows]
        row, column = np.nonzero(labels[rows, None] == labels[past])
        row, column = rows[row], past[column]
        kernel[row, column] += strength[row] * np.where(working[row] & working[column], 1, 0.3)


def boosted_trees(conditions: Conditions, forecast: Floats, experts: list[Floats], seed: int) -> Floats:
    """The error that trees expect of each query. They need half a year of history, and are zero before."""
    block, count = conditions.block, conditions.block.past_rows
    correction = np.zeros(block.shape)
    learned = block.rows_known // _DAYS_BETWEEN_TREES * _DAYS_BETWEEN_TREES
    learned[:count] = 0
    if not learned.any():
        return correction
    errors = block.errors(forecast)
    usual = block.usual_error(errors, 60)
    relative = errors / usual[:count]
    table = _tree_predictors(conditions, forecast, experts, usual, np.clip(np.nan_to_num(relative), -5, 5))
    # Neighbouring slots tell much the same, so a few of each day will do.
    sampled = (np.arange(count)[:, None] + np.arange(block.steps)) % max(
        block.steps // _TREE_ROWS_A_DAY, 1
    ) == 0
    rows, columns = np.nonzero(sampled & ~np.isnan(relative))
    for end in np.unique(learned[learned > 0]):
        chosen = (rows < end) & (rows >= max(end - _TREE_DAYS, 21))
        if chosen.sum() < _LEAST_TREE_ROWS:
            continue
        cells = rows[chosen], columns[chosen]
        asked = table[:, learned == end].reshape(len(table), -1).T
        expected = boost(
            _TREE_SETTINGS | {"seed": seed}, _TREE_ROUNDS, table[:, *cells].T, relative[cells], asked
        )
        correction[learned == end] = expected.reshape(-1, block.steps)
    return 0.8 * correction * usual


def _tree_predictors(
    conditions: Conditions, forecast: Floats, experts: list[Floats], usual: Floats, errors: Floats
) -> Floats:
    block, days, load = conditions.block, conditions.block.days, conditions.block.history.filled
    last_errors = block.known(errors, 0)
    references = [block.recent(load, 4), block.latest(load), block.last_week(load), *experts]
    predictors: list[Numbers] = [
        *(
            block.slot_of_day,
            days.weekday,
            days.season,
            days.kind,
            days.holiday + 2 * days.eve + 3 * days.after,
        ),
        *((forecast - reference) / usual for reference in references),
        *(last_errors, last_errors[:, -1:], last_errors.mean(axis=1, keepdims=True)),
        block.known(fading_mean(errors, 7), 0),
        forecast - block.recent(load.mean(axis=1, keepdims=True), 30),
        *conditions.others,
    ]
    if (temperature := conditions.temperature) is not None:
        now, hourly, daily = temperature.windows.now, temperature.last_hour, temperature.last_day
        predictors += [now, hourly, daily, now - hourly, hourly - daily, daily - temperature.last_days]
        predictors += [temperature.highest, temperature.highest - temperature.lowest]
        predictors += [now - temperature.lowest, now - temperature.highest]
    return np.array([np.broadcast_to(one, block.shape) for one in predictors], dtype=np.float32)
