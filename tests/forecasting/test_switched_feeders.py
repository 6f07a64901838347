"""Feeders that are switched, shut, newly energised or under solar panels get no confident wrong answer."""

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

pytestmark = pytest.mark.usefixtures("no_recent_record")

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
#: A Wednesday in the eleventh week of the town's load.
ORIGIN = pd.Timestamp("2023-03-15")


def changed(frame, change, start, end=pd.Timestamp.max):
    hit = frame["timestamp"].between(start, end, inclusive="left")
    return frame.assign(load=frame["load"].mask(hit, change(frame["load"])))


def forecast(frame, origin=ORIGIN, **options):
    """The day's forecast, beside what came."""
    result = kv.forecast(frame, origin=origin, weather_error="none", explain=False, **options)
    return result, result.table.merge(frame[["timestamp", "load"]])


def plant(frame, standby=0.0):
    wall = frame["timestamp"].dt.tz_localize(None).dt
    return frame.assign(load=frame["load"].where((wall.day_of_week < 5) & wall.hour.between(6, 17), standby))


def sunshine(frame, seed):
    hours, random = frame["timestamp"].dt.hour.to_numpy(), np.random.default_rng(seed)
    clear = np.repeat(random.beta(1.2, 1.5, len(frame) // 24), 24)
    return (
        1000
        * np.sin(np.pi * (hours - 6) / 12).clip(min=0)
        * (clear + random.normal(0, 0.05, len(frame))).clip(0, 1)
    )


@pytest.mark.parametrize("standby", [0.0, 4.0])
@pytest.mark.parametrize("step", ["15min", "1h"])
def test_a_plant_that_shuts_at_nights_and_weekends_has_no_faults(town, step, standby):
    frame = plant(town(100, step, zone="Europe/London"), standby)
    found = kv.inspect(frame, timezone="Europe/London").audit
    # A constant standby cannot be told from a stuck meter before a weekend has been seen.
    assert found[found["start"] > frame["timestamp"][0] + (7 if standby else 0) * DAY].empty


def test_a_shut_plant_is_forecast_at_nothing_and_opens_again(town):
    frame = plant(town(80))
    assert forecast(frame, ORIGIN + 3 * DAY)[0].peaks["q90"].iloc[0] < 1
    monday = forecast(frame, ORIGIN + 5 * DAY)[1]
    np.testing.assert_allclose(monday["q50"], monday["load"], rtol=0.05, atol=0.5)


@pytest.mark.parametrize("standby", [0, 3])
def test_a_plant_has_the_right_band_when_it_works_and_a_narrow_one_when_shut(town, standby):
    frame = town(200, noise=0.04)
    frame = plant(frame, standby * np.random.default_rng(0).uniform(0.9, 1.1, len(frame)))
    table = kv.backtest(frame).table
    working = table[table["actual"] > 10]
    assert 0.72 < working["actual"].between(working["q10"], working["q90"]).mean() < 0.88
    assert table["q95"].drop(working.index).max() < standby + 0.03 * working["actual"].mean()


def test_a_plant_is_shut_on_holidays_but_a_working_day_of_zeros_is_an_outage(town):
    frame = changed(plant(town(100, start="2023-01-09")), lambda load: 0, "2023-04-07", "2023-04-08")
    frame = changed(frame, lambda load: 0, ORIGIN - DAY, ORIGIN)
    found = kv.inspect(frame, country="GB").audit
    assert [(row.kind, row.start.normalize()) for row in found.itertuples()] == [("outage", ORIGIN - DAY)]


@pytest.mark.parametrize("has_irradiance", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_solar_dips_are_no_outages(town, seed, has_irradiance):
    frame = town(200, seed=seed)
    sun = sunshine(frame, seed)
    frame["load"] -= sun * np.linspace(0.03, 0.14, len(frame))
    found = kv.inspect(frame.assign(irradiance=sun) if has_irradiance else frame).audit
    assert not {"outage", "unit_change", "transfer"} & set(found["kind"])


@pytest.mark.parametrize("seed", range(3))
def test_a_home_with_solar_a_battery_and_a_charger_keeps_its_unit_and_a_band(town, seed):
    frame, random = town(80, seed=seed), np.random.default_rng(seed)
    charging = np.repeat(random.random(len(frame) // 4) < 0.06, 4)
    load = (
        frame["load"] / 100 * random.lognormal(0, 0.4, len(frame))
        + 7 * charging
        - sunshine(frame, seed) / 250
    )
    on_battery = np.repeat(random.random(len(frame) // 6) < 0.3, 6)
    frame["load"] = load.mask(on_battery, random.uniform(1e-4, 2e-3, len(frame)))
    result = kv.backtest(frame)
    assert not {"unit_change", "energised"} & set(result.audit["kind"])
    assert (result.table["q90"] - result.table["q10"]).min() > 0.05
    assert 0.7 < result.scores["coverage80"].iloc[0] < 0.9


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_a_change_of_unit_lasts(town, factor):
    frame = changed(town(80), lambda load: load * factor, ORIGIN - 3 * DAY, ORIGIN - 3 * DAY + 10 * HOUR)
    result, day = forecast(frame)
    assert "unit_change" not in set(result.audit["kind"])
    np.testing.assert_allclose(day["q50"], day["load"], rtol=0.06)


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        (lambda load: load + 40, "by +"),
        (lambda load: load - 40, "by -"),
        (lambda load: load * 1.5, "by a factor of 1."),
        (lambda load: load * 4, "by a factor of "),
        (lambda load: load * 0.25, "by a factor of 0.2"),
    ],
)
def test_a_step_is_added_or_multiplied_as_it_was(town, change, detail):
    frame = town(80)
    stepped = changed(frame, change, ORIGIN - 4 * DAY + 9 * HOUR)
    result, day = forecast(stepped)
    [found] = result.audit.itertuples()
    assert (found.kind, found.detail[: len(detail)]) == ("transfer", detail)
    np.testing.assert_allclose(day["q50"], day["load"], rtol=0.08)
    np.testing.assert_allclose(kv.inspect(stepped).repaired["load"], change(frame["load"]), rtol=0.08)


@pytest.mark.parametrize("factor", [0.6, 1.5])
@pytest.mark.parametrize("hours", [2, 7, 24])
def test_a_new_step_may_stay_or_go_back(town, factor, hours):
    frame = town(80)
    result, day = forecast(changed(frame, lambda load: load * factor, ORIGIN - hours * HOUR))
    low, high = np.sort([day["load"].iloc[12:].mean(), day["load"].iloc[12:].mean() / factor])
    assert day["q10"].iloc[12:].mean() < 1.1 * low
    assert day["q90"].iloc[12:].mean() > 0.9 * high
    assert "Its range allows for" in result.summary()


def test_a_settled_step_has_the_usual_range(town):
    frame = town(80)
    stepped, clean = (
        forecast(one)[1] for one in (changed(frame, lambda load: load * 1.5, ORIGIN - 30 * DAY), frame)
    )
    np.testing.assert_allclose(stepped[["q10", "q90"]], 1.5 * clean[["q10", "q90"]], rtol=0.02)


@pytest.mark.parametrize("change", [lambda load: load * 1.3, lambda load: load - 30])
@pytest.mark.parametrize("days", [1.5, 5, 12])
def test_a_step_that_went_back_leaves_no_trace(town, change, days):
    frame, back = town(80), ORIGIN - 15 * HOUR
    result, day = forecast(changed(frame, change, back - days * DAY, back))
    np.testing.assert_allclose(day["q50"], forecast(frame)[1]["q50"], rtol=0.02)
    assert list(result.audit["kind"]) == (["transfer"] * 2 if days > 2 else ["switching"])


def test_what_one_feeder_may_give_back_its_sibling_gets(town, tmp_path):
    (tmp_path / "fleet.csv").write_text("series,parent\nA,Sub\nB,Sub\n", encoding="utf-8")
    moves = {"A": lambda load: load - 35, "B": lambda load: load + 35}
    feeders = [
        changed(town(80, seed=len(name) + ord(name)), move, ORIGIN - DAY).assign(series=name)
        for name, move in moves.items()
    ]
    table = kv.forecast(pd.concat(feeders), origin=ORIGIN, fleet=tmp_path / "fleet.csv", explain=False).table
    widths = (table["q90"] - table["q10"]).groupby(table["series"]).last()
    assert widths["Sub"] < 20 < 30 < widths["A"]


@pytest.mark.parametrize("idle", [0, 0.05])
def test_a_feeder_that_was_energised_five_days_ago(town, idle):
    frame = town(80)
    noise = idle * np.random.default_rng(0).uniform(0.5, 1.5, len(frame))
    result, day = forecast(changed(frame, lambda load: noise, frame["timestamp"][0], ORIGIN - 5 * DAY))
    assert list(result.audit["kind"]) == ["energised"]
    assert day["load"].between(day["q05"], day["q95"]).mean() > 0.7
    np.testing.assert_allclose(day["q50"].mean(), day["load"].mean(), rtol=0.15)


def test_a_feeder_that_has_been_off_for_days_may_stay_off(town):
    frame = town(80)
    day = forecast(changed(frame, lambda load: 0, ORIGIN - 6 * DAY))[1]
    assert (day["q10"] < 1).all()
    np.testing.assert_allclose(day["q50"], forecast(frame)[1]["load"], rtol=0.08)


def test_a_large_change_that_comes_without_a_jump_is_in_the_range(town):
    frame = town(80)
    rise = ((frame["timestamp"] - (ORIGIN - 2 * DAY)) / DAY).clip(0, 1)
    day = forecast(frame.assign(load=frame["load"] * (1 + 0.6 * rise)))[1]
    assert day["load"].between(day["q05"], day["q95"]).mean() > 0.7


def test_a_coarse_meter_has_a_band(town):
    frame = town(80, noise=0.02)
    table = kv.backtest(frame.assign(load=(frame["load"] / 25).round())).table
    assert (table["q90"] - table["q10"]).min() > 0.02
