"""The regression presets as forecasters."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.learners.least_squares import LinearRegressor
from kilovar.learners.presets import PRESETS

QUANTILES = ["q05", "q10", "q25", "q50", "q75", "q90", "q95"]

pytestmark = pytest.mark.usefixtures("no_recent_record")


@pytest.mark.parametrize("model", PRESETS)
def test_each_preset_forecasts_the_evening_peak_with_bands(feeder_frame, model):
    table = kv.forecast(feeder_frame(16), model=model, horizon="1d", explain=False).table
    assert (np.diff(table[QUANTILES], axis=1) > 0).all()
    assert table["timestamp"][table["q50"].idxmax()].hour == 18
    assert table["q50"].between(5, 17).all()


def test_a_preset_beats_last_week_and_its_bands_cover(town):
    scores = kv.backtest(town(330), model="linear,baseline", start="2023-06-01").scores
    scores = scores[scores["by"] == "all"].set_index("model")
    assert scores.loc["linear", "mae"] < 0.4 * scores.loc[["naive", "baseline"], "mae"].min()
    assert 0.72 < scores.loc["linear", "coverage80"] < 0.88


def test_a_tree_follows_growth_past_all_that_it_has_seen(town):
    frame = town(270)
    frame["load"] *= np.exp(np.linspace(0, 1.5, len(frame)))
    table = kv.backtest(frame, model="medium-tree", start="2023-09-10").table
    assert abs((table["q50"] / table["actual"]).mean() - 1) < 0.03


def test_a_forecast_makes_only_the_fits_that_its_bands_need(town, monkeypatch):
    sizes, fit = [], LinearRegressor.fit
    monkeypatch.setattr(LinearRegressor, "fit", lambda self, x, y: sizes.append(len(x)) or fit(self, x, y))
    kv.forecast(town(1001, "1D"), model="linear", origin="2025-09-28", horizon="1d", explain=False)
    # The first day has no day before it to learn from.
    assert sizes == [8 * 91 - 1, 9 * 91 - 1, 10 * 91 - 1]


def test_peaks_far_ahead_do_not_depend_on_the_other_origins(town):
    frame, options = town(660, "6h"), {"model": "linear", "horizon": "14d"}
    replayed = kv.backtest(frame, start="2023-06-01", every="5d", **options).peaks
    for origin in replayed["origin"].unique()[-24::4]:
        alone = kv.forecast(frame, origin=origin, weather_error="none", explain=False, **options).peaks
        rows = replayed[replayed["origin"] == origin]
        np.testing.assert_allclose(alone[["q10", "q90"]], rows[["q10", "q90"]], rtol=0, atol=1e-6)


def test_stepping_down_is_said(town):
    def notes(days, model):
        origin = pd.Timestamp("2023-01-02") + pd.Timedelta(days=days)
        return " ".join(kv.forecast(town(days + 1), model=model, origin=origin, explain=False).notes)

    assert "too little history" in notes(10, "linear")
    assert "too little history" not in notes(15, "linear")
    assert "approximation" in notes(28, "exponential-gp")


@pytest.mark.parametrize(
    ("name", "advice"),
    [("wide_network", "Did you mean wide-network"), ("svm", "quadratic-svm"), ("oracle", "a preset")],
)
def test_an_unknown_model_gets_one_short_line(feeder_frame, name, advice):
    with pytest.raises(kv.InputError, match=advice) as error:
        kv.forecast(feeder_frame(), model=name)
    assert len(str(error.value)) < 160


def test_a_forecast_by_name_does_not_import_scikit_learn(feeder_csv):
    code = f"import sys, kilovar; kilovar.forecast({str(feeder_csv)!r}); sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
