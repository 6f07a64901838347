import codecs
import io

import numpy as np
import pandas as pd
import pytest

from kilovar.io import csv_text


def written(**columns):
    return b"".join(csv_text.csv_chunks(pd.DataFrame(columns)))


def read_back(**columns):
    return pd.read_csv(io.BytesIO(written(**columns)))


def test_the_repeated_hour_is_told_apart_by_its_offset():
    stamps = pd.date_range("2024-11-03 04:00Z", periods=2, freq="h").tz_convert("America/St_Johns")
    assert written(t=stamps).split() == [b"t", b"2024-11-03T01:30:00-02:30", b"2024-11-03T01:30:00-03:30"]


def test_naive_stamps_dates_flags_and_blanks():
    stamps = pd.to_datetime(["2024-01-02", None])
    assert written(t=stamps, date=stamps, q=[1.5, np.nan], n=[1, 2], partial=[True, False]).split() == [
        b"t,date,q,n,partial",
        b"2024-01-02T00:00:00,2024-01-02,1.5,1,true",
        b",,,2,false",
    ]


def test_numbers_of_any_size_survive_across_chunks(monkeypatch):
    monkeypatch.setattr(csv_text, "_ROWS_AT_ONCE", 7)
    values = np.append(np.outer([-1, 1], np.pi * 10.0 ** np.arange(-18, 9)), 0)
    back = read_back(q=values, series="a")["q"]
    np.testing.assert_allclose(back, values, rtol=1e-6)
    np.testing.assert_allclose(back, values, rtol=0, atol=1e-7)


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1"])
def test_a_name_cannot_become_a_formula(name):
    assert read_back(series=[name], q=[-1.0]).iloc[0].tolist() == ["'" + name, -1.0]


def test_names_with_separators_and_accents_come_back():
    names = ['Mill "B", north', "two\nlines", "a;b", "Tétouan"]
    assert read_back(series=names, q=1.0)["series"].tolist() == names
    assert written(series=names).startswith(codecs.BOM_UTF8)


def test_texts_are_quoted_only_in_a_table_that_needs_it():
    assert written(series=["a", None], q=[1, 2]) == b"series,q\na,1\n,2\n"
    assert written(series=["a", "b;c", None], q=1) == b'series,q\n"a",1\n"b;c",1\n,1\n'
    assert list(read_back(**{"=a": [1], "b,c": [2]})) == ["'=a", "b,c"]


def test_an_empty_table_keeps_its_header():
    assert written(series=pd.Series(dtype="str"), t=pd.DatetimeIndex([], tz="UTC"), q=[]) == b"series,t,q\n"
