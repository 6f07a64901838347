import numpy as np
import pandas as pd
import pytest

import kilovar as kv


@pytest.fixture(scope="module")
def data(region):
    return kv.read_load(region(growth=0.03), unit="MW")


@pytest.fixture(scope="module")
def steady(data):
    return kv.plan(data, horizon="4y", growth="0%").years


@pytest.mark.parametrize(("growth", "rate"), [("5%", 0.05), ("-1,5 %", -0.015), (0.08, 0.08)])
def test_a_set_rate_compounds(data, steady, growth, rate):
    years = kv.plan(data, horizon="4y", growth=growth).years
    expected = (1 + rate) ** (np.arange(4) + 0.5)
    assert (years["energy_q50"] / steady["energy_q50"]).to_numpy() == pytest.approx(expected, rel=0.004)
    in_july = expected * (1 + rate) ** 0.05
    assert (years["peak_poe50"] / steady["peak_poe50"]).to_numpy() == pytest.approx(in_july, rel=0.004)


def test_growth_can_rest_on_the_later_years(region):
    frame = region(2011)
    years = (frame["timestamp"] - pd.Timestamp("2018")).dt.days / 365.25
    frame["load"] *= np.exp(0.04 * np.minimum(years, 0))
    growth = kv.plan(frame, horizon="1mo", growth_from=2018).series["load"].growth
    assert growth.span == ("2018-01", "2020-12")
    assert growth.energy == pytest.approx(0, abs=0.003)


def test_load_follows_its_driver_as_it_has(data, steady, tmp_path):
    """Load grew by 3% a year while customers grew by 6%."""
    customers = {
        year: round(1e4 * 1.06 ** min(year - 2015, 6) * (1.2 if year > 2022 else 1))
        for year in range(2015, 2026)
    }
    rows = "".join(f"FY{year};{count}\n" for year, count in reversed(customers.items()))
    (tmp_path / "customers.csv").write_text(f"Outlook, as of December\n\nYear;Customers\n{rows}")
    result = kv.plan(data, horizon="4y", driver=tmp_path / "customers.csv")
    assert result.series["load"].growth.elasticity == pytest.approx(0.51, abs=0.05)
    assert result.years["energy_q50"][3] / steady["energy_q50"][3] == pytest.approx(
        (1.03 * 1.2) ** 0.51, rel=0.01
    )
    assert "Growth follows Customers" in result.summary()


def test_a_driver_without_history_is_followed_in_proportion(data, steady):
    result = kv.plan(data, horizon="4y", driver=pd.Series({2020: 100, 2021: 100, 2022: 110}, name="GDP"))
    assert (result.years["peak_poe50"] / steady["peak_poe50"])[[1, 3]].tolist() == pytest.approx(
        [1.1, 1.1**3], rel=0.012
    )
    assert "The driver ends in 2022, and is taken to go on at its last rate." in result.notes


def test_a_new_load_counts_from_its_date(data, steady):
    added = kv.plan(data, horizon="4y", growth="0%", new_load=["2022-10=5000kW", "load:2024-01-01=-2"]).years
    assert (added["peak_poe50"] - steady["peak_poe50"]).tolist() == pytest.approx([0, 0, 5, 3], abs=0.05)
    assert (added["energy_q50"] - steady["energy_q50"]).tolist() == pytest.approx(
        [0, 5 * 92 * 24, 5 * 8760, 3 * 8784], abs=1
    )


def test_a_new_load_with_a_load_factor_adds_less_energy(data, steady):
    added = kv.plan(data, horizon="4y", growth="0%", new_load="2022=10MW@60%").years
    assert (added["peak_poe50"] - steady["peak_poe50"])[2] == pytest.approx(10, rel=0.05)
    assert (added["energy_q50"] - steady["energy_q50"])[2] == pytest.approx(6 * 8760, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "21y"}, "too long"),
        ({"horizon": "2d"}, "use kilovar.forecast"),
        ({"horizon": "soon"}, "like 1mo, 90d or 10y"),
        ({"origin": "2050-01-01"}, "over 25 years after the last reading"),
        ({"origin": "2001-01-01"}, "no readings before"),
        ({"growth": "2"}, "like 2%"),
        ({"growth": 2}, "within 50%"),
        ({"growth": "2%", "growth_from": 2018}, "either growth= or growth_from="),
        ({"growth_from": 2020}, "under two years"),
        ({"year_start": "spring"}, "like apr"),
        ({"actual_weather": True}, "Give that as origin="),
        ({"actual_weather": True, "origin": "2020-07-01", "horizon": "1y"}, "181 of its 365 days lack it"),
        ({"new_load": "2MW"}, "like 2028-06-01=2MW"),
        ({"new_load": "2019=2MW"}, "already hold it"),
        ({"new_load": "South:2029=2MW"}, "There are: load"),
        ({"new_load": "2029=200A"}, "cannot be converted"),
        ({"model": "chronos"}, "not known"),
        ({"model": ["linear", "vanilla"]}, "one model="),
        ({"driver": pd.DataFrame({"year": [2020, 2021], "gdp": [2.5, -1.0]})}, "not its growth"),
        ({"driver": pd.DataFrame({"year": [2020, 2020], "gdp": [1, 1]})}, "2020 appears twice"),
        ({"driver": pd.DataFrame({"year": [2020, 2021], "a": [1, 1], "b": [1, 1]})}, "There are: year, a, b"),
    ],
)
def test_bad_options_name_their_cause(data, options, message):
    with pytest.raises(kv.InputError, match=message):
        kv.plan(data, **options)
