"""Learns a series' transfers, growth and response from its past."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers, runs
from kilovar.forecasting.model.history import Scale
from kilovar.learners.presets import Preset
from kilovar.planning.model.daily import trust
from kilovar.planning.model.growth import ENERGY, PEAKINESS, STEADY, Growth, Rule
from kilovar.planning.model.past import Past
from kilovar.planning.model.regression import PresetResponse
from kilovar.planning.model.response import Learner, Regression, Response
from kilovar.planning.model.sizing import Size, energy_evidence, peak_evidence
from kilovar.planning.model.transfers import Exchanges, Transfer, find_levels
from kilovar.planning.model.vanilla import VanillaResponse

#: Back-feeding is this many times a usual day's largest error or jump, and this share of the load's size.
_FAR_ABOVE, _LEAST_BACK_FEED = 7, 0.2


@dataclass(frozen=True)
class Fit:
    past: Past
    transfers: list[Transfer]
    #: The past days that were too near a step to learn from, or back-fed.
    left_out: Flags
    back_fed: Integers
    #: The past load with its transfers taken out.
    load: Floats
    energy: Growth
    #: How far peaks outgrow energy.
    peakiness: Growth
    size: Size
    scale: Scale
    response: Response
    #: The lowest and highest load of each slot, at today's size and on the scale.
    records: Floats

    def expected(self, days: Integers) -> Floats:
        """Days by slots: the load of future days, in the weather that they then had."""
        times = self.past.times(days)
        gain, shift = self.size.stretch(self.energy.ahead(times), self.peakiness.ahead(times))
        steady = self.scale.undo(self.response.calendar(days) + self.response.weather(days))
        return gain[:, None] * steady + shift[:, None]


def fit_past(
    past: Past, rule: Rule, model: str | Preset = "default", seed: int = 0, exchanges: Exchanges | None = None
) -> Fit:
    fit = _fit_default(past, rule, exchanges or {})
    if model == "vanilla":
        scale = Scale(fit.size.magnitude, rooted=False)
        response = VanillaResponse(past, scale.apply(fit.load), keeps_line=not rule.is_told)
        energy = fit.energy if rule.is_told else fit.energy.under(STEADY)
        fit = replace(fit, energy=energy, peakiness=fit.peakiness.under(STEADY))
        return replace(fit, scale=scale, response=response, records=_records(scale.apply(fit.load)))
    if isinstance(model, Preset) and past.weather:
        assert isinstance(fit.response, Regression)
        return replace(fit, response=PresetResponse.of(fit.response, model, seed))
    return fit


def _fit_default(past: Past, rule: Rule, exchanges: Exchanges) -> Fit:
    levels, times = find_levels(past, exchanges), past.times(past.days)
    past = replace(past, seasons=levels.seasons)
    energy = Growth(energy_evidence(past, levels.daily), ENERGY, rule, past.now)
    grown = energy.history.level(times)
    size = Size.of(levels.load / np.exp(grown)[:, None])
    lead = _lead_over_flat(size, levels.transfers, grown) if energy.history.likeliest.spells else 0.0
    scale = Scale(size.magnitude, rooted=bool(np.nanmin(levels.load) >= 0))

    # A first fit, with peaks that grow as energy does, shows how far they have not.
    learner, steady = Learner(past), size.today(levels.load, grown, lead)
    first = learner.fit(scale.apply(steady))
    odd = _back_fed(past, first.errors)
    load, steady = (np.where(odd[:, None], np.nan, one) for one in (levels.load, steady))
    evidence = peak_evidence(past, size, steady, scale.undo(first.target - first.errors))
    peakiness = Growth(evidence, PEAKINESS, STEADY if rule.is_told else rule, past.now)

    target = scale.apply(size.today(load, grown, lead + peakiness.history.level(times)))
    response = learner.fit(target, trust(first.errors))
    return Fit(
        past,
        levels.transfers,
        levels.left_out | odd,
        past.days[odd],
        load,
        energy,
        peakiness,
        size,
        scale,
        response,
        _records(target),
    )


def _lead_over_flat(size: Size, transfers: list[Transfer], grown: Floats) -> Floats:
    """The peakiness of a past in which the flat load that was added took no part in the growth."""
    flat = 0.0
    for one in transfers:
        flat = one.gain * flat + one.shift
    share = np.clip(flat / size.magnitude, 0, 0.9)
    gain = np.maximum((1 - share / np.exp(grown)) / (1 - share), 0.25)
    return np.log1p((gain - 1) * size.swing_share)


def _back_fed(past: Past, errors: Floats) -> Flags:
    """The rare days on which load was switched in for some hours. More would be the load's own way."""
    errors = np.nan_to_num(errors)
    jumps = np.diff(errors.ravel(), prepend=0).reshape(errors.shape)
    # Without weather the errors hold heat and cold, but those never come and go between two readings.
    rises, falls = (
        pd.Series(one.max(axis=1)).rolling(3, center=True, min_periods=1).max().to_numpy()
        for one in (jumps, -jumps)
    )
    highest = errors.max(axis=1)
    odd = _stands_out(highest) if past.weather else np.zeros(len(errors), dtype=bool)
    if past.slots >= 24:
        odd |= _stands_out(np.minimum(rises, falls)) & (highest > _LEAST_BACK_FEED)
    if past.weather and (temperature := past.weather.daily().windows(past.days).get("temperature")):
        # A fit falls short on the hottest and coldest days, whose peaks are real.
        means = temperature.now[:, 0]
        odd &= (means >= np.quantile(means, 0.015)) & (means <= np.quantile(means, 0.985))
    is_rare = len(runs(odd)[0]) <= np.ceil(past.years) and odd.sum() <= 3 * np.ceil(past.years)
    return odd if is_rare else np.zeros_like(odd)


def _stands_out(daily: Floats) -> Flags:
    usual = np.median(daily[daily > 0]) if (daily > 0).any() else 0
    return daily > max(_FAR_ABOVE * usual, _LEAST_BACK_FEED)


def _records(target: Floats) -> Floats:
    return np.nan_to_num([np.fmin.reduce(target), np.fmax.reduce(target)]).astype(np.float32)
