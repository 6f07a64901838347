import inspect
import json
import pydoc

import pandas as pd
import pytest
from kilovar.api.options import OPTIONS, option_fields

import kilovar as kv
from kilovar.api.demos import EXAMPLE
from kilovar.options import (
    BacktestOptions,
    ForecastOptions,
    PlanOptions,
    PredictOptions,
    ReadOptions,
    SimulateOptions,
    TrainOptions,
    TuneOptions,
    WatchOptions,
)


def test_a_path_a_frame_and_read_data_give_one_forecast(feeder_frame, feeder_csv):
    zone = {"timezone": "Asia/Kolkata"}
    expected = kv.forecast(feeder_csv, explain=False, **zone).table
    assert expected["timestamp"].iloc[0] == pd.Timestamp("2024-03-01 00:00+05:30")
    pd.testing.assert_frame_equal(kv.forecast(feeder_frame(), explain=False, **zone).table, expected)
    pd.testing.assert_frame_equal(kv.forecast(kv.read_load(feeder_csv, **zone)).table, expected)


def test_reading_options_are_refused_for_data_that_is_already_read(feeder_csv):
    with pytest.raises(kv.InputError, match=r"Give timezone to read_load\(\)"):
        kv.backtest(kv.read_load(feeder_csv), timezone="Europe/London")


@pytest.mark.parametrize("function", [kv.read_load, kv.forecast, kv.backtest])
def test_options_are_discoverable_and_a_misspelt_one_is_named(function):
    assert "timezone" in inspect.signature(function).parameters
    assert "Europe/London" in pydoc.render_doc(function)
    with pytest.raises(kv.InputError, match=r"no option 'time_zone'\. Did you mean timezone\?"):
        function("feeder.csv", time_zone="UTC")


def test_every_option_is_described_and_every_description_is_used():
    events = (WatchOptions, TrainOptions, SimulateOptions)
    assert set(
        option_fields(
            ReadOptions, ForecastOptions, BacktestOptions, PlanOptions, TuneOptions, PredictOptions, *events
        )
    ) == set(OPTIONS)


def test_every_exported_name_exists():
    assert all(hasattr(kv, name) for name in dir(kv))
    assert not hasattr(kv, "forcast")


@pytest.mark.parametrize(("function", "options"), [(kv.forecast, {}), (kv.backtest, {"start": "2024-02-25"})])
def test_a_result_shows_itself(function, options, feeder_frame):
    result = function(feeder_frame().assign(series="<b>A</b>"), series="series", unit="MW", **options)
    assert result.scores["mae"].gt(0).all()
    assert result.peaks["q50"].between(11, 16).all()
    assert result.notes
    assert all(note in result.summary() for note in result.notes)
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["headline"] == repr(result).splitlines()[0]
    )
    assert "<table>" in result._repr_html_()
    assert result.plot().layout.yaxis.title.text == "Load (MW)"
    with pytest.raises(kv.InputError, match="no series 'B'"):
        result.plot("B")


def test_save_spares_the_file_that_the_data_was_read_from(feeder_csv):
    source = feeder_csv.rename(feeder_csv.with_name("forecast.csv"))
    before = source.read_bytes()
    with pytest.raises(kv.InputError, match="is an input"):
        kv.forecast(kv.read_load(source), explain=False).save(source.parent)
    assert source.read_bytes() == before


def test_the_example_is_small_and_credited():
    assert EXAMPLE.stat().st_size < 500_000
    assert "Pinson" in EXAMPLE.with_name("README.md").read_text(encoding="utf-8")
