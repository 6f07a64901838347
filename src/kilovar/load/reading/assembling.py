"""Builds every series from its cuts, one at a time, and says what was found."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo

import pandas as pd

from kilovar.errors import InputError
from kilovar.load.reading.building import build_series
from kilovar.load.reading.exclusions import Exclusions
from kilovar.load.reading.pieces import Cut
from kilovar.load.series import LoadSeries
from kilovar.load.units import Unit
from kilovar.load.wording import counted, duration_text

#: What the summary says of each kind of finding. The audit lists them one by one.
_FOUND = {
    "duplicate": "Some times appear twice",
    "overlap": "The files overlap",
    "off_grid": "Some stamps are off the step",
    "stray_stamp": "Some stamps lie far from the rest, as with a mistyped year",
    "unit": "The stated unit changes",
    "register": "The readings are a meter's running total",
    "step_change": "The step changes",
}


def each_series(
    by_series: Mapping[str, Sequence[Cut]],
    unit: Unit | None,
    zone: tzinfo | None,
    exclusions: Exclusions | None,
    notes: list[str],
    failures: dict[str, str],
) -> Iterator[LoadSeries]:
    """In order of name. The notes are whole once the last has been taken."""
    found, steps, missing = Counter[tuple[str, str]](), set[pd.Timedelta](), 0
    for name in sorted(by_series):
        own_notes: list[str] = []
        try:
            cuts = [cut.source.read_back(cut) for cut in by_series[name]]
            one = build_series(name, cuts, unit, zone, own_notes)
        except InputError as error:
            failures[name] = str(error)
            continue
        finally:
            notes += dict.fromkeys(own_notes)
        found.update((finding.kind, finding.action) for finding in one.findings)
        steps.add(one.step)
        missing += len(one.load) - int(one.load.count())
        yield exclusions.added_to(one) if exclusions else one
    if not steps:
        raise InputError(next(iter(failures.values())))
    if exclusions:
        notes.append(exclusions.describe())
    for (kind, action), count in found.items():
        notes.append(f"{_FOUND[kind]}: {action}, in {counted(count, 'period')}.")
    gaps = f", with {counted(missing, 'reading')} missing" if missing else ""
    notes.append(f"Readings are {' or '.join(map(duration_text, sorted(steps)))} apart{gaps}.")
