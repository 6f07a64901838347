import gzip

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar import InputError
from kilovar.io.sources import read_tables
from kilovar.pmu import msu
from kilovar.pmu.frames import Damage, Frames, Quality
from kilovar.pmu.read import read_recordings, recording_sources
from kilovar.pmu.tables import table_frames

ROWS = 60
STAMPS = pd.date_range("2024-03-21 13:59:59.500", periods=ROWS, freq="20ms", unit="ns")
NANOS = STAMPS.asi8
TURN = np.exp(1j * (3 + 0.01 * np.arange(ROWS)))[:, None] * np.exp(-2j * np.pi / 3 * np.arange(3))
VOLTS = TURN * np.where(np.arange(ROWS)[:, None] > 30, [4000.5, 6350.25, 6351.75], 6350.5)
AMPERES = TURN * 120.5 * np.exp(-0.3j)
HERTZ = np.where(np.arange(ROWS) > 40, 49.93, 50.002)


def columns(first="{}_mag", second="{}_ang", parts=(np.abs, lambda z: np.angle(z, deg=True))):
    return {
        form.format(letter + phase): part(values[:, index])
        for letter, values in (("V", VOLTS), ("I", AMPERES))
        for index, phase in enumerate("ABC")
        for form, part in zip((first, second), parts, strict=True)
    }


def table(**others):
    return pd.DataFrame({**(others or {"time": STAMPS}), **columns()})


def frames_of(source, **options):
    (recording,) = read_recordings(source, **options)
    return Frames.joined(list(recording.blocks))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="pmu.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False, **options)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def assert_phasors(frames):
    np.testing.assert_allclose(frames.voltage, VOLTS[:, None])
    np.testing.assert_allclose(frames.current, AMPERES[:, None])


@pytest.mark.parametrize(
    "layout",
    [
        columns(),
        columns("{}MAG", "{}ANG", (np.abs, np.angle)),
        columns("Bus 4 {}", "Bus 4 {} phase"),
        columns("PMU1:{}LPM:Magnitude", "PMU1:{}LPM:Angle"),
        columns("mag_{}", "angle_{} [rad]", (np.abs, np.angle)),
        columns("{}M", "{}A"),
        columns("{}_m", "{}_a"),
        columns("{}.re", "{}.im", (np.real, np.imag)),
        {
            (f"{name} (k{'V' if name[0] == 'V' else 'A'})" if "mag" in name else name): values
            / (1000 if "mag" in name else 1)
            for name, values in columns().items()
        },
    ],
    ids=lambda layout: next(iter(layout)),
)
def test_every_spelling_gives_the_same_phasors(layout, saved):
    assert_phasors(frames_of(saved(pd.DataFrame({"time": STAMPS, **layout}))))


def test_every_format_gives_the_same_frames(saved, tmp_path):
    table().to_parquet(tmp_path / "parquet.dat")
    table().to_excel(tmp_path / "pmu.xlsx", index=False)
    (tmp_path / "pmu.gz").write_bytes(gzip.compress(table().to_csv(index=False).encode()))
    semicolons = saved(table(), sep=";", decimal=",")
    for source in (table(), table().set_index("time"), semicolons, *tmp_path.glob("*.[dxg]*")):
        frames = frames_of(source)
        assert_phasors(frames)
        np.testing.assert_array_equal(frames.time, NANOS)
        assert (frames.layout.clock, frames.layout.frames_per_second) == ("local", 50)


@pytest.mark.parametrize(
    ("times", "clock"),
    [
        ({"": NANOS}, "utc"),
        ({"Timestamp": NANOS // 10**3}, "utc"),
        ({"time_ms": NANOS // 10**6}, "utc"),
        ({"epoch": NANOS / 1e9}, "utc"),
        ({"ticks": NANOS // 100 + 621355968000000000}, "utc"),
        ({"SOC": NANOS // 10**9, "FRACSEC": NANOS % 10**9 // 1000}, "utc"),
        ({"when": STAMPS.tz_localize("UTC").tz_convert("Asia/Kolkata")}, "utc"),
        ({"Time (UTC)": STAMPS}, "utc"),
        ({"when": STAMPS.strftime("%m/%d/%Y %I:%M:%S.%f %p")}, "local"),
        ({"when": STAMPS.strftime("%d-%b-%Y %H:%M:%S.%f UTC")}, "utc"),
        ({"Date": STAMPS.strftime("%d.%m.%Y"), "Time": STAMPS.strftime("%H:%M:%S,%f")}, "local"),
        ({"time": STAMPS.floor("s"), "ms": STAMPS.microsecond // 1000}, "local"),
        ({"time": NANOS / 86400e9 + 25569}, "local"),
        ({"seconds": np.arange(ROWS) / 50}, "elapsed"),
        ({"t [ms]": np.arange(ROWS) * 20}, "elapsed"),
        ({"time": STAMPS.strftime("%H:%M:%S.%f")}, "elapsed"),
    ],
)
def test_every_kind_of_time_gives_the_same_axis(times, clock, saved):
    frames = frames_of(saved(table(**times)))
    assert frames.layout.clock == clock
    np.testing.assert_array_equal(frames.time, NANOS - NANOS[0] * (clock == "elapsed"))


def test_columns_that_only_look_like_a_time_are_passed_over():
    lookalikes = {"GPS": 1, "T": np.resize([20.5, 20.4], ROWS), "date": "2024-03-21"}
    assert frames_of(table(**lookalikes, seconds=np.arange(ROWS) / 50)).layout.frames_per_second == 50
    assert frames_of(table(GPS=1)).layout.clock == "rows"


@pytest.mark.parametrize("footer", ["", "Total" + ",1.5" * 12 + "\n"], ids=["plain", "with a total"])
def test_a_large_file_keeps_every_nanosecond(footer, saved):
    nanos = NANOS[0] + 8_333_333 * np.arange(100 * ROWS)
    path = saved(pd.concat([table()] * 100).assign(time=nanos).to_csv(index=False) + footer)
    assert path.stat().st_size > 2**20
    frames = frames_of(path)
    np.testing.assert_array_equal(frames.time, nanos)
    assert_phasors(frames[-ROWS:])


def test_a_zone_places_stamps_through_the_hour_that_repeats():
    stamps = pd.date_range("2024-10-27 00:59:59.5", periods=ROWS, freq="20ms", tz="UTC", unit="ns")
    wall = stamps.tz_convert("Europe/Berlin").tz_localize(None)
    np.testing.assert_array_equal(frames_of(table(time=wall), timezone="Europe/Berlin").time, stamps.asi8)


@pytest.mark.parametrize(
    "frequency",
    [
        {"Frequency": HERTZ},
        {"f": HERTZ - 50},
        {"freq": np.rint((HERTZ - 50) * 1000)},
        {"Frequency deviation [mHz]": (HERTZ - 50) * 1000},
        {"df (Hz)": HERTZ - 50},
        {"freq_mHz": HERTZ * 1000},
    ],
    ids=lambda frequency: next(iter(frequency)),
)
def test_frequency_in_hertz_as_a_deviation_or_in_millihertz_is_the_same(frequency, saved):
    for layout in (table(time=STAMPS, **frequency), pd.DataFrame({"time": STAMPS, **frequency})):
        frames = frames_of(saved(layout))
        np.testing.assert_allclose(frames.frequency, HERTZ[:, None])
        assert frames.layout.nominal_hertz == 50


def test_each_device_keeps_its_own_frequency_and_status():
    north = {f"North {name}": one for name, one in {**columns(), "freq": HERTZ, "stat": 0x2000}.items()}
    south = {f"South {name}": one for name, one in {**columns(), "freq": HERTZ + 1, "df/dt": 0.5}.items()}
    frames = frames_of(pd.DataFrame(north | south | {"Breaker 52a": HERTZ > 50, "Sag flag": True}))
    assert frames.layout.devices == ("North", "South")
    assert [(one.name, one.device) for one in frames.layout.circuits] == [("North", 0), ("South", 1)]
    np.testing.assert_allclose(frames.frequency, HERTZ[:, None] + [0, 1])
    np.testing.assert_equal(frames.rocof[0], [np.nan, 0.5])
    assert frames.quality[0].tolist() == [Quality.UNSYNCHRONISED, 0]
    assert frames.layout.digitals == ("Breaker 52a",)
    np.testing.assert_array_equal(frames.digital[:, 0], HERTZ > 50)


def test_a_map_names_columns_that_say_nothing(saved):
    unnamed = pd.DataFrame({f"x{at}": values for at, values in enumerate(columns().values())})
    unnamed = unnamed.assign(when=np.arange(ROWS) * 20, y=(HERTZ - 50) * 1000)
    with pytest.raises(InputError, match="channels=, from: x0, x1"):
        kv.events.scan(unnamed)
    channel_map = saved(
        'time = "when"\ntime_unit = "ms"\nnominal_hertz = 60\n[circuits.Mill]\nfrequency = "Y"\n'
        'voltage = ["x0", "x2", "x4"]\nvoltage_angle = ["x1", "x3", "x5"]\n'
        'current = ["x6", "x8", "x10"]\ncurrent_angle = ["x7", "x9", "X11"]\n',
        "map.toml",
    )
    frames = frames_of(unnamed, channels=channel_map)
    assert_phasors(frames)
    np.testing.assert_allclose(frames.frequency[:, 0], HERTZ + 10)
    assert (frames.layout.devices, frames.layout.frames_per_second) == (("Mill",), 50)


@pytest.mark.parametrize("names", [("Vm", "Va"), ("MILL-PM1:V", "MILL-PA1:VH"), ("Voltage", "Angle")])
def test_a_single_phasor_is_the_positive_sequence(names):
    frames = frames_of(table()[["VA_mag", "VA_ang"]].set_axis(names, axis=1))
    assert [one.wiring for one in frames.layout.circuits] == ["positive"]
    np.testing.assert_allclose(frames.voltage[:, 0, 0], VOLTS[:, 0])


def test_a_map_gives_per_unit_values_their_volts(saved):
    channel_map = saved("[circuits.PMU]\nnominal_kv = 11", "map.toml")
    frames = frames_of(pd.DataFrame({"VA [pu]": [1.0, 0.5]}), channels=channel_map)
    np.testing.assert_allclose(frames.voltage[:, 0, 0], [6350.853, 3175.426], rtol=1e-6)


def test_magnitudes_alone_have_no_angles():
    frames = frames_of(table().filter(regex="time|V._mag"))
    assert not frames.layout.circuits[0].has_angles
    np.testing.assert_allclose(frames.voltage[:, 0], np.abs(VOLTS))


def test_rows_are_put_in_order_and_repeats_are_counted():
    assert_phasors(frames_of(table()[::-1]))
    rows = np.random.default_rng(0).permutation([*range(ROWS), 3, 4])
    (recording,) = read_recordings(table().iloc[rows])
    assert_phasors(recording.blocks[0])
    assert recording.damage[Damage.REPEATED_ROWS] == 2


def test_devices_and_runs_below_each_other_are_recordings_of_their_own():
    devices = pd.concat([table().assign(pmu=name) for name in ("East", "West")]).sort_values("time")
    runs = pd.concat([table(), table()]).assign(simulated=True)
    found = [*read_recordings([devices, runs])]
    assert sorted(one.source.split(", ")[1] for one in found) == ["East", "West", "run 1", "run 2"]
    assert [one.is_simulated for one in found] == [False, False, True, True]
    for recording in found:
        assert_phasors(recording.blocks[0])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table(time=STAMPS.floor("s")), "60 rows have only 2 different times"),
        (table(time=STAMPS.strftime("03/04/2024 %H:%M:%S.%f")), "day or the month first"),
        (table(time=STAMPS.where(np.arange(ROWS) != 5)), "row 7: cannot read '' in 'time'"),
        (pd.DataFrame({"time": STAMPS, "VA": 100 * np.sin(np.arange(ROWS))}), "waveforms as COMTRADE"),
        (pd.DataFrame({"time": STAMPS, "VA_re": 1.5}), "no imaginary part"),
    ],
)
def test_what_cannot_be_read_is_explained(frame, message, saved):
    with pytest.raises(InputError, match=message):
        kv.events.scan(saved(frame))


@pytest.mark.parametrize("labels", [("Natural", "Attack"), ("NoEvents", "Natural", "Attack"), ("41", "7")])
def test_the_mississippi_layout_reads_alike_as_csv_and_arff(labels, saved):
    values = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (ROWS, 128)), columns=msu.COLUMNS)
    values = values.assign(**dict.fromkeys(msu.LOGS, 0), marker=np.resize(labels, ROWS))
    values.loc[3, ["R1-PA:Z", "R2-PM1:V"]] = np.inf
    header = "".join(f"@attribute {name} numeric\n" for name in msu.COLUMNS)
    rows = values.to_csv(index=False, header=False).replace("inf", "Infinity")
    arff = saved(
        f"% A remark\n@relation data1\n{header}@attribute marker {{{','.join(labels)}}}\n@data\n{rows}", "a"
    )
    for path in (saved(values), arff):
        (read,) = read_tables(path, [])
        frames = table_frames(read, [])
        assert read.frame["marker"].tolist() == values["marker"].tolist()
        assert (frames.layout.devices, frames.layout.lines) == (msu.RELAYS, ((0, 1), (2, 3)))
        assert frames.layout.buses == ((1, 2),)
        assert (frames.layout.clock, frames.layout.digitals) == ("rows", msu.LOGS)
        np.testing.assert_allclose(np.abs(frames.current[:, 2, 1]), values["R3-PM5:I"])
        np.testing.assert_allclose(np.angle(frames.voltage[:, 3, 2], deg=True), values["R4-PA3:VH"])
        np.testing.assert_allclose(np.abs(frames.sequence_current[:, 1, 2]), values["R2-PM12:I"])
        np.testing.assert_allclose(frames.rocof[:, 0], values["R1:DF"])
        assert np.isnan(frames.voltage[3, 1, 0])
    with pytest.raises(InputError, match="cannot be read as ARFF"):
        read_tables(saved(arff.read_text() + "1,2\n", "cut.arff"), [])


def test_a_folder_gives_its_data_files_once(saved, tmp_path):
    for name in ("a.csv", "b.txt"):
        saved(table(), name)
    for name in ("LICENSE.txt", "r.CFG", "r.dat", "r.hdr"):
        saved("Some words\n", name)
    notes = []
    found = recording_sources([tmp_path, tmp_path / "r.dat"], notes)
    assert [path.name for path in found] == ["a.csv", "b.txt", "r.CFG"]
    assert "LICENSE.txt" in str(notes[0])


def test_real_exports_equal_what_pandas_reads(shared_data):
    path = shared_data / "pmu/lbnl/2017-01-10T232917_B90.csv"
    raw = pd.read_csv(path, index_col=0)
    for frames in (frames_of(path), frames_of(raw)):
        np.testing.assert_array_equal(frames.time, raw.index)
        expected = raw["C2-Mag [Arms]"] * np.exp(1j * np.radians(raw["C2-Ang [Deg]"]))
        np.testing.assert_allclose(frames.current[:, 0, 1], expected)
        assert (len(frames.layout.circuits), frames.layout.digitals) == (1, ())
        assert frames.layout.frames_per_second == 120
    path = shared_data / "pmu/msu_data1_head.csv"
    np.testing.assert_allclose(np.abs(frames_of(path).voltage[:, 3, 0]), pd.read_csv(path)["R4-PM1:V"])
