"""What a morning job meets: weather that fails or breaks records, and readings that have yet to arrive."""

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

DAY = pd.Timedelta(days=1)
TOMORROW = pd.Timestamp("2023-02-06")
JOB = {"origin": TOMORROW, "jobs": 1}


@pytest.fixture
def feeder(town):
    """Five weeks of readings, and the weather of the next day."""
    frame = town(36).set_index("timestamp")
    frame.loc[TOMORROW:, "load"] = np.nan
    return frame


def without(frame, column, hours=24):
    return frame.assign(**{column: frame[column].iloc[:-hours]})


def said(result):
    summary = result.to_dict()
    return summary["headline"], " ".join(summary["warnings"])


def issued(frame, at):
    """Observed weather, and one forecast of the last day."""
    weather = frame[["temperature"]].reset_index()
    return weather.assign(issued_at=pd.Series(at, weather.index).where(weather["timestamp"] >= TOMORROW))


@pytest.mark.parametrize(("hours", "share"), [(24, 1), (15, 0.5)])  # the last value is held for three hours
def test_weather_that_stops_is_said_and_refused_under_max_age(feeder, hours, share):
    result = kv.forecast(without(feeder, "temperature", hours), **JOB)
    headline, warnings = said(result)
    assert "weather stops early" in headline
    assert "no temperature" in warnings
    assert result.overview["no_weather"].tolist() == [share]
    with pytest.raises(kv.InputError, match="weather stops early"):
        kv.forecast(without(feeder, "temperature", hours), max_age="36h", **JOB)


@pytest.mark.parametrize("columns", [["load"], ["load", "temperature"]])
def test_whole_weather_or_none_at_all_is_no_fault(feeder, columns):
    assert "weather" not in " ".join(said(kv.forecast(feeder[columns], max_age="36h", **JOB)))


def test_other_weather_is_needed_only_where_the_load_follows_it(feeder):
    clearness = np.repeat(np.random.default_rng(1).uniform(0.1, 1, 36), 24)
    sun = 800 * clearness * np.maximum(np.sin((feeder.index.hour.to_numpy() - 6) * np.pi / 12), 0)
    plain = without(feeder.assign(irradiance=sun), "irradiance")
    headline, warnings = said(kv.forecast(plain, max_age="36h", **JOB))
    assert "weather" not in headline
    assert "no irradiance" in warnings
    with pytest.raises(kv.InputError, match="no irradiance"):
        kv.forecast(plain.assign(load=plain["load"] - sun / 25), max_age="36h", **JOB)


def test_an_old_issue_widens_the_range_and_is_refused_under_max_age(feeder):
    fresh, old = (
        kv.forecast(feeder[["load"]], weather=issued(feeder, TOMORROW - days * DAY), **JOB)
        for days in (0.5, 5)
    )
    assert ["days old" in said(one)[0] for one in (fresh, old)] == [False, True]
    assert (old.table.eval("q90 - q10") > fresh.table.eval("q90 - q10")).all()
    with pytest.raises(kv.InputError, match="weather forecast is 5 days old"):
        kv.forecast(feeder[["load"]], weather=issued(feeder, TOMORROW - 5 * DAY), max_age="36h", **JOB)


def test_the_recent_error_is_of_forecasts_with_weather_like_todays(feeder):
    def error(frame, **options):
        return kv.forecast(frame, **options, **JOB).scores["mae"].iloc[0]

    with_weather, with_none = error(feeder), error(feeder[["load"]])
    assert with_weather < with_none / 1.5
    assert error(feeder[["load"]], weather=issued(feeder, TOMORROW - DAY / 2)) == pytest.approx(with_weather)
    assert error(without(feeder, "temperature")) == pytest.approx(with_none)


def test_a_fleet_names_those_without_weather_whether_or_not_it_explains(feeder, tmp_path):
    rows = pd.concat([feeder.assign(series="A"), without(feeder, "temperature").assign(series="B")])
    fleet = pd.DataFrame({"series": ["A", "B"], "parent": ["North", "South"]})
    fleet.to_csv(tmp_path / "fleet.csv", index=False)
    for explain in (True, False):
        result = kv.forecast(rows, fleet=tmp_path / "fleet.csv", explain=explain, **JOB)
        files = result.save(tmp_path / str(explain), report=False)
    listed = pd.read_csv(tmp_path / "False" / "series.csv", index_col="series", keep_default_na=False)
    assert set(listed.index[listed["attention"].str.contains("no weather")]) == {"B", "South"}
    assert (listed["error"] > 0).all()
    for file in (one for one in files if one.suffix == ".csv"):
        assert file.read_text() == (tmp_path / "True" / file.name).read_text()


@pytest.mark.parametrize(("days_late", "share"), [(0, 0), (2, 58 / 168)])
def test_only_readings_that_are_overdue_at_a_gate_are_bad_data(feeder, days_late, share):
    readings = feeder.loc[feeder.index < TOMORROW - (1 + days_late) * DAY, ["load"]]
    result = kv.forecast(readings, day=str(TOMORROW.date()), gate="10:00")
    assert result.overview["bad_data"].iloc[0] == pytest.approx(share)


def test_heat_that_the_history_never_saw_widens_the_range_and_the_peak(feeder):
    """This winter shows no cooling, so the range must allow for some: 2% of the load a degree over 18 °C."""
    usual = kv.forecast(feeder, **JOB)
    rise = np.clip((feeder.index - TOMORROW) / pd.Timedelta(hours=12), 0, 1).to_numpy()
    hot = kv.forecast(feeder.assign(temperature=feeder["temperature"] * (1 - rise) + 30 * rise), **JOB)
    assert ["beyond the history" in said(one)[0] for one in (usual, hot)] == [False, True]
    assert "temperature reaches 30 °C" in said(hot)[1]
    assert hot.table["q90"].iloc[13] > 90 * 1.24
    assert hot.peaks["q90"].iloc[0] > 90 * 1.24
