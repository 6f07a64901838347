"""Times, durations and counts as messages write them."""

import pandas as pd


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


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."
