"""The forecasts that the default model blends. Each is a table of a block's rows by lead times.

Their priors were tuned once, on load series of many kinds, and are the same for every series.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kilovar.arrays import Floats, Term
from kilovar.forecasting.model.block import Block, Conditions
from kilovar.forecasting.model.conditions import ONE
from kilovar.forecasting.model.history import History
from kilovar.learners.kalman import fit_kalman
from kilovar.learners.linear import Coefficients, Design
from kilovar.learners.ridge import fit_ridge
from kilovar.learners.smoothing import blur, fading_mean, from_recent


@dataclass(frozen=True)
class Structure:
    """Load as weather and calendar explain it, with a drifting level and no lags.

    Having no lags, one filter serves every day of the horizon.
    """

    history: History
    _fits: dict[tuple[int, int], Coefficients] = field(default_factory=dict)

    def forecast(self, conditions: Conditions) -> Floats:
        block = conditions.block
        design, skipped = self._design(conditions), block.lag - 1
        first, end = (lead - skipped * self.history.slots for lead in (block.first, block.end))
        if (first, end) not in self._fits:
            nearest = Block(self.history, first, end) if skipped else block
            target = nearest.target - self._first_day(block)
            learned = self._design(Conditions(nearest)) if skipped else design
            self._fits[first, end] = fit_kalman(learned, target, np.ones_like(target))
        change = self._fits[first, end].predict(design, block.origins, skipped)
        return self._first_day(block) + change

    def _first_day(self, block: Block) -> Floats:
        return self.history.filled[0, np.arange(block.first, block.end) % self.history.slots]

    def _design(self, conditions: Conditions) -> Design:
        days = conditions.block.days
        terms = [
            Term([ONE], 1e4),
            *(Term([ONE], 0.7, half_life) for half_life in (1.5, 40, 1000)),
            *conditions.calendar_terms,
            Term(days.waves(4), 0.3),
            Term([days.clock_shift], 1),
            Term([days.off - 0.3, (days.kind == 2) - 0.15], 0.17, half_life=60),
            *conditions.weather_terms(9),
            Term([*conditions.degrees[:2], *conditions.others], 1, half_life=60),
        ]
        return conditions.block.design(terms, hours=0.5)


@dataclass(frozen=True)
class Experts:
    history: History

    def forecasts(self, conditions: Conditions) -> dict[str, Floats]:
        structural = self.structural(conditions)
        learned = {"structural": structural}
        # Lags of more than two days tell nothing that the structural expert does not know.
        if conditions.block.is_near:
            learned["lagged"] = self.lagged(conditions)
        weights = _robust_weights(conditions.block, structural, 0.9)
        departures = {
            f"departure_{half_life}": self.departure(conditions, half_life, list(learned.values()), weights)
            for half_life in (1.5, 16)
        }
        return learned | departures | self.simple(conditions.block)

    def simple(self, block: Block) -> dict[str, Floats]:
        """For erratic feeders, very short histories and the next hour."""
        days = [block.latest(self.history.filled, back) for back in range(1, 8)]
        medians = {f"median_{count}": np.sort(days[:count], axis=0)[count // 2] for count in (3, 7)}
        profile = fading_mean(blur(self.history.filled, self.history.in_slots(0.5)), 5)
        last_departure = block.last_hours(self.history.filled - np.vstack([profile[:1], profile[:-1]]))[0]
        persistence = block.latest(profile) + last_departure * np.exp(-block.hours_ahead / 4)
        return {"persistence": persistence, "yesterday": days[0], **medians}

    def structural(self, conditions: Conditions) -> Floats:
        """The structure, corrected by its latest errors at this and other times of day."""
        block, load, errors = conditions.block, self.history.filled, self._structure_errors
        expected = self._structure.forecast(conditions)
        smooth = blur(errors, self.history.in_slots(1.5))
        predictors = [
            *(block.latest(errors), block.recent(errors, 3), block.recent(errors, 14)),
            *(block.latest(smooth), block.latest(smooth, 2), block.recent(smooth, 3)),
            *(block.recent_alike(errors, label, 4) for label in ("kind", "weekday")),
            *block.last_hours(errors),
            block.recent(errors.mean(axis=1, keepdims=True), 3),
            *(expected - block.latest(load), expected - block.recent(load, 7)),
        ]
        terms = [Term([ONE], 0.03), Term(predictors, 0.07, standardised=True)]
        return _corrected(block, expected, terms, _robust_weights(block, expected, 1.3), 365, pooling=1)

    def lagged(self, conditions: Conditions) -> Floats:
        """The change from recent days, by weather and calendar then and now, and by the latest readings."""
        block, load, past_days = conditions.block, self.history.filled, self.history.days
        smooth, profile = blur(load, self.history.in_slots(1)), block.recent(load, 7)
        lags = [block.latest(load), block.latest(smooth), block.latest(smooth, 2), block.last_week(load)]
        lags += [block.recent(load, 14), block.recent(load, 60), *self._alike(block)]
        departures = from_recent(load, 7)
        spread_over_day = blur(departures, self.history.in_slots(1))[:, self._times_of_day]
        past_weather = [*self._past.degrees[:4], *self._past.others]
        terms = [
            Term([ONE], 10),
            Term([ONE], 0.3, half_life=20),
            *conditions.calendar_terms,
            Term([block.days.off - 0.3], 0.2, half_life=60),
            *conditions.weather_terms(3),
            Term([lag - profile for lag in lags], 33),
            Term(block.last_hours(departures), 300),
            Term([block.latest(time[:, None]) for time in spread_over_day.T], 10),
            Term([block.latest(past_days.off), block.latest(past_days.holiday)], 3),
            Term([block.last_week(past_days.holiday), block.recent(past_days.holiday, 7)], 3),
            Term([one for past in past_weather for one in (block.latest(past), block.recent(past, 7))], 3),
            Term([block.latest(past[:, -1:]) for past in self._past.degrees[:4]], 3),
        ]
        # A regression for each hour of a whole day. A shorter block can afford finer ones, and needs them.
        design = block.design(terms, hours=block.steps / self.history.slots)
        return profile + fit_kalman(design, block.errors(profile), block.weights).predict(
            design, block.rows_known
        )

    def departure(
        self, conditions: Conditions, half_life: float, others: list[Floats], weights: Floats
    ) -> Floats:
        """The departure from the recent profile, by the departures of weather, calendar and other experts.

        It has few predictors and shares them among neighbouring hours, so it learns from a few weeks.
        """
        block, load, past = conditions.block, self.history.filled, self._past
        profile = block.recent(load, half_life)

        def departures(now: list[Floats], before: list[Floats]) -> list[Floats]:
            return [one - block.recent(old, half_life) for one, old in zip(now, before, strict=True)]

        weather = departures(
            conditions.brief_degrees + conditions.other_weather, past.brief_degrees + past.other_weather
        )
        weather += [block.latest(from_recent(one[:, -1:], half_life)) for one in past.degrees[:2]]
        change, smooth_profile = others[0] - profile, block.blur(profile, 1)
        loads = [
            *block.last_hours(from_recent(load, half_life)),
            block.blur(block.latest(load), 1) - smooth_profile,
            *(one - profile for one in (smooth_profile, block.recent(load, 14), *self._alike(block))),
            *(change, block.blur(change, 1), change.mean(axis=1, keepdims=True)),
            *(other - others[0] for other in others[1:]),
        ]
        terms = [
            Term([ONE], 0.03),
            Term(departures(_day_flags(conditions), _day_flags(past)), 0.11),
            Term(weather, 3),
            Term(departures(conditions.known_columns, past.known_columns), 30),
            Term(loads, 0.1, standardised=True),
        ]
        return _corrected(block, profile, terms, weights, 270, pooling=1.5)

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self.history)

    @cached_property
    def _past(self) -> Conditions:
        """The conditions of the history's own rows."""
        return Conditions(Block(self.history, 0, self.history.slots))

    @cached_property
    def _structure_errors(self) -> Floats:
        errors = self.history.load - self._structure.forecast(self._past)
        return np.where(self.history.lacks_temperature, 0, np.nan_to_num(errors))

    @property
    def _times_of_day(self) -> slice:
        return slice(self.history.slots // 12, None, max(self.history.slots // 6, 1))

    def _alike(self, block: Block) -> list[Floats]:
        return [block.recent_alike(self.history.filled, label, 3) for label in ("kind", "weekday")]


def _day_flags(conditions: Conditions) -> list[Floats]:
    days = conditions.block.days
    flags = (days.off, days.kind == 2, days.holiday, days.year_end, days.weekday == 0, days.weekday == 4)
    return [flag.astype(np.float64) for flag in flags]


def _robust_weights(block: Block, forecast: Floats, limit: float) -> Floats:
    """Huber's weights, which let a row count for less where this forecast missed it by much."""
    errors = block.errors(forecast)
    usual = limit * block.usual_error(errors, 30)[: block.past_rows]
    return block.weights * usual / np.fmax(np.abs(errors), usual)


def _corrected(
    block: Block, forecast: Floats, terms: list[Term], weights: Floats, half_life: float, pooling: float
) -> Floats:
    """The forecast, plus what a ridge regression for each hour expects its error to be."""
    design = block.design(terms, hours=1)
    groups_pooled = block.history.in_slots(pooling) / block.history.group(1)
    fit = fit_ridge(design, block.errors(forecast), weights, half_life=half_life, pooling=groups_pooled)
    return forecast + fit.predict(design, block.rows_known)
