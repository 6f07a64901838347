"""`events simulate`: its options, its files, and what the labels promise about the frames."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.io.output import write_folder
from kilovar.pmu.read import read_recordings, recording_sources
from kilovar.pmu.simulation.scenarios import SCENARIOS

needs_extra = pytest.mark.skipif(not find_spec("power_grid_model"), reason="needs the extra simulate")
EXAMPLE = Path(kv.__file__).parent / "api" / "example"
NUMBERS = [*range(1, 31), *range(35, 42)]
A = np.exp(2j * np.pi / 3)


@pytest.fixture(scope="module")
def made():
    pytest.importorskip("power_grid_model")
    return kv.events.simulate(runs=74, seconds=4)


def played(made, numbers):
    chosen = made.table[made.table["scenario"].isin(numbers)]
    assert set(chosen["scenario"]) == set(numbers)
    return [(truth, made.runs[truth.file]) for truth in chosen.itertuples()]


def phasors(run, relay, first):
    """Channels 1-3 are voltages, 4-6 currents, and 7-9 and 10-12 their sequences."""
    letter = "V" if first in (1, 7) else "I"
    sizes = run[[f"R{relay}-PM{n}:{letter}" for n in range(first, first + 3)]].to_numpy()
    degrees = run[[f"R{relay}-PA{n}:{letter}H" for n in range(first, first + 3)]].to_numpy()
    return sizes * np.exp(1j * np.radians(degrees))


def between(run, start, end):
    rows = run[run["seconds"].between(start + 1 / 60, end - 1 / 60)]
    assert len(rows)
    return rows


def raised(run, name):
    return {relay for relay in range(1, 5) if run[name.format(relay)].any()}


@needs_extra
def test_scenarios_are_chosen_by_number_range_or_kind():
    def chosen(scenarios):
        return kv.events.simulate(scenarios=scenarios, seconds=4, rate=10).table["scenario"].tolist()

    assert chosen(None) == NUMBERS
    assert chosen("41, 29-36,Maintenance,41,") == [41, 29, 30, 35, 36, 13, 14, 41]
    assert chosen([3, "false data"]) == [3, *range(7, 13)]
    assert chosen(range(1, 7)) == chosen("fault")
    assert chosen(np.array([5, 6])) == [5, 6]
    assert chosen(5) == [5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenarios": "31"}, "has no '31'"),
        ({"scenarios": "6-1"}, "has no '6-1'"),
        ({"scenarios": []}, "Choose from 1-30 and 35-41"),
        ({"runs": 0}, "runs= must be a whole number"),
        ({"per_run": 1.5}, "per_run= must be a whole number"),
        ({"seconds": float("nan")}, "seconds= must be a number from 4 to 600"),
        ({"rate": "fast"}, "rate= must be"),
        ({"noise": -1}, "noise= must be"),
        ({"seed": -1}, "seed= must be"),
        ({"runs": 100_000}, "36,000,000 frames, and the limit is 1,000,000"),
        ({"run": 3}, "Did you mean runs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(kv.InputError, match=message):
        kv.events.simulate(**options)


def test_a_missing_extra_gives_one_line(run_kilovar, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "power_grid_model", None)
    outcome = run_kilovar("events", "simulate", "--out", "runs")
    assert outcome.status == 2
    [line] = outcome.err.splitlines()
    assert line.endswith('pip install ".[simulate]"')
    assert not (tmp_path / "runs").exists()


@needs_extra
def test_the_command_writes_one_marked_file_a_run(run_kilovar, tmp_path):
    outcome = run_kilovar(
        "events", "simulate", "--scenarios", "19,41", "--runs", 3, "--out", "runs", "--json"
    )
    names = [
        f"simulated-{ending}.csv" for ending in ("001-scenario-19", "002-scenario-41", "003-scenario-19")
    ]
    assert sorted(path.name for path in (tmp_path / "runs").glob("[!.]*")) == names
    said = json.loads(outcome.out)
    assert said["headline"].startswith("3 simulated runs")
    assert [row["file"] for row in said["scenarios"]] == names
    saved = pd.read_csv(tmp_path / "runs" / names[0])
    assert saved["simulated"].all()
    assert np.isinf(saved["R1-PA:Z"]).any()
    same = kv.events.simulate(scenarios=19).runs[names[0]]
    pd.testing.assert_frame_equal(saved, same, check_dtype=False, rtol=0, atol=1e-6)


@needs_extra
def test_saved_runs_are_read_with_their_folder_and_only_other_runs_replace_them(tmp_path):
    kv.events.simulate(runs=3).save(tmp_path)
    paths = kv.events.simulate(scenarios="13,14").save(tmp_path)
    write_folder(tmp_path, {"events.csv": [b"source,start\n"]})
    assert recording_sources(tmp_path) == paths


@needs_extra
def test_another_seed_gives_another_run():
    first, second = (kv.events.simulate(scenarios=2, seed=seed).table.iloc[0] for seed in (0, 1))
    assert all(first[name] != second[name] for name in ("load_mw", "start", "percent", "ohms"))


def test_columns_units_and_signs_are_those_of_the_real_set(made, shared_data):
    real = pd.read_csv(shared_data / "pmu" / "msu_data1_head.csv")
    ours = pd.concat(made.runs.values()).query("kind == 'normal'")
    assert list(ours) == [*real, "seconds", "scenario", "kind", "simulated"]
    for relay in range(1, 5):
        for column in (f"R{relay}-PM1:V", f"R{relay}-PM10:I", f"R{relay}:F", f"R{relay}-PA:Z"):
            assert ours[column].median() == pytest.approx(real[column].median(), rel=0.2)
        inward = [np.cos(table[f"R{relay}-PA:ZH"]).median() for table in (ours, real)]
        assert inward[0] == pytest.approx(inward[1], abs=0.05)


def test_labels_follow_the_sets_three_classes(made):
    for truth, run in played(made, NUMBERS):
        event = run[run["scenario"] != 41]
        assert set(run["marker"].drop(event.index)) == {"NoEvents"}
        assert not run.drop(event.index).filter(like="log").to_numpy().any()
        if truth.scenario == 41:
            assert event.empty
            continue
        assert set(event["marker"]) == {"Natural" if truth.scenario in (*range(1, 7), 13, 14) else "Attack"}
        assert set(zip(event["scenario"], event["kind"], strict=True)) == {(truth.scenario, truth.kind)}
        assert event["seconds"].iloc[[0, -1]].tolist() == pytest.approx([truth.start, truth.end], abs=0.017)
        assert 0 < event.index[0] < event.index[-1] < run.index[-1]


def test_normal_frames_obey_kirchhoff_and_stay_within_limits(made):
    run = pd.concat(made.runs.values()).query("kind == 'normal'")
    for near, far in ((1, 2), (3, 4)):
        charging = 1j * np.pi * 60 * 0.7e-6 * (phasors(run, near, 1) + phasors(run, far, 1))
        assert abs(phasors(run, near, 4) + phasors(run, far, 4) - charging).max() < 6
        assert abs(abs(phasors(run, far, 1)) / 132_791 - 1).max() < 0.08
    assert abs(phasors(run, 2, 1) / phasors(run, 3, 1) - 1).max() < 0.008


def test_sequences_are_those_of_the_phases(made):
    run = pd.concat(made.runs.values())
    for first, least in ((1, 500), (4, 5)):
        a, b, c = phasors(run, 2, first).T
        expected = np.stack([a + A * b + A**2 * c, a + A**2 * b + A * c, a + b + c], axis=1) / 3
        assert abs(phasors(run, 2, first + 6) - expected).max() < 2 * least
        assert abs(expected).max(axis=0).min() > 50 * least


def test_angles_turn_with_the_frequency(made):
    for _, run in played(made, [41]):
        turned = np.unwrap(run["R1-PA7:VH"], period=360)
        assert turned[-1] - turned[0] == pytest.approx(360 * (run["R1:F"] - 60).sum() / 60, abs=0.3)


def test_a_real_fault_draws_current_on_its_phases_and_is_cleared_selectively(made):
    for truth, run in played(made, [*range(1, 7), *range(21, 31), *range(35, 39)]):
        scenario = SCENARIOS[truth.scenario]
        ends = [2 * truth.line - 1, 2 * truth.line]
        assert scenario.stretch[0] <= truth.percent <= scenario.stretch[1]
        during = between(run, truth.start, truth.cleared)
        lost = abs(sum(phasors(during, relay, 4) for relay in ends)).min(axis=0)
        assert (lost > 300).tolist() == [phase in truth.phases for phase in "ABC"]
        assert not phasors(between(run, truth.cleared, truth.end), ends[0], 1).any()
        tripped = raised(run, "relay{}_log")
        assert not tripped & {relay + 1 for relay in scenario.disabled}
        assert len(truth.opened.split()) == 2
        assert truth.kind != "fault" or tripped == set(ends)


def test_false_data_contradicts_the_other_line(made):
    for truth, run in played(made, range(7, 13)):
        during, before = between(run, truth.start, truth.cleared), between(run, 0, truth.start)
        for relay in range(1, 5):
            change = abs(abs(phasors(during, relay, 1)) / abs(phasors(before, relay, 1)[-1]) - 1).max()
            assert (change > 0.02) == (f"R{relay}" in truth.falsified)


@pytest.mark.parametrize(
    ("number", "panel", "network", "tripped"),
    [
        (9, set(), {1, 2}, {1, 2}),
        (14, {3, 4}, {3, 4}, {3, 4}),
        (16, set(), {2}, {2}),
        (20, set(), {3, 4}, {3, 4}),
        (39, {1, 2}, {1, 2}, set()),
    ],
)
def test_logs_tell_who_sent_a_command_and_breakers_follow(made, number, panel, network, tripped):
    for _, run in played(made, [number]):
        assert raised(run, "control_panel_log{}") == panel
        assert raised(run, "snort_log{}") == network
        assert raised(run, "relay{}_log") == tripped
        assert {relay for relay in range(1, 5) if (run[f"R{relay}-PM10:I"] == 0).any()} == tripped
        for relay in tripped:
            delay = run[f"R{relay}-PM10:I"].idxmin() - run[f"relay{relay}_log"].idxmax()
            assert 2 <= delay <= 5


@needs_extra
def test_noise_scales_the_disagreement_of_two_relays_on_one_bus():
    def disagreement(noise):
        [run] = kv.events.simulate(scenarios=41, noise=noise).runs.values()
        return (run["R2-PM1:V"] - run["R3-PM1:V"]).std()

    assert disagreement(0) < 1
    assert disagreement(4) == pytest.approx(4 * disagreement(1), rel=0.02)


@needs_extra
def test_the_bundled_run_is_what_its_readme_makes(tmp_path, monkeypatch):
    [recipe] = re.findall(r"```python\n(.*?)```", (EXAMPLE / "README.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "src" / "kilovar" / "api" / "example"
    folder.mkdir(parents=True)
    exec(recipe, {})
    remade, bundled = (pd.read_parquet(each / "simulated-events.parquet") for each in (folder, EXAMPLE))
    pd.testing.assert_frame_equal(remade, bundled, rtol=1e-4, atol=0.011)


def test_the_bundled_run_is_read_as_simulated_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "power_grid_model", None)
    path = EXAMPLE / "simulated-events.parquet"
    [recording] = read_recordings(path)
    [frames] = recording.blocks
    assert recording.is_simulated
    assert frames.layout.frames_per_second == pytest.approx(30)
    np.testing.assert_allclose(frames.current[:, 2], phasors(pd.read_parquet(path), 3, 4), atol=0.01)
