"""Equally likely futures of one series: replayed weather, replayed errors, and uncertain growth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Floats, Integers
from kilovar.planning.model.fitting import Fit
from kilovar.planning.model.layers import error_layer, weather_layer
from kilovar.planning.model.past import YEAR
from kilovar.planning.model.replay import Archive, even_normals

#: How much monthly peaks vary, beside single days. Without weather, growth's doubt already holds some of it.
_MONTHS_TO_DAYS, _WITHOUT_WEATHER = 0.8, 0.35


@dataclass(frozen=True)
class Addition:
    """A new load, in the series' unit."""

    day: int
    at_peak: float
    #: Its mean over its peak. Below one, it rises and falls with the series.
    load_factor: float


class Futures:
    """From today up to the day `end`. They are made a few weeks at a time, as they are asked for."""

    def __init__(
        self,
        fit: Fit,
        end: int,
        seed: int,
        *,
        actual_weather: bool = False,
        additions: Sequence[Addition] = (),
    ) -> None:
        self.fit, self._additions, past = fit, additions, fit.past
        days = np.arange(past.today, end)
        self._centre = fit.response.calendar(days).astype(np.float32)
        self._off = past.kinds(days).off[:, 0].astype(int)
        self._layers = [error_layer(fit, days, seed, actual_weather=actual_weather)]
        if actual_weather:
            self._centre += fit.response.weather(days)
        elif past.weather:
            self._layers.append(weather_layer(fit, days, seed))
        #: The years of weather or load that the scenarios come from.
        self.replayed = self._layers[-1].archive
        share = 0 if actual_weather else _MONTHS_TO_DAYS if past.weather else _WITHOUT_WEATHER
        self._unseen = share * _unseen_weather(self.replayed, days, seed)

        times = past.times(days)
        self._months = np.floor(12 * times).astype(int)
        middles = (np.arange(self._months[-1] + 1) + 0.5) / 12
        self._growth = [
            (one.ahead(times), one.doubts(middles, [seed, number]))
            for number, one in enumerate((fit.energy, fit.peakiness))
        ]

    def usual(self, days: Integers) -> Floats:
        """Scenarios by days by slots: load of today's size, whatever today's weather."""
        ahead = days - self.fit.past.today
        return self.fit.scale.undo(
            sum(one.table(ahead, self._off[ahead]) for one in self._layers) + self._centre[ahead]
        )

    def table(self, days: Integers) -> Floats:
        """Scenarios by days by slots, in the load's unit."""
        fit, ahead = self.fit, days - self.fit.past.today
        scaled = self._centre[ahead] + self._unseen[:, ahead, None]
        for layer in self._layers:
            scaled += layer.from_today(ahead, self._off[ahead])
        load = fit.scale.undo(scaled)
        gain, shift = fit.size.stretch(
            *(centre[ahead] + doubts[:, self._months[ahead]] for centre, doubts in self._growth)
        )
        for one in self._additions:
            size = one.at_peak * (days >= one.day)
            swing = size * (1 - one.load_factor) / max(fit.size.swing, 0.05 * fit.size.magnitude)
            gain, shift = gain + swing, shift + size * one.load_factor - swing * fit.size.mean
        load *= gain[..., None].astype(np.float32)
        load += shift[..., None].astype(np.float32)
        stays_positive = fit.scale.rooted and all(one.at_peak >= 0 for one in self._additions)
        return np.maximum(load, 0, out=load) if stays_positive else load


def _unseen_weather(archive: Archive, days: Integers, seed: int) -> Floats:
    """Scenarios by days. A few years show neither a season's usual weather, nor how far others lie from it.

    The error lasts a season, and cancels over a year.
    """
    squares = np.square(archive.anomalies.mean(axis=1))
    spread = np.sqrt(np.maximum(archive.usual(squares, days, 2), squares.mean() / 4))
    angles = 2 * np.pi * days / YEAR
    waves = even_normals(np.eye(2), [seed, 2]) @ np.array([np.cos(angles), np.sin(angles)])
    return ((2 / archive.years) ** 0.7 * spread * waves).astype(np.float32)
