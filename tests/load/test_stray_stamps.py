"""A slip in a date sets neither the start nor the end of a series. A meter that comes back does."""

import pandas as pd
import pytest

import kilovar as kv
from kilovar.io import sources as chunks

START, END = pd.Timestamp("2023-01-02"), pd.Timestamp("2023-03-03")


def mistyped(frame, rows, year):
    frame = frame.copy()
    frame.loc[rows, "timestamp"] = frame.loc[rows, "timestamp"].map(lambda stamp: stamp.replace(year=year))
    return frame


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("rows", "year"),
    [
        ([700], 2024),
        ([700], 2022),
        ([90, 95, 800], 2032),
        (list(range(480, 510)), 2024),
        ([5, 6], 1970),
        ([9], 2099),
    ],
)
def test_mistyped_years_are_dropped_and_listed(town, tmp_path, monkeypatch, rows, year, is_streamed):
    if is_streamed:
        monkeypatch.setattr(chunks, "LARGE_BYTES", 0)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    mistyped(town(60), rows, year).to_csv(tmp_path / "load.csv", index=False)
    series = kv.read_load(tmp_path / "load.csv", timezone="Europe/Paris").series["load"]
    assert (series.load.index[0].tz_localize(None), series.end.tz_localize(None)) == (START, END)
    assert series.weather.index.equals(series.load.index)
    assert [one.detail for one in series.findings if one.kind == "stray_stamp"] == [
        f"row {row + 2} of load.csv" for row in rows
    ]


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1970-01-01", "2099-12-31"])
@pytest.mark.parametrize("has_load", [False, True])
def test_placeholders_are_dropped(town, placeholder, has_load):
    frame = town(60)
    frame.loc[[3, 400, 401], "timestamp"] = pd.Timestamp(placeholder)
    if not has_load:
        frame.loc[[3, 400, 401], "load"] = None
    series = kv.read_load(frame).series["load"]
    assert (series.weather.index[0], series.weather.index[-1], series.end) == (
        START,
        series.load.index[-1],
        END,
    )
    assert [one.kind for one in series.findings] == ["stray_stamp"]


def test_a_wrong_year_that_lands_days_after_the_end(town):
    frame = mistyped(town(730), [24 * 368, 24 * 368 + 1], 2025)
    assert kv.read_load(frame).series["load"].end == pd.Timestamp("2025-01-01")


@pytest.mark.parametrize(("silent_days", "count"), [(5, 2), (200, 3), (365, 24), (700, 400)])
def test_a_meter_that_comes_back_is_read(town, silent_days, count):
    back = town(20, start=END + pd.Timedelta(days=silent_days)).head(count)
    series = kv.read_load(pd.concat([town(60), back])).series["load"]
    assert (series.load.count(), series.findings) == (60 * 24 + count, ())


def test_a_stray_does_not_hide_that_stamps_mark_ends(town):
    frame = mistyped(
        town(60).assign(timestamp=lambda one: one["timestamp"] + pd.Timedelta("1h")), [700], 2024
    )
    assert kv.read_load(frame.rename(columns={"timestamp": "time"})).series["load"].load.index[0] == START


def test_a_stray_in_one_feeder_does_not_move_its_trees_origin(town):
    rows = pd.concat([town(60).assign(series="a"), mistyped(town(60), [700], 2024).assign(series="b")])
    fleet = pd.DataFrame({"series": ["a", "b"], "parent": "Sub"})
    result = kv.forecast(rows, fleet=fleet, explain=False, jobs=1)
    assert {name: (one.origin, one.data_end) for name, one in result.series.items()} == dict.fromkeys(
        ("Sub", "a", "b"), (END, END)
    )
    assert result.audit.query("kind == 'stray_stamp'")["series"].tolist() == ["b"]


@pytest.mark.parametrize(
    ("rows", "first"), [(24 * 9, "00:00"), (24 * 9 + 12, "00:00"), (24 * 9 - 1, "01:00")]
)
def test_an_export_that_stops_at_noon_is_read_like_one_of_whole_days(town, rows, first):
    frame = town(10).iloc[1 : rows + 1].rename(columns={"timestamp": "time"})
    assert kv.read_load(frame).series["load"].load.index[0] == pd.Timestamp(f"2023-01-02 {first}")
