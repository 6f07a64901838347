from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import kilovar as kv

ZONES = ["America/New_York", "Europe/Dublin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Santiago"]


def series_on(stamps):
    return kv.read_load(pd.Series(1.0, stamps)).series["load"]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("minutes", [5, 30, 60])
def test_fine_grids_extend_in_elapsed_time_and_keep_their_phase(zone, minutes):
    step, anchor = timedelta(minutes=minutes), datetime(2023, 7, 1, 0, 2, tzinfo=UTC)
    series = series_on(pd.date_range(anchor, periods=5, freq=step).tz_convert(zone))
    for offset in np.random.default_rng(minutes).integers(-400_000, 400_000, 5):
        start = anchor + timedelta(minutes=int(offset))
        end = start + timedelta(days=1)
        nearby = (anchor + (int(offset) // minutes + count) * step for count in range(300))
        stamps = series.stamps(pd.Timestamp(start), pd.Timestamp(end))
        assert list(stamps.tz_convert(UTC)) == [stamp for stamp in nearby if start <= stamp < end]
        assert stamps.dtype == f"datetime64[us, {zone}]"


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("hours", [6, 24])
def test_coarse_grids_keep_to_the_wall_clock(zone, hours):
    walls = (datetime(2023, 1, 1) + count * timedelta(hours=hours) for count in range(365 * 24 // hours))
    expected = pd.DatetimeIndex([wall.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for wall in walls])
    expected = expected.tz_convert(zone)
    for known in (expected[170:180], expected[:-3]):
        stamps = series_on(known).stamps(expected[0], expected[-1])
        assert list(stamps) == list(expected[:-1])


def test_a_coarse_grid_kept_in_utc_stays_in_elapsed_time():
    stamps = pd.date_range("2024-03-20", "2024-12-01", freq="3h", tz=UTC).tz_convert("Europe/London")
    assert list(series_on(stamps[:200]).stamps(stamps[0], stamps[-1])) == list(stamps[:-1])


def test_daily_readings_kept_in_utc_stay_on_their_dates():
    stamps = pd.date_range("2024-10-20", periods=20, freq="24h", tz="Europe/London")
    expected = pd.date_range("2024-10-20", periods=20, freq="D", tz="Europe/London")
    assert list(series_on(stamps).load.index) == list(expected)


def test_the_last_daily_reading_ends_at_local_midnight():
    series = series_on(pd.date_range(end="2024-11-03", periods=9, tz="America/New_York"))
    assert series.end == pd.Timestamp("2024-11-04", tz="America/New_York")
