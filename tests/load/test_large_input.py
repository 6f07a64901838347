"""Input that is read a chunk at a time gives what it gives when it is held whole."""

import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar.io import sources as chunks


def fleet(count=6, start="2024-10-24", days=6, zone=None):
    stamps = pd.date_range(start, periods=24 * days, freq="h", tz=zone)
    random = np.random.default_rng(0)
    weather = (60 + 9 * np.sin(np.arange(len(stamps)) / 3.8)).round(1)
    parts = (
        pd.DataFrame(
            {
                "feeder": f"F{n}",
                "time": stamps,
                "load": random.uniform(5, 9, len(stamps)).round(2),
                "temp": weather + n % 2,
            }
        )
        for n in range(count)
    )
    return pd.concat(parts, ignore_index=True)


def by_time(frame):
    return frame.sort_values("time", kind="stable")


def attempt(source, options):
    try:
        return kv.read_load(source, **options)
    except kv.InputError as error:
        return str(error)


@pytest.fixture
def read_both(monkeypatch):
    def read(source, chunk=6000, **options):
        whole = attempt(source, options)
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "LARGE_BYTES", 0)
            patch.setattr(chunks, "CHUNK_BYTES", chunk)
            streamed = attempt(source, options)
        if isinstance(whole, str) or isinstance(streamed, str):
            assert streamed == whole
            return streamed
        assert not isinstance(streamed.series, dict)
        assert (streamed.notes, streamed.failures) == (whole.notes, whole.failures)
        assert list(streamed.series) == list(whole.series)
        for one, other in zip(streamed.series.values(), whole.series.values(), strict=True):
            pd.testing.assert_series_equal(one.load, other.load)
            pd.testing.assert_frame_equal(one.weather, other.weather)
            pd.testing.assert_frame_equal(one.known, other.known)
            assert (one.unit, one.findings, one.excluded) == (other.unit, other.findings, other.excluded)
        return streamed

    return read


@pytest.mark.parametrize("order", [by_time, lambda frame: frame, lambda frame: frame[::-1]])
@pytest.mark.parametrize("name", ["long.csv", "long.csv.gz", "long.parquet"])
def test_a_long_table_across_a_clock_change(read_both, tmp_path, order, name):
    frame = order(fleet(zone="Europe/Berlin"))
    written = frame.assign(time=frame["time"].dt.tz_localize(None))
    (written.to_parquet if name.endswith("parquet") else written.to_csv)(tmp_path / name, index=False)
    data = read_both(tmp_path / name, timezone="Europe/Berlin")
    assert list(data.series["F4"].load) == list(by_time(frame).query("feeder == 'F4'")["load"])


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), ("\t", "utf-16"), (";", "cp1252")])
def test_an_untidy_export(read_both, tmp_path, separator, encoding):
    frame = by_time(fleet(start="2024-03-08")).reset_index(drop=True).astype({"load": object})
    frame.loc[[50, 700], "load"] = "Bad"
    frame["feeder"] = frame["feeder"].replace("F5", "Zürich Süd")
    frame.loc[:99, "feeder"] = frame["feeder"].replace("F1", "f1")
    frame["time"] += pd.Timedelta(hours=1)
    text = frame.to_csv(index=False, sep=separator, date_format="%d/%m/%Y %H:%M", lineterminator="\r\n")
    (tmp_path / "export.csv").write_bytes(
        f"Feeder load in MW\r\n\r\n{text}End of report\r\n".encode(encoding)
    )
    data = read_both(tmp_path / "export.csv")
    notes = " ".join(map(str, data.notes))
    assert list(data.series) == ["F0", "F1", "F2", "F3", "F4", "Zürich Süd"]
    assert data.series["F1"].load.index[0] == pd.Timestamp("2024-03-08")
    assert all(said in notes for said in ("day first", "rows 868 of", "the end of its", "°F"))
    bad_cells = {note.series: note.effect for note in data.notes if note.code == "table.bad_cells"}
    assert bad_cells == {"F2": 1, "F4": 1}


def test_what_only_some_series_show_holds_for_all(read_both):
    frame = fleet(zone="Europe/Berlin")
    frame = frame[(frame["feeder"] == "F5") | (frame["time"] < "2024-10-27")]
    data = read_both(frame.assign(time=frame["time"].astype(str)), chunk=1500, country="DE")
    assert {str(one.grid.zone) for one in data.series.values()} == {"Europe/Berlin"}


def test_columns_that_are_blank_at_first_or_name_a_series_once(read_both, tmp_path):
    frame = fleet()
    frame.loc[:400, "temp"] = np.nan
    frame.assign(feeder=frame["feeder"].mask(frame["feeder"].duplicated())).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert "temperature" in read_both(tmp_path / "a.csv", series="feeder").series["F5"].weather


def test_names_that_look_like_decimals_stay_apart(read_both, tmp_path):
    frame = fleet(2)
    frame.assign(feeder=frame["feeder"].map({"F0": "12.1", "F1": "12.10"})).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert list(read_both(tmp_path / "a.csv", 3000).series) == ["12.1", "12.10"]


def test_a_wide_table_with_flags_known_values_and_a_weather_file(read_both, tmp_path):
    frame = fleet()
    wide = frame.pivot(index="time", columns="feeder", values="load").assign(shift=1.5, outage=0)
    wide.iloc[30:33, -1], wide.iloc[:90, 2] = 1, np.nan
    wide.to_csv(tmp_path / "wide.csv")
    weather = frame.loc[frame["feeder"] == "F0", ["time", "temp"]]
    data = read_both(tmp_path / "wide.csv", 2000, load="F*", known="shift", exclude="outage", weather=weather)
    assert data.series["F5"].excluded == ((wide.index[30], wide.index[33]),)
    assert pickle.loads(pickle.dumps(data.series))["F5"].load.equals(data.series["F5"].load)


def test_a_file_a_day_with_a_renamed_column(read_both, tmp_path):
    frame = fleet(start="2024-03-10", days=4)
    for day, rows in frame.groupby(frame["time"].dt.day):
        rows = rows.rename(columns={"load": "MW"}) if day == 10 else rows
        rows.to_csv(tmp_path / f"{day}.csv", index=False, date_format="%m/%d/%Y %H:%M")
    (tmp_path / "readme.txt").write_text("Exported nightly.")
    assert list(read_both(tmp_path, rename="MW=load").series["F2"].load) == list(
        frame.query("feeder == 'F2'")["load"]
    )


@pytest.mark.parametrize("cell", ["time", "load", "feeder"])
def test_a_fault_is_named_by_its_row_in_the_file(read_both, tmp_path, cell):
    frame = by_time(fleet()).reset_index(drop=True).astype(str)
    frame.loc[700, cell] = {"time": "2024-13-45 10:00", "load": "1.2 GW", "feeder": ""}[cell]
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_both(tmp_path / "a.csv").startswith("a.csv, row 702: ")


def test_a_series_that_fails_is_listed_with_its_row(read_both):
    frame = fleet()
    frame.loc[(frame.index >= 650) & (frame["feeder"] == "F4"), "time"] += pd.Timedelta(days=11_000)
    assert "row 651" in str(read_both(frame).failures["F4"])


@pytest.mark.parametrize("series", [None, "file"])
def test_an_unreadable_file_is_a_failure_only_where_it_holds_its_own_series(read_both, tmp_path, series):
    for name, rows in fleet(days=2).groupby("feeder"):
        rows.drop(columns=["feeder"] * bool(series)).to_csv(tmp_path / f"{name}.csv", index=False)
    assert len(read_both(tmp_path, series=series).series) == 6
    (tmp_path / "F10.csv").write_text("")
    data = kv.read_load(tmp_path, series=series)
    failures = {name: str(note) for name, note in data.failures.items()}
    assert (len(data.series), failures) == (6, {"F10.csv": "F10.csv is empty. Export it again."})
    (tmp_path / "F10.csv").rename(tmp_path / "F1_2025.csv")
    assert read_both(tmp_path, series=series) == "F1_2025.csv is empty. Export it again."


def test_an_unreadable_day_stops_the_run(read_both, tmp_path):
    frame = fleet()
    for day, rows in frame.groupby(frame["time"].dt.day):
        rows.to_csv(tmp_path / f"{day}.csv", index=False)
    (tmp_path / "30.csv").write_text("")
    assert read_both(tmp_path) == "30.csv is empty. Export it again."


@pytest.mark.parametrize("options", [{"rename": "demand=load"}, {"load": "demand"}, {"exclude": "outage"}])
def test_a_wrong_name_is_refused_before_the_columns_are_chosen(read_both, options):
    assert re.search(
        "'demand'|outage",
        read_both(fleet().assign(other=np.arange(864)).rename(columns={"load": "a"}), **options),
    )


def test_any_source_of_chunks_can_be_read(read_both):
    frame = fleet()

    class Query:
        name, size = "the query", 1000

        def chunks(self, notes, whole):
            rows = len(frame) if whole else 200
            for start in range(0, len(frame), rows):
                yield [chunks.frame_table(self.name, frame[start : start + rows], start + 1)]

    assert list(read_both(Query()).series["F4"].load) == list(frame.query("feeder == 'F4'")["load"])


def test_memory_does_not_follow_the_number_of_series(monkeypatch):
    monkeypatch.setattr(chunks, "LARGE_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 20)
    peaks = []
    for count in (8, 40):
        frame = fleet(count, days=700).astype({"feeder": "category"})
        tracemalloc.start()
        kv.read_load(frame)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
