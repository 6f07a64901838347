"""Tomorrow's weather in another unit is converted or refused. Real extremes are neither."""

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

STAMPS = pd.date_range("2024-01-01", periods=31 * 24, freq="h", name="timestamp")
AHEAD = STAMPS >= "2024-01-31"
UNITS = {"C": (1, 0), "F": (1.8, 32), "K": (1, 273.15)}


def celsius(mean, swing=2.0):
    by_day = np.interp(
        np.arange(len(STAMPS)) / 24, np.arange(32), np.random.default_rng(2).normal(0, swing, 32)
    )
    return pd.Series(mean + by_day + 3 * np.sin((STAMPS.hour - 9) * np.pi / 12), STAMPS)


def written(values, unit):
    return values * UNITS[unit][0] + UNITS[unit][1]


def read(history, tomorrow, place, header="temperature", **options):
    """The weather as read, with tomorrow's in that place."""
    load = pd.DataFrame({"load": np.where(AHEAD, np.nan, 5 + np.sin(np.arange(len(STAMPS))))}, STAMPS)
    kind = header.split()[0]
    if place == "load file":
        load[header] = history.where(~AHEAD, tomorrow)
    elif place == "second file":
        load[header], options["weather"] = history[~AHEAD], tomorrow[AHEAD].to_frame(kind)
    else:
        issues = pd.Series(pd.Timestamp("2024-01-30 12:00"), STAMPS).where(AHEAD)
        options["weather"] = pd.DataFrame({header: history.where(~AHEAD, tomorrow), "issued_at": issues})
    return kv.read_load(load, **options).series["load"].weather[kind].to_numpy()


@pytest.mark.parametrize("place", ["load file", "second file", "issued"])
@pytest.mark.parametrize("units", ["CF", "FC", "CK", "KC", "FK"])
@pytest.mark.parametrize("mean", [-9, 24])
def test_tomorrow_in_another_unit_is_converted_or_refused(place, units, mean):
    true, refusal = celsius(mean), "could be in °C or in °F"
    try:
        found = read(written(true, units[0]), written(true, units[1]), place, f"temperature ({units[0]})")
    except kv.InputError as error:
        refusal = str(error)
    else:
        np.testing.assert_allclose(found, true, atol=1e-9)
    assert "could be in °C or in °F" in refusal or "from 2024-01-31 00:00" in refusal


@pytest.mark.parametrize("place", ["load file", "second file", "issued"])
@pytest.mark.parametrize(
    ("unit", "mean", "change"), [("C", 26, 15), ("C", -4, -19), ("C", -3, 14), ("F", 24, -13)]
)
def test_a_heat_wave_or_a_cold_snap_is_left_as_it_is(place, unit, mean, change):
    true = celsius(mean) + change * AHEAD
    found = read(written(true, unit), written(true, unit), place, f"temperature ({unit})")
    np.testing.assert_allclose(found, true, atol=1e-9)


def test_the_user_settles_a_jump_that_may_be_either():
    true = celsius(-28, swing=0.5) + 10 * AHEAD
    with pytest.raises(kv.InputError, match='If it is right, give temperature_unit="C"'):
        read(true, true, "load file")
    np.testing.assert_allclose(read(true, true, "load file", temperature_unit="C"), true)


def test_a_change_of_unit_weeks_ago_is_refused_too():
    true = celsius(-6)
    mixed = true.where(STAMPS < "2024-01-10", written(true, "F"))
    with pytest.raises(kv.InputError, match=r"from 2024-01-10 00:00.* in °F"):
        read(mixed, mixed, "load file", "temperature (C)")


@pytest.mark.parametrize(("kind", "size"), [("humidity", 100), ("cloud_cover", 100), ("irradiance", 1000)])
def test_other_weather_that_turns_into_fractions_or_back_is_refused(kind, size):
    sun = np.maximum(np.sin((STAMPS.hour - 6) * np.pi / 12), 0) if kind == "irradiance" else 1
    true = size * (0.5 + celsius(0) / 25) * sun
    for history, tomorrow in ((true, true / size), (true / size, true)):
        with pytest.raises(kv.InputError, match="seems to be in"):
            read(history, tomorrow, "load file", kind)
    np.testing.assert_allclose(read(true, true / 8, "load file", kind), true.where(~AHEAD, true / 8))


@pytest.mark.parametrize(("swing", "country"), [(4, None), (0.5, "US")])
def test_a_short_winter_in_fahrenheit_is_not_taken_for_celsius(swing, country):
    true = celsius(-7, swing)
    frost = written(true, "F")
    with pytest.raises(kv.InputError, match='temperature_unit="C" or F'):
        read(frost, frost, "load file", country=country)
    np.testing.assert_allclose(read(frost, frost, "load file", temperature_unit="F"), true)
    np.testing.assert_allclose(read(true, true, "load file", country="US"), true)
    np.testing.assert_allclose(read(frost, frost, "load file", country="AU"), frost)  # a summer there
