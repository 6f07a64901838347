"""`events.watch`: the detectors of `scan` on a live stream."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from kilovar.api.events.detecting import detector_maker
from kilovar.api.options import split_options, takes_options
from kilovar.errors import InputError
from kilovar.io.zones import named_zone
from kilovar.pmu.channels import read_channel_map
from kilovar.pmu.event import Event, event_row
from kilovar.pmu.live import Listener, Notice, Recorder, Transport, read_address
from kilovar.pmu.options import WatchOptions
from kilovar.pmu.rules.detector import Detector

Line = dict[str, Any]

_COUNTS_EVERY_SECONDS = 60


@takes_options(WatchOptions)
def watch(address: str, *, stop: threading.Event | None = None, **options: Any) -> Generator[Line]:
    """Listen to an IEEE C37.118 stream at `HOST:PORT`, and yield a dict for each thing that happens.

    Its `type` is `alarm` as soon as an event is certain, `event` when that has ended, or `status` for news
    of the stream itself. Alarms and events have the columns of `events.csv`. Nothing is opened until the
    first is asked for. Setting `stop` ends the events that are still open, and then the loop.
    """
    chosen = WatchOptions(**split_options("events.watch", options, WatchOptions)[0])
    place = read_address(str(address))
    if chosen.idcode is not None and not (isinstance(chosen.idcode, int) and 0 <= chosen.idcode < 1 << 16):
        raise InputError(f"--idcode {chosen.idcode} is not a whole number from 0 to 65535.")
    transport: Transport = "listen" if chosen.listen else "udp" if chosen.udp else "tcp"
    listener = Listener(
        place,
        transport,
        idcode=chosen.idcode,
        channel_map=read_channel_map(chosen.channels),
        is_stopped=(stop or threading.Event()).is_set,
    )
    zone = named_zone(chosen.timezone, "--timezone") if chosen.timezone else UTC
    record = None if chosen.record is None else Path(chosen.record).expanduser()
    return _Watch(str(place), listener, detector_maker(chosen)(), zone).lines(record)


class _Watch:
    def __init__(self, source: str, listener: Listener, detector: Detector, zone: tzinfo) -> None:
        self._source, self._listener, self._detector, self._zone = source, listener, detector, zone
        self._said: set[str] = set()
        self._counted_at, self._counted = time.monotonic(), 0

    def lines(self, record: Path | None) -> Generator[Line]:
        with ExitStack() as stack:
            recorder = stack.enter_context(closing(Recorder(record))) if record else None
            if recorder:
                taken = f", since {record} exists" * (recorder.path != record)
                yield self._status(
                    "recording", f"Recording to {recorder.path}{taken}.", file=str(recorder.path)
                )
            for item in stack.enter_context(closing(self._listener.follow(recorder))):
                if isinstance(item, Notice):
                    yield self._status(*item)
                else:
                    yield from self._events(self._detector.feed(item))
                    yield from self._new_notes()
                is_due = time.monotonic() - self._counted_at > _COUNTS_EVERY_SECONDS
                if is_due and self._listener.faults.total() > self._counted:
                    yield self._counts("counts")
        yield from self._events(self._detector.finish())
        yield from self._new_notes()
        yield self._counts("stopped")

    def _events(self, events: Iterable[Event]) -> Iterator[Line]:
        for event in events:
            row = event_row(event, self._source, "utc", self._zone)
            yield {"type": "alarm" if event.end is None else "event", **row}

    def _status(self, kind: str, message: str, **more: object) -> Line:
        now = datetime.now(self._zone).isoformat(timespec="milliseconds")
        return {
            "type": "status",
            "source": self._source,
            "time": now,
            "kind": kind,
            "message": message,
            **more,
        }

    def _new_notes(self) -> Iterator[Line]:
        for note in (*self._listener.notes, *self._detector.notes):
            if note not in self._said:
                self._said.add(note)
                yield self._status("note", note)

    def _counts(self, kind: str) -> Line:
        counts = {"frames": self._listener.stream.frame_count, **+self._listener.faults}
        self._counted_at, self._counted = time.monotonic(), self._listener.faults.total()
        message = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        return self._status(kind, f"{message.capitalize()}.", counts=counts)
