"""What every summary and report is made of. All text here is plain: each output escapes it for itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kilovar.io.table import listed
from kilovar.load.wording import condensed

_MOST_NAMES = 6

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
    #: Sentences that nobody should miss.
    warnings: Sequence[str]
    table: Table | None
    notes: Sequence[str]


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


def merged_notes(shared: Sequence[str], by_series: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, after the names of its series unless it holds for all."""
    holders: dict[str, list[str]] = {}
    for name, notes in by_series.items():
        for note in dict.fromkeys(notes):
            holders.setdefault(note, []).append(name)
    own = [
        note if len(names) == len(by_series) else f"{listed(names, _MOST_NAMES)}: {note}"
        for note, names in holders.items()
    ]
    return list(dict.fromkeys([*shared, *(condensed(own, list(holders)) if len(by_series) > 1 else own)]))


def failure_warnings(failures: Mapping[str, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, reason in failures.items():
        names.setdefault(reason, []).append(name)
    return condensed(
        [f"{listed(some, _MOST_NAMES)} failed: {reason}" for reason, some in names.items()], list(names)
    )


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
