"""Keeps a stream's frames in order of time, and counts those that are not."""

from collections import Counter

import numpy as np

from kilovar.arrays import Integers

#: A frame further behind than this is not late: the clock was set back, or had leapt ahead.
MOST_LATE_SECONDS = 2
#: How many stamps are kept, to tell a repeated frame from a late one.
_REMEMBERED = 2048
_LONGEST_PIECE = 1 << 15


class Order:
    def __init__(self, faults: Counter[str]) -> None:
        self._faults = faults
        self._recent: Integers = np.empty(0, np.int64)

    def keep(self, time: Integers, frames_per_second: float | None) -> list[Integers]:
        """The places of the frames to keep, in pieces that each rise in time."""
        pieces: list[Integers] = []
        at, stride = 0, len(time)
        while at < len(time):
            part = time[at : at + min(stride, _LONGEST_PIECE)]
            latest = self._recent[-1] if len(self._recent) else part[0] - 1
            ahead = part - np.maximum.accumulate(np.concatenate([[latest], part[:-1]]))
            jumps = np.flatnonzero(ahead < -MOST_LATE_SECONDS * 10**9)
            end = int(jumps[0]) if len(jumps) else len(part)
            kept = np.flatnonzero(ahead[:end] > 0)
            self._count(part[:end], ahead[:end], kept, frames_per_second)
            if len(kept):
                pieces.append(at + kept)
            if len(jumps):
                self._faults["steps back of the clock"] += 1
                self._recent = self._recent[:0]
            at, stride = at + end, 2 * end + 64
        return pieces

    def _count(self, time: Integers, ahead: Integers, kept: Integers, rate: float | None) -> None:
        recent = np.concatenate([self._recent, time[kept]])
        self._recent = recent[-_REMEMBERED:]
        behind = time[ahead <= 0]
        repeated = np.count_nonzero(recent[recent.searchsorted(behind)] == behind)
        lost = np.maximum(np.rint(ahead[kept] * ((rate or 0) / 1e9)) - 1, 0).sum()
        counts = {"repeated frames": repeated, "late frames": len(behind) - repeated, "lost frames": lost}
        self._faults.update({name: int(count) for name, count in counts.items() if count})
