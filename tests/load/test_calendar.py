import holidays
import pandas as pd
import pytest

import kilovar as kv

LOAD = pd.DataFrame({"timestamp": pd.date_range("2024-01-01", periods=48, freq="h"), "load": 1.0})


def calendar_of(**options):
    return kv.read_load(LOAD, **options).calendar


def test_days_match_the_holidays_package_whatever_else_is_asked():
    calendar = calendar_of(country="us", subdivision="texas")
    dates = pd.date_range("2020-01-01", "2023-12-31")
    days = calendar.days(dates)
    expected = holidays.US(subdiv="TX", years=range(2019, 2025))
    assert days["holiday"].tolist() == [date in expected for date in dates]
    for date in ("2021-12-31", "2022-01-01", "2022-03-09"):  # the first is New Year's Day, observed
        pd.testing.assert_series_equal(calendar.days(pd.DatetimeIndex([date])).iloc[0], days.loc[date])


def test_a_holiday_on_a_sunday_is_one_row_with_one_flag():
    days = calendar_of(country="GBR", subdivision="gb-eng").days(pd.DatetimeIndex(["2022-12-25"]))
    assert days.to_dict("records") == [
        {"holiday": True, "own": False, "weekend": True, "name": "Christmas Day"}
    ]


@pytest.mark.parametrize(
    ("country", "year", "weekend"),
    [
        (None, 2024, {"Saturday", "Sunday"}),
        ("IL", 2024, {"Friday", "Saturday"}),
        ("SA", 2012, {"Thursday", "Friday"}),
        ("SA", 2014, {"Friday", "Saturday"}),
    ],
)
def test_the_weekend_is_the_countrys_own_at_the_time(country, year, weekend):
    days = calendar_of(country=country).days(pd.date_range(f"{year}-01-01", periods=60))
    assert set(days.index[days["weekend"]].day_name()) == weekend


@pytest.mark.parametrize(
    ("country", "subdivision", "message"),
    [
        ("XX", None, 'country="XX" is not known'),
        ("ECB", None, 'country="ECB" is not known'),
        ("Germany", None, "two-letter"),
        ("AU", "Bavaria", "one of: ACT, NSW"),
        (None, "VIC", "needs its country"),
    ],
)
def test_unknown_places_are_refused(country, subdivision, message):
    with pytest.raises(kv.InputError, match=message):
        calendar_of(country=country, subdivision=subdivision)


def test_own_days_are_dates_and_ranges(tmp_path):
    path = tmp_path / "closed.csv"
    path.write_text("from,to,why\n# 2020-01-01\n2024-08-05,2024-08-18,Works closure\n\n2024-12-24,,Eve\n")
    days = calendar_of(holidays=path).days(pd.date_range("2020-01-01", "2024-12-31"))
    assert list(days.index[days["own"]]) == [
        *pd.date_range("2024-08-05", periods=14),
        pd.Timestamp("2024-12-24"),
    ]
    assert not days["holiday"].any()


@pytest.mark.parametrize("line", ["31/31/2024", "2024-02-30", "2024-08-18 to 2024-08-05", "Easter"])
def test_unreadable_own_days_name_their_row(tmp_path, line):
    path = tmp_path / "closed.txt"
    path.write_text(f"2024-01-02\n{line}\n")
    with pytest.raises(kv.InputError, match=r"closed\.txt, row 2"):
        calendar_of(holidays=path)


def test_days_off_that_last_over_a_year_are_refused(tmp_path):
    path = tmp_path / "closed.txt"
    path.write_text("2024-01-02 to 2042-01-05\n")
    with pytest.raises(kv.InputError, match=r"closed\.txt, row 1: .* over a year") as caught:
        calendar_of(holidays=path)
    assert caught.value.option == "holidays"
