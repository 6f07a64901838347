"""Frames as CSV that both a spreadsheet and a program read rightly."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def stacked(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One below the other, after a column of their names."""
    parts = list(frames.values())
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "series", pd.Index(list(frames), dtype="str").repeat([len(part) for part in parts]))
    return table


#: Each row's place among a column's distinct texts, and those as an Arrow array.
_Coded = tuple[NDArray[np.intp], Any]

_LEAST_ROWS_AT_ONCE, _ROWS_AT_ONCE = 20_000, 200_000
_DIGITS = 7
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_chunks(frame: pd.DataFrame) -> Iterator[bytes]:
    """The frame as UTF-8 CSV. A column of stamps that is named `date` is written without a time."""
    coded = {name: _coded(frame[name]) for name in frame.columns if frame[name].dtype.kind not in "fiu"}
    yield _header(frame.columns, _is_ascii(coded))
    yield from _rows(frame, coded)


def csv_by_series(frames: Mapping[str, pd.DataFrame]) -> Iterator[bytes]:
    """Frames of the same columns, each after its name, and with only one in hand at a time."""
    last: dict[str, tuple[pd.Series, _Coded]] = {}
    for position, frame in enumerate(_batches(frames)):
        for column in (column for column in frame.columns if frame[column].dtype.kind not in "fiu"):
            # A fleet's series mostly share their stamps, which are slow to write out.
            if column not in last or not last[column][0].equals(frame[column]):
                last[column] = frame[column], _coded(frame[column])
        coded = {column: codes for column, (_, codes) in last.items()}
        if not position:
            yield _header(frame.columns, _is_ascii(coded) and all(name.isascii() for name in frames))
        yield from _rows(frame, coded)


def _batches(frames: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Short frames are joined, since each call on Arrow has its cost."""
    batch, rows = {}, 0
    for position, name in enumerate(frames, start=1):
        batch[name] = frames[name]
        rows += len(batch[name])
        if rows >= _LEAST_ROWS_AT_ONCE or position == len(frames):
            yield stacked(batch)
            batch, rows = {}, 0


def _is_ascii(coded: Mapping[str, _Coded]) -> bool:
    return all(pc.all(pc.string_is_ascii(texts)).as_py() for _, texts in coded.values())


def _header(names: Iterable[str], is_ascii: bool) -> bytes:
    header = ",".join(map(_cell, names)) + "\n"
    # Without the mark, Excel reads the file in the local code page. Plain ASCII is spared it.
    return (b"" if is_ascii and header.isascii() else codecs.BOM_UTF8) + header.encode()


def _rows(frame: pd.DataFrame, coded: Mapping[str, _Coded]) -> Iterator[bytes]:
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = [
            coded[name][1].take(coded[name][0][rows]) if name in coded else _numbers(frame[name].iloc[rows])
            for name in frame.columns
        ]
        lines = pc.binary_join_element_wise(*columns, ",")
        yield (
            pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes()
        )
        yield b"\n"


def _coded(column: pd.Series) -> _Coded:
    """Each distinct value is formatted once. A missing value gets the code after the last."""
    codes, values = pd.factorize(column)
    if isinstance(values, pd.DatetimeIndex):
        texts = _stamps(values, dates_only=column.name == "date")
    else:
        texts = [_cell(value) for value in values]
    return np.where(codes < 0, len(texts), codes), pa.array([*texts, ""])


def _stamps(stamps: pd.DatetimeIndex, *, dates_only: bool) -> list[str]:
    local = stamps.tz_localize(None)
    texts: list[str] = np.datetime_as_string(local.to_numpy(), unit="D" if dates_only else "s").tolist()
    if dates_only or stamps.tz is None:
        return texts
    minutes = ((local - stamps.tz_convert(None)) // pd.Timedelta(minutes=1)).tolist()
    offsets = {m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)}
    return [text + offsets[m] for text, m in zip(texts, minutes, strict=True)]


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _numbers(column: pd.Series) -> Any:
    values = _rounded(column.to_numpy(np.float64, na_value=np.nan)) if column.dtype.kind == "f" else column
    return pa.array(values, from_pandas=True).cast(pa.string()).fill_null("")


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To seven decimals, or to seven significant digits where that is finer."""
    size = np.abs(values)
    # Outside this range the scaling below is not exact.
    roundable = (size > 1e-15) & (size < 1e8)
    magnitude = np.floor(np.log10(np.where(roundable, size, 1.0)))
    scale = 10.0 ** np.maximum(_DIGITS, _DIGITS - 1 - magnitude)
    return np.where(roundable, np.rint(values * scale) / scale, values)
