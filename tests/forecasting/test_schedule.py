from datetime import date, time, timedelta

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

ZONE = "America/New_York"
HOUR = pd.Timedelta(hours=1)


class StepsAhead:
    """Forecasts the number of steps from the last reading that it was given."""

    def forecast(self, history, future):
        steps = np.arange(1.0, len(future) + 1)
        return pd.DataFrame({0.1: steps - 1, 0.5: steps, 0.9: steps + 1})


def series_until(end, step="h", days=60, zone=ZONE):
    end = pd.Timestamp(end)
    stamps = pd.date_range(end - pd.Timedelta(days=days), end, freq=step, tz=zone, inclusive="left")
    return pd.Series(np.random.default_rng(0).uniform(9, 11, len(stamps)), stamps)


def local(text):
    return pd.Timestamp(text, tz=ZONE)


def live(series, **options):
    return kv.forecast(series, model="naive", explain=False, **options)


def stamps_of(result):
    return list(result.table["timestamp"])


def replayed(series, model="naive", **options):
    """The rows of each origin."""
    return dict(list(kv.backtest(series, model=model, **options).table.groupby("origin")))


@pytest.mark.parametrize(("day", "hours"), [("2024-03-10", 23), ("2024-11-03", 25), ("2024-06-01", 24)])
@pytest.mark.parametrize(("step", "per_hour"), [("10min", 6), ("30min", 2), ("h", 1)])
def test_a_day_follows_the_calendar_and_24_hours_do_not(day, hours, step, per_hour):
    series = series_until(day, step, days=2)
    for horizon, expected in ((None, hours), ("1d", hours), ("24h", 24), (timedelta(days=1), 24)):
        result = live(series, horizon=horizon)
        assert len(result.table) == expected * per_hour
        one = result.series["load"]
        assert one.origin == one.data_end == stamps_of(result)[0] == local(day)


@pytest.mark.parametrize(("horizon", "rows"), [("60min", 1), ("1d 12h", 36), ("1.5d", 36), ("2W", 336)])
def test_spellings_of_a_horizon(horizon, rows):
    assert len(live(series_until("2024-06-01"), horizon=horizon).table) == rows


def test_daily_data_gets_one_row_a_day_across_a_clock_change():
    stamps = stamps_of(live(series_until("2024-11-01", "D"), horizon="14d"))
    assert stamps == list(pd.date_range("2024-11-01", periods=14, tz=ZONE))


def test_a_day_that_starts_at_one_still_ends_at_midnight():
    series = series_until("2023-09-10", zone="America/Santiago")
    origins = replayed(series, start="2023-09-03", end="2023-09-04")
    assert [(len(rows), origin.hour) for origin, rows in origins.items()] == [(23, 1), (24, 0)]


def test_an_origin_off_the_grid_or_with_an_offset():
    series = series_until("2024-11-10")
    result = live(series, origin="2024-11-05T15:20Z", horizon="2h")
    one = result.series["load"]
    assert one.origin == one.data_end + one.data_age == local("2024-11-05 10:20")
    assert stamps_of(result) == [local("2024-11-05 11:00"), local("2024-11-05 12:00")]
    assert any("between steps" in note for note in result.notes)
    second_pass = live(series, origin="2024-11-03T01:00-05:00", horizon="1h")
    assert [stamp.isoformat() for stamp in stamps_of(second_pass)] == ["2024-11-03T01:00:00-05:00"]


@pytest.mark.parametrize(
    ("options", "origin", "day"),
    [
        ({"day": "2024-06-03"}, "2024-06-01", "2024-06-03"),
        ({"day": date(2024, 5, 20)}, "2024-05-20", "2024-05-20"),
        ({"day": "2024-06-02", "gate": time(10)}, "2024-06-01 10:00", "2024-06-02"),
        ({"gate": "10:00"}, "2024-06-01 10:00", "2024-06-02"),
        ({"gate": "10:00", "origin": "2024-05-20"}, "2024-05-20 10:00", "2024-05-21"),
        ({"day": "tomorrow", "origin": "2024-05-20T08:00"}, "2024-05-20 08:00", "2024-05-21"),
        ({"day": "today", "origin": "2024-05-20T08:00"}, "2024-05-20", "2024-05-20"),
    ],
)
def test_a_whole_day(options, origin, day):
    result = live(series_until("2024-06-01"), **options)
    assert result.series["load"].origin == local(origin)
    assert stamps_of(result) == list(pd.date_range(day, periods=24, freq="h", tz=ZONE))


def test_tomorrow_and_the_age_of_the_data_follow_the_loads_clock(monkeypatch):
    now = pd.Timestamp("2024-06-04 02:00Z")
    monkeypatch.setattr("kilovar.forecasting.schedule.now_in", now.tz_convert)
    series = series_until("2024-06-01")
    assert stamps_of(live(series, day="tomorrow"))[0] == local("2024-06-04")
    for options in ({}, {"day": "tomorrow"}, {"gate": "10:00"}, {"day": "2024-06-02"}):
        one = live(series, **options).series["load"]
        assert one.data_end + one.data_age == now


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"horizon": text}, "14 days") for text in ("15d", "337h", "1y", "24", "-1d", "999999w")),
        *(({"horizon": text}, "less than one step") for text in ("30min", "0d")),
        ({"horizon": "14d", "gate": "10:00"}, "13d or less"),
        ({"day": "2024-06-15"}, "14 days, as the readings end at 2024-06-01"),
        ({"day": "03/04/2024"}, "Cannot read day="),
        ({"day": "2024-06-02T10:00"}, "time of day"),
        ({"origin": "yesterday"}, "Cannot read origin="),
        ({"origin": "2024-05-01T00:00Z"}, "timezone="),
        ({"origin": "2024-05-01T09:00", "gate": "10:00"}, "differ"),
        ({"origin": "2024-05-01", "gate": "10:00", "day": "2024-05-02"}, "Leave one"),
        ({"gate": "25:00"}, "gate="),
        ({"data_delay": "soon"}, "data_delay="),
    ],
)
def test_bad_live_options(options, message):
    with pytest.raises(kv.InputError, match=message):
        live(series_until("2024-06-01", days=2, zone=None), **options)


def test_origins_run_while_the_horizon_lies_within_the_readings():
    series = series_until("2024-03-14")
    daily = replayed(series, start="2024-03-08", horizon="2d")
    assert list(daily) == list(pd.date_range("2024-03-08", "2024-03-12", tz=ZONE))
    elapsed = replayed(series, start="2024-03-08T06:00", end="2024-03-11", every="24h")
    assert [origin.hour for origin in elapsed] == [6, 6, 7, 7]


def test_a_gate_forecasts_the_whole_next_day_on_delayed_readings():
    options = {"start": "2024-11-02", "gate": "10:00", "data_delay": "10h"}
    origins = replayed(series_until("2024-11-05"), StepsAhead(), **options)
    assert list(origins) == [local("2024-11-02 10:00"), local("2024-11-03 10:00")]
    first, last = origins.values()
    assert (first["timestamp"].iloc[0], len(first), len(last)) == (local("2024-11-03"), 25, 24)
    assert first["q50"].iloc[0] == 25  # the readings end a day before


@pytest.mark.parametrize(
    ("days", "options", "origins"), [(1500, {}, 365), (90, {}, 30), (20, {"horizon": "14d"}, 1)]
)
def test_the_default_span_is_recent_and_leaves_history(days, options, origins):
    result = kv.backtest(series_until("2024-10-01", days=days), model="naive", **options)
    assert result.table["origin"].nunique() == origins
    assert set(result.table["origin"].dt.hour) == {0}
    assert stamps_of(result)[-1] + HOUR == local("2024-10-01")
    assert any("no start=" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2025-01-01"}, "within the readings"),
        ({"start": "2024-05-20", "end": "2024-05-10"}, "within the readings"),
        ({"end": "2020-01-01"}, "within the readings"),
        ({"every": "0d"}, "less than one step"),
        ({"every": "6h", "gate": "10:00"}, "whole days"),
    ],
)
def test_bad_backtest_options(options, message):
    with pytest.raises(kv.InputError, match=message):
        replayed(series_until("2024-06-01"), **options)


def test_the_record_of_the_last_weeks_suffers_the_same_delay():
    series = series_until("2024-11-10")
    recent = kv.forecast(series, model=StepsAhead(), gate="10:00").series["load"].recent_forecasts
    expected = replayed(series, start="2024-10-12", gate="10:00")
    assert len(expected) == 28
    assert list(recent["timestamp"]) == list(pd.concat(expected)["timestamp"])
    np.testing.assert_allclose(recent["q50"], 25 + recent["timestamp"].dt.hour)


def test_a_gate_in_the_skipped_hour_can_be_rerun_live():
    series = series_until("2024-03-12")
    [(origin, rows)] = replayed(series, start="2024-03-10", gate="02:30").items()
    assert origin == local("2024-03-10 03:00")
    assert stamps_of(live(series, origin=origin, gate="02:30")) == list(rows["timestamp"])
