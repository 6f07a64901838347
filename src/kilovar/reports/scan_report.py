"""The report of `events scan`."""

from collections.abc import Sequence
from datetime import tzinfo

from kilovar.load.wording import counted, sentence
from kilovar.pmu.event import Event
from kilovar.pmu.scan.incidents import gravity
from kilovar.pmu.scan.scanner import Picture, Scan, Scanned
from kilovar.reports.page import Block, Page, Section, Summary, Table
from kilovar.reports.relay_wording import relay_cards, relay_table
from kilovar.reports.scan_figures import MOST_MARKS, timeline, traces_figure
from kilovar.reports.scan_wording import lasting, phrase, size, when
from kilovar.reports.text import MAX_ROWS

_MOST_ROWS, _MOST_EVENTS = 200, 40
_GLOSSARY = {
    "Incident": "Events that follow each other within about half a second, named after the gravest.",
    "Sag, swell": "A voltage below 90%, or above 110%, of nominal (IEEE 1159).",
    "Interruption": "All voltages below 10% of nominal.",
    "Fault": "A rise of current that dips the voltage, or a shifted neutral. AG is phase A to ground.",
    "Contradiction": "Measurements that cannot all be true: false data, or a failed instrument.",
}


def scan_page(found: Scan, summary: Summary, zone: tzinfo | None) -> Page:
    overview = None
    if table := summary.table:
        events = sum(len(one.events) for one in found.recordings)
        shown = sum(picture.incident is not None for picture in found.pictures)
        text = f"Only the {shown} gravest of {len(table.rows):,} incidents have traces below. " * (
            shown < len(table.rows)
        )
        text += "The table has the gravest first. " * (len(table.rows) > MAX_ROWS)
        text += f"The {MOST_MARKS:,} gravest events are marked. " * (events > MOST_MARKS)
        text += f"events.csv holds all {events:,} events." * bool(text)
        overview = Block(
            "Timeline",
            text,
            timeline(found.recordings, zone),
            Table(table.header, table.rows[:_MOST_ROWS], table.labels),
        )
    elif len(found.pictures) > 1:
        overview = Block("Recordings", f"The traces of {counted(len(found.pictures), 'recording')} follow.")
    sections = [_section(picture, len(found.recordings) > 1, zone) for picture in found.pictures]
    return Page("Events", summary, overview, sections, _GLOSSARY)


def _section(picture: Picture, names_source: bool, zone: tzinfo | None) -> Section:
    one, incident = picture.scanned, picture.incident
    what = "Instantaneous values." if picture.excerpt.is_waveform else "RMS values."
    blocks = [
        Block("Traces", what + " The gravest event is shaded." * bool(incident), traces_figure(picture, zone))
    ]
    # A record's own facts stand once, with its gravest incident.
    gravest = min(one.incidents, key=lambda each: gravity(each.lead), default=None)
    relay = one.relay if incident is gravest else None
    if relay and relay.changes:
        blocks.append(Block("Changes of digital channels", table=relay_table(relay)))
    if incident is None:
        return Section(one.source, "No event", relay_cards(relay), blocks)
    events = sorted(incident.events, key=gravity)[:_MOST_EVENTS]
    text = f"The gravest {len(events)} of {len(incident.events):,}." * (len(events) < len(incident.events))
    blocks.append(Block("Events", text, table=_event_table(events, one, zone)))
    gist = when(incident.start, one.clock, zone) + f", {one.source}" * names_source
    return Section(sentence(phrase(incident.lead))[:-1], gist, relay_cards(relay), blocks)


def _event_table(events: Sequence[Event], one: Scanned, zone: tzinfo | None) -> Table:
    rows = [
        [
            event.kind,
            event.place,
            event.phases,
            when(event.start, one.clock, zone),
            lasting(event, one.clock),
            size(event),
            event.evidence,
        ]
        for event in events
    ]
    return Table(
        ["Kind", "Place", "Phases", "Start", "Lasted", "Size", "Evidence"], rows, labels=7, wraps_last=True
    )
