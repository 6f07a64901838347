"""Names and units keep their letters, however a file was saved."""

import pandas as pd
import pytest

import kilovar as kv
from kilovar.io import sources as chunks


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Malmö", "utf-8"),
        ("Białystok", "utf-8"),
        ("Gdańsk", "utf-8-sig"),
        ("Évora São Brás", "cp1252"),
        ("Ålesund", "cp1252"),
        ("大阪", "utf-16"),
    ],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_name_that_comes_late_keeps_its_letters(town, tmp_path, monkeypatch, name, encoding, is_streamed):
    if is_streamed:
        monkeypatch.setattr(chunks, "LARGE_BYTES", 0)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 10_000)
    rows = pd.concat(town(20).round({"load": 2, "temperature": 1}).assign(series=one) for one in ("A", name))
    rows.to_csv(tmp_path / "load.csv", index=False, encoding=encoding)
    series = kv.read_load(tmp_path / "load.csv").series
    assert {one: len(series[one].load) for one in series} == {"A": 480, name: 480}


def test_a_degree_sign_from_excel_gives_the_unit(town, tmp_path):
    rows = town(10).drop(columns="temperature").assign(**{"Temp (°F)": [23.0, 32.0] * 120})
    rows.to_csv(tmp_path / "load.csv", index=False, encoding="cp1252")
    weather = kv.read_load(tmp_path / "load.csv").series["load"].weather
    assert weather["temperature"].iloc[:2].tolist() == pytest.approx([-5, 0])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_text_that_no_browser_reads_is_refused(town, tmp_path, encoding):
    town(3).to_csv(tmp_path / "load.csv", index=False, encoding=encoding)
    with pytest.raises(kv.InputError, match="Save it as CSV in UTF-8"):
        kv.read_load(tmp_path / "load.csv")
