import numpy as np
import pandas as pd
import pytest
from made_records import LOAD, VOLTS, fault_waves, wave, write_record

import kilovar as kv

SECONDS = np.arange(1600) / 4000


def record_of(path):
    return kv.events.scan(path, traces=False).relay_records[path.name]


@pytest.fixture
def read(tmp_path):
    def read(values, seconds=SECONDS, **options):
        rates = [(round(1 / seconds[1]), len(seconds))]
        return record_of(write_record(tmp_path / "r.cfg", values, seconds, rates, **options))

    return read


@pytest.mark.parametrize("seed", range(30))
def test_a_fault_has_its_phases_current_and_times(seed, read):
    random = np.random.default_rng(seed)
    phases = ["AG", "BG", "CG", "AB", "BC", "CA", "ABG", "BCG", "CAG", "ABC"][seed % 10]
    nominal, rate = random.choice([50, 60]), random.choice([1000, 1920, 4800])
    seconds, start = np.arange(int(0.5 * rate)) / rate, random.uniform(0.05, 0.2)
    opens, hertz = start + random.uniform(0.04, 0.2), nominal + random.uniform(-1, 1)
    values, cleared, amperes = fault_waves(
        seconds, phases, start, opens, hertz, random.uniform(1500, 20_000), seed % 3 == 0
    )
    values += random.normal(0, np.repeat([50, 2], 3), values.shape)
    record = read(values, seconds, hertz=nominal)
    (fault,) = record.faults
    assert fault.phases == phases
    assert max(fault.amperes) == pytest.approx(amperes.max(), rel=0.03)
    assert fault.peak_amperes == pytest.approx(np.abs(values[:, 3:]).max(), rel=1e-3)
    assert (fault.inception - record.start) / 1e9 == pytest.approx(start, abs=0.0015)
    assert fault.clearing_seconds == pytest.approx(cleared - start, abs=0.002)


def test_digital_changes_are_listed_with_their_roles(read):
    values, _, _ = fault_waves(SECONDS, "AG", 0.1, 0.16)
    digitals = {"51G": (SECONDS >= 0.11) & (SECONDS < 0.18), "TRIP": SECONDS >= 0.125, "52A": SECONDS < 0.17}
    record = read(values, digitals=digitals | {"Spare": SECONDS < 1})
    assert [((one.time - record.start) / 1e6, one.role, one.state) for one in record.changes] == [
        (110, "pickup", True),
        (125, "trip", True),
        (170, "breaker", False),
        (180, "pickup", False),
    ]
    assert record.first("trip", record.faults[0]).channel == "TRIP"


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("Ph TOC 1 OP", "trip"),
        ("51PT", "trip"),
        ("Z1 PKP", "pickup"),
        ("CB_Closed", "breaker"),
        ("Trip coil", "other"),
    ],
)
def test_a_role_is_told_from_the_name(name, role, read):
    record = read(wave([*VOLTS, *LOAD], SECONDS), digitals={name: SECONDS > 0.1})
    assert [change.role for change in record.changes] == [role]


def test_a_reclose_onto_the_fault_is_a_second_one(read):
    first, _, _ = fault_waves(SECONDS, "BG", 0.1, 0.15)
    second, cleared, _ = fault_waves(SECONDS, "BG", 0.25, 0.33)
    values = np.where(SECONDS[:, None] < 0.25, first, second)
    record = read(values + np.random.default_rng(0).normal(0, 1, values.shape))
    assert [one.phases for one in record.faults] == ["BG", "BG"]
    assert record.faults[1].clearing_seconds == pytest.approx(cleared - 0.25, abs=0.001)


def test_a_fault_that_outlasts_the_record_has_no_clearing_time(read):
    (fault,) = read(fault_waves(SECONDS, "BC", 0.2, 0.6)[0]).faults
    assert (fault.cleared, fault.clearing_seconds) == (None, None)


def test_a_missing_sample_does_not_end_a_fault(read):
    values, cleared, _ = fault_waves(SECONDS, "AG", 0.1, 0.3)
    values[800, 3] = np.nan
    (fault,) = read(values).faults
    assert fault.clearing_seconds == pytest.approx(cleared - 0.1, abs=0.001)


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 4), (0, 1), (1, 0), (0, 0)])
def test_load_that_comes_or_goes_is_no_fault(before, after, read):
    current = wave(LOAD, SECONDS) * np.where(SECONDS < 0.2, before, after)[:, None]
    values = np.hstack([wave(VOLTS, SECONDS), current]) + np.random.default_rng(0).normal(0, 1, (1600, 6))
    record = read(values)
    assert record.faults == []
    assert record.highest[1] == pytest.approx(200 * max(before, after), rel=0.1, abs=1)


def test_a_table_has_no_relay_record():
    assert kv.events.scan(pd.DataFrame({"frequency": [50.0, 50.1]})).relay_records == {}


def test_real_records(shared_data):
    def read(name):
        return record_of(shared_data / "pmu/comtrade" / name)

    line = read("wisp/3.cfg")
    (fault,) = line.faults
    assert (fault.phases, fault.is_primary) == ("BG", True)
    assert fault.inception < line.first("pickup").time < fault.cleared < line.first("breaker").time
    # It starts in the fault, and its channels 51A, 51B and 51N pick up.
    assert [(one.phases, one.inception) for one in read("python-comtrade/sample_ascii.cfg").faults] == [
        ("ABG", None)
    ]
    # Steady load, a generator that runs down, and a power swing.
    for name in ("comtrade-rs/real_1999_bin.cfg", "wisp/4.CFG", "wisp/2.cfg"):
        assert read(name).faults == []
