"""What the four PMUs report of the true phasors, in the columns of the Mississippi State set."""

import numpy as np

from kilovar.arrays import Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.sequences import sequences
from kilovar.pmu.simulation.network import HERTZ, LINE_VOLTS, Solution

#: The set gives impedance on the secondary side of its instrument transformers, by about this ratio.
PRIMARY_OHMS_PER_SECONDARY = 100 / 3

#: Standard deviations, as shares of the phasor: each channel's fixed error, and its scatter between frames.
_RATIO_ERROR, _VOLTAGE_SCATTER, _CURRENT_SCATTER = 0.001, 0.0002, 0.001
_HERTZ_SCATTER = 0.0005
#: As in the real set, a smaller phasor is reported as 0 at an angle of 0.
_LEAST_VOLTS, _LEAST_AMPERES = 500.0, 5.0
#: Frequency is the turn of the voltage over this many seconds, and its rate the change over as many.
_FREQUENCY_WINDOW = 0.1
#: The angle of a voltage that has collapsed below this is not followed.
_TRACKED_VOLTS = 0.7 * LINE_VOLTS / np.sqrt(3)


def measure(
    true: Solution, drift: Floats, rate: int, noise: float, random: np.random.Generator
) -> list[Floats]:
    """The 116 measured columns, in order. `drift` is the distance from 60 Hz, which turns every phasor."""
    turn = np.exp(2j * np.pi * (random.random() + np.cumsum(drift) / rate))[:, None, None]

    def reported(phasors: Phasors, scatter: float, least: float) -> tuple[Phasors, Phasors]:
        def errors(*shape: int) -> Phasors:
            return noise * np.add(random.normal(size=shape), 1j * random.normal(size=shape))

        phases = phasors * turn * (1 + _RATIO_ERROR * errors(4, 3) + scatter * errors(*phasors.shape))
        parts = sequences(phases)
        return np.where(abs(phases) < least, 0, phases), np.where(abs(parts) < least, 0, parts)

    volts, sequence_volts = reported(true.voltage, _VOLTAGE_SCATTER, _LEAST_VOLTS)
    amperes, sequence_amperes = reported(true.current, _CURRENT_SCATTER, _LEAST_AMPERES)
    scatter = noise * _HERTZ_SCATTER * random.normal(size=(len(drift), 4))
    hertz, rocof = _frequency(sequences(true.voltage)[..., 0], drift[:, None] + scatter, rate)
    flows = sequence_amperes[..., 0] != 0
    ohms = sequence_volts[..., 0] / np.where(flows, sequence_amperes[..., 0], 1) / PRIMARY_OHMS_PER_SECONDARY

    phasors = np.concatenate([volts, amperes, sequence_volts, sequence_amperes], axis=2)
    sizes, degrees = abs(phasors), np.angle(phasors, deg=True)
    fields = []
    for channel, decimals in enumerate([0, 0, 0, 2, 2, 2] * 2):
        fields += [degrees[..., channel].round(3), sizes[..., channel].round(decimals)]
    fields += [
        hertz.round(3),
        rocof.round(2),
        np.where(flows, abs(ohms), np.inf).round(4),
        np.where(flows, np.angle(ohms), 0).round(4),
        np.zeros(flows.shape, int),
    ]
    return [field[:, relay] + 0 for relay in range(4) for field in fields]  # adding 0 turns -0.0 into 0.0


def _frequency(voltage: Phasors, drift: Floats, rate: int) -> tuple[Floats, Floats]:
    """A jump of the angle shows as a brief change of frequency, as in a real PMU. A dead line reads 60 Hz."""
    frames = max(1, round(_FREQUENCY_WINDOW * rate))
    seconds = frames / rate
    earlier = np.maximum(np.arange(len(voltage)) - frames, 0)
    live, tracked = abs(voltage) >= _LEAST_VOLTS, abs(voltage) >= _TRACKED_VOLTS
    jump = np.where(tracked & tracked[earlier], np.angle(voltage * voltage[earlier].conj()), 0)
    hertz = HERTZ + np.where(live, drift + jump / (2 * np.pi * seconds), 0)
    return hertz, (hertz - hertz[earlier]) / seconds
