"""Ranks series by what needs attention: overload, bad data or weather, poor accuracy, estimates, failure."""

from collections.abc import Container, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from kilovar.fleet.results import Vitals
from kilovar.notes import Note

#: From this chance of passing the rating on, and this share of unusable readings.
NOTABLE_CHANCE, NOTABLE_BAD_DATA = 0.1, 0.05
#: An error is poor from this percentage on, if it is also this many times the fleet's median.
_POOR_ERROR, _TIMES_USUAL = 10, 2


def overview(
    vitals: Mapping[str, Vitals],
    failures: Mapping[str, Note],
    parents: Mapping[str, str],
    unknowns: Container[str] = (),
) -> pd.DataFrame:
    names = sorted({*vitals, *failures})
    table = pd.DataFrame([asdict(vitals.get(name, Vitals())) for name in names])
    table["estimated"] = table["estimated"].map(", ".join)
    usual = table["error"].median() if table["error"].count() > 2 else 0
    concerns = pd.DataFrame(
        {
            "overload": table["p_over_rating"] >= NOTABLE_CHANCE,
            "bad data": table["bad_data"] >= NOTABLE_BAD_DATA,
            "no weather": table["no_weather"] > 0,
            "poor accuracy": table["error"] >= max(_POOR_ERROR, _TIMES_USUAL * usual),
            "fleet table": [name in unknowns for name in names],
            "estimated": table["estimated"] != "",
            "failed": [name in failures for name in names],
        }
    )
    flags = concerns.to_numpy()
    first = np.where(flags.any(axis=1), flags.argmax(axis=1), len(concerns.columns))
    size = np.choose(
        first, [table["p_over_rating"], table["bad_data"], table["no_weather"], table["error"], 0, 0, 0, 0]
    )
    labels = {
        "series": names,
        "parent": [parents.get(name, "") for name in names],
        "attention": [", ".join(concerns.columns[row]) for row in flags],
    }
    table = pd.DataFrame(labels).join(table).assign(failure=[str(failures.get(name, "")) for name in names])
    for column in ("estimated", "no_weather"):
        table[column] = table.pop(column)
    return table.iloc[np.lexsort([-size, table["over_from"].to_numpy(dtype=str), first])].reset_index(
        drop=True
    )
