import numpy as np
import pandas as pd
import pytest

import kilovar as kv

LONDON = "Europe/London"


def rows(stamps):
    return pd.DataFrame({"timestamp": stamps, "load": np.arange(len(stamps), dtype=float)})


def read(frame, **options):
    return kv.read_load(frame, **options).series["load"].load


def autumn(step="h"):
    return pd.date_range("2021-10-30", "2021-11-02", freq=step, tz=LONDON)


@pytest.mark.parametrize("step", ["10min", "30min", "h"])
@pytest.mark.parametrize("order", ["as_written", "newest_first", "sorted"])
def test_both_readings_of_the_repeated_hour_are_kept_in_order(step, order):
    frame = rows(autumn(step).strftime("%Y-%m-%d %H:%M"))
    orders = {"newest_first": frame[::-1], "sorted": frame.sort_values("timestamp", kind="stable")}
    load = read(orders.get(order, frame), timezone=LONDON)
    assert list(load.index) == list(autumn(step))
    assert load.tolist() == list(range(len(frame)))


def test_gaps_in_the_repeated_hour_do_not_move_its_other_readings():
    frame = rows(autumn().tz_localize(None))
    frame.loc[25, "load"] = np.nan
    np.testing.assert_array_equal(read(frame, timezone=LONDON), frame["load"])
    stamps = autumn("15min")
    for missing in range(100, 108):
        load = read(rows(stamps.tz_localize(None)).drop(missing), timezone=LONDON)
        assert list(load.index[load.isna()]) == [stamps[missing]]


def test_a_repeated_hour_asks_for_the_zone():
    with pytest.raises(
        kv.InputError, match=r"row 27: 2021-10-31 01:00 appears twice, as at a clock.*timezone="
    ):
        read(rows(autumn().tz_localize(None)))


def test_an_hour_that_the_clocks_skip_may_only_be_blank():
    frame = rows(pd.date_range("2021-03-28", periods=24, freq="h"))
    with pytest.raises(kv.InputError, match=r"row 2: 2021-03-28 01:00 .* does not exist.*file_timezone="):
        read(frame, timezone=LONDON)
    assert (
        read(frame, timezone=LONDON, file_timezone="UTC").index[1].isoformat() == "2021-03-28T02:00:00+01:00"
    )
    frame.loc[1, "load"] = np.nan
    assert read(frame, timezone=LONDON).tolist() == [0, *range(2, 24)]


@pytest.mark.parametrize(
    ("zone", "country", "expected"),
    [
        ("Europe/Amsterdam", "NL", "Europe/Amsterdam"),
        ("Europe/Amsterdam", None, "Europe/Berlin"),
        ("America/Chicago", "US", "America/Chicago"),
        ("Australia/Melbourne", "AU", "Australia/Sydney"),
        ("Asia/Kolkata", "IN", "Asia/Kolkata"),
        ("Asia/Kolkata", None, "UTC+05:30"),
        ("UTC", "GB", "UTC"),
    ],
)
def test_a_zone_is_found_for_offsets_and_named(zone, country, expected):
    stamps = pd.date_range("2021-01-01", "2021-12-31", freq="6h", tz=zone)
    data = kv.read_load(rows(stamps.strftime("%Y-%m-%dT%H:%M%z")), country=country)
    index = data.series["load"].load.index
    assert str(index.tz) == expected
    assert [stamp.isoformat() for stamp in index] == [stamp.isoformat() for stamp in stamps]
    assert any(expected in note and "timezone=" in note for note in map(str, data.notes))


def test_every_spelling_of_an_offset_gives_the_instant():
    stamps = ["2024-01-01T00:00Z", "2024-01-01 02:00:00+01", "2024-01-01 07:30:00.000 +0530"]
    load = read(rows([*stamps, "2023-12-31T22:00-05:00", "2024-01-01 04:00 UTC"]), timezone="europe/london")
    assert list(load.index) == list(pd.date_range("2024-01-01", periods=5, freq="h", tz=LONDON))


@pytest.mark.parametrize("step", ["30min", "D"])
def test_stamps_that_mark_the_end(step):
    starts = autumn(step)
    assert list(read(rows(starts[1:].tz_localize(None)), timezone=LONDON, stamps="end").index) == list(
        starts[:-1]
    )


@pytest.mark.parametrize(("order", "layout"), [("dmy", "%d/%m/%Y %H:%M"), ("mdy", "%m-%d-%Y %H:%M")])
def test_day_and_month_are_never_guessed(order, layout):
    stamps = pd.date_range("2024-03-01", "2024-03-14", freq="h")
    assert list(read(rows(stamps.strftime(layout))).index) == list(stamps)
    early = rows(stamps[:100].strftime(layout))
    with pytest.raises(kv.InputError, match="date_order="):
        read(early)
    assert list(read(early, date_order=order).index) == list(stamps[:100])


HOURS = [f"2024-01-01 {hour:02d}:00" for hour in range(8, 12)]


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        ([*HOURS, "soon"], {}, "row 5: cannot read 'soon'"),
        ([*HOURS, "now"], {}, "row 5: cannot read 'now'"),
        ([*HOURS, "2024-02-30 00:00"], {}, "row 5: cannot read"),
        ([*HOURS, "9999-12-31 00:00"], {"timezone": LONDON}, "row 5: cannot read"),
        ([*HOURS, None], {}, "row 5: timestamp is blank"),
        ([2020, 2021, 2022], {}, "no column of dates"),
        ([*HOURS, "2024-01-01 12:00Z"], {}, "row 5: only some stamps have a UTC offset"),
        ([*HOURS, "2204-01-01 12:00", "2204-01-01 13:00"], {}, "row 5: .* over ten years"),
        (pd.date_range("2024", periods=9, freq="7min"), {}, "7 minutes apart"),
        (pd.date_range("2024", periods=9, freq="MS"), {}, "31 days apart"),
        ([f"{HOURS[0]}+01:00", f"{HOURS[1]}-07:00"], {}, "fit no time zone"),
        (HOURS, {"timezone": "new york"}, "such as America/New_York"),
        (HOURS, {"stamps": "middle"}, "stamps.* start.*end"),
    ],
)
def test_bad_stamps_name_their_row_or_option(stamps, options, message):
    with pytest.raises(kv.InputError, match=message):
        read(rows(stamps), **options)
