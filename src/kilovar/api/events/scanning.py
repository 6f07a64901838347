"""`events.scan` and its result."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kilovar.api.events.detecting import detector_maker
from kilovar.api.options import split_options, takes_options
from kilovar.api.reading import Provenance, provenance_of
from kilovar.api.result import Result
from kilovar.errors import InputError
from kilovar.io.files import named_paths
from kilovar.io.sources import Source
from kilovar.io.zones import named_zone
from kilovar.parallel import Progress
from kilovar.pmu.channels import read_channel_map
from kilovar.pmu.event import COLUMNS, event_row
from kilovar.pmu.options import ScanOptions
from kilovar.pmu.read import OneSource, read_recordings, recording_sources
from kilovar.pmu.relay import RelayRecord
from kilovar.pmu.scan import Scan
from kilovar.reports.page import Page, Summary
from kilovar.reports.scan_report import scan_page, timeline, traces_figure
from kilovar.reports.scan_summary import relay_figures, summarise

if TYPE_CHECKING:
    from plotly import graph_objects

#: Adds one file's recordings to a scan, under a name.
_Reader = Callable[[Scan, OneSource, str], None]


class ScanResult(Result):
    """The events in some recordings."""

    def __init__(self, found: Scan, zone: tzinfo | None, provenance: Provenance) -> None:
        super().__init__(provenance, found.failures)
        self._scan, self._zone = found, zone

    @cached_property
    def table(self) -> pd.DataFrame:
        """`events.csv`. `start` and `end` are stamps, or seconds or rows where the input has no stamps."""
        table = pd.DataFrame(self._rows, columns=COLUMNS).astype({"magnitude": float, "seconds": float})
        clocks = {one.clock for one in self._scan.recordings}
        if clocks in ({"utc"}, {"local"}):
            for name in ("start", "end"):
                table[name] = pd.to_datetime(table[name], format="ISO8601", utc=clocks == {"utc"})
                if self._zone and clocks == {"utc"}:
                    table[name] = table[name].dt.tz_convert(self._zone)
        return table

    @property
    def relay_records(self) -> dict[str, RelayRecord]:
        """For each COMTRADE record: its fault currents, clearing times and changes of digital channels."""
        return {one.source: one.relay for one in self._scan.recordings if one.relay}

    def plot(self, incident: int | None = None) -> "graph_objects.Figure":
        """The timeline, as a Plotly figure. Or the traces of an incident: 0 is the gravest."""
        from plotly import graph_objects

        pictures = self._scan.pictures
        if incident is None:
            return graph_objects.Figure(timeline(self._scan.recordings, self._zone))
        if not 0 <= incident < len(pictures):
            raise InputError(f"There are traces of {len(pictures)} incidents, counted from 0.")
        return graph_objects.Figure(traces_figure(pictures[incident], self._zone))

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return [
            event_row(event, one.source, one.clock, self._zone)
            for one in sorted(self._scan.recordings, key=lambda one: one.source)
            for event in one.events
        ]

    def _summarise(self) -> Summary:
        return summarise(self._scan, self._zone)

    def _page(self) -> Page:
        return scan_page(self._scan, self._summary, self._zone)

    def _tables(self) -> dict[str, pd.DataFrame]:
        # As text, since stamps would be written to the second.
        return {
            "events.csv": self.table.assign(
                **{name: [row[name] for row in self._rows] for name in ("start", "end")}
            )
        }

    def _key_figures(self) -> dict[str, Any]:
        recordings = [
            {
                "source": one.source,
                "frames": one.frames,
                "simulated": one.is_simulated,
                "data_faults": one.faults,
                "notes": list(one.notes),
                "relay": relay_figures(one, self._zone),
            }
            for one in self._scan.recordings
        ]
        kinds = Counter(row["kind"] for row in self._rows)
        return {"kinds": dict(kinds), "events": self._rows, "recordings": recordings}


@takes_options(ScanOptions)
def scan(
    source: Source, *, traces: bool = True, progress: Progress | None = None, **options: Any
) -> ScanResult:
    """Find sags, swells, interruptions, faults, openings, frequency events, and frozen, false or bad data.

    Parameters
    ----------
    source : path, pandas.DataFrame, or a list of them
        Tables of phasors, COMTRADE records, C37.118 captures, or folders of them.
    traces : bool
        Keep the measurements around the gravest incidents, for the report. That reads a file twice.
    progress : callable
        Called with the files done and the files in all.
    """
    [given] = split_options("events.scan", options, ScanOptions)
    chosen, found = ScanOptions(**given), Scan()
    zone = named_zone(chosen.timezone, "--timezone") if chosen.timezone else None
    read = _reader(chosen, zone, traces)
    sources = recording_sources(source, found.notes)
    names = _names(sources)
    for done, (one, name) in enumerate(zip(sources, names, strict=True)):
        try:
            read(found, one, name)
        except InputError as error:
            if len(sources) == 1:
                raise
            found.failures[name] = str(error)
        if progress:
            progress(done + 1, len(sources))
    if not found.recordings:
        reason = next(iter(found.failures.values()))
        raise InputError(f"None of the {len(sources):,} files can be scanned. The first: {reason}")
    provenance = provenance_of(source, {"channels": chosen.channels})
    # Saving into the model's folder must not sweep away the model, nor its scores.
    folders = [path if path.is_dir() else path.parent for path in named_paths(chosen.model)]
    beside = [
        file.absolute() for folder in folders for file in (folder / "model.kilovar", folder / "scores.csv")
    ]
    return ScanResult(
        found, zone, replace(provenance, files=(*provenance.files, *named_paths(chosen.model), *beside))
    )


def _reader(options: ScanOptions, zone: tzinfo | None, traces: bool) -> _Reader:
    channel_map = read_channel_map(options.channels)
    if options.model is not None:
        from kilovar.pmu.learning.model import (
            as_event_model,  # the rules need no scikit-learn
            scan_tables,
        )

        model = as_event_model(options.model)
        if not model.reads_phasors:
            return lambda found, one, name: found.recordings.extend(scan_tables(one, model, channel_map))
        options = replace(options, model=model)  # type: ignore[arg-type]
    make_detector = detector_maker(options)

    def read(found: Scan, one: OneSource, name: str) -> None:
        for recording in read_recordings(one, channels=channel_map, timezone=zone):
            own = recording.source.replace(one.name, name, 1) if isinstance(one, Path) else recording.source
            found.add(replace(recording, source=own), make_detector(), traces=traces)

    return read


def _names(sources: Sequence[OneSource]) -> list[str]:
    """Files of one name are told apart by their paths."""
    counts = Counter(one.name for one in sources if isinstance(one, Path))
    return [
        (one.name if counts[one.name] == 1 else one.as_posix())
        if isinstance(one, Path)
        else f"data frame {number}"
        for number, one in enumerate(sources, start=1)
    ]
