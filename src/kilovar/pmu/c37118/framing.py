"""Cuts bytes into frames whose checksums hold, and finds its step again after damage."""

import re
import struct
from binascii import crc_hqx
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kilovar.arrays import Flags

#: Sync byte, kind and version, size, ID code, seconds, and their fraction. The checksum ends the frame.
HEADER = struct.Struct(">BBHHII")
CHECKSUM_SIZE = 2
_START = re.compile(rb"\xaa[\x01\x02\x11\x12\x21\x22\x31\x32\x41\x42\x51\x52]")
#: The part of the header that all data frames of a stream share.
_MARK_SIZE = 6
_FIRST_STRIDE = 16
#: With fewer frames than this, a call for each frame is faster than a pass for each column.
_MANY_FRAMES = 400


class Kind(IntEnum):
    DATA = 0
    HEADER = 1
    CFG_1 = 2
    CFG_2 = 3
    COMMAND = 4
    CFG_3 = 5


CONFIGURATIONS = (Kind.CFG_1, Kind.CFG_2, Kind.CFG_3)


class Run(NamedTuple):
    """One sound frame, or several data frames in a row of the same stream and size."""

    kind: int
    idcode: int
    size: int
    content: bytes


def checksum(content: bytes | NDArray[np.uint8]) -> int:
    """CRC-CCITT. It is 0 over a sound frame, that frame's own checksum included."""
    return crc_hqx(memoryview(content), 0xFFFF)  # type: ignore[arg-type]


@cache
def _word_steps() -> NDArray[np.uint16]:
    """What each state becomes after two more zero bytes."""
    byte_steps = np.array([crc_hqx(bytes([byte]), 0) for byte in range(256)], np.uint16)
    states = np.arange(1 << 16, dtype=np.uint16)
    for _ in range(2):
        states = states << 8 ^ byte_steps[states >> 8]
    return states


def are_sound(rows: NDArray[np.uint8]) -> Flags:
    if len(rows) < _MANY_FRAMES or rows.shape[1] % 2:
        return np.array([checksum(row) == 0 for row in rows], bool)
    states, steps = np.full(len(rows), 0xFFFF, np.uint16), _word_steps()
    for words in rows.view(">u2").T.astype(np.uint16, order="C"):
        states = steps.take(states ^ words)
    return states == 0


class Splitter:
    """The frames that it finds do not depend on how the bytes are divided among calls."""

    def __init__(self, faults: Counter[str], *, skims: bool = False) -> None:
        """To learn which streams there are, it is enough to skim: not to check frames within a run."""
        self._faults, self._skims = faults, skims
        self._rest = b""
        self._is_in_step = False
        #: How the latest sound frame began.
        self._mark = b""

    def feed(self, content: bytes, *, is_last: bool = False) -> Iterator[Run]:
        """With `is_last`, nothing is kept back for the next call."""
        buffer, at = self._rest + content, 0
        while len(buffer) - at >= (1 if is_last else _MARK_SIZE):
            size = _stated_size(buffer, at)
            is_whole = at + size <= len(buffer)
            if size and is_whole and checksum(buffer[at : at + size]) == 0:
                self._mark, self._is_in_step = buffer[at : at + _MARK_SIZE], True
                kind = buffer[at + 1] >> 4
                end = self._end_of_run(buffer, at + size, size) if kind == Kind.DATA else at + size
                yield Run(kind, int.from_bytes(self._mark[4:]), size, buffer[at:end])
                at = end
                continue
            if not (is_whole or is_last or self._is_overtaken(buffer, at)):
                break
            if self._is_in_step or (self._mark and buffer.startswith(self._mark, at)):
                is_cut = is_last and (not is_whole or len(buffer) - at < _MARK_SIZE)
                self._faults["frames cut short" if is_cut else "frames with a bad checksum"] += 1
            self._is_in_step = False
            found = _START.search(buffer, at + 1)
            # The last byte may begin a frame.
            start = found.start() if found else len(buffer) - (not is_last)
            self._faults["bytes skipped"] += start - at
            at = start
        self._rest = buffer[at:]

    def split(self, chunks: Iterable[bytes]) -> Iterator[Run]:
        for chunk in chunks:
            yield from self.feed(chunk)
        yield from self.feed(b"", is_last=True)

    def _end_of_run(self, buffer: bytes, at: int, size: int) -> int:
        """Strides grow, so that frequent damage does not have the whole buffer checked each time."""
        stride = _FIRST_STRIDE
        while at + size <= len(buffer) and buffer.startswith(self._mark, at):
            count = min(stride, (len(buffer) - at) // size)
            rows = np.frombuffer(buffer, np.uint8, count * size, at).reshape(count, size)
            marks = np.ndarray(count, f"V{_MARK_SIZE}", buffer, at, (size,))
            belongs = marks == marks[0]
            if self._skims:
                # The last of a run may be cut short, and hide the start of what follows.
                last = int(np.argmin(np.append(belongs, False))) - 1
                belongs[last] = checksum(rows[last]) == 0
            else:
                belongs &= are_sound(rows)
            if not belongs.all():
                return at + size * int(belongs.argmin())
            at, stride = at + count * size, 4 * stride
        return at

    def _is_overtaken(self, buffer: bytes, at: int) -> bool:
        """Whether a sound frame follows. A damaged size must not hold a live stream up for 64 kB."""
        for found in _START.finditer(buffer, at + 1):
            start = found.start()
            size = _stated_size(buffer, start)
            is_ours = size and buffer[start + 4 : start + _MARK_SIZE] == self._mark[4:]
            if is_ours and start + size <= len(buffer) and checksum(buffer[start : start + size]) == 0:
                return True
        return False


def _stated_size(buffer: bytes, at: int) -> int:
    """Or 0 where no frame can start."""
    size = int.from_bytes(buffer[at + 2 : at + 4])
    return size if size >= HEADER.size + CHECKSUM_SIZE and _START.match(buffer, at) else 0
