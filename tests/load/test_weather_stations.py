"""Several weather stations, and forecasts with their times of issue."""

import pickle

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar import InputError
from kilovar.load.weather.stations import choose_stations, with_stations

STAMPS = pd.date_range("2024-01-01", periods=24 * 90, freq="h", unit="us")
CYCLE = 8 + 4 * np.cos((STAMPS.hour.to_numpy() - 15) * np.pi / 12)
HOUR = pd.Timedelta(hours=1)


def rows(stamps=STAMPS, **columns):
    return pd.DataFrame({"timestamp": stamps, **columns})


def read(load=None, **options):
    return kv.read_load(rows(load=1.0) if load is None else load, **options).series["load"]


@pytest.mark.parametrize(
    ("weather", "names"),
    [
        (rows(w1=CYCLE, w2=CYCLE + 4, pressure=1013.0, latitude=42.0), ["w1", "w2"]),
        (rows(Boston=CYCLE * 1.8 + 32, Hartford=CYCLE * 1.8 + 39.2), ["Boston", "Hartford"]),
        (
            rows(temp_north=CYCLE, temp_south=CYCLE + 4, soil_temp=CYCLE, x=CYCLE),
            ["temp_north", "temp_south"],
        ),
        (pd.concat([rows(station_id=7, temp=CYCLE), rows(station_id=9, temp=CYCLE + 4)]), ["7", "9"]),
        (pd.concat([rows(City="Ely", value=CYCLE), rows(City="Rye", value=CYCLE + 4)]), ["Ely", "Rye"]),
        (rows(**{"Cary": CYCLE, "High Point": CYCLE + 4}), ["Cary", "High Point"]),
        ([rows(temperature=CYCLE), rows(temperature=CYCLE + 4)], ["weather frame 1", "weather frame 2"]),
    ],
)
def test_each_layout_of_stations(weather, names):
    series = read(weather=weather)
    assert sorted(series.stations) == names
    np.testing.assert_allclose(series.stations[names], np.c_[CYCLE, CYCLE + 4])
    np.testing.assert_allclose(series.weather["temperature"], CYCLE + 2)


def test_unnamed_columns_that_peak_at_dawn_are_not_temperatures():
    with pytest.raises(InputError, match="found no weather"):
        read(weather=rows(Boston=100 - 4 * CYCLE, Hartford=95 - 4 * CYCLE))


def test_one_temperature_in_two_units_is_not_two_stations():
    series = read(rows(load=1.0, temp_c=CYCLE, temp_f=CYCLE * 1.8 + 32, temp_forecast_c=CYCLE + 3))
    assert series.stations.columns.empty
    np.testing.assert_allclose(series.weather["temperature"], CYCLE)


def test_an_unknown_temperature_beside_the_plain_one_is_left_out():
    series = read(weather=rows(temperature=CYCLE, temperature_globe=CYCLE + 9))
    np.testing.assert_allclose(series.weather["temperature"], CYCLE)


@pytest.mark.parametrize("seed", range(3))
def test_the_mean_does_not_jump_where_stations_have_gaps(seed):
    random = np.random.default_rng(seed)
    stations = CYCLE[:, None] + [-9, -1, 2, 12]
    for station in range(4):
        start = 0 if station == seed else random.integers(400, 2000)
        stations[start : start + 300, station] = np.nan
    series = read(rows(load=1.0, **{f"temperature_{n}": stations[:, n] for n in range(4)}))
    np.testing.assert_allclose(series.weather["temperature"], CYCLE + 1, atol=0.15)


def made_up_stations(seed):
    random = np.random.default_rng(seed)
    days = random.normal(0, 3, (90, 6)) + random.normal(0, 3, (90, 1))
    return pd.DataFrame(CYCLE[:, None] + np.repeat(days, 24, axis=0), STAMPS, columns=list("abcdef"))


@pytest.mark.parametrize("drivers", ["c", "be", "adf"])
def test_the_stations_that_drive_the_load_are_chosen(drivers):
    stations, random = made_up_stations(len(drivers)), np.random.default_rng(0)
    load = 0.1 * (stations[list(drivers)].mean(axis=1) - 12) ** 2 - 5 + random.normal(0, 0.5, len(STAMPS))
    load.iloc[500:700] = stations.iloc[900:1000, :3] = np.nan
    chosen = choose_stations(load, stations)
    assert set(drivers) <= set(chosen)
    assert len(chosen) <= 1.5 * len(drivers)  # a bystander may outrank one of several drivers


def test_all_stations_are_kept_where_the_load_cannot_tell():
    stations = made_up_stations(0)
    for load in (stations["a"][: 24 * 20], stations["a"] * 0, stations["a"] * np.nan, stations["a"][:0]):
        assert choose_stations(load, stations) == tuple("abcdef")
    assert choose_stations(stations["a"], stations * np.nan) == tuple("abcdef")


def test_chosen_stations_keep_their_level_where_only_others_have_values():
    tomorrow = pd.date_range(STAMPS[-1] + HOUR, periods=24, freq="h")
    load = rows(load=1.0, temp_1=CYCLE, temp_2=CYCLE + 6)
    series = with_stations(read(load, weather=rows(tomorrow, temperature=13.0)), ["temp_1"])
    np.testing.assert_allclose(series.weather["temperature"], [*CYCLE, *[10] * 24])


def test_an_origin_sees_only_forecasts_already_issued():
    target = STAMPS[100]
    weather = rows([target, target], issued_at=[target - 30 * HOUR, target - 3 * HOUR], temperature=[5, 25])
    forecasts = read(weather=weather).forecasts
    assert forecasts.kinds == ("temperature",)
    for hours_before, expected in ((31, np.nan), (30, 5), (4, 5), (3, 25)):
        seen = forecasts.as_issued(target - hours_before * HOUR, STAMPS[99:102])["temperature"]
        np.testing.assert_array_equal(seen, [np.nan, expected, np.nan])


def test_forecasts_agree_with_a_slow_search_through_the_issues():
    random, zone = np.random.default_rng(0), "Europe/London"
    grid = pd.date_range("2024-03-25", "2024-04-10", freq="30min", tz=zone, unit="us")
    issues = []
    for issued in grid[:500:26]:
        stamps = pd.date_range(
            issued + int(random.integers(-6, 9)) * HOUR, periods=random.integers(2, 20), freq="3h"
        )
        issues.append(rows(stamps, issued_at=issued, temperature=random.normal(8, 3, len(stamps))))

    def slowly(by, stamp):
        for issue in reversed(issues):
            ahead = ((issue["timestamp"] - stamp) / HOUR).to_numpy()
            if issue["issued_at"][0] <= by and ahead[0] <= 0 < ahead[-1] + 3:
                return np.interp(0, ahead, issue["temperature"])
        return np.nan

    series = read(rows(grid, load=1.0), weather=pd.concat(issues).sample(frac=1, random_state=0))
    forecasts = pickle.loads(pickle.dumps(series.forecasts))
    for first in (0, 130, 280, 520):
        stamps = grid[first : first + 60]
        seen = forecasts.as_issued(stamps[0], stamps)["temperature"]
        np.testing.assert_allclose(seen, [slowly(stamps[0], stamp) for stamp in stamps])
    np.testing.assert_allclose(series.weather["temperature"][grid[::9]], [slowly(at, at) for at in grid[::9]])


def test_forecasts_at_fixed_leads_of_whole_days_stay_hourly():
    leads = [rows(issued_at=STAMPS - 24 * days * HOUR, temperature=CYCLE + days) for days in (1, 2)]
    seen = read(weather=pd.concat(leads)).forecasts.as_issued(STAMPS[99], STAMPS[100:148])["temperature"]
    np.testing.assert_allclose(seen, CYCLE[100:148] + np.repeat([1, 2], 24))


def test_rows_without_an_issue_are_observations_and_win(tmp_path):
    observed = rows(STAMPS[:24], temperature=1.0)
    expected = rows(STAMPS[12:48], temperature=2.0, **{"Issue Time": STAMPS[0]})
    pd.concat([observed, expected]).to_csv(tmp_path / "w.csv", index=False)
    series = read(weather=tmp_path / "w.csv")
    assert series.weather["temperature"][:48].tolist() == [1] * 24 + [2] * 24
    assert series.forecasts.as_issued(STAMPS[12], STAMPS[12:14])["temperature"].tolist() == [2, 2]


def test_forecasts_of_daily_extremes_with_only_a_date_of_issue():
    days = STAMPS[::24]
    weather = rows(days[[1, 2, 2]], issue_date=days[[0, 0, 1]], tmin=[0, 2, 4], tmax=[10, 12, 14])
    forecasts = read(weather=weather).forecasts
    for by, extremes in ((days[1] + 10 * HOUR, (2, 12)), (days[2], (4, 14))):
        seen = forecasts.as_issued(by, STAMPS[48:72])["temperature"]
        assert (seen.min(), seen.max()) == pytest.approx(extremes)


def test_forecasts_by_station_follow_the_choice_and_outlast_a_missing_station():
    issued = STAMPS.normalize() - 12 * HOUR
    south = np.where(np.arange(len(STAMPS)) < 1200, CYCLE + 7, np.nan)
    weather = [rows(north=CYCLE, south=CYCLE + 6), rows(issued_at=issued, north=CYCLE + 1, south=south)]
    series = read(weather=weather)
    for first in (240, 1248):
        day = slice(first, first + 24)
        both = series.forecasts.as_issued(STAMPS[first], STAMPS[day])
        north = with_stations(series, ["north"]).forecasts.as_issued(STAMPS[first], STAMPS[day])
        np.testing.assert_allclose(
            np.c_[both["temperature"], north["temperature"]], CYCLE[day, None] + [4, 1]
        )


def test_archived_forecasts_of_a_real_utility(shared_data):
    folder = shared_data / "weather_forecasts"
    series = read(folder / "load.csv", weather=folder / "forecasts.csv")
    days = series.weather.index[series.weather.index >= "2018"]
    seen = [
        series.forecasts.as_issued(days[n], days[n : n + 24])["temperature"] for n in range(0, len(days), 24)
    ]
    errors = np.concatenate(seen) - series.weather["temperature"][days]
    assert np.sqrt(np.mean(errors.to_numpy() ** 2)) == pytest.approx(1.05, abs=0.01)  # as its README says
