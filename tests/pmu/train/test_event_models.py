import json
import zipfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from labelled_runs import line_run, plain_rows

import kilovar as kv
from kilovar.io.sources import read_tables
from kilovar.pmu.frames import Quality
from kilovar.pmu.learning.features import PHYSICAL, FeatureMaker, restarts
from kilovar.pmu.learning.model import QUIET, as_event_model, model_finder_maker, row_stretches
from kilovar.pmu.tables import table_frames

#: Files that users keep. Never write them again.
DEFAULT_1, STACK_1 = (Path(__file__).with_name(f"{name}_version_1.kilovar") for name in ("default", "stack"))
REGRESSION_1 = Path(__file__).parents[2] / "studies" / "version_1.kilovar"


def frames_of(rows):
    return table_frames(read_tables(rows, [])[0], [])


def features(frames, cuts=()):
    maker = FeatureMaker(PHYSICAL, frames.layout, {"N": 0, "S": 1}, [(0, 1)])
    starts, edges = restarts(frames.time), [0, *cuts, len(frames)]
    parts = [maker.feed(frames[first:end], starts[first:end]) for first, end in pairwise(edges)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@pytest.fixture(scope="module")
def make_finder():
    return model_finder_maker(DEFAULT_1)


def found_in(finder, *blocks):
    return [event for block in blocks for event in finder.feed(block)] + finder.finish()


def test_features_have_their_textbook_values():
    frames = frames_of(line_run(0))
    turns = np.exp(-2j * np.pi / 3 * np.arange(3))
    frames.voltage[0], frames.current[0] = [100 * turns, 90 * turns * np.exp(-0.1j)], [[30, 0, 0], -6 * turns]
    found = {name: values[0] for name, values in features(frames).items()}
    expected = {
        "N positive voltage": 100,
        "N negative voltage": 0,
        "N zero current": 10,
        "N current unbalance": 1,
        "N power angle": 0,
        "N to S current mismatch": 4 / 16,
        "N to S voltage difference": 10 / 190,
        "N to S angle difference": np.degrees(0.1),
        "least positive voltage": 90,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_features_ignore_the_absolute_angle_the_future_and_the_blocks():
    frames = frames_of(line_run(0))
    frames.time[70:] -= frames.time[70]
    whole, random = features(frames), np.random.default_rng(0)
    turn = np.exp(1j * random.uniform(-4, 4, (len(frames), 1, 1)))
    turned = features(replace(frames, voltage=frames.voltage * turn, current=frames.current * turn))
    early, cut = features(frames[:37]), features(frames, [1, 2, 40, 70, 71, 100])
    for name, values in whole.items():
        np.testing.assert_allclose(turned[name], values, rtol=1e-4, atol=1e-2, err_msg=name)
        np.testing.assert_array_equal(early[name], values[:37], err_msg=name)
        np.testing.assert_array_equal(cut[name], values, err_msg=name)
    current = whole["N highest current"]
    peaks = [current[max(row - 7, 70 * (row >= 70)) : row + 1].max() for row in range(len(frames))]
    np.testing.assert_array_equal(whole["N recent peak of highest current"], peaks)


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("..0..0..", []),
        (".00....0.....00", [(0, 1, 7), (0, 13, 14)]),
        ("000101110000", [(0, 0, 11)]),
        ("00011111.", [(0, 0, 2), (1, 3, 7)]),
        (".010101.", [(1, 1, 6)]),
    ],
)
def test_frames_merge_into_stretches(verdicts, expected):
    codes = np.array([QUIET if one == "." else int(one) for one in verdicts])
    assert list(map(tuple, row_stretches(codes, np.zeros(len(codes), dtype=bool)))) == expected


def test_events_are_the_same_for_any_size_of_block(make_finder):
    frames = frames_of(line_run(9))
    expected = found_in(make_finder(), frames)
    assert [(event.kind, event.end is None) for event in expected] == [
        *(("short", True), ("short", False), ("spoof", True), ("spoof", False))
    ]
    for size in (1, 7, 31):
        blocks = [frames[first : first + size] for first in range(0, len(frames) + size, size)]
        assert found_in(make_finder(), *blocks) == expected


def test_bad_data_raises_no_alarm(make_finder):
    frames, finder = frames_of(line_run(9)), make_finder()
    frames.quality[30:45], frames.voltage[80:95, 1, 2] = Quality.INVALID, np.nan
    assert found_in(finder, frames) == []
    assert [*map(str, finder.notes)] == ["The model passes over frames that lack 'South positive voltage'."]


def test_circuits_are_matched_by_name_or_else_in_order(make_finder):
    rows = line_run(9)
    expected = found_in(make_finder(), frames_of(rows))
    assert found_in(make_finder(), frames_of(rows[rows.columns[::-1]])) == expected
    renamed, finder = (
        frames_of(rows.rename(columns=lambda name: name.replace("North", "East"))),
        make_finder(),
    )
    assert found_in(finder, renamed) == expected
    assert "East, South are taken as North, South" in str(finder.notes[0])

    one_end = frames_of(rows.filter(regex="seconds|North"))
    with pytest.raises(kv.InputError, match="needs the circuits North, South"):
        make_finder().feed(one_end)
    changed = found_in(finder := make_finder(), frames_of(rows)[:40], one_end[40:])
    assert [(event.kind, event.end is None) for event in changed] == [("short", True), ("short", False)]
    assert "set aside" in str(finder.notes[0])


@pytest.mark.parametrize("path", [DEFAULT_1, STACK_1], ids=["default", "stack"])
def test_a_model_of_format_1_still_scans(path):
    table = kv.events.scan(line_run(9), model=path, traces=False).table
    own = table[table["place"] == "model"]
    assert own["kind"].tolist() == ["short", "spoof"]
    np.testing.assert_allclose(30 * own[["start", "end"]], [[30, 44], [80, 94]], atol=0.001)


def test_a_saved_model_of_a_plain_table_scans_one_with_its_columns_in_any_order(run_kilovar, tmp_path):
    result = kv.events.train(plain_rows(), folds=2)
    result.save(tmp_path / "saved", report=False)
    rows = plain_rows(runs=1, seed=1)
    rows[["hum", "oil", "seconds"]].to_csv("new.csv", index=False)
    done = run_kilovar("events", "scan", "new.csv", "--model", "saved", "--json")
    [event] = json.loads(done.out)["events"]
    assert (event["kind"], event["start"], event["end"]) == ("hot", 200, 340)
    with pytest.raises(kv.InputError, match="needs the columns oil"):
        kv.events.scan(rows.drop(columns="oil"), model=result)
    with pytest.raises(kv.InputError, match="not from phasors"):
        model_finder_maker(result)


def test_a_model_with_a_feature_of_another_release_says_so():
    model = as_event_model(DEFAULT_1)
    inputs = replace(model.inputs, features=["North bygone", *model.inputs.features[1:]])
    with pytest.raises(kv.InputError, match=r"'North bygone', which this release .* Train it again"):
        kv.events.scan(line_run(9), model=replace(model, inputs=inputs))


def test_each_command_names_the_right_one_for_the_other_kind_of_model():
    with pytest.raises(
        kv.InputError, match=r"no regression model\. It is from \S*events.train\S*, for .*events.scan"
    ):
        kv.predict(DEFAULT_1, plain_rows())
    with pytest.raises(
        kv.InputError, match=r"no events model\. It is from \S*compare\S*, select or tune, for"
    ):
        kv.events.scan(line_run(0), model=REGRESSION_1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"labels": ["a"]}, "damaged"),
        ({"normal": 7}, "damaged"),
        ({"inputs": {}}, "damaged"),
        ({"format_version": 2}, "newer Kilovar"),
    ],
)
def test_a_spoilt_model_gets_a_message(change, said, tmp_path):
    with zipfile.ZipFile(DEFAULT_1) as old, zipfile.ZipFile(tmp_path / "model.kilovar", "w") as new:
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | change))
        new.writestr("estimator.skops", old.read("estimator.skops"))
    with pytest.raises(kv.InputError, match=said):
        kv.events.scan(line_run(0), model=tmp_path)
