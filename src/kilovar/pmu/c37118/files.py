"""Reads a file of raw frames or a packet capture, as one recording for each stream in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kilovar.errors import InputError
from kilovar.io.files import read_bytes
from kilovar.pmu.c37118 import captures
from kilovar.pmu.c37118.framing import Splitter
from kilovar.pmu.c37118.sorting import sort_capture, sort_raw
from kilovar.pmu.c37118.stream import Stream
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.frames import Frames, Recording

#: Enough to hold a whole frame of any size, after the tail of another.
HEAD_BYTES = 1 << 17


def looks_like_c37118(head: bytes) -> bool:
    """Whether a file's first `HEAD_BYTES` are a capture's, or are mostly sound frames."""
    if head.startswith(captures.MARKS):
        return True
    sizes = [len(run.content) for run in Splitter(Counter()).feed(head, is_last=True)]
    # A checksum holds by chance once in 65,536 tries, so one frame counts only at the very start.
    return len(sizes) > 2 or (bool(sizes) and (head.startswith(b"\xaa") or 3 * sum(sizes) > len(head)))


def read_c37118(path: Path, channel_map: ChannelMap | None = None) -> list[Recording]:
    """The frames are decoded as their blocks are asked for, so memory does not grow with the file."""
    faults: Counter[str] = Counter()
    is_capture = read_bytes(path, 4) in captures.MARKS
    try:
        found = sort_capture(path, faults) if is_capture else sort_raw(path, faults)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    streams = [each for each in found if each.has_data]
    if not streams:
        raise InputError(f"{path.name} holds no IEEE C37.118 data frames.")
    readable = [each for each in streams if each.has_configuration]
    if not readable:
        raise InputError(_undescribed(path.name))
    notes = [
        f"Left out {each.name}, which has no configuration frame."
        for each in streams
        if not each.has_configuration
    ]
    recordings: list[Recording] = []
    for each in readable:
        source = f"{path.name}, {each.name}" if len(readable) > 1 else path.name
        # The first stream reports what went wrong with the file as a whole.
        known = each.faults + (Counter() if recordings else faults)
        blocks = _Blocks(source, each.chunks, channel_map, known, [] if recordings else notes)
        recordings.append(Recording(source=source, blocks=blocks, notes=blocks.notes, faults=blocks.faults))
    return recordings


def _undescribed(name: str) -> str:
    return (
        f"{name} has IEEE C37.118 data frames, but no configuration frame that says what they hold. "
        "Start the recording before the client connects, or use: kilovar events watch HOST:PORT --record FILE"
    )


@dataclass
class _Blocks:
    """Can be gone through more than once, and counts afresh each time."""

    source: str
    chunks: Callable[[], Iterable[bytes]]
    channel_map: ChannelMap | None
    known_faults: Counter[str]
    notes: list[str]
    faults: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Frames]:
        faults = self.known_faults.copy()
        splitter, stream = Splitter(faults), Stream(self.notes, faults, self.channel_map)
        for chunk in self.chunks():
            yield from stream.feed(splitter.feed(chunk))
        yield from stream.feed(splitter.feed(b"", is_last=True))
        yield from stream.finish()
        self.faults.clear()
        self.faults.update(+faults)
        if not stream.frame_count:
            raise InputError(_undescribed(self.source))
