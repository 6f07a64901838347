import holidays
import numpy as np
import pandas as pd
import pytest

import kilovar as kv

pytestmark = pytest.mark.usefixtures("no_recent_record")


def works(country, subdivision, start, end, step="3h"):
    """A load of 50 that rises to 75 in the working hours of that place."""
    stamps = pd.date_range(start, end, freq=step, inclusive="left", name="timestamp")
    closed = holidays.country_holidays(country, subdivision, years=stamps.year.unique())
    is_open = (stamps.day_of_week < 5) & ~stamps.normalize().isin(pd.DatetimeIndex(list(closed)))
    rng = np.random.default_rng(4)
    by_day = rng.normal(1, 0.02, len(stamps))[(stamps - stamps[0]).days]
    shape = 50 + 25 * (is_open & (stamps.hour >= 9) & (stamps.hour < 18))
    return pd.Series(shape * by_day * rng.normal(1, 0.015, len(stamps)), stamps, name="load")


def calendar_of(country):
    return kv.read_load(works("US", None, "2024-01-01", "2024-01-08").to_frame(), country=country).calendar


@pytest.mark.parametrize(
    ("country", "subdivision"),
    [("GB", "ENG"), ("GB", "SCT"), ("DE", "BY"), ("DE", "HH"), ("AU", "QLD"), ("CH", "GE"), ("US", None)],
)
def test_a_places_holidays_are_learned_from_its_load(country, subdivision):
    load = works(country, subdivision, "2021-01-01", "2025-01-01")
    weekdays = pd.bdate_range("2025-01-01", "2025-12-31")
    learned = calendar_of(country).for_load(load).days(weekdays)["holiday"]
    kept = holidays.country_holidays(country, subdivision, years=[2025, 2026])
    assert {day for day in weekdays if learned[day]} == {day for day in weekdays if day in kept}


def test_no_day_depends_on_the_readings_that_a_forecast_of_it_may_lack():
    load, days = works("DE", "BY", "2021-01-01", "2024-01-01"), pd.date_range("2021-01-01", "2024-01-01")
    calendar = calendar_of("DE")
    whole = calendar.for_load(load).days(days)
    for end in days[30::61]:
        reached = days[days < end + pd.Timedelta(days=77)]
        early = calendar.for_load(load[load.index < end]).days(reached)
        pd.testing.assert_frame_equal(early, whole.loc[reached], check_freq=False)


@pytest.mark.parametrize(("subdivision", "noon"), [("ENG", 50), ("SCT", 75)])
def test_easter_monday_is_forecast_as_the_place_keeps_it_live_and_in_a_backtest(subdivision, noon):
    load = works("GB", subdivision, "2023-01-01", "2024-09-01").to_frame()
    live = kv.forecast(load[:"2024-03-31"], country="GB")
    replayed = kv.backtest(load, country="GB", start="2024-04-01", end="2024-04-01")
    assert live.table["q50"].iloc[4] == pytest.approx(noon, rel=0.1)
    np.testing.assert_allclose(live.table["q50"], replayed.table["q50"], rtol=1e-6)


def test_a_young_load_starts_from_the_days_that_most_subdivisions_keep():
    load, days = works("GB", "SCT", "2024-02-01", "2024-03-01"), pd.bdate_range("2024-03-30", "2024-12-01")
    regional = (
        calendar_of("GB").for_load(load).days(days)["holiday"] & ~calendar_of("GB").days(days)["holiday"]
    )
    assert list(days[regional].strftime("%m-%d")) == ["04-01", "08-26"]


def test_a_plan_says_when_the_holiday_tables_end():
    last = holidays.country_holidays("LK").end_year
    load = works("LK", None, f"{last - 2}-01-01", f"{last}-01-01", "1D").to_frame()
    said = [kv.plan(load, country="LK", horizon=span).to_dict()["warnings"] for span in ("1y", "2y")]
    assert [f"holidays of {last + 1}" in " ".join(one) for one in said] == [False, True]
    assert "holiday tables" not in " ".join(said[0])


def test_a_forecast_warns_of_a_regional_holiday_that_is_still_in_doubt():
    load = works("GB", "ENG", "2024-03-01", "2024-04-01").to_frame()
    alone, named = (kv.forecast(load, country="GB", subdivision=one) for one in (None, "ENG"))
    assert "2024-04-01 is Easter Monday in only part of GB" in " ".join(alone.to_dict()["warnings"])
    assert "Easter" not in " ".join(named.to_dict()["warnings"])
