"""What `events scan` says."""

from collections.abc import Sequence
from datetime import tzinfo

from kilovar.io.table import listed
from kilovar.load.wording import counted, sentence
from kilovar.pmu.rules.levels import LEARNED
from kilovar.pmu.scan.incidents import DATA_KINDS, Incident, gravity
from kilovar.pmu.scan.scanner import Scan, Scanned
from kilovar.reports.page import Summary, Table, failure_warnings, merged_notes
from kilovar.reports.relay_wording import relay_sentences
from kilovar.reports.scan_wording import lasting, phrase, span, tally, when
from kilovar.reports.text import MAX_ROWS

_MOST_RELAY_RECORDS, _MOST_NOTES = 3, 12


def summarise(found: Scan, zone: tzinfo | None) -> Summary:
    recordings, is_one = found.recordings, len(found.recordings) == 1
    events = [event for one in recordings for event in one.events]
    facts = [f"Events, counted at each place that saw them: {tally(events)}."] if len(events) > 1 else []
    relays = [(one.source, one.relay) for one in recordings if one.relay and (is_one or one.relay.faults)]
    for source, relay in relays[:_MOST_RELAY_RECORDS]:
        said = relay_sentences(relay)
        facts += said if is_one else [f"{source}: {' '.join(said)}"]

    warnings = failure_warnings(found.failures)
    if simulated := [one.source for one in recordings if one.is_simulated]:
        warnings.append(f"This data is simulated, not measured: {listed(simulated, 3)}.")
    damaged = [one for one in recordings if any(one.faults.values())]
    for one in damaged[:5]:
        counts = "; ".join(f"{what}: {count:,}" for what, count in one.faults.items() if count)
        warnings.append(f"{one.source} has faults in its data ({counts}).")
    if damaged[5:]:
        warnings.append(f"{counted(len(damaged) - 5, 'more recording')} too. --json lists them all.")

    table = incident_table(recordings, zone) if events else None
    return Summary(_headline(recordings, zone), facts, warnings, table, _notes(found))


def _headline(recordings: Sequence[Scanned], zone: tzinfo | None) -> str:
    simulated = "simulated " * all(one.is_simulated for one in recordings)
    scope = counted(len(recordings), f"{simulated}recording")
    if len(recordings) == 1:
        scope = f"{span(recordings[0].first, recordings[0].last, recordings[0].clock)} of {simulated}data"
    incidents = [(one, incident) for one in recordings for incident in one.incidents]
    of_grid = [each for each in incidents if each[1].lead.kind not in DATA_KINDS]
    if not of_grid:
        troubles = tally(event for one in recordings for event in one.events)
        return f"No grid event in {scope}{f', but {troubles}' if troubles else ''}."
    one, incident = min(of_grid, key=lambda each: gravity(each[1].lead))
    lead = incident.lead
    what = f"{phrase(lead)}, from {when(lead.start, one.clock, zone)} for {lasting(lead, one.clock)}"
    what += f", in {one.source}" * (len(recordings) > 1)
    return f"{counted(len(of_grid), 'incident')} in {scope}{'. The gravest' * (len(of_grid) > 1)}: {what}."


def incident_table(recordings: Sequence[Scanned], zone: tzinfo | None) -> Table:
    """In order of time, or with the gravest first where there are too many to read through."""
    incidents = [(one, incident) for one in recordings for incident in one.incidents]
    if len(incidents) > MAX_ROWS:
        incidents = sorted(incidents, key=lambda each: gravity(each[1].lead))
    skipped = int(len(recordings) == 1)
    rows = [_incident_row(one, incident, zone)[skipped:] for one, incident in incidents]
    header = ["Recording", "Start", "Incident", "With", "Lasted"][skipped:]
    return Table(header, rows, labels=len(header) - 1)


def _incident_row(one: Scanned, incident: Incident, zone: tzinfo | None) -> list[str]:
    lead = incident.lead
    others = dict.fromkeys(
        each.kind for each in sorted(incident.events, key=gravity) if each.kind != lead.kind
    )
    start = when(incident.start, one.clock, zone)
    return [
        one.source,
        start,
        sentence(phrase(lead))[:-1],
        ", ".join(others),
        lasting(lead, one.clock),
    ]


def _notes(found: Scan) -> list[str]:
    by_source = {one.source: list(one.notes) for one in found.recordings}
    if len(by_source) <= 3:
        return merged_notes(found.notes, by_source)
    shared = list(found.notes)
    if any(note.startswith(LEARNED) for notes in by_source.values() for note in notes):
        shared.append(f"{LEARNED}: each recording's own, which --json lists.")
    others = {
        name: [note for note in notes if not note.startswith(LEARNED)] for name, notes in by_source.items()
    }
    notes = [
        note if len(note) < 400 else f"{note[:80]} … {note[-300:]}" for note in merged_notes(shared, others)
    ]
    rest = [f"And {len(notes) - _MOST_NOTES:,} more, which --json lists."] * (len(notes) > _MOST_NOTES)
    return notes[:_MOST_NOTES] + rest
