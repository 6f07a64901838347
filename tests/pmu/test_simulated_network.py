"""The simulator's network and relays, against hand calculations."""

import numpy as np
import pytest

pytest.importorskip("power_grid_model")

from kilovar.pmu.simulation.network import Generators, LineFault, PowerSystem, trip_times

SOURCES = Generators(
    per_unit=np.array([1.02, 1.0]), radians=np.array([0.02, -0.01]), short_circuit_va=np.array([2e9, 3.5e9])
)
LOAD = 300e6 + 30e6j
A = np.exp(2j * np.pi / 3)
TO_PHASES = np.array([[1, 1, 1], [1, A**2, A], [1, A, A**2]])


def by_symmetrical_components(place, phases, ohms):
    """Voltages of bus 1, the load's bus and bus 3, and the generators' currents, for a fault on line 1."""
    source_ohms = 230e3**2 / SOURCES.short_circuit_va * np.exp(1j * np.arctan(10))
    emf = SOURCES.per_unit * 230e3 / np.sqrt(3) * np.exp(1j * SOURCES.radians)

    def impedances(line_ohms, farads):
        # Bus 1, the fault, the load, the middle of line 2, bus 3.
        y = np.diag([1 / source_ohms[0], 0, np.conj(LOAD) / 230e3**2, 0, 1 / source_ohms[1]])
        for i, share in enumerate([place, 1 - place, 0.5, 0.5]):
            y[i : i + 2, i : i + 2] += np.array([[1, -1], [-1, 1]]) / (share * line_ohms)
            y[i : i + 2, i : i + 2] += np.eye(2) * 1j * np.pi * 60 * farads * share
        return np.linalg.inv(y)

    zero, positive = impedances(20 + 108j, 0.45e-6), impedances(3.5 + 36j, 0.7e-6)
    before = positive[:, [0, 4]] @ (emf / source_ohms)
    z0, z1 = zero[1, 1] + ohms, positive[1, 1] + ohms
    both = np.array([-z1, z0 + z1, -z0]) / (z1**2 + 2 * z0 * z1)
    per_volt = {"AG": np.ones(3) / (z0 + 2 * z1), "BC": np.array([0, 1, -1]) / (2 * z1), "BCG": both}
    i0, i1, i2 = before[1] * per_volt.get(phases, np.array([0, 1 / z1, 0]))
    volts = np.array([-zero[:, 1] * i0, before - positive[:, 1] * i1, -positive[:, 1] * i2])
    amperes = (np.outer([0, 1, 0], emf) - volts[:, [0, 4]]) / source_ohms
    return (TO_PHASES @ volts).T[[0, 2, 4]], (TO_PHASES @ amperes).T


def solved(fault, closed=(True,) * 6):
    found = PowerSystem(SOURCES, fault).solve(np.full((1, 3), LOAD / 3), np.array([closed]), np.array([True]))
    return found.voltage[0], found.current[0]


@pytest.mark.parametrize("phases", ["AG", "BC", "BCG", "ABC"])
@pytest.mark.parametrize(("place", "ohms"), [(0.1, 0.5), (0.55, 4.0), (0.9, 15.0)])
def test_a_fault_under_load_equals_the_hand_calculation(phases, place, ohms):
    voltage, current = solved(LineFault(line=0, place=place, phases=phases, ohms=ohms))
    volts, amperes = by_symmetrical_components(place, phases, ohms)
    np.testing.assert_allclose(voltage[[0, 1, 3]], volts, rtol=0, atol=5)
    np.testing.assert_allclose(current[[0, 3]], amperes, rtol=0, atol=0.2)


def test_the_load_takes_what_the_lines_bring():
    voltage, current = solved(LineFault(line=1, place=0.3, phases="CAG", ohms=2.0))
    np.testing.assert_allclose(voltage[1], voltage[2], atol=5)
    np.testing.assert_allclose(-current[1] - current[2], voltage[1] * np.conj(LOAD) / 230e3**2, atol=0.1)


def test_a_line_open_at_one_end_draws_its_charging_current_and_an_open_line_is_dead():
    voltage, current = solved(None, (True, False, True, True, True, True))
    np.testing.assert_allclose(current[0], 2j * np.pi * 60 * 0.7e-6 * voltage[0], rtol=0.005)
    assert abs(current[1]).max() < 0.01
    voltage, current = solved(None, (False, False, True, True, True, True))
    assert not voltage[:2].any()
    assert not current[:2].any()


@pytest.mark.parametrize("phases", ["BG", "CA", "ABG", "ABC"])
@pytest.mark.parametrize(
    ("line", "place", "disabled", "delays"),
    [
        (0, 0.5, (), {0: 0, 1: 0}),
        (0, 0.9, (), {0: 1 / 3, 1: 0}),
        (1, 0.1, (), {2: 0, 3: 1 / 3}),
        (1, 0.3, (2,), {0: 1 / 3, 3: 0}),
        (1, 0.7, (2,), {0: 1, 3: 0}),
        (0, 0.5, (0,), {1: 0, 4: 1.5}),
        (0, 0.3, (0, 1), {3: 1, 4: 1.5}),
    ],
)
def test_relays_trip_by_their_zones(phases, line, place, disabled, delays):
    fault = LineFault(line=line, place=place, phases=phases, ohms=0.5)
    trips, cleared = trip_times(
        PowerSystem(SOURCES, fault), fault, np.full(3, LOAD / 3), disabled, np.full(6, 0.02), np.full(6, 0.04)
    )
    assert trips.tolist() == pytest.approx([delays.get(breaker, np.inf) + 0.02 for breaker in range(6)])
    assert cleared == pytest.approx(max(delays.values()) + 0.06)
