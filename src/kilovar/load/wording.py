"""Times, durations and counts as messages write them."""

import re
from collections.abc import Sequence

import pandas as pd

_MOST_ALIKE = 4


def time_text(stamp: pd.Timestamp) -> str:
    return stamp.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def duration_text(duration: pd.Timedelta) -> str:
    """In the largest unit that shows it plainly: `90 minutes`, `36 hours`, `3.5 days`."""
    seconds = duration.total_seconds()
    for noun, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds == size or seconds >= 2 * size:
            return counted(round(seconds / size, 1), noun)
    return counted(seconds, "second")


def condensed(lines: Sequence[str], texts: Sequence[str] | None = None) -> list[str]:
    """A few lines of each kind, as their first words or `texts` tell. A fleet would have thousands."""
    kinds: dict[str, list[str]] = {}
    for line, text in zip(lines, texts or lines, strict=True):
        kinds.setdefault(" ".join(re.findall(r"[^\W\d]+", text)[:3]), []).append(line)
    return [
        line
        for alike in kinds.values()
        for line in (
            alike
            if len(alike) <= _MOST_ALIKE + 1
            else [*alike[:_MOST_ALIKE], f"{len(alike) - _MOST_ALIKE:,} more are like that."]
        )
    ]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."
