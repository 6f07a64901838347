"""`--fleet`: the table of parents, ratings and weather stations."""

import numpy as np
import pandas as pd
import pytest

import kilovar as kv
from kilovar import InputError

STAMPS = pd.date_range("2024-01-01", periods=48, freq="h")
LOAD = pd.DataFrame({"timestamp": STAMPS, "F1": 1.0, "F 2": 2.0, "7": 3.0})
PARENTS = {"F1": "T1", "F 2": "T1", "7": "T2", "T1": "North", "T2": "North"}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "fleet.csv").write_text(text, encoding="utf-8")
        return kv.read_load(LOAD, load="*", fleet=tmp_path / "fleet.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "series,parent\nF1,T1\nF 2,T1\n7,T2\nT1,North\nT2,North\nNorth,\n",
        "Asset register\n\nName;Fed From\nf1.;T1\nf  2;t1\n7;T2\nT1;North\nT2;NORTH\nNorth;n/a\n",
        "Substation,Transformer,Feeder ID,Feeder Name\nNorth,T1,F1,Elm\nNorth,T1,F 2,Oak\nNorth,T2,7,Ash\n",
        "Abgang,transformer,parent\nF1,T1,North\nF 2,T1,North\n7,T2,North\n",
        "meter,feeder,transformer\nF1,North,T1\nF 2,North,T1\n7,North,T2\n",
    ],
)
def test_levels_as_rows_or_as_columns_give_the_same_tree(read, text):
    assert read(text).fleet.parents == PARENTS


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("rating", "20 mva", ("20MVA",)),
        ("Rating (kVA)", '"1,250.5"', ("1250.5kVA",)),
        ("rating_a", "400", ("400A",)),
        ("capacity,unit", "20,MW", ("20MW",)),
        ("rating", "12.5", ("12.5",)),
        ("rating", "summer=18MVA; 20MVA", ("summer=18MVA", "20MVA")),
        (
            "Summer rating (MVA),winter_mva,emergency rating,peak MW",
            "18,21,30,9",
            ("summer=18MVA", "winter=21MVA"),
        ),
        ("MVA", "8.5E+00", ("8.5MVA",)),
        ("rating", "n/a", None),
    ],
)
def test_ratings(read, header, cells, expected):
    assert read(f"series,{header}\nF1,{cells}\n").fleet.ratings.get("F1") == expected


def test_a_rating_belongs_to_the_level_that_it_names_or_else_to_the_lowest(read):
    text = "feeder;substation;rating;substation rating MVA\nF1;North;7,5MVA;20\n7;North;;20\n;South;9MVA;\n"
    assert read(text).fleet.ratings == {"F1": ("7.5MVA",), "North": ("20MVA",), "South": ("9MVA",)}


def test_a_frame_with_numbers_for_names():
    fleet = pd.DataFrame({"feeder": [7, np.nan], "substation": [100, 100], "rating": [2.5, 10]})
    found = kv.read_load(LOAD, load="*", fleet=fleet).fleet
    assert (found.parents, found.ratings) == ({"7": "100"}, {"7": ("2.5",), "100": ("10",)})


def test_names_on_one_side_only_are_noted_and_a_child_without_data_is_kept(read):
    data = read("series,parent\nF1,North\nF9,North\n7,\n")
    assert data.fleet.parents == {"F1": "North", "F9": "North"}
    assert "Listed in fleet.csv, but without readings: F9." in map(str, data.notes)
    assert "Not in fleet.csv, so without a parent or a rating from it: F 2." in map(str, data.notes)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("series,parent\nF1,A\nA,B\nB,a\n", {}, "in a circle: A, B, A"),
        ("series,parent\nF1,f1\n", {}, "row 2: 'F1' is its own parent"),
        ("series,parent\nF1,A\n\nf1,B\n", {}, "row 4: 'F1' has two parents: 'A' and 'B'"),
        ("series,rating\nF1,5\nF1,6\n", {}, "row 3: 'F1' has two ratings"),
        ("series,rating\nF1,5\n7,big\n", {}, "row 3: cannot read 'big'"),
        ("series,rating\nF1,-5\n", {}, "row 2: cannot read '-5'"),
        ("series,rating\nF1,11 kV\n", {}, "row 2: cannot read '11 kV'"),
        ("series,rating\nF1,5\n,6\n", {}, "row 3: 'series' is blank"),
        ("series,location\nF1,51.5,-0.1\n", {}, "row 2: there are more values than names"),
        ("series,parent\nX,Y\n", {}, "names none of the series"),
        ("a,b\nF1,A\n", {}, "no table of a fleet"),
        ("series,lat,lon\nF1,151.2,-33.9\n", {"location": "fleet"}, "row 2: .* is not a place"),
        ("series,parent\nF1,A\n", {"location": "fleet"}, "needs the series' places"),
    ],
)
def test_a_faulty_table_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_series_takes_the_temperature_of_its_own_or_its_parents_station(read):
    weather = pd.DataFrame({"timestamp": STAMPS, "temp_Coast (C)": 5.0, "temp_Hills (C)": 1.0})
    text = "series,parent,weather station\nF1,North,\nNorth,,coast\n7,North,Hills\n"
    series = read(text, weather=weather).series
    assert {name: one.weather["temperature"].mean() for name, one in series.items()} == {
        "F1": 5,
        "7": 1,
        "F 2": 3,
    }
    assert series["F1"].stations.empty
    with pytest.raises(InputError, match="'7' the weather station 'Moor'"):
        read(text.replace("Hills", "Moor"), weather=weather)


def test_the_table_may_lie_among_the_load_files(read, tmp_path):
    LOAD.to_csv(tmp_path / "load.csv", index=False)
    expected = read("series,parent\nF1,North\n").fleet
    assert kv.read_load(tmp_path, load="*", fleet=tmp_path / "fleet.csv").fleet == expected


@pytest.mark.parametrize("study", ["compare", "select"])
def test_studies_refuse_it(study):
    with pytest.raises(InputError, match=r"no option 'fleet'\. It is for inspect"):
        getattr(kv, study)(LOAD, fleet="fleet.csv")
