"""Times of day as people write them: 14:30, 2:30 PM, 1430, 14:00-14:30, 24:00, hour 15, period 30."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kilovar.io.durations import DAY, HOUR, MINUTE, SECOND

_TIME = re.compile(
    r"(?:he ?)?(?P<hour>\d{1,2})"
    r"(?:[:.h]?(?P<minute>[0-5]\d)(?:[:.]?(?P<second>[0-5]\d)(?:[.,:](?P<part>\d+))?)?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?|hrs?\.?|h|uhr)? ?(?:(?P<repeat>[bx*]|\(?dst\)?)|a)?"
    r" ?\(?(?P<zone>z|utc|mes?z|[a-z]{2,3}t|(?:utc|gmt)? ?[-+]\d{1,2}(?::?\d\d)?)?\)?(?: ?\[\S+\])?",
    re.IGNORECASE,
)
_COUNT = re.compile(r"(?:[a-z]{1,8}[ _]?)?(\d{1,3}) ?(?:([bx*]|\(?dst\)?)|a|h)?", re.IGNORECASE)
_SPACED_DASH = re.compile(r" +(?:[-–~]|to|bis|à|a) +| ?[–~] ?", re.IGNORECASE)
_MOST_PERIODS = 300


@dataclass(frozen=True)
class TimeOfDay:
    micros: int = 0
    #: An offset or an abbreviation.
    zone: str = ""
    #: It is marked as the second showing of the hour that repeats in autumn.
    repeats: bool = False
    #: It is the start of a "from - to" range.
    is_range: bool = False
    #: It is no time on the clock, but the number of an hour or period.
    count: int | None = None


def parse_tails(texts: Sequence[str]) -> list[TimeOfDay | None]:
    """What follows the date in a stamp. None for what is no time."""
    texts = [" ".join(text.lstrip("Tt_:, ").split()) for text in texts]
    ranges = [_range(text) for text in texts]
    # In 10:00-11:00 the second part is the end if it keeps its distance, and a UTC offset if it stays put.
    lengths = Counter(one[1] for one in ranges if one)
    steady = len(texts) > 1 and 2 * max(lengths.values(), default=0) > len(texts)
    return [
        one[0] if one and (steady or _SPACED_DASH.search(text)) else _time(text) if text else TimeOfDay()
        for text, one in zip(texts, ranges, strict=True)
    ]


def parse_times(texts: Sequence[str]) -> list[TimeOfDay | None]:
    """The distinct cells of a column of times. Which form they have shows only in all of them together."""
    counts = [_COUNT.fullmatch(text) for text in texts]
    numbers = [int(text) for text in texts if text.isdecimal()]
    if 2 * sum(map(bool, counts)) > len(texts) and max(numbers, default=0) <= _MOST_PERIODS:
        return [one and TimeOfDay(count=int(one[1]), repeats=bool(one[2])) for one in counts]
    if len(numbers) == len(texts):
        return [_time(text.zfill(4 if max(numbers) <= 2400 else 6)) for text in texts]
    if all(re.fullmatch(r"\d{1,2}(?:[.,]\d+)?", text) for text in texts):
        return _decimal_times([float(text.replace(",", ".")) for text in texts])
    times = parse_tails(texts)
    if not any(time and time.is_range for time in times):
        return parse_tails([re.sub(r"^(\d\d?)-(\d\d)$", r"\1:\2", text) for text in texts])
    return times


def _decimal_times(values: list[float]) -> list[TimeOfDay | None]:
    """Fractions of a day, as spreadsheets keep times; or decimal hours; or hours and minutes."""
    if max(values) <= 1:
        return [TimeOfDay(round(value * DAY / MINUTE) * MINUTE) for value in values]
    if all(value % 0.25 == 0 for value in values):
        return [TimeOfDay(round(value * HOUR)) if value <= 24 else None for value in values]
    return [_time(f"{value:.2f}") for value in values]


def _range(text: str) -> tuple[TimeOfDay, int] | None:
    """Its start and its length."""
    ends = _SPACED_DASH.split(text) if _SPACED_DASH.search(text) else text.split("-")
    if len(ends) != 2:
        return None
    start, end = (_time(one.strip()) for one in ends)
    if start is None or end is None:
        return None
    return replace(start, is_range=True, repeats=start.repeats or end.repeats), (
        end.micros - start.micros
    ) % DAY


def _time(text: str) -> TimeOfDay | None:
    found = _TIME.fullmatch(re.sub(r"(?i)^(\d+)([ab])(:.*)", r"\1\3\2", text))  # 2B:30 is 2:30B
    if not found:
        return None
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    micros = hour * HOUR + minute * MINUTE + round((second + float(f"0.{found['part'] or 0}")) * SECOND)
    if micros > DAY + SECOND:
        return None
    return TimeOfDay(micros, (found["zone"] or "").strip().upper(), bool(found["repeat"]))
