import numpy as np
import pandas as pd
import pytest

import kilovar as kv


def bills(first=2015, end=2021, seed=0):
    months = pd.date_range(str(first), str(end), freq="MS", inclusive="left")
    a_day = (
        1000 * (1 + 0.2 * np.cos(np.pi * months.month / 6)) * 1.02 ** (months.year - 2020 + months.month / 12)
    )
    noise = 1 + np.random.default_rng(seed).normal(0, 0.015, len(months))
    return pd.DataFrame({"month": months, "Sales (MWh)": np.round(a_day * months.days_in_month * noise)})


@pytest.fixture(scope="module")
def planned():
    return kv.plan(bills(), horizon="5y")


def test_bills_give_energy_and_no_peaks(planned):
    truth = bills(2021, 2026, seed=1)["Sales (MWh)"]
    assert planned.months["energy_q50"].to_numpy() == pytest.approx(truth, rel=0.06)
    assert truth.between(planned.months["energy_q10"], planned.months["energy_q90"]).mean() > 0.7
    assert planned.years["energy_q50"][0] == pytest.approx(truth[:12].sum(), rel=0.01)
    assert planned.years["peak_poe50"].isna().all()
    assert planned.series["Sales (MWh)"].growth.energy == pytest.approx(0.02, abs=0.004)
    assert planned.summary().startswith("Energy is expected to be ")
    assert planned.check["actual_energy"].tolist() == pytest.approx(bills()["Sales (MWh)"].tolist()[-24:])


@pytest.mark.parametrize(
    "written",
    [
        lambda frame: frame.assign(month=frame["month"].dt.strftime("%Y-%m")),
        lambda frame: frame.assign(month=frame["month"].dt.strftime("%b-%y"), customers=5000)[::-1],
        lambda frame: frame.assign(month=(frame["month"] + pd.offsets.MonthEnd()).dt.strftime("%d/%m/%Y")),
        lambda frame: frame.assign(month=frame["month"].dt.strftime("%m/%d/%Y")),
        lambda frame: frame.assign(year=frame["month"].dt.year, month=frame["month"].dt.month_name()),
        lambda frame: pd.DataFrame(
            frame["Sales (MWh)"].to_numpy().reshape(-1, 12),
            pd.Index(range(2015, 2021), name="Year"),
            frame["month"][:12].dt.strftime("%b"),
        ).reset_index(),
    ],
)
def test_each_way_to_write_months_gives_the_same(planned, written, run_kilovar, tmp_path):
    written(bills()).to_csv(tmp_path / "bills.csv", index=False)
    assert run_kilovar("plan", "bills.csv", "--horizon", "5y").status == 0
    years = pd.read_csv(tmp_path / "kilovar-plan" / "years.csv")
    assert years["energy_q50"].to_numpy() == pytest.approx(planned.years["energy_q50"])


def test_transfers_and_odd_bills_are_not_growth(planned):
    frame = bills()
    frame.loc[:40, "Sales (MWh)"] /= 1.25
    frame.loc[[20, 71], "Sales (MWh)"] *= [0, 0.3]
    result = kv.plan(frame, horizon="5y")
    assert result.years["energy_q50"].to_numpy() == pytest.approx(planned.years["energy_q50"], rel=0.03)
    assert result.audit["kind"].tolist() == ["odd_month", "transfer", "odd_month"]


def test_areas_growth_and_new_loads():
    frame = pd.concat(
        [bills().assign(area="A"), bills().assign(area="B"), bills(2020).iloc[3:].assign(area="C")]
    )
    result = kv.plan(frame, horizon="2y", growth="0%", new_load="b:2022-01-01=2MW")
    energy = result.years.pivot(index="period", columns="series", values="energy_q50")
    assert (energy["B"] - energy["A"]).tolist() == pytest.approx([0, 2 * 8760])
    assert "only 9 of the 12 months" in result.failures["C"]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (bills(), {"rating": "20MW"}, "this is monthly energy"),
        (bills(), {"unit": "MW"}, "one value a month, in MW"),
        (pd.concat([bills(), bills(seed=1)]), {}, "has two values"),
    ],
)
def test_what_bills_cannot_tell_is_refused(frame, options, message):
    with pytest.raises(kv.InputError, match=message):
        kv.plan(frame, **options)
