"""Real exports of twelve publishers, against values that were worked out without Kilovar."""

import json

import pandas as pd
import pytest

import kilovar as kv


@pytest.mark.parametrize("position", range(12))
def test_an_export_gives_its_expected_values(shared_data, position):
    folder = shared_data / "exports"
    case = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[position]
    case |= case.get("also_ok", {})
    names, values = case["args"][::2], case["args"][1::2]
    options = {name.removeprefix("--"): value for name, value in zip(names, values, strict=True)}
    data = kv.read_load(folder / case["file"], **options)
    [series] = [data.series[case["series"]]] if case["series"] else data.series.values()
    load = series.load.dropna()
    assert not data.failures
    assert (series.step, len(load)) == (pd.Timedelta(minutes=case["step_minutes"]), case["readings"])
    stamps = (load.index[0], load.index[-1], load.idxmax())
    assert [stamp.isoformat() for stamp in stamps] == [case["first"], case["last"], case["peak_at"]]
    assert (load.sum(), load.max()) == pytest.approx((case["sum"], case["peak"]), rel=1e-8)
    assert {stamp: load[pd.Timestamp(stamp)] for stamp in case["spot"]} == pytest.approx(case["spot"])
