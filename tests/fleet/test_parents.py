from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.load.series import Fleet

TREE = {"a": "north", "b": "north", "c": "south", "north": "all", "south": "all"}


def fleet_of(frames, parents, ratings=None, **options):
    table = pd.concat(frame.assign(series=name) for name, frame in frames.items())
    return replace(kv.read_load(table, **options), fleet=Fleet(parents, ratings or {}))


def wide(table, column):
    return table.pivot(index="timestamp", columns="series", values=column)


@pytest.fixture(scope="module")
def towns(town):
    """Their noise is their own, and `b` peaks half a day after the others."""
    frames = {
        name: town(93, seed=seed, noise=0.03).drop(columns="temperature") for seed, name in enumerate("abc")
    }
    frames["b"]["load"] = np.roll(frames["b"]["load"], 12)
    return frames


@pytest.fixture(scope="module")
def forecast(towns):
    return kv.forecast(fleet_of(towns, TREE, {"north": ("100",)}), rating=500, jobs=1)


def test_medians_add_up_at_each_level(forecast):
    medians = wide(forecast.table, "q50")
    assert list(medians) == list(forecast.series) == ["a", "all", "b", "c", "north", "south"]
    assert medians["north"].to_numpy() == pytest.approx(medians["a"] + medians["b"])
    assert medians["all"].to_numpy() == pytest.approx(medians["north"] + medians["c"])
    assert (np.diff(forecast.table.filter(like="q")) >= 0).all()


def test_a_parent_changes_nothing_for_its_children(forecast, towns):
    alone = kv.forecast(towns["a"]).rows["load"]
    pd.testing.assert_frame_equal(forecast.rows["a"], alone)


def test_bands_and_peaks_are_joint(forecast):
    widths = (wide(forecast.table, "q90") - wide(forecast.table, "q10")).mean()
    assert widths["all"] == pytest.approx(np.sqrt(np.square(widths[["a", "b", "c"]]).sum()), rel=0.25)
    peaks = forecast.peaks.set_index("series")["q50"]
    assert peaks["north"] < 0.95 * (peaks["a"] + peaks["b"])


def test_errors_that_go_together_do_not_cancel(towns):
    result = kv.forecast(fleet_of({"a": towns["a"], "b": towns["a"]}, {"a": "both", "b": "both"}))
    widths = (wide(result.table, "q90") - wide(result.table, "q10")).mean()
    assert widths["both"] == pytest.approx(2 * widths["a"], rel=0.15)


def test_each_has_its_own_rating_and_the_report_opens_with_it(forecast, tmp_path):
    chances = forecast.peaks.set_index("series")["p_over_rating"]
    assert chances.dropna().to_dict() == {"a": 0, "b": 0, "c": 0, "north": 1}
    assert forecast.overview.iloc[0][["series", "parent", "attention"]].tolist() == [
        "north",
        "all",
        "overload",
    ]
    forecast.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("What needs attention") < page.index("The peak of each series")
    assert pd.read_csv(tmp_path / "series.csv")["series"][0] == "north"
    saved = pd.read_csv(tmp_path / "forecast.csv")
    assert saved["series"].tolist() == forecast.table["series"].tolist()
    assert saved["q50"].to_numpy() == pytest.approx(forecast.table["q50"])


def test_a_parents_backtest_is_its_forecast_replayed(towns):
    data = fleet_of(towns, TREE)
    replayed = kv.backtest(data, start="2023-02-20", jobs=1)
    live = kv.forecast(data, origin="2023-03-10", weather_error="none", jobs=1).rows["all"]
    same = replayed.rows["all"].set_index("origin").loc[pd.Timestamp("2023-03-10")]
    assert same.filter(like="q").to_numpy() == pytest.approx(live.filter(like="q").to_numpy(), rel=1e-5)
    actual = wide(replayed.table, "actual")
    assert actual["all"].to_numpy() == pytest.approx(actual[["a", "b", "c"]].sum(axis=1))
    assert 0.68 < replayed.scores.query("series == 'all' and model == 'default'")["coverage80"].iloc[0] < 0.92


def test_steps_units_and_late_readings_are_brought_together(town, towns):
    fine = town(93, step="15min").drop(columns="temperature")
    energy = fine.assign(load=250 * fine["load"]).iloc[:-10]
    parts = [
        kv.read_load(frame, unit=unit).series["load"]
        for frame, unit in ((towns["a"], "MW"), (towns["b"], "MW"), (energy, "kWh"))
    ]
    series = {name: replace(one, name=name) for name, one in zip("abc", parts, strict=True)}
    data = replace(kv.read_load(fine), series=series, fleet=Fleet(dict.fromkeys("abc", "sum")))
    rows = kv.forecast(data, jobs=1).rows
    hourly = rows["c"]["q50"].to_numpy().reshape(24, 4).sum(axis=1) / 1000
    assert rows["sum"]["q50"].to_numpy() == pytest.approx(rows["a"]["q50"] + rows["b"]["q50"] + hourly)
    amperes = replace(series["c"], unit=kv.read_load(fine, unit="A").series["load"].unit)
    result = kv.forecast(replace(data, series=series | {"c": amperes}), jobs=1)
    assert result.failures == {"sum": "Its series cannot be added: c is in A, and the others in MW."}


def test_a_metered_parent_keeps_the_load_that_its_children_lack(towns):
    meter = towns["a"].assign(load=sum(one["load"] for one in towns.values()))
    frames, parents = {"a": towns["a"], "b": towns["b"], "top": meter}, {"a": "top", "b": "top"}
    medians = wide(kv.forecast(fleet_of(frames, parents), jobs=1).table, "q50")
    assert medians["top (rest)"].to_numpy() == pytest.approx(kv.forecast(towns["c"]).table["q50"], rel=1e-3)
    assert medians["top"].to_numpy() == pytest.approx(medians.drop(columns="top").sum(axis=1))
    assert not kv.forecast(fleet_of(frames, parents | {"c": "top"}), jobs=1, explain=False).failures
    whole = kv.forecast(fleet_of(frames | {"c": towns["c"]}, parents | {"c": "top"}), jobs=1, explain=False)
    assert list(whole.series) == ["a", "b", "c", "top"]


@pytest.mark.parametrize("rows", [0, 5])
def test_a_parent_is_never_given_without_one_of_its_children(towns, rows):
    result = kv.forecast(fleet_of(towns | {"c": towns["c"].tail(rows)}, TREE), jobs=1, explain=False)
    assert (list(result.series), list(result.failures)) == (["a", "all", "b", "north", "south"], ["c"])
    medians = wide(result.table, "q50")
    assert medians["all"].to_numpy() == pytest.approx(medians["north"] + medians["south"])
    assert medians["south"].mean() == pytest.approx(towns["c"]["load"].tail(24 * 7).mean(), rel=0.2)


def test_a_parents_plan_has_coincident_peaks(town, tmp_path):
    frames = {name: town(800, step="3h", seed=seed) for seed, name in enumerate("ab")}
    frames["b"]["load"] = np.roll(frames["b"]["load"], 4)
    frames = {name: frame.drop(columns="temperature") for name, frame in frames.items()}
    data = fleet_of(frames, {"a": "sum", "b": "sum"}, {"sum": ("200",)})
    result = kv.plan(data, origin="2025-01-01", horizon="3y", new_load="a:2027=50", jobs=1)
    medians, years = wide(result.table, "q50"), result.years.set_index(["series", "period"])
    assert medians["sum"].to_numpy() == pytest.approx(medians["a"] + medians["b"])
    added = years.loc["a"] + years.loc["b"]
    assert years.loc["sum", "energy_q50"].to_numpy() == pytest.approx(added["energy_q50"], rel=0.01)
    assert (years.loc["sum", "peak_poe10"] < 0.95 * added["peak_poe10"]).all()
    spread = years["energy_q90"] - years["energy_q10"]
    assert 0.7 < spread["sum", "2027"] / (spread["a", "2027"] + spread["b", "2027"]) < 0.95
    assert result.series["sum"].first_poe50 == "2025"
    measured = (frames["a"]["load"] + frames["b"]["load"])[frames["a"]["timestamp"].dt.year == 2024]
    assert result.history.query("series == 'sum'")["peak"].iloc[-1] == pytest.approx(measured.max())
    assert result.save(tmp_path)[-1].name == "report.html"
