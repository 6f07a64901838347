"""A lookup that failed in the fleet's table is not the same as no rating."""

import openpyxl
import pandas as pd
import pytest

import kilovar as kv

ROWS = [
    ["series", "parent", "rating"],
    ["a", "Sub", "#N/A"],
    ["b", "Sub", "TBD"],
    ["c", "#REF!", 20],
    ["d", "Sub", "-"],
    ["Sub", None, "#VALUE!"],
]


@pytest.mark.parametrize("name", ["fleet.csv", "fleet.xlsx"])
def test_each_is_named_in_a_warning_and_in_the_overview(feeder_frame, tmp_path, name):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)  # it stores #N/A and the like as errors
    book.save(tmp_path / "fleet.xlsx")
    pd.DataFrame(ROWS).to_csv(tmp_path / "fleet.csv", header=False, index=False)
    rows = pd.concat(feeder_frame(5).assign(series=one) for one in "abcd")
    result = kv.forecast(rows, fleet=tmp_path / name, model="naive", explain=False, jobs=1)
    marked = result.overview[result.overview["attention"].str.contains("fleet table")]
    assert sorted(marked["series"]) == ["Sub", "a", "b", "c"]
    warning = result.to_dict()["warnings"][0]
    for phrase in ("a ('rating' is #N/A)", "b ('rating' is TBD)", "Sub ('rating' is #VALUE!)", "#REF!"):
        assert phrase in warning
