import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.forecasting import engine


@pytest.fixture(scope="module")
def autumn(feeder_frame):
    """Six weeks of load up to 30 October 2024, three days after the clocks went back."""
    frame = feeder_frame()
    stamps = pd.date_range(end="2024-10-31 23:00", periods=len(frame), freq="h", tz="Europe/London")
    return frame.assign(timestamp=stamps)


@pytest.mark.parametrize(
    ("start", "shared"),
    [
        ("2024-10-26", {"horizon": "2d", "weather_error": "none"}),
        ("2024-10-26T13:20", {"horizon": "24h", "data_delay": "90min", "weather_error": "typical"}),
        ("2024-10-26", {"gate": "10:00", "data_delay": "10h", "weather_error": "none"}),
    ],
)
def test_any_origin_can_be_rerun_live_on_the_readings_of_the_time(autumn, start, shared):
    result = kv.backtest(autumn, start=start, end="2024-10-27", rating=13, **shared)
    assert result.table["origin"].nunique() == 2
    for origin, rows in result.table.groupby("origin"):
        then = autumn.assign(load=autumn["load"].where(autumn["timestamp"] < origin))
        live = kv.forecast(then, origin=origin, rating=13, explain=False, **shared)
        pd.testing.assert_frame_equal(live.table, rows[list(live.table)].reset_index(drop=True), rtol=1e-6)
        whole = live.peaks[~live.peaks["partial"]].drop(columns="partial").reset_index(drop=True)
        replayed = result.peaks[result.peaks["origin"] == origin].reset_index(drop=True)
        pd.testing.assert_frame_equal(whole, replayed[list(whole)], rtol=1e-6)


def test_the_baseline_is_scored_on_the_same_rows_but_not_listed(autumn):
    result = kv.backtest(autumn, start="2024-10-25", quantiles="0.25,0.75")
    assert " ".join(result.table) == "series origin timestamp q25 q75 actual model"
    assert set(result.table["model"]) == set(result.peaks["model"]) == {"default"}
    np.testing.assert_array_equal(result.table["actual"], autumn["load"].dropna()[-121:])
    assert result.scores.query("by == 'all'").set_index("model")["n"].to_dict() == {
        "default": 121,
        "naive": 121,
    }
    assert any("treated as exact" in note for note in result.notes)


def test_notes_and_refusals_are_counted_from_one_call_a_model(autumn, monkeypatch):
    class Patchy:
        def forecast(self, history, future):
            return np.full(len(future), np.nan if future.index[0].day == 25 else 10.0)

    calls, predict = [], engine.predict
    monkeypatch.setattr(engine, "predict", lambda *given: calls.append(given[-1].model) or predict(*given))
    frame = autumn.assign(temperature=autumn["temperature"].mask(autumn["timestamp"] >= "2024-10-28"))
    result = kv.backtest(frame, start="2024-10-25", model=["naive", Patchy()])
    assert calls == ["naive", "Patchy"]
    lacking, skipped = map(str, result.series["load"].notes[:2])
    assert lacking.startswith("At 2 of 4 origins of Patchy: The forecast does without temperature")
    assert skipped.startswith("Skipped 1 of 5 origins: Patchy returned values that are NaN")
    assert result.table.groupby("model")["origin"].nunique().tolist() == [4, 4]
    assert result.table["timestamp"].is_monotonic_increasing


def test_batches_change_no_number(autumn, monkeypatch):
    whole = kv.backtest(autumn, start="2024-10-25", model="naive")
    monkeypatch.setattr("kilovar.forecasting.backtest.STAMPS_PER_BATCH", 50)
    batched = kv.backtest(autumn, start="2024-10-25", model="naive")
    for name in ("table", "scores", "peaks"):
        pd.testing.assert_frame_equal(getattr(whole, name), getattr(batched, name))


def test_series_do_not_mix_on_several_cores_and_one_may_fail(autumn):
    parts = {"small": autumn, "big": autumn.assign(load=1000 * autumn["load"]), "new": autumn[-60:]}
    fleet = pd.concat(part.assign(series=name) for name, part in parts.items())
    result = kv.backtest(fleet, start="2024-10-28", model="naive", jobs=2)
    alone = kv.backtest(autumn, start="2024-10-28", model="naive")
    assert (list(result.series), list(result.failures)) == (["big", "small"], ["new"])
    np.testing.assert_allclose(result.table["q50"], np.r_[1000 * alone.table["q50"], alone.table["q50"]])


def test_it_is_an_error_if_nothing_can_be_forecast_or_scored(autumn):
    with pytest.raises(kv.InputError, match="No origin could be forecast"):
        kv.backtest(autumn, start=autumn["timestamp"][0], end=autumn["timestamp"][0])
    holed = autumn[autumn["timestamp"].dt.day != 25]
    with pytest.raises(kv.InputError, match="no readings to score"):
        kv.backtest(holed, start="2024-10-25", end="2024-10-25", model="naive")
