import codecs
import json

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.fleet.results import Vitals, overview
from kilovar.forecasting import engine
from kilovar.planning import plan
from kilovar.reports.messages import json_list
from kilovar.reports.page import Summary


@pytest.fixture(scope="module")
def seven(feeder_frame):
    return pd.concat(feeder_frame(days=21, size=size).assign(series=f"F{size}") for size in range(1, 8))


def test_a_table_by_series_is_written_as_the_whole_would_be(seven, tmp_path):
    result = kv.inspect(seven.replace({"series": {"F7": "Süd"}}).iloc[5:])
    path = result.save(tmp_path, report=False)[0]
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    written = pd.read_csv(path, parse_dates=["timestamp"])
    pd.testing.assert_frame_equal(written, result.table, check_dtype=False, atol=1e-7, rtol=0)


def test_many_gaps_of_one_cell_do_not_hide_a_feeder_with_hundreds(feeder_frame, tmp_path):
    feeder = feeder_frame(days=21)
    wide = pd.DataFrame({f"F{n}": feeder["load"] * n for n in range(1, 10)}, dtype=object)
    for n in range(1, 9):
        wide.loc[10 * n, f"F{n}"] = "Bad"
    wide.loc[100:400, "F9"] = "Bad"
    wide.set_index(feeder["timestamp"]).to_csv(tmp_path / "fleet.csv")
    result = kv.inspect(tmp_path / "fleet.csv", load="*")
    (line,) = [line for line in result.summary().splitlines() if "301 cells" in line]
    assert "F9" in line
    worst = next(note for note in result.messages if note.effect == 301)
    assert [note.effect for note in result.messages if note.code == worst.code] == [301] + [1] * 8
    assert "5 more are like that." in result.notes
    listed = [
        one for one in json.loads(json.dumps(result.to_dict()))["messages"] if one["code"] == worst.code
    ]
    assert (len(listed), listed[0]["text"]) == (9, str(worst))


@pytest.mark.parametrize("function", [kv.inspect, kv.forecast])
def test_two_cores_give_the_numbers_of_one(seven, function):
    counts = []
    one, two = function(seven, jobs=1), function(seven, jobs=2, progress=lambda *done: counts.append(done))
    pd.testing.assert_frame_equal(one.table, two.table)
    assert counts[-8:] == [(done, 7) for done in range(8)]


def test_a_fault_of_our_own_costs_only_its_series(seven, monkeypatch, run_kilovar, tmp_path):
    predict = engine.predict

    def faulty(audit, *rest):
        return predict(audit, *rest) if audit.series.name != "F3" else 1 / 0

    monkeypatch.setattr(engine, "predict", faulty)
    seven.to_csv(tmp_path / "all.csv", index=False)
    assert run_kilovar("forecast", "all.csv", "--jobs", 1, "--no-report").status == 3
    listed = pd.read_csv(tmp_path / "kilovar-forecast" / "series.csv").dropna(subset="failure").iloc[0]
    assert (listed["series"], listed["attention"]) == ("F3", "failed")
    assert "ZeroDivisionError" in listed["failure"]
    assert pd.read_csv(tmp_path / "kilovar-forecast" / "forecast.csv")["series"].nunique() == 6
    with pytest.raises(ZeroDivisionError):
        kv.forecast(seven.query("series == 'F3'"))


def test_attention_goes_to_overload_then_bad_data_then_accuracy(seven):
    frame, random = seven.reset_index(drop=True), np.random.default_rng(0)
    frame.loc[(frame["series"] == "F2") & frame["timestamp"].between("2024-02-26", "2024-02-28"), "load"] = (
        np.nan
    )
    frame.loc[frame["series"] == "F4", "load"] *= random.uniform(0.5, 1.1, len(frame) // 7)
    ranked = kv.forecast(frame, rating=8.8, jobs=1).overview.query("attention != ''")
    assert ranked[["series", "attention"]].to_numpy().tolist() == [
        ["F7", "overload"],
        ["F2", "bad data"],
        ["F4", "poor accuracy"],
    ]
    assert ranked["bad_data"].iloc[1] == pytest.approx(49 / 168)


def test_the_sooner_overload_comes_first():
    vitals = {
        "late": Vitals(0.9, "2031"),
        "soon": Vitals(0.2, "2028"),
        "safe": Vitals(0.05),
        "sooner": Vitals(0.6, "2028"),
    }
    assert overview(vitals, {"lost": "No."}, {})["series"].tolist() == [
        "sooner",
        "soon",
        "late",
        "lost",
        "safe",
    ]


def test_a_note_names_its_series_unless_it_holds_for_all():
    shared, common, own = (kv.Note("notes.more_alike", count=count) for count in (1, 2, 3))
    summary = Summary(
        "", [], None, [shared, common.about("a"), own.about("a"), common.about("b")], series_count=2
    )
    assert summary.assumptions() == [str(shared), str(common), f"a: {own}"]


def test_thousands_of_notes_stay_a_few_lines():
    notes = [kv.Note("notes.more_alike", series=f"F{n}", count=n) for n in range(5000)]
    notes += [kv.Note("fleet.no_readings", series=f"F{n}") for n in range(1, 5000, 2)]
    failures = {
        f"F{n}": kv.Note("fleet.own_fault", kv.Severity.ERROR, kind="Error", text=n % 50) for n in range(500)
    }
    summary = Summary("", [], None, notes, failures, 5000)
    lines = summary.assumptions() + summary.warnings()
    assert len("".join(lines)) < 1000
    assert "F1, F3, F5, F7, F9, F11 and 2494 more: None of its series has readings." in lines
    assert summary.warnings()[0].startswith("F0, F50, F100, F150, F200, F250 and 4 more failed: Kilovar met")
    assert len(summary.messages()) == 8000
    assert len(json_list(summary.messages())) == 300


def test_a_vast_plan_writes_its_intervals_only_when_asked(town, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "_MOST_ROWS_UNASKED", 100)
    data = kv.read_load(town(400, step="6h"))
    left_out, asked = kv.plan(data, horizon="2mo"), kv.plan(data, horizon="2mo", quantiles=[0.9])
    with pytest.raises(kv.InputError, match="Plan again with quantiles"):
        _ = left_out.table
    assert "plan.csv is not written" in left_out.summary()
    assert "plan.csv" in {path.name for path in asked.save(tmp_path, report=False)}
    left_out.save(tmp_path, report=False)
    assert {path.stem for path in tmp_path.glob("*.csv")} >= {"months", "years", "audit"}
    assert not {path.stem for path in tmp_path.glob("*.csv")} & {"plan", "check"}
    assert list(asked.table) == ["series", "origin", "timestamp", "q90"]
    pd.testing.assert_frame_equal(left_out.months, asked.months)
