"""Scans tables that hold no phasors, with a model that learned from such a table. No rule applies."""

from collections.abc import Iterator

from kilovar.io.sources import Source, read_tables
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.learning.detecting import ModelFinder
from kilovar.pmu.learning.saved import EventModel
from kilovar.pmu.learning.sources import times_or_rows
from kilovar.pmu.scan.scanner import Scanned, in_order
from kilovar.pmu.tables import is_simulated


def scan_tables(source: Source, model: EventModel, channel_map: ChannelMap | None) -> Iterator[Scanned]:
    notes = ["The model learned from a plain table, so it alone was applied, and no rule."]
    for table in read_tables(source, notes):
        finder = ModelFinder(model)
        time, clock = times_or_rows(table, channel_map, finder.notes)
        yield Scanned(
            source=table.name,
            clock=clock,
            first=int(time.min()),
            last=int(time.max()),
            frames=len(time),
            events=in_order(finder.feed_table(table, time) + finder.finish()),
            is_simulated=is_simulated(table),
            notes=notes + finder.notes,
        )
