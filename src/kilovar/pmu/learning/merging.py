"""Merges the verdicts on single frames into stretches, for alarms and for their scores alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers

#: The code of a frame that is normal, or that cannot be judged.
QUIET = -1
#: A stretch opens after so many frames in a row that are not quiet.
CONFIRMING_FRAMES = 2
#: It ends after so many in a row that are quiet, or all of one other class.
HOLDING_FRAMES = 5


@dataclass
class Stretch:
    code: int
    #: The times of the first frame, and of the last, which is None while it lasts.
    start: int
    end: int | None = None
    #: The highest probability that its class had.
    peak: float = 0.0


class Merger:
    """Gives the same stretches however the frames are cut into blocks. Each comes twice: open, then ended."""

    def __init__(self, confirming: int = CONFIRMING_FRAMES) -> None:
        self._confirming = confirming
        self._open: Stretch | None = None
        #: The latest frames of one code, their number, and the last frame before them that was not quiet.
        self._run, self._run_length, self._before_run = Stretch(QUIET, 0), 0, 0
        #: The latest frames that were not quiet.
        self._alarm_start, self._alarm_length, self._alarm_end = 0, 0, 0

    def feed(self, time: Integers, codes: Integers, chances: Floats, starts: Flags) -> Iterator[Stretch]:
        """No stretch lasts across `starts`."""
        frames = zip(time.tolist(), codes.tolist(), chances.tolist(), starts.tolist(), strict=True)
        for moment, code, chance, is_start in frames:
            if is_start:
                yield from self.finish()
            self._count(moment, code, chance)
            if self._open and code == self._open.code:
                self._open.peak = max(self._open.peak, chance)
            elif self._open and self._run_length >= HOLDING_FRAMES:
                yield replace(self._open, end=self._before_run)
                self._open = None if code == QUIET else replace(self._run)
                if self._open:
                    yield replace(self._open)
            elif not self._open and self._alarm_length >= self._confirming:
                self._open = replace(self._run, start=self._alarm_start)
                yield replace(self._open)

    def finish(self) -> list[Stretch]:
        ended = [replace(self._open, end=self._alarm_end)] if self._open else []
        self._open, self._run, self._run_length, self._alarm_length = None, Stretch(QUIET, 0), 0, 0
        return ended

    def _count(self, moment: int, code: int, chance: float) -> None:
        if code != self._run.code:
            self._run, self._run_length, self._before_run = Stretch(code, moment), 0, self._alarm_end
        self._run_length += 1
        if code == QUIET:
            self._alarm_length = 0
            return
        if chance > self._run.peak:
            self._run.peak = chance
        if not self._alarm_length:
            self._alarm_start = moment
        self._alarm_length, self._alarm_end = self._alarm_length + 1, moment


def verdicts(codes: Integers, normal: int | None, judged: Flags | bool = True) -> Integers:
    return np.where(judged & (codes != (QUIET if normal is None else normal)), codes, QUIET)


def row_stretches(codes: Integers, starts: Flags, confirming: int = CONFIRMING_FRAMES) -> Integers:
    """The code, first row and last row of each stretch of a whole table, in order."""
    merger = Merger(confirming)
    found = [*merger.feed(np.arange(len(codes)), codes, np.zeros(len(codes)), starts), *merger.finish()]
    ended = [(one.code, one.start, one.end) for one in found if one.end is not None]
    return np.array(ended, dtype=np.intp).reshape(-1, 3)
