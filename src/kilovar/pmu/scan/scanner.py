"""Scans recordings one after another, holding their events and a few excerpts but never their frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kilovar.errors import InputError
from kilovar.pmu.event import Event
from kilovar.pmu.frames import Layout, Recording
from kilovar.pmu.relay import RelayRecord, read_relay_record
from kilovar.pmu.rules.detector import Detector
from kilovar.pmu.scan.excerpts import Excerpt, circuits_at, fill_from_frames, fill_from_waveforms
from kilovar.pmu.scan.incidents import KINDS, Incident, end_of, gravity, half_second, incidents_of
from kilovar.pmu.scan.relay_events import with_recorded_faults

MOST_EXCERPTS = 16


@dataclass(frozen=True, kw_only=True)
class Scanned:
    """What was found in one recording."""

    source: str
    clock: str
    first: int
    last: int
    frames: int
    circuits: int = 0
    #: In order of their starts.
    events: Sequence[Event]
    relay: RelayRecord | None = None
    is_simulated: bool = False
    notes: Sequence[str] = ()
    faults: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents_of(self.events, self.clock)


@dataclass(frozen=True)
class Picture:
    """The traces of an incident, or of a whole recording that had none."""

    scanned: Scanned
    incident: Incident | None
    excerpt: Excerpt

    @property
    def rank(self) -> tuple[int, float]:
        return gravity(self.incident.lead) if self.incident else (len(KINDS), 0)


@dataclass
class Scan:
    recordings: list[Scanned] = field(default_factory=list)
    #: Of the gravest incidents, the gravest first.
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, recording: Recording, detector: Detector, *, traces: bool) -> None:
        scanned, layouts = _scan(recording, detector)
        self.recordings.append(scanned)
        if not traces:
            return
        incidents: Sequence[Incident | None] = sorted(scanned.incidents, key=lambda each: gravity(each.lead))
        own = [
            Picture(scanned, incident, _empty_excerpt(scanned, incident, layouts))
            for incident in incidents[:MOST_EXCERPTS] or [None]
        ]
        self.pictures = sorted(self.pictures + own, key=lambda picture: picture.rank)[:MOST_EXCERPTS]
        wanted = [picture.excerpt for picture in self.pictures if picture.scanned is scanned]
        if recording.waveforms:
            for excerpt in wanted:
                fill_from_waveforms(excerpt, recording.waveforms)
        elif wanted:
            fill_from_frames(wanted, recording.blocks)


def in_order(events: Sequence[Event]) -> list[Event]:
    """The complete ones."""
    complete = (event for event in events if event.end is not None)
    return sorted(complete, key=lambda event: (event.start, gravity(event)[0], event.place))


def _scan(recording: Recording, detector: Detector) -> tuple[Scanned, list[tuple[int, Layout]]]:
    """Also each layout, with the time from which it holds."""
    events: list[Event] = []
    layouts: list[tuple[int, Layout]] = []
    count, edges = 0, list[int]()
    for block in filter(len, recording.blocks):
        events += [event for event in detector.feed(block) if event.end is not None]
        if not layouts or layouts[-1][1] != block.layout:
            layouts.append((int(block.time[0]), block.layout))
        edges = [min([*edges, int(block.time.min())]), max([*edges, int(block.time.max())])]
        count += len(block)
    if not layouts:
        raise InputError(f"{recording.source} holds no complete frame of measurements.")
    events += detector.finish()
    relay = read_relay_record(recording)
    scanned = Scanned(
        source=recording.source,
        clock=layouts[0][1].clock,
        first=edges[0],
        last=edges[1],
        frames=count,
        circuits=max(len(layout.circuits) for _, layout in layouts),
        events=in_order(with_recorded_faults(events, relay) if relay else events),
        relay=relay,
        is_simulated=recording.is_simulated,
        notes=[*recording.notes, *detector.notes],
        faults=dict(recording.faults),
    )
    return scanned, layouts


def _empty_excerpt(scanned: Scanned, incident: Incident | None, layouts: list[tuple[int, Layout]]) -> Excerpt:
    if incident is None:
        layout = layouts[0][1]
        return Excerpt(layout, scanned.first, scanned.last, circuits_at(None, layout))
    lead, margin = incident.lead, half_second(scanned.clock)
    layout = next((layout for since, layout in reversed(layouts) if since <= lead.start), layouts[0][1])
    # What follows from the lead event may last for hours.
    end = max(end_of(lead), *(min(end_of(event), event.start + 4 * margin) for event in incident.events))
    margin = max(margin * (3 if scanned.clock == "rows" else 1), (end - incident.start) // 5)
    span = max(scanned.first, incident.start - margin), min(scanned.last, end + margin)
    return Excerpt(layout, *span, circuits_at(lead, layout))
