"""One stream's sound frames to `Frames`, as its configuration comes and changes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

import numpy as np

from kilovar.arrays import Integers
from kilovar.pmu.c37118.circuits import Arranger
from kilovar.pmu.c37118.configuration import Configuration, ConfigurationReader
from kilovar.pmu.c37118.framing import CONFIGURATIONS, Kind, Run
from kilovar.pmu.c37118.order import Order
from kilovar.pmu.c37118.status import WILL_CHANGE
from kilovar.pmu.c37118.values import Decoder
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.frames import Frames

_MOST_WAITING_BYTES = 1 << 25
_UNDESCRIBED = "frames that no configuration describes"


class Stream:
    """The frames that it gives do not depend on how the runs are divided among calls."""

    def __init__(self, notes: list[str], faults: Counter[str], channel_map: ChannelMap | None = None) -> None:
        self.configuration: Configuration | None = None
        self.frame_count = 0
        self._notes, self._faults, self._channel_map = notes, faults, channel_map
        self._reader, self._order = ConfigurationReader(), Order(faults)
        #: Data that fits the configuration, and data that a later one may fit.
        self._ready = bytearray()
        self._waiting: deque[Run] = deque()
        self._waiting_bytes = 0
        self._was_changing = self._has_changed = False

    @property
    def needs_configuration(self) -> bool:
        return self.configuration is None or self._has_changed or bool(self._waiting)

    def feed(self, runs: Iterable[Run]) -> Iterator[Frames]:
        for run in runs:
            if run.kind == Kind.DATA:
                self._add(run)
            elif run.kind in CONFIGURATIONS:
                yield from self._configure(run)
        yield from self._decode()

    def finish(self) -> Iterator[Frames]:
        self._drop_waiting(0)
        yield from self._decode(can_wait=False)

    def _add(self, run: Run) -> None:
        if self.configuration and run.size == self.configuration.frame_size:
            self._drop_waiting(0)
            self._ready += run.content
        else:
            self._waiting.append(run)
            self._waiting_bytes += len(run.content)
            self._drop_waiting(_MOST_WAITING_BYTES)

    def _drop_waiting(self, most_bytes: int) -> None:
        while self._waiting_bytes > most_bytes:
            run = self._waiting.popleft()
            self._waiting_bytes -= len(run.content)
            self._faults[_UNDESCRIBED] += len(run.content) // run.size

    def _configure(self, run: Run) -> Iterator[Frames]:
        try:
            new, old = self._reader.read(run), self.configuration
        except ValueError:
            self._faults["unreadable configuration frames"] += 1
            return
        # CFG-1 lists what a device could send, so it serves only where nothing else does.
        if new is None or (old and new.kind == Kind.CFG_1 != old.kind):
            return
        yield from self._decode()
        self._has_changed = False
        is_restated = old is not None and new.kind != old.kind and new.describes_same_frames(old)
        if old and new.kind <= old.kind and (new == old or is_restated):
            return
        if old and not is_restated and not old.kind == Kind.CFG_1 != new.kind:
            self._faults["changes of configuration"] += 1
        if old and old.frame_size != new.frame_size:
            yield from self._decode(can_wait=False)
        self.configuration, self._was_changing = new, False
        self._decoder = Decoder(new)
        self._arranger = Arranger(self._decoder, self._faults, self._channel_map)
        self._notes += [note for note in self._arranger.notes if note not in self._notes]
        waiting, self._waiting, self._waiting_bytes = self._waiting, deque(), 0
        for each in waiting:
            self._add(each)

    def _decode(self, *, can_wait: bool = True) -> Iterator[Frames]:
        if not self._ready or not self.configuration:
            return
        rate = self.configuration.frames_per_second
        words = self._decoder.words(bytes(self._ready))
        count = self._count_settled(self._decoder.status(words), max(round(rate or 0), 1) * can_wait)
        del self._ready[: count * self.configuration.frame_size]
        time = self._decoder.time(words[:count])
        for kept in self._order.keep(time, rate):
            self.frame_count += len(kept)
            yield self._arranger.frames(words if len(kept) == len(words) else words[kept], time[kept])

    def _count_settled(self, status: Integers, patience: int) -> int:
        """After an announced change, frames wait a second for the new scales."""
        changing = np.count_nonzero(status & WILL_CHANGE, axis=1) > 0
        before = np.concatenate([[self._was_changing or self._has_changed], changing[:-1]])
        changes = np.flatnonzero(before & ~changing)
        waiting = changes[changes >= len(status) - patience]
        self._has_changed = bool(len(waiting))
        self._was_changing = bool(changing[-1]) and not self._has_changed
        return int(waiting[0]) if self._has_changed else len(status)
