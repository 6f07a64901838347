"""A user's own forecaster or scikit-learn regressor as the model."""

from threading import Lock

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kilovar as kv

QUANTILES = ["q05", "q10", "q25", "q50", "q75", "q90", "q95"]
EXACT = {"weather_error": "none", "explain": False}


class LastWeek:
    def forecast(self, history, future):
        return history["load"].shift(freq="7D").reindex(future.index)


class Calling:
    """A forecaster made of a function."""

    def __init__(self, function, name=None):
        self.forecast, self.name = function, name


def by_temperature(history, future):
    known = history.dropna()
    return np.polyval(np.polyfit(known["temperature"], known["load"], 1), future["temperature"])


def test_a_median_is_kept_and_scored_beside_the_named_models(town):
    frame = town(100)
    result = kv.backtest(frame, model=["naive", LastWeek()], start="2023-03-01")
    rows = result.table[result.table["model"] == "LastWeek"]
    last_week = frame.set_index("timestamp")["load"].shift(7 * 24)[rows["timestamp"]]
    np.testing.assert_allclose(rows["q50"], last_week, rtol=1e-12)
    scores = result.scores[result.scores["by"] == "all"].set_index("model")
    assert scores.loc["LastWeek", "mae"] == pytest.approx(scores.loc["naive", "mae"])
    assert 0.72 < scores.loc["LastWeek", "coverage80"] < 0.88
    assert "LastWeek" in result.summary()
    assert isinstance(LastWeek(), kv.Forecaster)


def test_the_bands_of_a_median_cover_though_it_runs_low():
    stamps = pd.date_range("2023-01-02", periods=24 * 120, freq="h")
    load = pd.Series(np.random.default_rng(0).normal(100, 3, len(stamps)), stamps)
    low = Calling(lambda history, future: np.full(len(future), 95.0))
    assert 0.75 < kv.backtest(load, model=low).scores["coverage80"].iloc[0] < 0.88


def test_quantiles_are_kept_and_the_others_follow_a_normal_shape(town):
    def normal(history, future):
        return pd.DataFrame({level: norm.ppf(level, 80, 5) for level in (0.9, 0.1, 0.5)}, future.index)

    result = kv.forecast(
        town(20), model=Calling(normal), origin="2023-01-20", horizon="1h", rating=85, **EXACT
    )
    expected = norm.ppf([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95], 80, 5)
    np.testing.assert_allclose(result.table[QUANTILES].iloc[0], expected)
    assert result.peaks["p_over_rating"].item() == pytest.approx(norm.sf(1), abs=0.06)


@pytest.mark.usefixtures("no_recent_record")
def test_it_is_given_the_repaired_past_and_the_conditions_ahead(town):
    frame, calls = town(100, zone="Europe/London"), []
    frame.loc[1000, "load"] *= 20

    def spy(history, future):
        calls.append((history, future))
        return pd.DataFrame({0.1: 1.0, 0.5: future.index.hour + 1.0, 0.9: 30.0}, future.index)

    options = {"origin": "2023-04-06T10:00", "gate": "10:00", "data_delay": "2h", "country": "GB"}
    table = kv.forecast(frame, model=Calling(spy), **options, **EXACT).table
    [(history, future)] = calls
    assert list(history) == ["load", *future] == ["load", "temperature", "day_off", "holiday"]
    assert list(future.index) == list(pd.date_range("2023-04-06 08:00", "2023-04-07 23:00", freq="h"))
    assert history.index[-1] + history.index.freq == future.index[0]
    truth = frame.set_index(frame["timestamp"].dt.tz_localize(None))
    skipped_by_the_clocks = pd.Timestamp("2023-03-26 01:00")
    assert list(history.index[history["load"].isna()]) == [truth.index[1000], skipped_by_the_clocks]
    np.testing.assert_array_equal(history["load"].dropna(), truth["load"][history.dropna().index])
    np.testing.assert_array_equal(future["temperature"], truth["temperature"][future.index])
    assert future["holiday"].tolist() == future["day_off"].tolist() == [False] * 16 + [True] * 24
    assert table["q50"].tolist() == list(range(1, 25))


def test_the_bands_allow_for_error_in_the_weather(town):
    frame, options = town(40), {"model": Calling(by_temperature), "origin": "2023-02-09"}
    exact, typical = (kv.forecast(frame, weather_error=one, **options).table for one in ("none", "typical"))
    np.testing.assert_array_equal(exact["q50"], typical["q50"])
    assert (typical["q90"] > exact["q90"]).all()


@pytest.mark.usefixtures("no_recent_record")
@pytest.mark.parametrize("model", [Calling(by_temperature), ExtraTreesRegressor(3, max_depth=4), Ridge()])
def test_a_backtest_is_the_forecast_from_a_file_that_ends_there(town, model):
    frame, options = town(40, "3h"), {"model": model, "horizon": "30h"}
    replayed = kv.backtest(frame, start="2023-01-25T06:00", every="6d", **options)
    assert replayed.table["origin"].nunique() == 3
    for origin, rows in replayed.table.groupby("origin"):
        then = frame[frame["timestamp"] <= rows["timestamp"].max()].copy()
        then.loc[then["timestamp"] >= origin, "load"] = np.nan
        live = kv.forecast(then, origin=origin, **options, **EXACT).table
        np.testing.assert_allclose(live[QUANTILES], rows[QUANTILES], rtol=0, atol=1e-6)


def test_regressors_equal_the_presets_of_the_same_method_and_are_not_changed(town):
    pipeline, mean = make_pipeline(StandardScaler(), LinearRegression()), DummyRegressor()
    models = [pipeline, "linear", mean, "baseline", DummyRegressor(strategy="median")]
    table = kv.backtest(town(60), model=models, start="2023-02-20").table
    by_model = {name: rows[QUANTILES] for name, rows in table.groupby("model", sort=False)}
    assert list(by_model) == ["LinearRegression", "linear", "DummyRegressor", "baseline", "DummyRegressor-2"]
    np.testing.assert_allclose(by_model["LinearRegression"], by_model["linear"], rtol=1e-3)
    np.testing.assert_allclose(by_model["DummyRegressor"], by_model["baseline"], rtol=1e-6)
    assert not hasattr(mean, "constant_")
    assert not hasattr(pipeline[-1], "coef_")


def test_several_processes_give_the_same_numbers(town, tmp_path):
    fleet = pd.concat(town(30, seed=seed).assign(series=f"F{seed}") for seed in range(2))
    yesterday = Calling(lambda history, future: history["load"].tail(24), "yesterday")
    options = {"model": [yesterday, ExtraTreesRegressor(2), "naive"], "start": "2023-01-29"}
    alone, shared = (kv.backtest(fleet, jobs=jobs, **options) for jobs in (1, 2))
    assert list(shared.table["model"].unique()) == ["yesterday", "ExtraTreesRegressor", "naive"]
    pd.testing.assert_frame_equal(alone.table, shared.table)
    shared.save(tmp_path / "out")


def test_a_forecaster_that_cannot_be_pickled_needs_one_process(town):
    fleet, model = pd.concat(town(10).assign(series=name) for name in "AB"), LastWeek()
    model.lock = Lock()
    with pytest.raises(kv.InputError, match=r"LastWeek cannot be sent.*jobs=1"):
        kv.backtest(fleet, model=model, jobs=2)
    assert not kv.backtest(fleet, model=model, jobs=1).failures


def test_a_plan_takes_no_forecaster(town):
    with pytest.raises(kv.InputError, match="only forecasts and backtests take"):
        kv.plan(town(400, "1D"), model=LastWeek())


def test_origins_at_which_a_forecaster_fails_are_skipped_and_counted(town):
    result = kv.backtest(town(12), model=LastWeek(), start="2023-01-06")
    assert result.table["origin"].min() == pd.Timestamp("2023-01-09")
    assert any(note.startswith("Skipped 3 of 8 origins: LastWeek returned values") for note in result.notes)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (3, "cannot use an object of type int"),
        (by_temperature, "a kilovar.Forecaster"),
        (Calling(lambda steps: 0), r"forecast\(history, future\)"),
        (Ridge, r"Give an object of it: Ridge\(\)"),
        (LogisticRegression(), "LogisticRegression, which is no regressor"),
        (make_pipeline(StandardScaler()), "StandardScaler, which is no regressor"),
        (make_pipeline(make_column_transformer((StandardScaler(), ["t"])), Ridge()), "Ridge failed with"),
        (
            Calling(lambda history, future: future["wind"]),
            r"KeyError at test_own_models.py, line \d+: 'wind'",
        ),
        (Calling(lambda history, future: None), "returned NoneType.*each of the 24 rows"),
        (Calling(lambda history, future: [1, 2]), r"list of shape \(2,\)"),
        (Calling(lambda history, future: future), "the columns temperature, day_off, holiday"),
        (Calling(lambda history, future: np.full(24, np.inf)), "NaN or infinite"),
    ],
)
def test_what_cannot_forecast_gets_a_clear_error(town, model, message):
    with pytest.raises(kv.InputError, match=message):
        kv.forecast(town(20), model=model, origin="2023-01-20", **EXACT)
