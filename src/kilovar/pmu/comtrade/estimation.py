"""Phasors and frequency from sampled waveforms, four times a cycle."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline

from kilovar.arrays import Flags, Floats, runs
from kilovar.pmu.frames import Phasors

FRAMES_A_CYCLE = 4
#: The cycles that lie behind each frame.
WINDOW = 1.25
_CHANNELS_AT_ONCE = 12
#: The frames over which a frequency must hold to be trusted.
_STEADY_FRAMES = 20


@dataclass(frozen=True)
class Estimate:
    #: The end of each frame's window.
    seconds: Floats
    #: RMS, by frame and channel, against a cosine of the nominal frequency.
    phasors: Phasors


def stretches(seconds: Floats, hertz: float) -> list[slice]:
    """The parts of a record that are long enough, and sampled fast enough, to give phasors."""
    starts, ends = runs(np.diff(seconds) * hertz < 0.28)
    return [
        slice(start, end + 1)
        for start, end in zip(starts, ends, strict=True)
        if (seconds[end] - seconds[start]) * hertz > WINDOW * 1.2
    ]


def estimate(seconds: Floats, values: Floats, is_current: Flags, hertz: float, nominal: float) -> Estimate:
    """`hertz` sets the window's length, and should be near the true frequency."""
    parts = [_stretch(seconds[part], values[part], is_current, hertz) for part in stretches(seconds, nominal)]
    ends = np.concatenate([part.seconds for part in parts])
    turns = np.exp(2j * np.pi * (hertz - nominal) * ends)[:, None]
    return Estimate(ends, np.concatenate([part.phasors for part in parts]) * turns)


def _stretch(seconds: Floats, values: Floats, is_current: Flags, hertz: float) -> Estimate:
    """A full-cycle Fourier filter for voltages; for currents a cosine filter, against a decaying offset."""
    count = int((seconds[-1] - seconds[0]) * hertz * FRAMES_A_CYCLE)
    edges = seconds[0] + np.arange(count + 1) / (hertz * FRAMES_A_CYCLE)
    # A whole number of points a cycle keeps out the harmonics, whatever the sample rates were.
    points = int(np.clip(np.ceil(len(seconds) / count), 8, 128))
    grid = seconds[0] + (np.arange(count * points) + 0.5) / (hertz * FRAMES_A_CYCLE * points)
    kernel = np.exp(-2j * np.pi * hertz * grid).reshape(count, points) * 2**0.5 / (FRAMES_A_CYCLE * points)
    is_missing = np.isnan(values)
    quarters = np.empty((count, values.shape[1]), complex)
    for first in range(0, values.shape[1], _CHANNELS_AT_ONCE):
        some = slice(first, first + _CHANNELS_AT_ONCE)
        resampled = CubicSpline(seconds, np.where(is_missing[:, some], 0, values[:, some]))(grid)
        quarters[:, some] = (kernel[:, None] @ resampled.reshape(count, points, -1))[:, 0]
    # A spline loses a little of a wave that has few samples a cycle.
    share = np.interp(edges[1:], seconds[1:], np.diff(seconds))[:, None] * hertz
    quarters /= np.sinc(share) ** 4 * 3 / (2 + np.cos(2 * np.pi * share))
    for channel in np.flatnonzero(is_missing.any(axis=0)):
        # It also spreads a missing sample's error to the next few.
        near = np.convolve(is_missing[:, channel], np.ones(7))[3:-3] > 0
        quarters[(np.searchsorted(edges, seconds[near]) - 1).clip(0, count - 1), channel] = np.nan

    fourier = sliding_window_view(quarters, FRAMES_A_CYCLE, axis=0).sum(axis=-1)
    centres = np.exp(2j * np.pi * hertz * edges[2:-2])[:, None]
    cosines = (fourier * centres).real
    filtered = (cosines[1:] + 1j * cosines[:-1]) / centres[1:]
    return Estimate(edges[5:], np.where(is_current, filtered, fourier[1:]))


def _cycle_frequencies(estimate: Estimate, nominal: float) -> Floats:
    """From the turn of all the phasors over the last cycle."""
    lag = FRAMES_A_CYCLE
    turns = np.nansum(estimate.phasors[lag:] * estimate.phasors[:-lag].conj(), axis=1)
    spans = estimate.seconds[lag:] - estimate.seconds[:-lag]
    return np.where(
        (turns != 0) & (spans < 1.5 / nominal), nominal + np.angle(turns) / (2 * np.pi * spans), np.nan
    )


def usual_frequency(estimate: Estimate, nominal: float) -> float | None:
    """None where the channels hold noise, or too little of anything else."""
    sizes = np.nansum(np.abs(estimate.phasors), axis=1)[FRAMES_A_CYCLE:]
    hertz = _cycle_frequencies(estimate, nominal)
    hertz = hertz[np.isfinite(hertz) & (sizes > 0.05 * sizes.max(initial=0))]
    if len(hertz) < 2 * FRAMES_A_CYCLE:
        return None
    usual = float(np.median(hertz))
    return usual if abs(usual / nominal - 1) < 0.25 and np.mean(np.abs(hertz - usual) < 0.5) > 0.5 else None


def steady_frequency(estimate: Estimate, nominal: float) -> Floats:
    """By frame, from one circuit's voltages. NaN unless they are steady: a fault turns them too."""
    found = np.full(len(estimate.seconds), np.nan)
    span = _STEADY_FRAMES + FRAMES_A_CYCLE
    if len(found) >= span:
        hertz = sliding_window_view(_cycle_frequencies(estimate, nominal), _STEADY_FRAMES)
        sizes = np.nansum(np.abs(estimate.phasors), axis=1)
        windows = sliding_window_view(sizes, span)
        is_steady = (np.ptp(hertz, axis=1) < 0.2) & (np.ptp(windows, axis=1) < 0.03 * windows[:, -1])
        found[span - 1 :] = np.where(
            is_steady & (windows[:, -1] > sizes.max() / 2), hertz.mean(axis=1), np.nan
        )
    return found
