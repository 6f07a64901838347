"""What every summary and report is made of. All text here is plain: each output escapes it for itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

from kilovar.notes import Note, Severity, ranked
from kilovar.reports.messages import sentences

#: A Plotly figure as `{"data": ..., "layout": ...}`. Plotly's own classes are slow to import and to build.
Figure = dict[str, Any]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: How many columns at the left hold labels. The rest hold numbers.
    labels: int = 1
    #: The positions of rows that need attention.
    flagged: frozenset[int] = frozenset()
    #: In a report, a click on a heading sorts by it.
    sortable: bool = False
    #: The last column holds sentences.
    wraps_last: bool = False


@dataclass(frozen=True)
class Summary:
    """What the terminal and a notebook show, and what a report starts and ends with."""

    headline: str
    #: Sentences that qualify the headline.
    facts: Sequence[str]
    table: Table | None
    #: Of any severity, and in any order. They are ranked and worded only when they are shown.
    notes: Sequence[Note]
    #: The reason, for each series or file that failed while others did not.
    failures: Mapping[str, Note] = field(default_factory=dict)
    #: A note that holds for so many series is shown without their names.
    series_count: int = 1

    def messages(self) -> list[Note]:
        """The failures and the notes, ranked, with none left out."""
        return ranked([*self._failed(), *self.notes])

    def warnings(self) -> list[str]:
        """The sentences that nobody should miss."""
        grave = (note for note in self.notes if note.severity >= Severity.WARNING)
        return [*sentences(self._failed(), inf, "notes.failed"), *sentences(grave, self.series_count)]

    def assumptions(self) -> list[str]:
        """The sentences of all other notes."""
        return sentences((note for note in self.notes if note.severity < Severity.WARNING), self.series_count)

    def _failed(self) -> list[Note]:
        reasons = zip(self.failures, as_notes(self.failures.values(), Severity.ERROR), strict=True)
        return [reason.about(name) for name, reason in reasons]


@dataclass(frozen=True)
class Card:
    label: str
    value: str
    detail: str = ""
    flagged: bool = False


@dataclass(frozen=True)
class Block:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: Table | None = None


@dataclass(frozen=True)
class Section:
    """All about one series."""

    name: str
    gist: str
    cards: Sequence[Card]
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    summary: Summary
    overview: Block | None
    sections: Sequence[Section]
    glossary: Mapping[str, str] = field(default_factory=dict)
    attention: Block | None = None


def as_notes(said: Iterable[Note | str], severity: Severity = Severity.ASSUMPTION) -> list[Note]:
    """TRANSITION: wraps the sentences that have yet to become notes."""
    return [Note(one, severity) if isinstance(one, str) else one for one in said]


def series_notes(by_series: Mapping[str, Iterable[Note]]) -> list[Note]:
    """The notes of all series, each with the name of its own."""
    return [note.about(name) for name, notes in by_series.items() for note in notes]


def series_page(
    title: str,
    summary: Summary,
    overview_title: str,
    names: Sequence[str],
    section: Callable[[str], Section],
    limit: int,
    glossary: Mapping[str, str],
    attention: Block | None = None,
) -> Page:
    """A page with a table of all series, and a section for each of the first `limit`."""
    overview = None
    if len(names) > 1:
        left_out = f"To keep this file small, only the first {limit} of {len(names):,} series have plots. "
        text = left_out + "The CSV files hold them all." if len(names) > limit else ""
        overview = Block(overview_title, text, table=summary.table)
    return Page(title, summary, overview, [section(name) for name in names[:limit]], glossary, attention)
