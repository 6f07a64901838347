"""Events as the rows of `events.csv`, which are also the lines that `watch` prints."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from kilovar.pmu.event import Event

COLUMNS = ("source", "start", "end", "kind", "phases", "magnitude", "evidence", "place", "unit", "seconds")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(time: int, clock: str, zone: tzinfo | None = None) -> datetime | float | int:
    """A time on a layout's clock: a stamp to the microsecond, seconds from the start, or a row's number."""
    if clock == "rows":
        return time
    if clock == "elapsed":
        return round(time / 1e9, 6)
    stamp = _EPOCH + timedelta(microseconds=time // 1000)
    return stamp.astimezone(zone or UTC) if clock == "utc" else stamp.replace(tzinfo=zone)


def plain_time(time: int, clock: str, zone: tzinfo | None = None) -> str | float:
    """As `moment`, with stamps in ISO 8601."""
    value = moment(time, clock, zone)
    return value.isoformat(timespec="microseconds") if isinstance(value, datetime) else value


def event_row(event: Event, source: str, clock: str, zone: tzinfo | None = None) -> dict[str, Any]:
    lasted = None if event.end is None or clock == "rows" else round((event.end - event.start) / 1e9, 6)
    start, end = (
        None if time is None else plain_time(time, clock, zone) for time in (event.start, event.end)
    )
    row = vars(event) | {"source": source, "start": start, "end": end, "seconds": lasted}
    return {name: row[name] for name in COLUMNS}
