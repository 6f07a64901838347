"""Equally likely futures of one series: replayed weather, replayed errors, and uncertain growth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kilovar.arrays import Floats, Integers
from kilovar.planning.model.fitting import Fit
from kilovar.planning.model.layers import Layer, error_layer, weather_layer
from kilovar.planning.model.past import YEAR
from kilovar.planning.model.replay import SCENARIOS, Archive, even_normals
from kilovar.planning.model.transfers import Transfer

#: How much monthly peaks vary, beside single days. Without weather, growth's doubt already holds some of it.
_MONTHS_TO_DAYS, _WITHOUT_WEATHER = 0.75, 0.25
#: The most that an error adds beyond a record, in median errors: three standard deviations.
_BEYOND_RECORD = 4.5
_YEAR_DAYS, _WEATHER_MEMORY_DAYS = 365, 3
#: A mean needs fewer scenarios than a peak. This prime steps through nearly any count of years.
_MEAN_OF_EVERY = 11
#: A new load draws in full for this share of the time, so that it does at the peak of a mild year too.
_SHARE_AT_FULL = 0.01


@dataclass(frozen=True)
class Addition:
    """A new load, in the series' unit."""

    day: int
    at_peak: float
    #: Its mean over its peak. Below one, it rises and falls with the series, between zero and `at_peak`.
    load_factor: float


class Futures:
    """From today up to the day `end`, or for a year. They are made a few weeks at a time."""

    def __init__(
        self,
        fit: Fit,
        end: int,
        seed: int,
        *,
        actual_weather: bool = False,
        additions: Sequence[Addition] = (),
        own_seed: int | None = None,
    ) -> None:
        """With `own_seed`, half of the doubt about growth is the series' own, and half is shared."""
        self.fit, self._additions, past = fit, additions, fit.past
        days = np.arange(past.today, max(end, past.today + _YEAR_DAYS))
        self._off = past.kinds(days).off[:, 0].astype(int)
        self._errors = error_layer(fit, days, seed, actual_weather=actual_weather)
        self._weather = weather_layer(fit, days, seed) if past.weather and not actual_weather else None
        known = fit.response.calendar(days) + (fit.response.weather(days) if actual_weather else 0)
        self._known, self._is_weather_known = known.astype(np.float32), actual_weather
        #: The years of weather or load that the scenarios come from.
        self.replayed = (self._weather or self._errors).archive
        self._margin = _BEYOND_RECORD * float(np.median(np.abs(self._errors.archive.table)))
        share = 0 if actual_weather else _MONTHS_TO_DAYS if past.weather else _WITHOUT_WEATHER
        self._unseen = share * _unseen_weather(self.replayed, days, seed)
        self._returns = [
            (one, _returns(one, past.today, seed)) for one in fit.transfers[::-1] if one.goes_back
        ]

        times = past.times(days)
        self._months = np.floor(12 * times).astype(int)
        middles = (np.arange(self._months[-1] + 1) + 0.5) / 12
        # Months stray in ways that a few years of errors miss. Without weather, their strays are weather.
        self._doubts = [
            fit.energy.doubts(middles, [seed, 0], anomalies=past.weather is not None, own_seed=own_seed),
            fit.peakiness.doubts(middles, [seed, 1], anomalies=False, own_seed=own_seed),
        ]
        self._growth = [fit.energy.ahead(times), fit.peakiness.ahead(times)]
        if not actual_weather:
            self._growth[1] -= self._rise_from_doubt()

    @cached_property
    def _usual_days(self) -> tuple[Floats, Floats]:
        """Scenarios by the days of a year, at today's size: the mean load, and the scaled peak."""
        means, peaks = [], []
        for ahead in np.array_split(np.arange(_YEAR_DAYS), 12):
            scaled = self._scaled(ahead, from_today=False)
            means.append(self.fit.scale.undo(scaled[::_MEAN_OF_EVERY]).mean(axis=2))
            peaks.append(scaled.max(axis=2))
        return np.hstack(means), np.hstack(peaks)

    @property
    def usual_year(self) -> tuple[float, float]:
        """The mean and the peak of a year of today's size, in the median weather."""
        means, peaks = self._usual_days
        return float(np.median(means.mean(axis=1))), float(np.median(self.fit.scale.undo(peaks.max(axis=1))))

    @property
    def peak_growth(self) -> float:
        """Of a usual year's peak, over the coming year."""
        fit, year, peak = self.fit, np.ones(1), self.usual_year[1]
        gain, shift = fit.size.stretch(fit.energy.ahead(year), fit.peakiness.ahead(year))
        return float((gain * peak + shift - peak)[0]) / (max(peak - fit.size.mean, 0) + fit.size.magnitude)

    def _rise_from_doubt(self) -> float:
        """The highest of many uncertain months lies above the highest of the same months when certain.

        The past was as uncertain, so doubt should widen the range of a year's peak and not raise it.
        """
        fit, months = self.fit, self._months[:_YEAR_DAYS]
        peaks = fit.scale.undo(self._usual_days[1] + self._unseen[:, :_YEAR_DAYS])
        gain, shift = fit.size.stretch(*(doubts[:, months] for doubts in self._doubts))
        rise = np.median((gain * peaks + shift).max(axis=1)) - self.usual_year[1]
        return float(np.log1p(max(rise, 0) / (self.usual_year[1] - fit.size.mean + fit.size.magnitude)))

    def table(self, days: Integers) -> Floats:
        """Scenarios by days by slots, in the load's unit."""
        fit, ahead = self.fit, days - self.fit.past.today
        scaled = self._scaled(ahead, from_today=True)
        scaled += self._unseen[:, ahead, None]
        load = fit.scale.undo(scaled)
        added = [self._added(one, load, days) for one in self._additions if one.day <= days[-1]]
        for transfer, returns in self._returns:
            is_back = days >= returns[:, None]
            load[is_back] = transfer.undone(load[is_back])
        gain, shift = fit.size.stretch(
            *(
                centre[ahead] + doubts[:, self._months[ahead]]
                for centre, doubts in zip(self._growth, self._doubts, strict=True)
            )
        )
        load *= gain[..., None].astype(np.float32)
        load += shift[..., None].astype(np.float32)
        if fit.scale.rooted:
            np.maximum(load, 0, out=load)
        for one in added:
            load += one
        return load

    def _added(self, new: Addition, load: Floats, days: Integers) -> Floats:
        """What a new load draws beside this load of today's size."""
        size = (new.at_peak * (days >= new.day))[:, None]
        if new.load_factor == 1:
            return size
        idle, full = self._ranges[new.load_factor]
        return size * np.clip((self._busyness(load) - idle) / (full - idle), 0, 1)

    def _busyness(self, load: Floats) -> Floats:
        """The load as a share of its size. Among equal readings, those nearer noon count as higher."""
        hours = (np.arange(load.shape[-1]) + 0.3) / load.shape[-1]
        return load / self.fit.size.magnitude - 1e-3 * np.abs(hours - 0.5).astype(np.float32)

    @cached_property
    def _ranges(self) -> dict[float, tuple[float, float]]:
        """By load factor: the busyness at which a new load starts to draw, and at which it draws in full."""
        months = np.array_split(np.arange(_YEAR_DAYS), 12)
        year = np.hstack([self._scaled(ahead, from_today=False)[::_MEAN_OF_EVERY] for ahead in months])
        usual = np.quantile(self._busyness(self.fit.scale.undo(year)), np.linspace(0, 1, 4001)).astype(float)
        ranges = {}
        for factor in {one.load_factor for one in self._additions}:
            full = float(np.quantile(usual, 1 - min(factor / 2, _SHARE_AT_FULL)))
            widths = np.geomspace(1e-6, 1e3, 300)
            means = np.clip(1 + (usual - full) / widths[:, None], 0, 1).mean(axis=1)
            ranges[factor] = full - float(np.interp(factor, means, widths)), full
        return ranges

    def _scaled(self, ahead: Integers, *, from_today: bool) -> Floats:
        def drawn(layer: Layer) -> Floats:
            return (layer.from_today if from_today else layer.table)(ahead, self._off[ahead])

        expected, total = self._known[ahead], drawn(self._errors)
        if self._is_weather_known:
            # A few years give few errors for each hour, whose median is only noise.
            return total + (expected - np.median(self._errors.table(ahead, ahead)[::3], axis=0))
        if self._weather:
            expected = drawn(self._weather) + expected
        total += expected
        # Weather may break a record, but a large error may not: it was made where the fit fell short.
        lowest, highest = self.fit.records
        np.minimum(total, np.maximum(expected + self._margin, highest), out=total)
        return np.maximum(total, np.minimum(expected - self._margin, lowest), out=total)


def _returns(transfer: Transfer, today: int, seed: int) -> Floats:
    """The day on which each scenario undoes a transfer, if it does. Siblings draw alike for one day."""
    chances = (np.random.default_rng([seed, 5, abs(transfer.day)]).permutation(SCENARIOS) + 0.5) / SCENARIOS
    # Of those that go back, half do so within as long again as the step has lasted.
    shares = np.minimum(chances / transfer.goes_back, 1 - 1e-9)
    return np.where(
        chances < transfer.goes_back, today + (today - transfer.day) * shares / (1 - shares), np.inf
    )


def _unseen_weather(archive: Archive, days: Integers, seed: int) -> Floats:
    """Scenarios by days. A few years show neither a season's usual weather, nor how far others lie from it.

    The error lasts a season, and cancels over a year.
    """
    squares = np.square(archive.anomalies.mean(axis=1))
    spread = np.sqrt(np.maximum(archive.usual(squares, days, 2), squares.mean() / 4))
    # The first days follow from today's weather, and not from the usual.
    fading_in = -np.expm1((archive.today - days - 0.5) / _WEATHER_MEMORY_DAYS)
    angles = 2 * np.pi * days / YEAR
    waves = even_normals(np.eye(2), [seed, 2]) @ np.array([np.cos(angles), np.sin(angles)])
    return (np.sqrt(2 / archive.years) * spread * fading_in * waves).astype(np.float32)
