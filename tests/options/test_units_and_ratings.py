import pandas as pd
import pytest

from kilovar.errors import InputError
from kilovar.fleet.ratings import FleetRatings
from kilovar.load.series import Fleet
from kilovar.options import ForecastOptions
from kilovar.units import Unit, parse_unit, split_unit

MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS")


@pytest.mark.parametrize(
    ("column", "unit"),
    [
        ("Load (MW)", Unit("MW", "power", 1e6)),
        ("usage_kWh", Unit("kWh", "energy", 1e3)),
        ("Total [mva] - Actual", Unit("MVA", "apparent", 1e6)),
        ("current_a", Unit("A", "current")),
        ("feeder_a", None),
        ("zone W", None),
        ("Load (north)", None),
        ("hawkwood", None),
    ],
)
def test_units_in_column_names(column, unit):
    assert split_unit(column)[1] == unit


def rated(rating, unit=None, season=None, power_factor=None):
    ratings = FleetRatings.from_options(
        ForecastOptions(rating=rating, season=season, power_factor=power_factor), Fleet()
    ).usual
    limits, notes = ratings.at(MONTHS, unit and parse_unit(unit), pd.Timedelta(minutes=15))
    return limits.tolist(), " ".join(map(str, notes))


@pytest.mark.parametrize(
    ("rating", "unit", "power_factor", "expected"),
    [
        (20, None, None, 20),
        ("20", "kWh", None, 20),
        ("20 mw", "kW", None, 20_000),
        ("20MVA", "kVA", 0.5, 20_000),
        ("20MVA", "MW", 0.9, 18),
        ("18MW", "MVA", 0.9, 20),
        ("400kW", "kWh", None, 100),
        ("1MVA", "kWh", 0.8, 200),
        ("2MWh", "kWh", None, 2000),
        ("1.2kA", "amps", None, 1200),
    ],
)
def test_ratings_are_converted_to_the_loads_unit(rating, unit, power_factor, expected):
    limits, notes = rated(rating, unit, power_factor=power_factor)
    assert limits == pytest.approx([expected] * 12)
    assert "assumed" not in notes


def test_an_assumed_power_factor_is_stated():
    limits, notes = rated("20MVA", "MW")
    assert limits[0] == pytest.approx(19)
    assert "19 MW at an assumed power factor of 0.95" in notes


def test_seasons_may_span_the_new_year_and_a_plain_rating_covers_the_rest():
    limits, _ = rated(["20", "Summer=18", "winter=24"], season=["summer=may-sep", "winter=December-2"])
    assert limits == [24, 24, 20, 20, 18, 18, 18, 18, 18, 20, 20, 24]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rating": "20MVA"}, 'unit="MW"'),
        ({"rating": "400A", "unit": "MW"}, "cannot be converted"),
        ({"rating": "20MVA", "unit": "A"}, "cannot be converted"),
        ({"rating": "20MWh", "unit": "MW"}, "cannot be converted"),
        ({"rating": "20MW", "unit": "pu"}, "cannot be converted"),
        *(({"rating": text}, "Cannot read rating=") for text in ("-5", "0", "nan", "20kV", "1,5")),
        ({"rating": ["1", "2"]}, "twice"),
        ({"rating": "summer=1"}, 'season="summer='),
        ({"rating": "summer=1", "season": "summer=jan-nov"}, "No rating holds in December"),
        ({"rating": "1", "season": ["a=jan-mar", "b=mar"]}, "March in both a and b"),
        ({"rating": "1", "season": "summer"}, "Cannot read season="),
        ({"rating": "1", "power_factor": 95}, "power_factor="),
    ],
)
def test_unusable_ratings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        rated(**options)
