"""A record's samples and their times.

The `comtrade` library fills a short file up with zeros, which would look like an interruption, and it closes
the gaps between a record's parts. So the data are decoded here.
"""

import io
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Numbers
from kilovar.errors import InputError
from kilovar.pmu.comtrade.configuration import Configuration

#: By format: the type of a value, and the one that marks it as missing.
_BINARY = {"BINARY": ("<i2", -(2**15)), "BINARY32": ("<i4", -(2**31)), "FLOAT32": ("<f4", np.finfo("f4").min)}
_NO_STAMP = 2**32 - 1


@dataclass(frozen=True)
class Samples:
    #: From the first sample.
    seconds: Floats
    #: By sample and channel, in the channel's unit, and NaN where missing.
    analog: Floats
    digital: Flags


def read_samples(configuration: Configuration, content: bytes, faults: Counter[str]) -> Samples:
    fields, name = configuration.fields, configuration.name
    kind = fields.ft.upper()
    if kind != "ASCII" and kind not in _BINARY:
        raise InputError(f"{name}: the data format is {fields.ft!r}, not ASCII, BINARY, BINARY32 or FLOAT32.")
    numbers, stamps, raw, digital = (_text if kind == "ASCII" else _binary)(configuration, content)
    stated = fields.sample_rates[-1][1]
    count = min(len(numbers), stated) if stated > 0 else len(numbers)
    if count < 2:
        raise InputError(f"{name}: its data hold {count} of {stated:,} samples. Export the record again.")
    steps = np.diff(numbers[:count])
    if np.mean(np.abs(steps) <= 1) < 0.9:
        raise InputError(
            f"{name}: its data do not fit the channels that it lists, since the samples are not numbered "
            "in order. Check that both files are of the same record."
        )
    faults["samples missing at the end"] += max(stated - count, 0)
    with np.errstate(all="ignore"):
        analog = raw[:count] * [one.a for one in fields.analog_channels] + [
            one.b for one in fields.analog_channels
        ]
    analog[~(np.abs(analog) < 1e15)] = np.nan
    faults["missing values"] += int(np.isnan(analog).sum())
    return Samples(_seconds(configuration, stamps[:count], steps), analog, digital[:count])


def _binary(configuration: Configuration, content: bytes) -> tuple[Numbers, Floats, Floats, Flags]:
    fields = configuration.fields
    kind, missing = _BINARY[fields.ft.upper()]
    width = (fields.status_count + 15) // 16 * 2
    row = np.dtype([("n", "<u4"), ("t", "<u4"), ("a", kind, (fields.analog_count,)), ("d", "u1", (width,))])
    rows = np.frombuffer(content, row, len(content) // row.itemsize)
    with np.errstate(invalid="ignore"):
        raw = np.where(rows["a"] == missing, np.nan, rows["a"].astype(float))
    digital = np.unpackbits(rows["d"], axis=1, count=fields.status_count, bitorder="little").view(bool)
    return rows["n"].astype(np.int64), np.where(rows["t"] == _NO_STAMP, np.nan, rows["t"]), raw, digital


def _text(configuration: Configuration, content: bytes) -> tuple[Numbers, Floats, Floats, Flags]:
    fields = configuration.fields
    first, width = 2 + fields.analog_count, 2 + fields.analog_count + fields.status_count
    content = content.rstrip(b"\x1a\0 \t\r\n")
    whole, _, last = content.rpartition(b"\n")
    if last.count(b",") < width - 1:
        content = whole
    try:
        values = pd.read_csv(
            io.BytesIO(content), header=None, dtype=float, skipinitialspace=True, encoding="utf-8-sig"
        ).to_numpy()
    except ValueError as error:
        raise InputError(
            f"{configuration.name}: its data are not rows of {width} numbers. Export the record again."
        ) from error
    if values.shape[1] < width or not np.isnan(values[:, width:]).all():
        raise InputError(
            f"{configuration.name}: its data have {values.shape[1]} values a row, but it lists {width}. "
            "Check that both files are of the same record."
        )
    raw = values[:, 2:first]
    # The mark of a missing value is an ordinary one in a channel whose range takes it in.
    marks = [
        999_999 if fields.rev_year == "1991" else 99_999 if one.cmax <= 99_999 else np.nan
        for one in fields.analog_channels
    ]
    return values[:, 0], values[:, 1], np.where(raw == marks, np.nan, raw), values[:, first:width] > 0


def _seconds(configuration: Configuration, stamps: Floats, counted: Numbers) -> Floats:
    """The rates rule, as the standard says, and the stamps or sample numbers add the gaps."""
    fields = configuration.fields
    ticks = np.diff(np.where(np.isfinite(stamps), stamps, np.nan))
    stamped = np.where(ticks < -(2**31), ticks + 2**32, ticks) * fields.time_base * fields.timemult
    rates, ends = np.array(fields.sample_rates, dtype=float).T
    if (rates > 1e-6).all() and not (fields.timestamp_critical and (stamped > 0).all()):
        parts = np.searchsorted(ends, np.arange(2, len(stamps) + 1)).clip(max=len(rates) - 1)
        steps = 1 / rates[parts]
        agrees = np.abs(stamped - steps) < steps / 4
        steps = (
            np.where(~agrees & (stamped > 0), stamped, steps)
            if agrees.mean() > 0.9
            else steps * np.fmax(counted, 1)
        )
    else:
        steps = stamped
    if not ((steps > 0).all() and steps.sum() < 1e9):
        raise InputError(
            f"{configuration.name}: it gives no sample rate, and the time stamp of sample "
            f"{np.argmin(steps > 0) + 2} is missing or out of order. Export the record again."
        )
    return np.concatenate([[0], np.cumsum(steps)])
