"""The baselines, and Chronos-2 with a tiny model of random weights in place of the published one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import kilovar as kv
from kilovar.forecasting.model import chronos as chronos_model
from kilovar.learners.online import refit_rows

pytestmark = pytest.mark.usefixtures("no_recent_record")
QUANTILES = ["q05", "q10", "q25", "q50", "q75", "q90", "q95"]


def test_naive_repeats_the_last_week_that_is_known(town):
    frame = town(40)
    table = kv.forecast(frame, model="naive", origin="2023-01-30T09:00", horizon="10d").table
    last_week = frame.set_index("timestamp").loc["2023-01-23 09:00":"2023-01-30 08:00", "load"]
    np.testing.assert_allclose(table["q50"], np.resize(last_week, 240))


def test_vanilla_equals_hongs_least_squares(town):
    frame = town(520, noise=0.03)
    days = int(refit_rows(515)[-1])
    stamps, temperature = frame["timestamp"].dt, frame["temperature"].to_numpy()[:, None] / 10
    month, hour = (pd.get_dummies(one).to_numpy(float) for one in (stamps.month, stamps.hour))
    predictors = np.column_stack(
        [
            np.arange(len(frame)) / len(frame),
            month,
            pd.get_dummies(24 * stamps.day_of_week + stamps.hour),
            *(kind * temperature**power for kind in (month, hour) for power in (1, 2, 3)),
        ]
    )
    fit = LinearRegression().fit(predictors[: 24 * days], frame["load"][: 24 * days])
    table = kv.forecast(frame, model="vanilla", origin=frame["timestamp"][24 * days]).table
    np.testing.assert_allclose(table["q50"], fit.predict(predictors[24 * days :][:24]), rtol=0.002)


def test_a_backtest_compares_models_on_the_same_rows(town):
    frame = town(120)
    result = kv.backtest(frame, model="default,vanilla", start="2023-03-20")
    scores = result.scores[result.scores["by"] == "all"].set_index("model")
    assert scores["n"].nunique() == 1
    assert (
        scores.loc["default", "pinball"] < scores.loc["vanilla", "pinball"] < scores.loc["naive", "pinball"]
    )
    rows = result.table[(result.table["model"] == "vanilla") & (result.table["origin"] == "2023-04-10")]
    live = kv.forecast(frame, model="vanilla", origin="2023-04-10", weather_error="none").table
    np.testing.assert_allclose(live[QUANTILES], rows[QUANTILES], atol=1e-6)


def test_a_missing_extra_is_named(run_kilovar, feeder_csv, monkeypatch):
    monkeypatch.setattr(chronos_model, "find_spec", lambda name: None)
    outcome = run_kilovar("forecast", feeder_csv, "--model", "chronos")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert 'pip install ".[deep]"' in outcome.err


@pytest.fixture(scope="module")
def tiny_chronos(tmp_path_factory):
    torch = pytest.importorskip("torch")
    chronos2 = pytest.importorskip("chronos.chronos2")
    torch.manual_seed(0)
    patches = {
        "input_patch_size": 16,
        "input_patch_stride": 16,
        "output_patch_size": 16,
        "max_output_patches": 8,
    }
    config = chronos2.Chronos2CoreConfig(
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        initializer_factor=0.5,
        chronos_config={
            "context_length": 256,
            "use_reg_token": True,
            "quantiles": [n / 10 for n in range(1, 10)],
            **patches,
        },
    )
    folder = tmp_path_factory.mktemp("chronos")
    chronos2.Chronos2Model(config).save_pretrained(folder)
    return folder


def test_chronos_gets_the_load_the_weather_and_the_days_off(town, tiny_chronos):
    from chronos import Chronos2Pipeline

    frame = town(30).assign(off=lambda rows: (rows["timestamp"].dt.day_of_week >= 5) * 1.0)
    past, future = frame[:-48], frame[-48:]
    covariates = [
        {name: rows[name].to_numpy(copy=True) for name in ("off", "temperature")} for rows in (past, future)
    ]
    task = {
        "target": past["load"].to_numpy(copy=True),
        "past_covariates": covariates[0],
        "future_covariates": covariates[1],
    }
    expected = (
        Chronos2Pipeline.from_pretrained(tiny_chronos).predict([task], prediction_length=48)[0][0].numpy()
    )
    options = {"model": "chronos", "chronos_folder": tiny_chronos, "horizon": "2d", "weather_error": "none"}
    table = kv.forecast(frame.drop(columns="off"), origin=future["timestamp"].iloc[0], **options).table
    np.testing.assert_allclose(table[["q10", "q50", "q90"]], np.sort(expected.T)[:, ::4].clip(0), rtol=1e-4)


def test_chronos_replays_and_sees_no_later_reading(town, tiny_chronos):
    frame, options = (
        town(30),
        {"model": "chronos", "chronos_folder": tiny_chronos, "weather_error": "typical"},
    )
    replayed = kv.backtest(frame, start="2023-01-28", gate="10:00", **options).table
    origin = replayed["origin"].iloc[30]
    then = frame.assign(load=frame["load"].where(frame["timestamp"] < origin))
    result = kv.forecast(then, origin=origin, gate="10:00", rating=100, **options)
    np.testing.assert_allclose(
        result.table[QUANTILES], replayed[replayed["origin"] == origin][QUANTILES], atol=1e-6
    )
    assert (np.diff(result.table[QUANTILES]) >= 0).all()
    assert result.peaks["q50"].item() >= result.table["q50"].max()


def test_the_user_is_told_before_the_download_and_only_then(tiny_chronos, monkeypatch, caplog):
    import huggingface_hub

    def download(repository, **options):
        assert "Downloading Chronos-2" in caplog.text
        return tiny_chronos

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda repository, name: None)
    assert chronos_model.locate_chronos(None) == str(tiny_chronos)
    caplog.clear()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, name: str(tiny_chronos / name))
    assert chronos_model.locate_chronos(None) == str(tiny_chronos)
    assert not caplog.text


def test_a_folder_without_a_sound_model_is_bad_input(run_kilovar, feeder_csv, tiny_chronos, tmp_path):
    arguments = ("forecast", feeder_csv, "--model", "chronos", "--chronos-folder", tmp_path)
    assert "has no config.json" in run_kilovar(*arguments).err
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((tiny_chronos / name).read_bytes()[:2000])
    outcome = run_kilovar(*arguments)
    assert outcome.status == 2
    assert "does not hold a sound Chronos-2 model" in outcome.err
