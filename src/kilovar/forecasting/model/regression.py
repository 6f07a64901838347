"""Any regression preset, or the LSTM, as a forecaster: one row for each lead time of each past origin.

A fit can take many seconds, so only those are made that the queries and their bands rest on. Everything here
therefore looks back over a bounded window, or a backtest would differ from the live forecast.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.forecasting.model.bands import PATHS, Centre
from kilovar.forecasting.model.history import Conditions, LeadBlock
from kilovar.learners.online import from_recent
from kilovar.learners.presets import Preset, approximation
from kilovar.notes import Note, Severity
from kilovar.options.parsers import LONGEST_HORIZON
from kilovar.predictors.presets import RecentLoad, bounded, preset_predictors

#: Days of history at which a young series is refitted. From then on, at each multiple of a quarter.
_EARLY_REFITS, _QUARTER = (0, 14, 21, 28, 42, 56, 91, 126), 91
_LEAST_ROWS_A_PREDICTOR = 3
_SPREAD_DAYS = 28
#: The half-life of the recent profile.
_PROFILE_DAYS = 3

_TOO_YOUNG = Note("origin.too_young_to_fit", Severity.CAUTION, origins=None)
_APPROXIMATE = Note("origin.approximate", Severity.CAUTION, origins=None)


@dataclass(frozen=True)
class PresetModel:
    preset: Preset
    seed: int

    def __call__(self, block: LeadBlock) -> Centre:
        median, predictors, departures = learning_rows(block, self.preset)
        learned = _rows_learned(block.rows_known)
        needed = _needed_rows(block)
        notes: dict[int, Note] = {}
        for count in np.unique(learned[needed]):
            rows = np.flatnonzero(needed & (learned == count))
            expected, note = self._learn(
                predictors[:count], departures[:count], predictors[rows], block.steps
            )
            median[rows] += expected
            notes |= {int(row) - block.past_rows: note for row in rows[rows >= block.past_rows] if note}
        return Centre(median, block.window_error(block.errors(median), _SPREAD_DAYS), notes)

    def _learn(
        self, past: Floats, departures: Floats, asked: Floats, steps: int
    ) -> tuple[Floats, Note | None]:
        known = ~np.isnan(departures)
        if known.sum() < _LEAST_ROWS_A_PREDICTOR * past.shape[-1]:
            return np.zeros((len(asked), steps)), _TOO_YOUNG
        seen, estimator = departures[known], self.preset.make(self.seed)
        if self.preset.reads_windows:
            estimator.fit_runs(past, departures)
            expected = estimator.predict_runs(asked, first=estimator.window, double=True)
        else:
            estimator.fit(past[known], seen)
            expected = estimator.predict(asked.reshape(-1, asked.shape[-1])).reshape(asked.shape[:2])
        return bounded(expected, seen), _APPROXIMATE if approximation(estimator) else None


def learning_rows(block: LeadBlock, preset: Preset) -> tuple[Floats, Floats, Floats]:
    """The recent profile, the predictors, and for the past rows the load's departure from that profile.

    Each is rows by lead times. Models learn the departure, so that trees and kernels can follow growth.
    For the LSTM, the predictors and departures of each row start with a window of the steps before it.
    """
    profile = _profile(block, block.history.filled)
    departures = np.where(block.weights == 1, block.errors(profile), np.nan).astype(np.float32)
    predictors = _predictors(block, block)
    if preset.reads_windows:
        window = preset.make().window
        ahead = np.pad(predictors, ((0, 0), (0, 0), (0, 1)))  # the load is not known there
        predictors = np.concatenate([_windows(block, window), ahead], axis=1)
        departures = np.pad(departures, ((0, 0), (window, 0)), constant_values=np.nan)
    return profile, predictors, departures


def _windows(block: LeadBlock, window: int) -> Floats:
    """For the last steps before each origin: their predictors of a day ahead, and what the load then did."""
    slots, load = block.history.slots, block.history.filled
    day = LeadBlock(block.history, 0, slots)
    days = np.dstack([_predictors(day, block), (load - _profile(day, load)).astype(np.float32)])
    steps = np.maximum(block.origins[:, None] * slots + np.arange(-window, 0), 0)
    return days[steps // slots, steps % slots]


def _rows_learned(rows_known: Integers) -> Integers:
    """For each row, how many past rows its fit learns from."""
    early = np.array(_EARLY_REFITS)[np.searchsorted(_EARLY_REFITS, rows_known, side="right") - 1]
    return np.maximum(early, rows_known // _QUARTER * _QUARTER)


def _needed_rows(block: LeadBlock) -> Flags:
    """The queries, the rows whose errors make their bands and paths, and those that size these errors."""
    # Paths go back by the lag of the forecast's last block, which this one cannot see.
    reach = PATHS + _SPREAD_DAYS + 2 * block.lag + LONGEST_HORIZON.days + 2
    needed = np.arange(len(block.origins)) >= block.past_rows
    for origin in {query.origin for query in block.queries}:
        needed[max(origin - reach, 0) : origin] = True
    return needed


def _profile(block: LeadBlock, table: Floats) -> Floats:
    return block.recent(table, _PROFILE_DAYS)


def _lags(block: LeadBlock, table: Floats) -> list[Floats]:
    """The last day and the last days of the same kind, measured from the recent profile."""
    profile = _profile(block, table)
    return [block.latest(table) - profile, block.recent_alike(table, "kind", 4) - profile]


def _predictors(block: LeadBlock, like: LeadBlock) -> Floats:
    """Rows by lead times by predictors. A later block has one fewer, so `like` says which are wanted."""
    history, load = block.history, block.history.filled
    surprises, temperature = from_recent(load, _PROFILE_DAYS), history.inputs.get("temperature")
    recent = RecentLoad(
        lags=[
            *_lags(block, load),
            *(lag - _profile(block, load) for lag in (block.last_week(load), block.recent(load, 16))),
            *block.last_hours(surprises)[: len(like.last_hours(surprises)) : 2],
        ],
        hours_ahead=block.hours_ahead,
        share_off=_profile(block, history.days.off.astype(float)),
        temperature=None if temperature is None else temperature[-load.size :].reshape(load.shape),
        profile_of=partial(_profile, block),
        lags_of=partial(_lags, block),
    )
    return preset_predictors(Conditions(block), block.slot_of_day, history.slots, len(block.origins), recent)
