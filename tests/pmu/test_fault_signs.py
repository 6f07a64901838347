"""Faults that an overcurrent rule misses, and what only looks like one."""

from dataclasses import replace

import numpy as np
import pytest
from made_records import LOAD, SHIFTS, fault_waves, wave, write_record
from made_up_grid import BALANCED, VOLTS, A, B, Grid, all_events, events_in, kinds, spans, turn

import kilovar as kv
from kilovar.pmu.frames import Circuit
from kilovar.pmu.sequences import sequences


def positive_only(grid):
    frames = grid.frames()
    layout = replace(frames.layout, circuits=(Circuit(name="P0", device=0, wiring="positive"),))
    voltage, current = (sequences(each) * [1, np.nan, np.nan] for each in (frames.voltage, frames.current))
    return replace(frames, layout=layout, voltage=voltage, current=current)


def with_ground_fault(rate=50):
    grid = Grid(rate=rate)
    grid.fault(grid.during(2, 2.3), "BG", amperes=5000, dip=0.4)
    return grid


def with_moved_neutral():
    grid = Grid()
    grid.voltage[grid.during(2, 4)] -= 0.9 * VOLTS * BALANCED[B]
    return grid


def with_blown_fuse():
    grid = Grid()
    grid.voltage[grid.during(2), :, B] *= 0.02
    return grid


def test_the_sequences_of_a_balanced_set():
    np.testing.assert_allclose(sequences(BALANCED + 2 * BALANCED.conj() + 3), [1, 2, 3], atol=1e-12)


@pytest.mark.parametrize("rate", [10, 50, 120])
def test_a_ground_fault_is_found_from_the_positive_sequence_alone(rate):
    frames = positive_only(with_ground_fault(rate))
    assert spans(frames) == [("fault", "", 2, 2.3), ("sag", "", 2, 2.3)]
    assert "(positive sequence)" in next(each for each in events_in(frames) if each.kind == "fault").evidence


def test_with_three_phases_that_fault_is_given_once():
    assert spans(with_ground_fault()) == [("fault", "BG", 2, 2.3), ("sag", "B", 2, 2.3)]


@pytest.mark.parametrize("fades", [False, True], ids=["motor", "inrush"])
def test_a_surge_that_lasts_or_fades_is_no_fault(fades):
    grid = Grid()
    rows = grid.during(2, 4)
    share = np.exp(-(grid.seconds[rows] - 2) / 0.15 * fades)[:, None, None]
    grid.voltage[rows] *= 1 - 0.15 * share
    grid.current[rows] += 2400 * turn(-75) * BALANCED * share
    assert kinds(grid) == {"sag"}


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]], ids=["ABC", "ACB"])
@pytest.mark.parametrize("phases", ["AG", "BCG"])
def test_the_phases_are_right_though_the_far_breaker_takes_the_load_away(phases, order):
    grid = Grid()
    grid.current[grid.during(2, 2.3)] = 0
    grid.fault(grid.during(2, 2.3), phases, amperes=1400)
    grid.voltage, grid.current = grid.voltage[:, :, order], grid.current[:, :, order]
    assert [each.phases for each in events_in(grid) if each.kind == "fault"] == [phases]


def test_a_ground_fault_on_an_unearthed_system_draws_no_current():
    assert spans(with_moved_neutral()) == [("fault", "BG", 2, 4), ("sag", "B", 2, 4), ("swell", "AC", 2, 4)]


def test_a_blown_fuse_is_a_contradiction():
    assert spans(with_blown_fuse()) == [("inconsistent", "", 2, 6), ("sag", "B", 2, 6)]


def test_one_appliance_on_the_mains_is_no_fault():
    grid = Grid()
    grid.voltage *= 230 / VOLTS
    grid.current /= 50
    grid.current[grid.during(2, 5), :, A] += 40
    grid.voltage[grid.during(2, 5), :, A] *= 0.96
    assert not kinds(grid)


def test_a_frame_in_which_two_filters_disagree_casts_no_doubt_on_a_sag():
    grid = Grid(circuits=2, buses=((0, 1),))
    grid.voltage[grid.during(2, 2.5)] *= 0.7
    grid.voltage[120, 0] *= 0.8
    assert [(each.kind, "contradict" in each.evidence) for each in events_in(grid)] == [("sag", False)] * 2


@pytest.mark.parametrize("make", [with_ground_fault, with_moved_neutral, with_blown_fuse])
@pytest.mark.parametrize("view", [Grid.frames, positive_only])
def test_frames_one_by_one_give_the_same_events(make, view):
    frames = view(make())
    assert all_events(frames, range(1, len(frames))) == all_events(frames)


SECONDS = np.arange(2400) / 2400


def faults_in_record(folder, volts_left, current):
    voltage = wave(63_500 * SHIFTS, SECONDS) * volts_left
    path = write_record(folder / "record.cfg", np.hstack([voltage, current]), SECONDS, [(2400, 2400)])
    return kv.events.scan(path).relay_records["record.cfg"].faults


def test_a_distant_fault_that_a_breaker_clears_is_in_the_relay_digest(tmp_path):
    waves, cleared, amperes = fault_waves(SECONDS, "ABC", 0.2, 0.3, amperes=1500)
    volts_left = np.where((SECONDS > 0.2) & (cleared > SECONDS), 0.88, 1)[:, None]
    (fault,) = faults_in_record(tmp_path, volts_left, waves[:, 3:])
    assert (fault.phases, max(fault.amperes)) == ("ABC", pytest.approx(amperes.max(), rel=0.03))


@pytest.mark.parametrize("is_inrush", [True, False])
def test_inrush_is_told_from_a_fault_by_its_second_harmonic(tmp_path, is_inrush):
    since = (SECONDS - 0.2).clip(0)[:, None]
    swing = -np.cos(2 * np.pi * 50 * since)
    added = (swing - 1 + np.exp(-since / 0.8)).clip(0) if is_inrush else swing + np.exp(-since / 0.05)
    current = wave(LOAD, SECONDS) + added * [4000, 0, 0]
    faults = faults_in_record(tmp_path, np.where(since > 0, [0.87, 1, 1], 1), current)
    assert [fault.phases for fault in faults] == ([] if is_inrush else ["AG"])
