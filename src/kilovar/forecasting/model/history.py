"""The past as a model sees it: rows of 24 hours that each end at the same time of day as the readings do.

Origin `d` lies at the start of row `d`, and knows the rows before it. So a forecast from any time of day has
a past full of forecasts just like it to learn from.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.forecasting.model.conditions import WINDOW_DAYS
from kilovar.forecasting.model.timeline import Timeline, hold_over_short_gaps, repeat_last_day
from kilovar.learners.smoothing import fading_mean
from kilovar.load.predictors import Days

#: Weather adds to load, while growth multiplies it. This root lies between load itself and its logarithm.
_ROOT = 0.4


@dataclass(frozen=True)
class Scale:
    """Brings load to a scale on which 0.01 is about one percent."""

    size: float
    #: Only for load that has never been negative.
    rooted: bool

    def apply(self, load: Floats) -> Floats:
        relative = load / self.size
        return (np.maximum(relative, 0) ** _ROOT - 1) / _ROOT if self.rooted else relative

    def undo(self, scaled: Floats) -> Floats:
        return self.size * (np.maximum(1 + _ROOT * scaled, 0) ** (1 / _ROOT) if self.rooted else scaled)


@dataclass(frozen=True)
class View:
    """Every choice that shapes a history. Origins with the same view share all their learning."""

    #: The position of the first row.
    start: int
    scale: Scale
    #: The weather and known columns in use, each with the size by which it is divided.
    inputs: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class History:
    timeline: Timeline
    view: View
    #: The number of origins. The last one's own row is not known.
    origins: int

    @property
    def slots(self) -> int:
        return self.timeline.slots

    def in_slots(self, hours: float) -> float:
        return hours * self.slots / 24

    def group(self, hours: float) -> int:
        return slots_in_group(self.slots, hours)

    @cached_property
    def load(self) -> Floats:
        """Rows by slots, scaled, with NaN where there is no usable reading."""
        start = self.view.start
        rows = (
            self.timeline.load(start)
            .between(start, start + self.origins * self.slots)
            .reshape(-1, self.slots)
        )
        rows[-1] = np.nan
        return self.view.scale.apply(rows)

    @cached_property
    def filled(self) -> Floats:
        """With each gap filled by the recent profile, moved to meet the readings around it in its row."""
        profile = np.vstack([np.full(self.slots, np.nan), fading_mean(self.load, 4)[:-1]])
        filled = self.load.copy()
        for row in np.flatnonzero(np.isnan(filled).any(axis=1)):
            expected = profile[row] + _bridged(filled[row] - profile[row])
            filled[row] = _bridged(np.where(np.isnan(filled[row]), expected, filled[row]))
        return filled

    @cached_property
    def usable_lags(self) -> Floats:
        """The weight of each origin: little if the day before it is mostly a gap, and none for the first."""
        return np.concatenate([[0], np.where(np.isnan(self.load[:-1]).mean(axis=1) > 0.5, 0.05, 1)])

    @cached_property
    def days(self) -> Days:
        """Rows by slots."""
        return self.days_at(self.view.start + self.slots * np.arange(self.origins), self.slots)

    def days_at(self, firsts: Integers, steps: int) -> Days:
        """For runs of steps, with just one column if no run crosses midnight."""
        within_day = (firsts % self.slots + steps <= self.slots).all()
        return self.timeline.days(firsts[:, None] + np.arange(1 if within_day else steps))

    @cached_property
    def inputs(self) -> dict[str, Floats]:
        """Each input, without gaps, from `WINDOW_DAYS` before the first row to the end of the last."""
        return {name: repeat_last_day(values, self.slots) for name, values in self._held_inputs.items()}

    @cached_property
    def lacks_temperature(self) -> Flags:
        """Rows by slots."""
        temperature = self._held_inputs.get("temperature", np.zeros(self.load.size))
        return np.isnan(temperature[-self.load.size :]).reshape(self.load.shape)

    @cached_property
    def _held_inputs(self) -> dict[str, Floats]:
        first, end = self.view.start - WINDOW_DAYS * self.slots, self.view.start + self.load.size
        return {
            name: hold_over_short_gaps(self.timeline.ahead[name].between(first, end), self.slots)
            for name, _ in self.view.inputs
        }


def slots_in_group(slots: int, hours: float) -> int:
    """The most slots that fit in this time, of the numbers that divide both a day and the hourly group."""
    whole = slots if hours >= 1 else slots_in_group(slots, 1)
    return max(size for size in range(1, max(int(hours * slots / 24), 1) + 1) if whole % size == 0)


def _bridged(values: Floats) -> Floats:
    """With straight lines over the gaps, or zeros if there is nothing else."""
    present = np.flatnonzero(~np.isnan(values))
    return (
        np.interp(np.arange(len(values)), present, values[present]) if len(present) else np.zeros_like(values)
    )
