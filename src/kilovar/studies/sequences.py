"""Rows in the order that an LSTM reads them: each series by itself, in time."""

from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Integers


def in_sequence(
    rows: Integers, time: pd.DatetimeIndex | None, series: "pd.Categorical[Any] | None"
) -> list[Integers]:
    """These rows, as one run for each series."""
    if time is not None:
        rows = rows[time[rows].argsort(kind="stable")]
    if series is None:
        return [rows]
    rows = rows[np.argsort(series.codes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(series.codes[rows])) + 1)
