"""Weather's names, units and steps, in the load file and in weather files."""

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar import InputError


def hours(start, count, step="h", zone=None):
    return pd.date_range(start, periods=count, freq=step, tz=zone, unit="us")


def rows(stamps, **columns):
    return pd.DataFrame({"timestamp": stamps, **columns})


def read(stamps, columns=(), **options):
    data = kv.read_load(rows(stamps, load=np.arange(len(stamps)) + 1.0, **dict(columns)), **options)
    return data.series["load"], " ".join(map(str, data.notes))


def cycle(stamps, mean=10.0, swing=4.0):
    return mean + swing * np.cos((stamps.hour.to_numpy() - 15) * np.pi / 12)


TWO_DAYS, MONTH = hours("2024-01-01", 48), hours("2024-01-01", 30 * 24)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("temperature", "Temp (F)|HourlyDryBulbTemperature|tmpf|T2M|temperature_25|temp2|TMAX|Min Temp (°C)"),
        ("temperature", "Außentemperatur [°C]|Température extérieure|Temperatura del aire|temperatuur|TT_TU"),
        ("temperature", "temperature_2m_max (°C)|Maximum temperature (Degree C)|Temp ºC|Temp ℃|Lämpötila"),
        (
            "humidity",
            "Humidity (%)|relh|rel. Luftfeuchte|Humidité relative|Humedad relativa|RelativeHumidity",
        ),
        ("dew_point", "dew_point_2m|Taupunkt|Dew Point Temp (°C)|dwpf|Point de rosée"),
        ("irradiance", "Globalstrahlung (W/m²)|solarradiation|Global Horizontal Irradiance|Radiación solar"),
        ("cloud_cover", "cloud_cover (%)|Bewölkung|clouds_all|Total cloud cover (oktas)"),
        ("wind_speed", "Wind Spd (km/h)|Vitesse du vent|sknt|wind_speed_10m (mp/h)|Windgeschwindigkeit"),
        ("precipitation", "Precip. Amount (mm)|Niederschlag|PRCP|rain (inch)|precipitation_sum"),
        (None, "Top oil temp|Öltemperatur|T1|TX|Temp T1|cable_temperature|soil_temperature_0cm|template|max"),
        (
            None,
            "Solar|Wind onshore|EMBEDDED_WIND_GENERATION|solar_mw|Temperature (MW)|Wind speed max|Raincliffe",
        ),
        (None, "apparent_temperature|direct_radiation|wind_gusts_10m|precipitation_probability|Tempe"),
    ],
)
def test_names_in_a_load_file(kind, names):
    found = {
        name: list(kv.read_load(rows(TWO_DAYS, load=1.0, **{name: 5.0}), load="load").series["load"].weather)
        for name in names.split("|")
    }
    assert found == dict.fromkeys(found, [kind] if kind else [])


def test_hourly_utc_weather_joins_quarter_hours_of_local_load_by_instant(tmp_path):
    load = hours("2024-03-09", 4 * 72, "15min", "America/New_York")  # across a clock change
    utc = hours("2024-03-08", 24 * 6)
    rows(utc, temperature=np.arange(len(utc)) / 10).to_csv(tmp_path / "w.csv", index=False)
    series, notes = read(
        load.tz_localize(None),
        timezone="America/New_York",
        weather=tmp_path / "w.csv",
        weather_timezone="UTC",
    )
    elapsed = (load - pd.Timestamp("2024-03-08", tz="UTC")) / pd.Timedelta(hours=10)
    np.testing.assert_allclose(series.weather["temperature"][load], elapsed)
    assert series.weather.index[0] == pd.Timestamp("2024-03-08", tz="UTC")
    assert series.weather.index[-1] == pd.Timestamp("2024-03-13 23:45", tz="UTC")
    assert series.known.index.equals(series.weather.index)
    assert "read as UTC" in notes


def test_weather_is_in_the_zone_of_the_load_files_stamps_by_default():
    weather = rows(TWO_DAYS, temperature=np.arange(48) / 2)
    series, _ = read(TWO_DAYS, timezone="Asia/Kolkata", file_timezone="UTC", weather=weather)
    np.testing.assert_allclose(series.weather["temperature"][series.load.index], np.arange(48) / 2)


def test_finer_weather_is_averaged_and_rain_is_summed():
    stamps, random = hours("2024-01-01", 6 * 48, "10min"), np.random.default_rng(0)
    weather = rows(stamps, temperature=random.normal(5, 2, 288), rain=random.random(288))
    series, _ = read(TWO_DAYS, weather=weather.sample(frac=1, random_state=0))
    by_hour = weather.set_index("timestamp").resample("h")
    np.testing.assert_allclose(series.weather["temperature"], by_hour["temperature"].mean())
    np.testing.assert_allclose(series.weather["precipitation"], by_hour["rain"].sum())


def test_daily_load_gets_the_mean_of_each_local_day_that_is_covered():
    stamps = hours("2024-10-24", 24 * 6 + 5, zone="Europe/Berlin")
    weather = pd.Series(cycle(stamps) + np.arange(len(stamps)) / 20, stamps)
    series, _ = read(hours("2024-10-24", 6, "D"), timezone="Europe/Berlin", weather=weather)
    expected = weather.resample("D").mean().to_numpy()[:6]
    np.testing.assert_allclose(series.weather["temperature"], [*expected, np.nan], atol=0.03)


def test_hourly_values_on_the_loads_own_rows_are_interpolated_and_the_last_holds_for_its_hour():
    stamps = hours("2024-01-01", 13, "15min")
    series, _ = read(stamps, {"temperature": np.where(stamps.minute == 0, 4.0 * stamps.hour, np.nan)})
    np.testing.assert_allclose(series.weather["temperature"], [*range(13), 12, 12, 12])


def test_airport_reports_at_odd_minutes():
    stamps = hours("2023-12-31 23:53", 49).append(pd.DatetimeIndex(["2024-01-01 07:11", "2024-01-01 07:29"]))
    since = (stamps - TWO_DAYS[0]) / pd.Timedelta(hours=1)
    series, _ = read(TWO_DAYS, weather=rows(stamps, station="BOS", tmpf=32 + 0.9 * since))
    np.testing.assert_allclose(series.weather["temperature"][TWO_DAYS], np.arange(48) / 2, atol=1e-9)


def test_short_gaps_are_bridged_and_long_ones_are_not():
    weather = rows(TWO_DAYS, temperature=np.arange(48) / 2).drop([5, 6, 7, *range(20, 32)])
    series, notes = read(TWO_DAYS, weather=weather)
    expected = np.where((np.arange(48) >= 20) & (np.arange(48) < 32), np.nan, np.arange(48) / 2)
    np.testing.assert_allclose(series.weather["temperature"], expected)
    assert "Gaps in the weather" in notes


def test_files_win_over_the_load_file_and_later_files_over_earlier():
    files = [rows(TWO_DAYS[10:30], Temp=2.0), rows(TWO_DAYS[20:40], air_temperature=3.0)]
    series, notes = read(TWO_DAYS, {"temperature": 1.0, "humidity": 50.0}, weather=files)
    assert series.weather["temperature"].tolist() == [1] * 10 + [2] * 10 + [3] * 20 + [1] * 8
    assert (series.weather["humidity"] == 50).all()
    assert "wins: weather frame 2, weather frame 1, the load file" in notes


def test_a_file_may_hold_only_tomorrow_if_the_load_file_has_the_history():
    tomorrow = rows(hours("2024-01-04", 24), temperature=7.0)
    assert read(TWO_DAYS, {"temperature": 5.0}, weather=tomorrow)[0].weather["temperature"].iloc[-1] == 7
    with pytest.raises(InputError, match="nothing beside the load"):
        read(TWO_DAYS, weather=tomorrow)


def test_a_long_table_of_variables():
    weather = pd.concat(
        [
            rows(TWO_DAYS, variable=name, value=value)
            for name, value in (("temp", 5), ("rh", 80), ("pres", 990))
        ]
    )
    assert read(TWO_DAYS, weather=weather)[0].weather.mean().to_dict() == {"temperature": 5, "humidity": 80}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weather": rows(TWO_DAYS.tz_localize("UTC"), temperature=5)}, ' timezone="Europe/London"'),
        ({"weather": rows(TWO_DAYS, temperature=5), "weather_timezone": "UTC"}, ' timezone="Europe/London"'),
        ({"weather": rows(hours("2020-01-01", 48), temperature=5)}, "2020-01-01 to 2020-01-02"),
        ({"weather": rows(TWO_DAYS, pressure=1000, load=5, wind_deg=40)}, "found no weather"),
        ({"weather": rows(hours("2023-12-01", 3, "MS"), temperature=5)}, "less than one value a day"),
        ({"weather": rows(TWO_DAYS.repeat(2), temperature=[1, 2] * 48)}, "'station'.*'issued_at'"),
        ({"weather": rows(MONTH, temperature=cycle(MONTH, 120, 30).round() + MONTH.day)}, "0.1 C"),
        ({"temperature_unit": "R"}, "C, F or K"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(TWO_DAYS, **options)


def test_weather_that_is_warmest_at_night_hints_at_another_zone():
    assert "warmest" not in read(MONTH, weather=rows(MONTH, temperature=cycle(MONTH)))[1]
    assert "warmest at about 23:00" in read(MONTH, weather=rows(MONTH, temp=np.roll(cycle(MONTH), 8)))[1]


@pytest.mark.parametrize(
    ("header", "size", "zero", "options"),
    [
        ("temperature", 1, 0, {}),
        ("temperature", 1.8, 32, {}),
        ("temperature", 1, 273.15, {}),
        ("Temp (°F)", 1.8, 32, {"temperature_unit": "K"}),
        ("temp (0.1 °C)", 10, 0, {}),
        ("temperature", 1.8, 32, {"temperature_unit": "f"}),
    ],
)
def test_temperature_comes_out_in_celsius(header, size, zero, options):
    celsius = cycle(MONTH, 14)
    written = {header: celsius * size + zero}
    for series, _ in (
        read(MONTH, written, **options),
        read(MONTH, weather=rows(MONTH, **written), **options),
    ):
        np.testing.assert_allclose(series.weather["temperature"], celsius)


def test_values_that_fit_both_units():
    with pytest.raises(InputError, match="could be in °C or in °F"):
        read(MONTH, {"temperature": cycle(MONTH, 36, 8)})
    assert "taken to be in °C" in read(MONTH, {"temperature": cycle(MONTH)})[1]
    year = hours("2023-01-01", 8760)
    desert = cycle(year, 31, 7) + 11 * np.sin(np.arange(8760) * 2 * np.pi / 8760)
    np.testing.assert_array_equal(read(year, {"temperature": desert})[0].weather["temperature"], desert)


def test_a_cold_days_forecast_is_judged_beside_its_history():
    history = {"temperature": cycle(MONTH) + np.linspace(60, 12, len(MONTH))}  # °F, into a frost
    tomorrow = hours("2024-01-31", 24)
    series, _ = read(MONTH, history, weather=rows(tomorrow, temperature=23.0))
    np.testing.assert_allclose(series.weather["temperature"][tomorrow], -5)
    with pytest.raises(InputError, match="could be in °C or in °F"):
        read(MONTH, history, weather=rows(tomorrow, temperature=-5.0))


@pytest.mark.parametrize("mark", [-9999, -99, 999.9, 99.9])
def test_marks_become_gaps_and_findings_in_the_future_too(mark):
    temperature = cycle(TWO_DAYS)
    temperature[10:20] = temperature[46:] = mark
    data = kv.read_load(rows(TWO_DAYS, load=[1.0] * 24 + [None] * 24, temperature=temperature))
    series = data.series["load"]
    np.testing.assert_array_equal(
        series.weather["temperature"], np.where(temperature == mark, np.nan, temperature)
    )
    assert [(one.start, one.end, one.kind, one.column) for one in series.findings] == [
        (TWO_DAYS[10], TWO_DAYS[20], "sentinel", "temperature"),
        (TWO_DAYS[46], pd.Timestamp("2024-01-03"), "sentinel", "temperature"),
    ]


def test_sensors_that_stray_a_little_are_not_faulty():
    series, _ = read(
        TWO_DAYS, {"ghi": [-3.0, 400] * 24, "humidity": [1.02, 0.5] * 24, "wind speed (km/h)": 36}
    )
    assert series.weather.iloc[:2].to_numpy() == pytest.approx(np.array([[100, 0, 10], [50, 400, 10]]))
    assert not series.findings


def test_a_fleet_shares_one_copy_of_its_weather():
    parts = [rows(MONTH, series=name, load=1.0, temperature=cycle(MONTH)) for name in "ab"]
    parts.append(rows(MONTH[:100], series="c", load=1.0, temperature=20.0))
    a, b, c = kv.read_load(pd.concat(parts)).series.values()
    assert a.weather is b.weather
    assert (c.weather["temperature"] == 20).all()
    fleet = kv.read_load(pd.concat(parts).drop(columns="temperature"), weather=rows(MONTH, temperature=5.0))
    assert len({id(one.weather) for one in fleet.series.values()}) == 1


@pytest.mark.parametrize("on_rows", [False, True])
@pytest.mark.parametrize("start", ["2024-03-07", "2024-10-28"])  # each has a clock change
def test_daily_extremes_give_a_curve_that_covers_the_last_day(on_rows, start):
    days, random = hours(start, 7, "D"), np.random.default_rng(1)
    lows = random.normal(5, 3, 7)
    extremes = rows(days, tmin=lows, tmax=lows + random.uniform(4, 12, 7))
    stamps = pd.date_range(start, days[-1] + pd.Timedelta(hours=23.5), freq="30min", tz="America/Denver")
    repeated = extremes.set_index("timestamp").loc[stamps.tz_localize(None).normalize()].to_dict("list")
    given = {} if on_rows else {"weather": extremes, "weather_timezone": "UTC"}
    series, notes = read(stamps if on_rows else stamps[:96], repeated if on_rows else {}, **given)
    assert list(series.weather.index) == list(stamps)
    temperature = series.weather["temperature"]
    by_day = temperature[stamps.minute == 0].resample("D")
    np.testing.assert_allclose(np.c_[by_day.min(), by_day.max()], extremes[["tmin", "tmax"]])
    assert temperature.notna().all()
    assert {stamp.hour for stamp in by_day.agg(pd.Series.idxmax)} <= {0, 15}
    assert "daily curve" in notes


def test_a_days_curve_does_not_change_when_later_days_are_added():
    extremes = rows(hours("2024-01-01", 4, "D"), High=[9, 12, 3, 20], Low=[1, 4, -8, 10])
    short, long = (read(TWO_DAYS, weather=extremes[:days])[0].weather for days in (3, 4))
    pd.testing.assert_frame_equal(short, long[:72])


def test_daily_means_keep_their_mean_and_daily_load_gets_the_middle_of_the_range():
    days = hours("2024-01-01", 3, "D")
    weather = read(TWO_DAYS, weather=rows(days, temperature=5.0, humidity=[50, 70, 90], prcp=24))[0].weather
    np.testing.assert_allclose(weather.resample("D").mean(), [[5, 50, 1], [5, 70, 1], [5, 90, 1]])
    assert weather["temperature"].iloc[15] > weather["temperature"].iloc[6] + 5
    series, _ = read(days, timezone="Asia/Tokyo", weather=rows(days, tmax=[10, 12, 14], tmin=2))
    assert series.weather["temperature"].tolist() == [6, 7, 8]


def test_hourly_temperature_wins_over_daily_extremes_which_fill_the_rest():
    series, _ = read(TWO_DAYS, {"temp": [4.0] * 24 + [None] * 24, "temp_max": 9.0, "temp_min": 1.0})
    assert series.weather["temperature"].iloc[[6, 15, 30, 39]].tolist() == [4, 4, 1, 9]


def test_what_is_assumed_of_weather_is_data():
    weather = rows(MONTH, temperature=np.roll(cycle(MONTH, 65, 7), 8), pressure=1000.0)
    notes = {note.code: note for note in kv.read_load(rows(MONTH, load=1.0), weather=weather).notes}
    assert notes["weather.assumed_unit"].values["unit"] == "°F"
    assert notes["weather.unknown_columns"].values["columns"] == ("pressure",)
    warm = notes["weather.warm_nights"]
    assert (warm.severity, warm.option, warm.values["hour"]) == (kv.Severity.CAUTION, "weather_timezone", 23)
