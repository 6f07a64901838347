"""A known series is written in each layout, and must be read back."""

from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

import kilovar as kv
from kilovar.load.reading.times import read_stamped

NEW_YORK = "America/New_York"


def known(step="h", zone=None, start="2024-03-12", days=3):
    end = pd.Timestamp(start) + pd.Timedelta(days=days)
    stamps = pd.date_range(start, end, freq=step, tz=zone, inclusive="left")
    return pd.Series(np.random.default_rng(0).uniform(500, 1500, len(stamps)).round(2), stamps)


@pytest.fixture
def read(tmp_path):
    def read_written(content, **options):
        text = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
        (tmp_path / "export.csv").write_text(text, encoding="utf-8")
        return kv.read_load(tmp_path / "export.csv", **options)

    return read_written


def assert_same(data, expected):
    [series] = data.series.values()
    assert [one.isoformat() for one in series.load.index] == [one.isoformat() for one in expected.index]
    np.testing.assert_allclose(series.load, expected)


def starts(layout):
    return lambda stamps, step: stamps.strftime(layout)


def ends(layout):
    """On the clock of the interval's start, as "hour ending" is."""
    return lambda stamps, step: (stamps.tz_localize(None) + step).strftime(layout)


def ends_to_24(stamps, step):
    return ends("%H:%M")(stamps, step).str.replace("00:00", "24:00")


def joined(first, between, second):
    return lambda stamps, step: first(stamps, step) + between + second(stamps, step)


def period_passed(stamps, step):
    return (stamps - stamps.normalize()) // step + 1


def period_on_clock(stamps, step):
    return period_passed(stamps.tz_localize(None), step)


def is_second_showing(stamps, step):
    return stamps.tz_localize(None).duplicated()


DAY = starts("%Y-%m-%d")
STAMP = starts("%Y-%m-%d %H:%M")
#: Each works at any step, and across clock changes.
LAYOUTS = {
    "month name": {"Time": starts("%d-%b-%y %H:%M:%S")},
    "words": {"When": starts("%A, %B %d, %Y %I:%M %p")},
    "compact": {"stamp": starts("%Y%m%d%H%M")},
    "compact parts": {"DATE": starts("%Y%m%d"), "TIME": starts("%H%M")},
    "colon": {"datetime": starts("%d%b%Y:%H:%M:%S")},
    "time first": {"t": starts("%H:%M %d/%m/%Y")},
    "am pm": {"Day": starts("%m/%d/%y"), "Start": starts("%I:%M %p")},
    "year first": {"Time": starts("%y/%m/%d %H.%M")},
    "parts": {
        name: starts(f"%{code}")
        for name, code in zip(("Year", "Month", "Day", "Hour", "Minute"), "YbdHM", strict=True)
    },
    "serial": {
        "Date": lambda stamps, _: (
            (stamps.tz_localize(None) - pd.Timestamp("1899-12-30")) / timedelta(1)
        ).round(5)
    },
    "epoch": {"ts": lambda stamps, _: stamps.as_unit("ms").asi8},
    "offset": {"time": starts("%d.%m.%Y %H:%M%z")},
    "abbreviation": {"time": starts("%Y-%m-%d %H:%M %Z")},
    "zone column": {"time": STAMP, "TZ": starts("%Z")},
    "utc header": {"Time (UTC)": lambda stamps, step: STAMP(stamps.tz_convert("UTC"), step)},
    "utc twin": {
        "start_utc": lambda stamps, step: STAMP(stamps.tz_convert("UTC"), step),
        "start_local": STAMP,
    },
    "from and to": {
        "To": ends("%Y-%m-%d %H:%M"),
        "From": STAMP,
        "Updated": lambda stamps, _: "2025-01-01 10:00",
    },
    "range": {"MTU": joined(starts("%d/%m/%Y %H:%M"), " - ", ends("%d/%m/%Y %H:%M"))},
    "short range": {"Interval": joined(STAMP, "-", ends("%H:%M"))},
    "block": {"Date": DAY, "Block": period_on_clock, "Time": joined(starts("%H:%M"), "-", ends_to_24)},
    "named end": {"Interval Ending": ends("%Y-%m-%d %H:%M")},
    "true end": {"end_time": lambda stamps, step: STAMP(stamps + step, step)},
    "unnamed end": {"SETTLEMENTDATE": ends("%Y/%m/%d %H:%M:%S")},
    "24:00": {"Date": DAY, "Time": ends_to_24},
    "23:59": {
        "Date": DAY,
        "Time": lambda stamps, step: ends_to_24(stamps, step).str.replace("24:00", "23:59"),
    },
    "00:00 closes": {"Date": DAY, "Time": ends("%H:%M")},
    "second short": {
        "Time": lambda stamps, step: ends("%Y-%m-%d %H:%M:%S")(stamps, step - timedelta(seconds=1))
    },
    "settlement period": {"Date": DAY, "Settlement Period": period_passed},
    "unknown word": {"Dato": DAY, "Klokken": period_passed},
    "decimal from": {"Date": DAY, "From": starts("%H.%M"), "To": ends("%H.%M")},
    "compound names": {"INTERVALENDTIME": ends("%Y-%m-%d %H:%M"), "INTERVALSTARTTIME": STAMP},
    "period from 0": {"Date": DAY, "Period": lambda stamps, step: period_passed(stamps, step) - 1},
    "period and flag": {"Date": DAY, "Period": period_on_clock, "DSTFlag": is_second_showing},
}


def written(layout, series):
    step = series.index[1] - series.index[0]
    columns = {name: spell(series.index, step) for name, spell in LAYOUTS[layout].items()}
    return pd.DataFrame({**columns, "Demand": series.to_numpy()})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("step", "start"), [("h", "2024-03-09"), ("15min", "2024-11-02")])
def test_each_spelling_of_time_across_clock_changes(read, layout, step, start):
    series = known(step, NEW_YORK, start, days=13)
    assert_same(read(written(layout, series), timezone=NEW_YORK), series)


@pytest.mark.parametrize("seed", range(40))
def test_a_series_survives_a_random_layout(read, seed):
    random = np.random.default_rng(seed)
    zone = str(random.choice([NEW_YORK, "Europe/Berlin", "Australia/Sydney"]))
    start = str(random.choice(["2024-03-08", "2024-03-28", "2024-10-03", "2024-10-24"]))
    series = known(str(random.choice(["10min", "30min", "h"])), zone, start, days=12)
    frame = written(str(random.choice(list(LAYOUTS))), series)
    series.iloc[gaps := random.integers(1, 20, 3)] = np.nan
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("|", ",")][random.integers(4)]
    marks = str.maketrans(".,", ",.") if decimal == "," else {}
    frame["Demand"] = [f"{value:{random.choice([',', ''])}.2f}".translate(marks) for value in frame["Demand"]]
    frame.loc[gaps, "Demand"] = random.choice(["", "n/a", "-", "Bad Input"])
    frame = frame.iloc[:: random.choice([1, -1]), random.permutation(frame.shape[1])]
    title = random.choice(["", f"Feeder report\nMeter{separator}123\n\n"])
    footer = random.choice(["", "\nEnd of report\n"])
    assert_same(read(title + frame.to_csv(sep=separator, index=False) + footer, timezone=zone), series)


def day_rows(series, labels):
    days = series.index.normalize().unique().strftime("%Y-%m-%d")
    frame = pd.DataFrame(series.to_numpy().reshape(len(days), -1), days.rename("Date"), labels)
    return frame.assign(Total=frame.sum(axis=1)).reset_index()


@pytest.mark.parametrize(
    ("step", "labels"),
    [
        ("h", range(1, 25)),
        ("h", range(24)),
        ("h", [f"HE{hour:02d}" for hour in range(1, 25)]),
        ("h", [f"{hour}-{hour + 1}" for hour in range(24)]),
        ("h", [f"{hour:02d}00" for hour in range(1, 25)]),
        ("h", [f"{time(hour):%I %p}" for hour in range(24)]),
        ("30min", [f"kWh_{period}" for period in range(1, 49)]),
        ("30min", pd.date_range("00:30", periods=48, freq="30min").strftime("%H:%M")),
        ("15min", pd.date_range("00:00", periods=96, freq="15min").strftime("%H:%M:%S")),
        ("15min", [f"Block {period}" for period in range(1, 97)]),
    ],
)
def test_a_row_a_day(read, step, labels):
    series = known(step)
    frame = day_rows(series, labels)
    assert_same(read(frame), series)
    assert_same(read("Load by day\n\n" + frame[::-1].to_csv(index=False)), series)


def test_a_row_a_day_without_a_header_or_under_two(read):
    series = known("30min")
    frame = day_rows(series, range(1, 49)).drop(columns="Total")
    assert_same(read(frame.to_csv(index=False, header=False)), series)
    header = "Date,Period (kWh)" + "," * 47 + "\n" + frame.to_csv(index=False).removeprefix("Date")
    assert_same(data := read(header), series)
    assert data.series["load"].unit.symbol == "kWh"


def test_numbered_feeders_are_not_hours(read):
    frame = day_rows(known(), [f"Feeder {number}" for number in range(1, 25)])
    with pytest.raises(kv.InputError, match="load="):
        read(frame)
    assert len(read(frame, load="Feeder*").series) == 24


@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
def test_a_row_a_day_with_23_or_25_hours(read, start):
    series = known("h", NEW_YORK, start)
    long = written("settlement period", series)
    wide = long.pivot(index="Date", columns="Settlement Period", values="Demand").reindex(
        columns=range(1, 26)
    )
    assert_same(read(wide.reset_index(), timezone=NEW_YORK), series)


def test_a_column_a_day(read):
    series = known()
    assert_same(read(day_rows(series, range(1, 25)).set_index("Date").T.rename_axis("Hour").to_csv()), series)


def test_a_date_only_on_each_days_first_row(read):
    series = known()
    frame = written("24:00", series)
    frame["Date"] = frame["Date"].mask(frame["Date"].duplicated())
    assert_same(read(frame), series)
    stamps = np.where(series.index.hour, series.index.strftime("%H:%M"), STAMP(series.index, None))
    assert_same(read({"time": stamps, "load": series.to_numpy()}), series)


def test_hours_with_their_quarters(read):
    series = known("15min")
    parts = {"Delivery Hour": series.index.hour + 1, "Delivery Interval": series.index.minute // 15 + 1}
    assert_same(read({"Delivery Date": series.index.date, **parts, "MW": series.to_numpy()}), series)


@pytest.mark.parametrize("labels", [[1, 2, 2], [1, 2, 25], ["01", "02", "02X"], ["1", "2A", "2B"]])
def test_spellings_of_the_repeated_hour(read, labels):
    series = known("h", NEW_YORK, "2024-11-03", days=1)
    frame = {"Date": "2024-11-03", "HE": [*labels, *range(3, 25)], "load": series.to_numpy()}
    assert_same(read(frame, timezone=NEW_YORK), series)


@pytest.mark.parametrize("flag", ["repeated", "summer"])
def test_a_flag_settles_the_repeated_hour_in_any_order(read, flag):
    series = known("30min", NEW_YORK, "2024-11-02")
    flags = (
        is_second_showing(series.index, None) if flag == "repeated" else series.index.strftime("%Z") == "EDT"
    )
    frame = pd.DataFrame({"time": STAMP(series.index, None), "DST": flags, "load": series.to_numpy()})
    assert_same(read(frame.sample(frac=1, random_state=1), timezone=NEW_YORK), series)


def test_a_file_in_standard_time_needs_its_own_zone(read):
    series = known("h", NEW_YORK, "2024-03-09")
    frame = written("settlement period", series.tz_convert("Etc/GMT+5"))
    with pytest.raises(kv.InputError, match=r"does not exist in America/New_York.*file_timezone=.UTC-05:00."):
        read(frame, timezone=NEW_YORK)
    for spelling in ("UTC-5", "-05:00"):
        assert_same(read(frame, timezone=NEW_YORK, file_timezone=spelling), series)


@pytest.mark.parametrize(
    ("name", "start", "options", "message"),
    [
        ("Time (EST)", "2024-07-01", {"timezone": NEW_YORK}, "Give file_timezone=.UTC-05:00. if"),
        ("Time (CET)", "2024-07-01", {"timezone": "Europe/Sofia"}, "says CET, which is not the time in"),
        ("Time", "2024-11-02", {"timezone": "Europe/London"}, "Europe/London has none then"),
    ],
)
def test_a_zone_that_cannot_be_right_is_refused(read, name, start, options, message):
    series = known("h", NEW_YORK, start)
    with pytest.raises(kv.InputError, match=message):
        read({name: STAMP(series.index, None), "load": series.to_numpy()}, **options)


@pytest.mark.parametrize("filler", ["zero", "copy"])
def test_the_skipped_hour_may_be_filled(read, filler):
    series = known("30min", NEW_YORK, "2024-03-09")
    naive = series.tz_localize(None).asfreq("30min")
    filled = naive.fillna(0 if filler == "zero" else naive.shift(-2))
    assert_same(read({"time": filled.index, "load": filled.to_numpy()}, timezone=NEW_YORK), series)


def test_a_long_day_asks_for_the_zone(read):
    with pytest.raises(kv.InputError, match=r"beyond 24 hours.*timezone="):
        read(written("settlement period", known("30min", NEW_YORK, "2024-11-02")))


def test_local_and_utc_stamps_together_give_the_zone(read):
    series = known("h", NEW_YORK, "2024-03-09")
    assert_same(read(written("utc twin", series)), series)


def test_a_workbooks_own_dates_and_times(tmp_path):
    series = known()
    book = openpyxl.Workbook()
    book.active.append(["Date", "Time", "Load"])
    late = book.create_sheet("late")
    late.append(["Stamp", "Load"])
    for stamp, value in series.items():
        book.active.append([stamp.date(), timedelta(hours=stamp.hour + 1), value])
        late.append([stamp - timedelta(milliseconds=3), value])
    book.save(tmp_path / "a.xlsx")
    for sheet in ("Sheet", "LATE"):
        assert_same(kv.read_load(tmp_path / "a.xlsx", sheet=sheet), series)
    with pytest.raises(kv.InputError, match="sheet= one of: Sheet, late"):
        kv.read_load(tmp_path / "a.xlsx")


def test_days_and_months_that_a_spreadsheet_swapped(read):
    series = known("D", start="2024-03-01", days=60)
    dates = [f"{day:%Y-%d-%m}" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in series.index]
    assert_same(read({"date": dates, "load": series.to_numpy()}), series)


def test_any_stamped_table_keeps_its_rows_and_their_order():
    stamps = pd.date_range("2024-11-03", periods=4, freq="h", tz=NEW_YORK).repeat(2)
    frame = pd.DataFrame({"Issued At": "2024-11-02 12:00", "time": STAMP(stamps, None), "temp": "1,5"})
    frame["station"] = ["a", "b"] * 4
    options = {"zone": stamps.tz, "file_zone": None, "date_order": None, "other_times": ["issued_at"]}
    rows = read_stamped(frame, notes=[], **options)
    assert list(rows.index) == list(stamps)
    assert rows.iloc[1].to_dict() == {
        "temp": 1.5,
        "station": "b",
        "Issued At": pd.Timestamp("2024-11-02 12:00", tz=NEW_YORK),
    }
