"""The 230 kV system, and its solution by power-grid-model.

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


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Each field holds G1's value and G2's."""

    per_unit: Floats
    radians: Floats
    short_circuit_va: Floats


@dataclass(frozen=True, kw_only=True)
class Fault:
    line: int
    #: From 0 at the line's first relay to 1 at its second.
    place: float
    #: Such as `AG`, `BC`, `BCG` or `ABC`.
    phases: str
    #: From each faulted phase to the point where they meet.
    ohms: float


@dataclass(frozen=True, kw_only=True)
class Solution:
    #: By case, relay and phase. Currents flow into the line.
    voltage: Phasors
    current: Phasors


class Network:
    def __init__(self, sources: Sources, fault: Fault | None) -> None:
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

    def solve(self, load: Phasors, closed: Flags, faulted: Flags) -> Solution:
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
        return Solution(voltage=voltage, current=current)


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
