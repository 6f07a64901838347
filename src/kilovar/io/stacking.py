"""The frames of several series as one."""

from collections.abc import Mapping

import pandas as pd


def stacked(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One below the other, after a column of their names."""
    parts = list(frames.values())
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "series", pd.Index(list(frames), dtype="str").repeat([len(part) for part in parts]))
    return table
