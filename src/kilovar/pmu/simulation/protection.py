"""Distance relays: which of them trip for a fault, and when."""

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.simulation.network import BREAKERS, LINE_OHMS, LINE_ZERO_OHMS, Fault, Network

#: Each zone's reach as a share of the line's reactance, and its delay in seconds.
ZONE_REACH = np.array([0.8, 1.5, 2.5])
ZONE_DELAY = np.array([0.0, 20 / 60, 1.0])
#: A generator that still feeds the fault then trips itself.
GENERATOR_DELAY = 1.5

#: Below the impedance of the heaviest load.
_RESISTIVE_REACH = 70.0
_FORWARD_DEGREES = (-15, 115)
_RESIDUAL_FACTOR = (LINE_ZERO_OHMS - LINE_OHMS) / (3 * LINE_OHMS)
_PICKUP_AMPERES = 100.0


def trip_times(
    network: Network,
    fault: Fault,
    load: Phasors,
    disabled: tuple[int, ...],
    deciding: Floats,
    opening: Floats,
) -> tuple[Floats, float]:
    """Seconds from the fault's start to each breaker's trip (or infinity), and to the end of its current.

    `deciding` is the time that each relay needs to pick up, and `opening` the time that its breaker needs.
    Each opening changes what the other relays see, so the network is solved again.
    """
    trips = np.full(BREAKERS, np.inf)
    seen_since = np.full((4, len(ZONE_REACH)), np.inf)
    now = 0.0
    while True:
        closed = trips + opening > now
        # The breakers between the fault and each generator.
        paths = [[4, *range(2 * fault.line + 1)], [5, *range(2 * fault.line + 1, 4)]]
        feeding = np.array([closed[path].all() for path in paths])
        if not feeding.any():
            return trips, now
        found = network.solve(load[None], closed[None], np.array([True]))
        seen = _in_zones(found.voltage[0], found.current[0], fault.phases)
        seen[list(disabled)] = False
        seen_since = np.where(seen, np.minimum(seen_since, now), np.inf)
        timers = np.append((seen_since + ZONE_DELAY).min(axis=1), np.where(feeding, GENERATOR_DELAY, np.inf))
        due = np.minimum(trips, timers + deciding)
        now = (due + opening)[closed].min()
        trips = np.where(due <= now, due, trips)


def _in_zones(voltage: Phasors, current: Phasors, phases: str) -> Flags:
    """By relay and zone, for quadrilateral zones. The relays are taken to choose the right loop."""
    first, *others = ("ABC".index(phase) for phase in phases.removesuffix("G"))
    volts = voltage[:, first] - (voltage[:, others[0]] if others else 0)
    amperes = current[:, first] - (
        current[:, others[0]] if others else -_RESIDUAL_FACTOR * current.sum(axis=1)
    )
    flowing = np.abs(amperes) > _PICKUP_AMPERES
    ohms = volts / np.where(flowing, amperes, 1)
    degrees = np.angle(ohms, deg=True)
    forward = (degrees > _FORWARD_DEGREES[0]) & (degrees < _FORWARD_DEGREES[1])
    near = flowing & forward & (ohms.real < _RESISTIVE_REACH)
    return near[:, None] & (ohms.imag[:, None] < ZONE_REACH * LINE_OHMS.imag)
