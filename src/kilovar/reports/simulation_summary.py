"""What `events simulate` says."""

from collections import Counter
from collections.abc import Mapping

import pandas as pd

from kilovar.notes import Note, Severity
from kilovar.options import SimulateOptions
from kilovar.pmu.simulation.scenarios import MARKERS
from kilovar.reports.page import Summary, TextTable


def summarise_simulation(
    runs: Mapping[str, pd.DataFrame], truth: pd.DataFrame, options: SimulateOptions
) -> Summary:
    frames = Counter(kind for table in runs.values() for kind in table["kind"].tolist())
    played = truth["kind"].value_counts()
    rows = [
        [kind, marker, f"{played.get(kind, 0):,}", f"{frames[kind]:,}"]
        for kind, marker in MARKERS.items()
        if frames[kind]
    ]
    count = "1 simulated run" if len(runs) == 1 else f"{len(runs):,} simulated runs"
    return Summary(
        f"{count} of two lines and four relays: {frames.total():,} labelled frames.",
        [
            f"A run lasts {options.seconds * options.per_run:g} s at {options.rate} frames a second. "
            f"The seed is {options.seed}."
        ],
        TextTable(["kind", "marker", "scenarios", "frames"], rows, labels=2),
        [Note("simulation.not_measured", Severity.WARNING), Note("simulation.labelling")],
    )
