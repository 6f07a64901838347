import json

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

STAMPS = pd.date_range("2024-01-01", periods=6, freq="h")
VALUES = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]


def read(columns, **options):
    return kv.read_load(pd.DataFrame({"timestamp": STAMPS, **columns}), **options)


def test_every_kind_of_source_gives_the_same_series_and_is_left_unchanged(tmp_path):
    frame = pd.DataFrame({"timestamp": STAMPS.as_unit("ns"), "load": VALUES})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    split = pd.DataFrame({"Date": STAMPS.date, "Time": STAMPS.time, "load": frame["load"].astype("Float32")})
    original = frame.copy()
    sources = [
        frame,
        frame.set_index("timestamp"),
        pd.Series(VALUES, STAMPS),
        frame.sample(frac=1, random_state=0),
    ]
    for source in (*sources, split, tmp_path / "a.csv", str(tmp_path / "a.parquet")):
        load = kv.read_load(source).series["load"].load
        pd.testing.assert_series_equal(load, pd.Series(VALUES, STAMPS, name="load"), check_freq=False)
    pd.testing.assert_frame_equal(frame, original)


def test_gaps_stay_and_weather_runs_on_into_the_future():
    frame = pd.DataFrame({"time": STAMPS, "load": [None, 2, 3, 4, 5, None], "Temp": VALUES}).drop(3)
    series = kv.read_load(frame).series["load"]
    assert list(series.load.index) == list(STAMPS[1:5])
    np.testing.assert_array_equal(series.load, [2, 3, np.nan, 5])
    assert series.weather["temperature"].iloc[[0, -1]].tolist() == [1, 6]
    assert series.known.index.equals(series.weather.index)
    assert series.end == STAMPS[5]


def test_a_known_column_may_say_yes_or_no_but_no_other_word():
    answers = ["Yes", "no", "TRUE", *["off"] * (len(VALUES) - 3)]
    known = read({"load": VALUES, "shift": answers}, known="shift").series["load"].known
    assert known["shift"].tolist()[:4] == [1, 0, 1, 0]
    with pytest.raises(kv.InputError, match="holds words such as 'late'"):
        read({"load": VALUES, "shift": ["late", *answers[1:]]}, known="shift")


def test_only_weather_and_named_columns_are_known_ahead():
    others = dict.fromkeys(("copy", "current_a", "oil_temperature", "humidity", "shift"), VALUES)
    data = read({"Load (MW)": VALUES, **others}, known="SHIFT")
    series = data.series["Load (MW)"]
    assert (list(series.weather), list(series.known), series.unit.symbol) == (["humidity"], ["shift"], "MW")
    assert any(
        "Left out" in note and "copy, current_a, oil_temperature" in note for note in map(str, data.notes)
    )


def test_wide_and_long_tables_give_the_same_series():
    wide = pd.DataFrame({"timestamp": STAMPS, "b": VALUES, "a": [None, None, 30, 40, None, 60]})
    long = wide.melt("timestamp", var_name="feeder").sort_values("timestamp")
    from_wide = kv.read_load(wide, load=["b", "a"]).series
    from_long = kv.read_load(long, series="feeder").series
    assert list(from_wide) == list(from_long) == ["a", "b"]
    for name, series in from_wide.items():
        pd.testing.assert_series_equal(series.load, from_long[name].load)
        assert series.load.dropna().tolist() == wide[name].dropna().tolist()


def test_one_empty_series_does_not_stop_the_others():
    data = read({"a": VALUES, "b": np.nan}, load=["a", "b"])
    assert list(data.series) == ["a"]
    assert "no readings" in str(data.failures["b"])


def test_cells_without_a_number_become_gaps_with_a_note():
    data = read({"load": ["1", "Bad", "inf", "4", " 5 ", "-6"]})
    np.testing.assert_array_equal(data.series["load"].load, [1, np.nan, np.nan, 4, 5, -6])
    assert any("2 cells" in note and "'Bad' in row 2" in note for note in map(str, data.notes))


@pytest.mark.parametrize("is_long", [False, True])
def test_the_series_with_most_bad_cells_is_named_first(is_long, tmp_path):
    stamps = pd.date_range("2024-01-01", periods=1000, freq="h", name="timestamp")
    wide = pd.DataFrame({f"F{n}": 5 + np.sin(np.arange(1000) / 3.8) for n in range(7)}, stamps, dtype=object)
    wide.iloc[10, :6], wide.iloc[100:401, 6] = "Bad", "Bad"
    table = wide.melt(var_name="feeder", value_name="load", ignore_index=False) if is_long else wide
    for name, rows in table.groupby(table.index >= stamps[200]):
        rows.to_csv(tmp_path / f"{name}.csv")
    files, load = [tmp_path / "False.csv", tmp_path / "True.csv"], "load" if is_long else "F*"
    notes = [note for note in kv.read_load(files, load=load).notes if note.code == "table.bad_cells"]
    assert {note.series: note.effect for note in notes} == {**dict.fromkeys(wide.columns, 1), "F6": 301}
    said = [note for note in kv.inspect(files, load=load, jobs=1).notes if "Taken as gaps" in note]
    assert said[0].startswith("F6: Taken as gaps: 301 cells")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": VALUES, "b": VALUES, "temp": VALUES}, {}, r"load= one or more of: a, b\.$"),
        ({"a": VALUES}, {"load": "c"}, "no column is named 'c'. Give load= one of: timestamp, a"),
        ({"temperature": VALUES}, {}, "no column of load"),
        ({"load": np.nan}, {}, "no readings"),
        ({"load": ["998", "999", "1 GW", "999", "998", "997"]}, {}, "row 3: '1 GW'"),
        ({"a": VALUES}, {"load": "a", "known": "a"}, "'a' can be only one of"),
        ({"load": VALUES, "series": ["a"] * 5 + [None]}, {}, "row 6: 'series' is blank"),
        ({"load": VALUES, "time": STAMPS[::-1]}, {}, "time= one of: timestamp, time"),
    ],
)
def test_bad_columns_are_named(columns, options, message):
    with pytest.raises(kv.InputError, match=message):
        read(columns, **options)


def test_real_cases_match_a_plain_reading_by_pandas(shared_data):
    folder = shared_data / "day_ahead"
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        options = {key: case[key] for key in ("timezone", "country", "subdivision")}
        series = kv.read_load(folder / f"{name}.csv", **options).series["load"]
        expected = pd.read_csv(folder / f"{name}.csv").dropna(subset="load")
        load = series.load.dropna()
        assert series.step == pd.Timedelta(minutes=case["minutes"])
        np.testing.assert_array_equal(load, expected["load"])
        assert list(load.index[::97]) == [pd.Timestamp(text) for text in expected["timestamp"][::97]]
