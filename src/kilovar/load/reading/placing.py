"""Turns one series' stamps into the instants at which its intervals start, across clock changes."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.durations import DAY, HOUR
from kilovar.io.table import Table
from kilovar.io.zones import offset_text, seasons_of
from kilovar.load.grid import from_micros, in_zone, micros, wall_clock
from kilovar.load.reading.localising import Placed, localise
from kilovar.load.reading.stamps import Positions, Stamps
from kilovar.load.reading.steps import in_order, steps_before, without_jitter
from kilovar.load.wording import time_text


@dataclass(frozen=True)
class Rows:
    """One series' rows of a table, oldest first."""

    table: Table
    positions: Positions
    stamps: Stamps
    are_ends: bool
    #: A reading of each row, or NaN.
    values: Floats
    #: Where the stamps are written, and the option that would name another zone.
    zone: tzinfo | None
    zone_option: str

    def place(self, notes: list[str]) -> Placed:
        stamps = self.stamps
        if stamps.counts is not None and stamps.lengths is not None:
            placed = self._numbered(stamps.counts, stamps.lengths, notes)
        else:
            written = stamps.wall if stamps.offsets is None else stamps.wall - stamps.offsets
            steady = without_jitter(written)
            if steady is not written and (steady != written).any():
                notes.append("Stamps that were seconds off the step were moved onto it.")
            placed = self._on_clock(steady, self._lengths(steady) if self.are_ends else None, notes)
        self._check_skipped(placed)
        return placed

    def _lengths(self, ends: Integers) -> Integers:
        readings = ends[~np.isnan(self.values)]
        return steps_before(ends, readings if len(readings) > 1 else ends)

    def _on_clock(self, wall: Integers, lengths: Integers | None, notes: list[str]) -> Placed:
        starts = wall if lengths is None else wall - lengths
        if self.zone is None or self.stamps.offsets is not None or not len(wall):
            return Placed(starts, np.zeros(len(wall), dtype=bool))
        placed = localise(starts, self.zone, self.stamps.flags, self.values)
        # The hour before the clocks go forward may end at 02:00 or at 03:00: files do both.
        if lengths is not None and (faults := self._faults(placed)):
            ends = localise(wall, self.zone, self.stamps.flags, self.values)
            other = replace(ends, starts=ends.starts - lengths)
            placed = other if self._faults(other) < faults else placed
        if placed.lacks_repeat:
            notes.append(
                "The hour that repeats when the clocks go back is there only once. "
                f"If the stamps ignore clock changes, give {self._standard_time()}."
            )
        return placed

    def _faults(self, placed: Placed) -> int:
        is_reading = np.nan_to_num(self.values) != 0
        starts = placed.starts[is_reading & ~placed.skipped]
        return int(is_reading.sum()) - len(in_order(starts))

    def _numbered(self, counts: Integers, lengths: Integers, notes: list[str]) -> Placed:
        """On the day of a clock change, the numbers either count elapsed time or follow the clock."""
        days, passed = self.stamps.wall, (counts - 1) * lengths
        beyond = passed >= DAY
        if self.zone is None:
            return Placed(days + passed, beyond)
        distinct = np.unique(days)
        midnights, next_midnights = (
            micros(in_zone(from_micros(distinct + one), self.zone)) for one in (0, DAY)
        )
        ends, elapsed = days + passed + lengths, {}
        for odd in np.flatnonzero(next_midnights - midnights != DAY):
            rows, day_length = np.flatnonzero(days == distinct[odd]), next_midnights[odd] - midnights[odd]
            extra = rows[beyond[rows]]
            if day_length > DAY and len(extra) and rows[0] < extra[0] and extra[-1] < rows[-1]:
                # An hour 25 that stands right after the hour that it repeats.
                ends[extra], beyond[extra] = ends[extra - len(extra)], False
            elif self._counts_elapsed_time(rows, passed[rows], lengths[rows], int(day_length)):
                notes.append(
                    "On the days of clock changes, periods are counted in elapsed time from midnight."
                )
                elapsed[odd] = rows
        on_clock = ~beyond
        for rows in elapsed.values():
            on_clock[rows] = False
        subset = replace(
            self, stamps=self.stamps.take(np.flatnonzero(on_clock)), values=self.values[on_clock]
        )
        placed = subset._on_clock(ends[on_clock], lengths[on_clock], notes)
        starts, skipped = days + passed, beyond
        starts[on_clock], skipped[on_clock] = placed.starts, placed.skipped
        for odd, rows in elapsed.items():
            starts[rows] = midnights[odd] + passed[rows]
            skipped[rows] = starts[rows] >= next_midnights[odd]
        return Placed(starts, skipped)

    def _counts_elapsed_time(
        self, rows: Integers, passed: Integers, lengths: Integers, day_length: int
    ) -> bool:
        reach = int((passed + lengths)[np.nan_to_num(self.values[rows]) != 0].max(initial=0))
        if day_length > DAY:
            is_cut_short = reach < DAY and lengths[0] < HOUR and len(np.unique(passed)) == len(passed)
            return reach > DAY or bool(is_cut_short)
        wall = from_micros(self.stamps.wall[rows] + passed)
        in_skipped_hour = wall_clock(in_zone(wall, self.zone)) != wall
        has_value = ~np.isnan(self.values[rows])
        return reach == day_length or (reach < day_length and bool((in_skipped_hour & has_value).any()))

    def _standard_time(self) -> str:
        return f"{self.zone_option} {offset_text(min(seasons_of(self.zone).values()))}"

    def _check_skipped(self, placed: Placed) -> None:
        """Files fill the hour that the clocks skip with blanks, zeros or copies, but not with readings."""
        rows, starts, values = np.flatnonzero(placed.skipped), placed.starts, self.values
        for row in rows[np.abs(values[rows]) > 0]:
            beside = values[~placed.skipped & (np.abs(starts - starts[row]) <= HOUR)]
            # Where readings often repeat, any of them may look like a copy.
            is_copy = values[row] in beside and np.mean(values[1:] == values[:-1]) < 0.01
            if self.zone is None or not is_copy:
                raise self._skipped_error(int(row))

    def _skipped_error(self, row: int) -> InputError:
        stamp, counts, lengths = from_micros(self.stamps.wall)[row], self.stamps.counts, self.stamps.lengths
        when = time_text(stamp) if counts is None else f"interval {counts[row]} of {stamp.date()}"
        if counts is None or lengths is None or counts[row] * lengths[row] <= DAY:
            problem = (
                f"falls in the hour that does not exist in {self.zone}, where the clocks went forward. If "
                f"the file ignores clock changes, name its own zone, such as {self._standard_time()}."
            )
        elif self.zone is None:
            problem = (
                "is beyond 24 hours, as at a clock change. Name the zone: --timezone Europe/London, say."
            )
        else:
            problem = f"is beyond 24 hours, but {self.zone} has no clock change then. Check --timezone."
        return self.table.error_at(self.positions[row], f"{when} {problem}")


def oldest_first(positions: Positions, stamps: Stamps) -> Positions:
    first = stamps.take(positions[:500])
    moves = np.diff(first.wall if first.counts is None else first.wall + first.counts)
    return positions[::-1] if (moves < 0).sum() > (moves > 0).sum() else positions


def split_rows(codes: Integers) -> list[Integers]:
    """The positions of each code from 0 up, in order."""
    counts = np.bincount(codes)
    # NumPy sorts short integers in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    return np.split(order, np.cumsum(counts)[:-1])
