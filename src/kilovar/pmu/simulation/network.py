"""The 230 kV system as power-grid-model solves it, with its distance relays and its four PMUs.

    G1 -- BR1 ---- line 1 ---- BR2 -- load -- BR3 ---- line 2 ---- BR4 -- G2

The library's short-circuit calculation ignores load. So a fault is a load of constant impedance in its
asymmetric power flow, which the linear method solves exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from power_grid_model import PowerGridModel, initialize_array

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.sequences import sequences

HERTZ = 60.0
LINE_VOLTS = 230e3
#: Of each whole line, in the positive and the zero sequence. Sized after the real set's angles and currents.
LINE_OHMS, LINE_ZERO_OHMS = 3.5 + 36j, 20 + 108j
LINE_FARADS, LINE_ZERO_FARADS = 0.7e-6, 0.45e-6
SOURCE_R_OVER_X = 0.1
#: The four line breakers, then those of the two generators.
BREAKERS = 6

# The library's loads are all grounded. A fault clear of ground is such a load behind a branch that blocks
# the zero sequence.
_BLOCKER_OHMS, _BLOCKER_ZERO_OHMS = 0.1, 1e7
_CONSTANT_IMPEDANCE = 1
# Nodes 0 to 3 are the line sides of the breakers, where the relays measure.
_BUSES, _ON_LINE, _UNGROUNDED = (4, 5, 6), (7, 8), 9
_FIRST_IDS = {"node": 0, "line": 10, "link": 20, "source": 30, "asym_load": 40}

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


@dataclass(frozen=True, kw_only=True)
class Generators:
    """Each field holds G1's value and G2's."""

    per_unit: Floats
    radians: Floats
    short_circuit_va: Floats


@dataclass(frozen=True, kw_only=True)
class LineFault:
    line: int
    #: From 0 at the line's first relay to 1 at its second.
    place: float
    #: Such as `AG`, `BC`, `BCG` or `ABC`.
    phases: str
    #: From each faulted phase to the point where they meet.
    ohms: float


@dataclass(frozen=True, kw_only=True)
class RelayPhasors:
    #: By case, relay and phase. Currents flow into the line.
    voltage: Phasors
    current: Phasors


class PowerSystem:
    def __init__(self, sources: Generators, fault: LineFault | None) -> None:
        places = [fault.place if fault and fault.line == line else 0.5 for line in (0, 1)]
        fault_node = _ON_LINE[fault.line if fault else 0]
        self._fault_watts = np.zeros(3)
        load_node = fault_node
        if fault:
            ohms = fault.ohms
            if "G" not in fault.phases:
                ohms, load_node = ohms - _BLOCKER_OHMS, _UNGROUNDED
            self._fault_watts[[phase in fault.phases for phase in "ABC"]] = LINE_VOLTS**2 / 3 / ohms
        parts = {
            "node": _parts("input", "node", 10, u_rated=LINE_VOLTS),
            "line": _lines([places[0], 1 - places[0], places[1], 1 - places[1]], fault_node),
            "link": _parts(
                "input",
                "link",
                4,
                from_node=np.take(_BUSES, [0, 1, 1, 2]),
                to_node=range(4),
                from_status=1,
                to_status=1,
            ),
            "source": _parts(
                "input",
                "source",
                2,
                node=_BUSES[::2],
                status=1,
                u_ref=sources.per_unit,
                u_ref_angle=sources.radians,
                sk=sources.short_circuit_va,
                rx_ratio=SOURCE_R_OVER_X,
                z01_ratio=1.0,
            ),
            "asym_load": _parts(
                "input",
                "asym_load",
                2,
                node=[_BUSES[1], load_node],
                status=1,
                type=_CONSTANT_IMPEDANCE,
                p_specified=0.0,
                q_specified=0.0,
            ),
        }
        self._model = PowerGridModel(parts, system_frequency=HERTZ)

    def solve(self, load: Phasors, closed: Flags, faulted: Flags) -> RelayPhasors:
        """One batch. By case: each phase's load in VA at 230 kV, each breaker, and the fault's state."""
        cases = len(load)
        power = np.stack([load, faulted[:, None] * self._fault_watts], axis=1)
        changes = {
            "link": _parts("update", "link", (cases, 4), from_status=closed[:, :4], to_status=closed[:, :4]),
            "source": _parts("update", "source", (cases, 2), status=closed[:, 4:]),
            "asym_load": _parts(
                "update", "asym_load", (cases, 2), p_specified=power.real, q_specified=power.imag
            ),
        }
        found = self._model.calculate_power_flow(
            symmetric=False,
            calculation_method="linear",
            update_data=changes,
            output_component_types={"node": ["u", "u_angle"], "line": ["p_from", "q_from"]},
        )
        nodes, lines = found["node"], found["line"]
        voltage = (nodes["u"] * np.exp(1j * nodes["u_angle"]))[:, :4]
        flow = (lines["p_from"] + 1j * lines["q_from"])[:, :4]
        current = np.divide(flow, voltage, out=np.zeros_like(flow), where=voltage != 0).conj()
        return RelayPhasors(voltage=voltage, current=current)


def trip_times(
    network: PowerSystem,
    fault: LineFault,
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


def measure(
    true: RelayPhasors, drift: Floats, rate: int, noise: float, random: np.random.Generator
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


def _lines(lengths: Sequence[float], fault_node: int) -> Any:
    """A section from each relay to a point on its line, and then the blocker."""
    share = np.array(lengths)
    return _parts(
        "input",
        "line",
        5,
        from_node=[*range(4), fault_node],
        to_node=[*np.repeat(_ON_LINE, 2), _UNGROUNDED],
        from_status=1,
        to_status=1,
        r1=[*share * LINE_OHMS.real, _BLOCKER_OHMS],
        x1=[*share * LINE_OHMS.imag, 0],
        r0=[*share * LINE_ZERO_OHMS.real, _BLOCKER_ZERO_OHMS],
        x0=[*share * LINE_ZERO_OHMS.imag, 0],
        c1=[*share * LINE_FARADS, 0],
        c0=[*share * LINE_ZERO_FARADS, 0],
        tan1=0.0,
        tan0=0.0,
    )


def _parts(purpose: str, component: str, shape: int | tuple[int, int], **fields: Any) -> Any:
    parts = initialize_array(purpose, component, shape)
    parts["id"] = _FIRST_IDS[component] + np.arange(parts.shape[-1])
    for name, values in fields.items():
        parts[name] = values
    return parts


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


def _frequency(voltage: Phasors, drift: Floats, rate: int) -> tuple[Floats, Floats]:
    """A jump of the angle shows as a brief change of frequency, as in a real PMU. A dead line reads 60 Hz."""
    frames = max(1, round(_FREQUENCY_WINDOW * rate))
    seconds = frames / rate
    earlier = np.maximum(np.arange(len(voltage)) - frames, 0)
    live, tracked = abs(voltage) >= _LEAST_VOLTS, abs(voltage) >= _TRACKED_VOLTS
    jump = np.where(tracked & tracked[earlier], np.angle(voltage * voltage[earlier].conj()), 0)
    hertz = HERTZ + np.where(live, drift + jump / (2 * np.pi * seconds), 0)
    return hertz, (hertz - hertz[earlier]) / seconds
