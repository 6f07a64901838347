import comtrade
import numpy as np
import pandas as pd
import pytest
from made_records import LOAD, VOLTS, wave, write_record

import kilovar as kv
from kilovar import InputError
from kilovar.pmu.read import read_recordings, recording_sources

SECONDS = np.arange(400) / 2000
RATES = [(2000, 400)]
START = pd.Timestamp("2024-03-21 14:00").value


def steady(seconds=SECONDS, hertz=50):
    return wave([*VOLTS, *LOAD], seconds, hertz)


def read(path, **options):
    (recording,) = read_recordings(path, **options)
    return recording, recording.blocks[0]


def assert_steady(frames, rtol=1e-3):
    np.testing.assert_allclose(frames.voltage[:, 0] / VOLTS, 1, rtol=rtol)
    np.testing.assert_allclose(frames.current[:, 0] / LOAD, 1, rtol=rtol)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.cfg"


@pytest.mark.parametrize("kind", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
@pytest.mark.parametrize("name", ["r.cfg", "r.cff"])
def test_samples_equal_the_librarys_and_give_primary_phasors(kind, name, tmp_path):
    digitals = {f"D{at}": np.arange(400) % (at + 2) == 0 for at in range(11)}
    path = write_record(tmp_path / name, steady(), SECONDS, RATES, kind=kind, year=2013, digitals=digitals)
    recording, frames = read(path)
    peer = comtrade.load(str(path), use_double_precision=True)
    np.testing.assert_allclose(recording.waveforms.current[:, 0], 600 * np.array(peer.analog[3:]).T)
    np.testing.assert_array_equal(recording.waveforms.digital, np.array(peer.status).T)
    assert_steady(frames)
    assert (frames.layout.clock, recording.waveforms.time[0]) == ("utc", START - pd.Timedelta("5.5h").value)


@pytest.mark.parametrize("kind", ["ASCII", "BINARY"])
@pytest.mark.parametrize("stamps", [True, False], ids=["stamped", "blank stamps"])
def test_blank_stamps_two_rates_and_trailing_bytes_give_the_right_time_axis(kind, stamps, path):
    seconds = np.concatenate([np.arange(400) / 4000, 399 / 4000 + np.arange(1, 201) / 1000])
    rates = [(4000, 400), (1000, 600)]
    recording, frames = read(
        write_record(path, steady(seconds), seconds, rates, kind=kind, stamps=stamps, tail=b"\x1a\x1a")
    )
    np.testing.assert_allclose(recording.waveforms.time - START, seconds * 1e9, atol=1)
    assert_steady(frames)
    assert not recording.damage


@pytest.mark.parametrize("rates", [[], RATES], ids=["no rate", "a rate"])
def test_stamps_keep_the_gap_between_two_parts(rates, path):
    seconds = SECONDS + 3.003 * (SECONDS >= 0.1)
    recording, frames = read(write_record(path, steady(seconds), seconds, rates))
    np.testing.assert_allclose(recording.waveforms.time - START, seconds * 1e9, atol=1)
    assert_steady(frames)


@pytest.mark.parametrize(("hertz", "rate"), [(47.3, 600), (50, 200), (52, 6400), (71, 1000)])
def test_harmonics_an_offset_and_another_frequency_leave_the_size_alone(hertz, rate, path):
    seconds = np.arange(rate) / rate
    values = steady(seconds, hertz) + 0.1 * (rate > 600) * steady(seconds, 3 * hertz)
    values[:, 3:] += 280 * np.exp(-seconds / 0.05)[:, None]
    _, frames = read(write_record(path, values, seconds, [(rate, rate)]))
    np.testing.assert_allclose(np.abs(frames.voltage), 63_500, rtol=0.005)
    np.testing.assert_allclose(np.abs(frames.current), 200, rtol=0.02)
    np.testing.assert_allclose(frames.frequency[30:], hertz, atol=0.01)


def test_a_jump_of_angle_is_no_frequency(path):
    seconds = np.arange(2000) / 2000
    _, frames = read(write_record(path, steady(seconds + 0.001 * (seconds > 0.5)), seconds, [(2000, 2000)]))
    assert np.nanmax(np.abs(frames.frequency - 50)) < 0.02


def test_missing_samples_are_gaps_and_not_zeros(path):
    values = steady()
    values[200, 0] = np.nan
    write_record(path, values, SECONDS, RATES)
    path.with_suffix(".dat").write_bytes(path.with_suffix(".dat").read_bytes()[:-1005])
    _, frames = read(path)
    [told] = kv.events.scan(path).to_dict()["recordings"]
    assert told["data_faults"] == {"missing values": 1, "samples missing at the end": 51}
    assert 4 <= np.isnan(frames.voltage).sum() <= 6
    assert np.nanmin(np.abs(frames.voltage)) == pytest.approx(63_500, rel=1e-3)


def test_a_record_of_1991_takes_its_ratios_from_the_map(path, tmp_path):
    write_record(path, steady(), SECONDS, RATES, year=1991)
    recording, frames = read(path.with_suffix(".dat"), timezone="Europe/Berlin")
    assert not frames.layout.circuits[0].is_primary
    assert recording.waveforms.time[0] == START - 3600 * 10**9
    (tmp_path / "map.toml").write_text('[circuits."Mill R1"]\nvoltage_ratio = 1100\ncurrent_ratio = 600')
    _, frames = read(path, channels=tmp_path / "map.toml")
    assert frames.layout.circuits[0].is_primary
    assert_steady(frames)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Mill,R1,1999", "Mill, north,R1,1997"),
        ("\r\n", "\r\r\n"),
        ("Mill", "\ufeffMühle"),
        ("21/03/2024,14:00:00.000000", "03/21/24,14:00:00"),
        (",0,0,-32767,32767", ",,,,"),
        ("\r\n50\r\n", "\r\n\r\n"),
        ("\r\n50\r\n", "\r\n60\r\n"),
    ],
)
def test_the_liberties_of_devices_change_nothing(old, new, path):
    write_record(path, steady(), SECONDS, RATES)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    recording, frames = read(path)
    assert recording.waveforms.time[0] == START
    assert_steady(frames)


def test_a_record_of_phasors_is_read_as_a_table(path):
    channels = "".join(
        f"{at},PMU:V1,{phase},,{unit},1,0,0,0,0,1,1,P\n"
        for at, phase, unit in [(1, "+m", "kV"), (2, "+a", "deg")]
    )
    path.write_text(
        f"Mill,R1,1999\n2,2A,0D\n{channels}60\n1\n30,3\n" + "21/03/2024,14:00:00.0\n" * 2 + "ASCII\n1\n"
    )
    path.with_suffix(".dat").write_text("1,,132,0\n2,,132,90\n3,,66,180\n")
    recording, frames = read(path)
    assert recording.waveforms is None
    np.testing.assert_allclose(frames.voltage[:, 0, 0], [132e3, 132e3j, -66e3])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BINARY", "BINARY64", "the data format is 'BINARY64'"),
        ("BINARY", "FLOAT32", "do not fit the channels"),
        ("BINARY", "ASCII", "not rows of 8 numbers"),
        ("6,6A", "6,2000000000A", "damaged or cut short"),
        ("2,VB", "x,VB", "r.cfg, line 4"),
        ("2000,400", "2000,20", "too short for phasors"),
        ("2000,400", "0,400", "no sample rate"),
    ],
)
def test_what_cannot_be_read_is_explained(old, new, message, path):
    write_record(path, steady(), SECONDS, RATES, stamps=False)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=message):
        kv.events.scan(path)


def test_a_file_without_its_partner_names_it(path):
    write_record(path, steady(), SECONDS, RATES).with_suffix(".dat").rename(path.with_name("s.dat"))
    for name, message in (("r.cfg", "no r.dat beside it"), ("s.dat", "no s.cfg beside it")):
        with pytest.raises(InputError, match=message):
            kv.events.scan(path.with_name(name))


@pytest.mark.parametrize("kind", ["ASCII", "FLOAT32"])
def test_damage_gives_frames_or_a_message(kind, tmp_path):
    path = write_record(
        tmp_path / "r.cff", steady(), SECONDS, RATES, kind=kind, digitals={"Trip": SECONDS > 0.1}
    )
    whole, random, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for _ in range(60):
        content = bytearray(whole[: random.choice([len(whole), random.integers(1, len(whole))])])
        for at in random.integers(0, min(random.choice([600, len(content)]), len(content)), 2):
            content[at] = random.choice(list(b"0123456789,-.e\n\xff"))
        path.write_bytes(content)
        try:
            _, frames = read(path)
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        assert (np.diff(frames.time) > 0).all()
        assert not np.isinf(frames.voltage).any()
    assert outcomes == {"read", "refused"}


def test_every_real_record_is_read_or_explained(shared_data):
    read_well, refused = {}, {}
    for path in recording_sources(sorted((shared_data / "pmu/comtrade").iterdir())):
        try:
            read_well[path.name] = read(path)
        except InputError as error:
            refused[path.name] = str(error)
    assert len(read_well) == 11
    assert {name for name, message in refused.items() if "beside it" not in message} == {
        "ascii_cff_2013.cff",
        "sample_bin.cfg",
        "sample_float32.cff",
    }
    # This relay records its own phasors too.
    peer = comtrade.load(str(shared_data / "pmu/comtrade/wisp/3.cfg"))
    recording, frames = read_well["3.cfg"]
    assert abs(frames.voltage[20, 0, 0]) == pytest.approx(1000 * peer.analog[8][100], rel=0.01)
    assert abs(frames.voltage[20, 0, 0]) == pytest.approx(
        recording.waveforms.voltage[:160, 0, 0].std(), rel=0.002
    )
    # A generator far above its nominal frequency: three balanced voltages, as large as their waves.
    recording, frames = read_well["4.CFG"]
    np.testing.assert_allclose(
        np.abs(frames.voltage[5]), recording.waveforms.voltage[:50, 0, 0].std(), rtol=0.03
    )
