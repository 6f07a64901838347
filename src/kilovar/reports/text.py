"""A summary as plain text."""

import re

from kilovar.reports.page import Summary, Table

MAX_ROWS = 14
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def summary_text(summary: Summary) -> str:
    """The headline is the first line."""
    assumptions = summary.assumptions()
    paragraphs = [
        [summary.headline, *summary.facts],
        [f"Warning: {warning}" for warning in summary.warnings()],
        table_lines(summary.table) if summary.table else [],
        ["Assumptions", *(f"  - {note}" for note in assumptions)] if assumptions else [],
    ]
    return "\n\n".join("\n".join(_CONTROL.sub(" ", line) for line in lines) for lines in paragraphs if lines)


def table_lines(table: Table, most: int = MAX_ROWS) -> list[str]:
    rows = [table.header, *table.rows[:most]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if i < table.labels else str.rjust for i in range(len(widths))]
    lines = [
        "  " + "  ".join(align(cell, width) for cell, width, align in zip(row, widths, aligns, strict=True))
        for row in rows
    ]
    if len(table.rows) > most:
        lines.append(f"  and {len(table.rows) - most:,} more in the files")
    return [line.rstrip() for line in lines]
