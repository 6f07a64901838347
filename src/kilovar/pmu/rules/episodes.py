"""Merges flagged frames into events, in the same way however the frames are cut into blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kilovar.arrays import Flags, Floats, Integers, runs
from kilovar.pmu.event import Event
from kilovar.pmu.rules.measures import Measures, Setting

#: An event, after the position in its block of the frame that decided it.
Decided = tuple[int, Event]
DOUBTED = " Other measurements contradict this."
FROM_THE_START = " It was under way when the data began."
TO_THE_END = " It had not ended when the data did."


@dataclass(frozen=True)
class Finding:
    """What one frame shows."""

    kind: str
    evidence: str
    magnitude: float | None = None
    unit: str = ""
    phases: str = ""


@dataclass(frozen=True, kw_only=True)
class Signs:
    """What a rule saw in a block, by frame and place."""

    begins: Flags
    #: An episode goes on through these frames too.
    holds: Flags | None = None
    #: An episode that is not yet certain is forgotten if it runs into one of these.
    cancels: Flags | None = None
    #: The frame where this is largest is the one that is described.
    severity: Floats | Integers
    describe: Callable[[int, int], Finding]
    #: By phase, frame and place. An episode gets those that were flagged for more than a moment.
    phases: Flags | None = None
    #: Contradicted by other measurements. At any step they are for a frame or two, so most frames must be.
    doubted: Flags | None = None


@dataclass
class Episode:
    start: int
    end: int
    is_from_first_frame: bool
    finding: Finding = Finding("", "")
    worst: float = -np.inf
    frames_by_phase: Integers = field(default_factory=lambda: np.zeros(3, dtype=int))
    #: Frames that could have begun it, and frames since it last held.
    flagged: int = 0
    clear: int = 0
    #: Flagged frames that are doubted, less those that are not.
    doubt: int = 0
    is_cut_short: bool = False


class Episodes:
    """Follows one rule at many places.

    An episode is certain after `confirm` flagged frames, and over after `release` clear ones. One that ends
    before it is certain is dropped, unless `keeps_brief`. `conclude` words it once it is over, or drops it.
    """

    def __init__(
        self,
        places: Sequence[str],
        period: int,
        *,
        confirm: int,
        release: int,
        keeps_brief: bool = False,
        conclude: Callable[[Episode], Finding | None] = lambda episode: episode.finding,
    ) -> None:
        self._places, self._period, self._conclude = places, period, conclude
        self._confirm, self._release, self._keeps_brief = confirm, release, keeps_brief
        self.open: dict[int, Episode] = {}

    def follow(self, measures: Measures, signs: Signs) -> list[Decided]:
        time, decided = measures.time, list[Decided]()
        for place in sorted({*self.open, *np.flatnonzero(signs.begins.any(axis=0)).tolist()}):
            begins = signs.begins[:, place]
            held = begins if signs.holds is None else begins | signs.holds[:, place]
            done = 0
            for start, stop in zip(*(edges.tolist() for edges in runs(held)), strict=True):
                decided += self._pause(place, done, start, signs)
                done = stop
                flagged = start + np.flatnonzero(begins[start:stop])
                if place not in self.open:
                    if not len(flagged):
                        continue
                    start = int(flagged[0])
                    self.open[place] = Episode(
                        int(time[start]), int(time[start]), measures.opens and not start
                    )
                episode = self.open[place]
                if 0 < (lacking := self._confirm - episode.flagged) <= len(flagged):
                    deciding = int(flagged[lacking - 1])
                    self._absorb(episode, place, slice(start, deciding + 1), signs)
                    decided.append((deciding, self._event(place, episode, episode.finding, None)))
                    start = deciding + 1
                if start < stop:
                    self._absorb(episode, place, slice(start, stop), signs)
                episode.flagged += len(flagged)
                episode.end, episode.clear = max(episode.start, int(time[stop - 1]) + self._period), 0
            decided += self._pause(place, done, len(held), signs)
        return decided

    def finish(self) -> list[Event]:
        for episode in self.open.values():
            episode.is_cut_short = not episode.clear
        return [event for place in sorted(self.open) for event in self._close(place)]

    def _pause(self, place: int, start: int, stop: int, signs: Signs) -> list[Decided]:
        episode = self.open.get(place)
        if episode is None or start == stop:
            return []
        is_certain = episode.flagged >= self._confirm
        if not is_certain and signs.cancels is not None and signs.cancels[start, place]:
            del self.open[place]
            return []
        last = start + self._release - episode.clear - 1 if is_certain else start
        episode.clear += stop - start
        return [(last, event) for event in self._close(place)] if last < stop else []

    def _close(self, place: int) -> list[Event]:
        episode = self.open.pop(place)
        is_certain = episode.flagged >= self._confirm
        if not is_certain and not self._keeps_brief:
            return []
        if (finding := self._conclude(episode)) is None:
            return []
        edges = FROM_THE_START * episode.is_from_first_frame + TO_THE_END * episode.is_cut_short
        event = self._event(place, episode, replace(finding, evidence=finding.evidence + edges), episode.end)
        return [event] if is_certain else [replace(event, end=None), event]

    @staticmethod
    def _absorb(episode: Episode, place: int, rows: slice, signs: Signs) -> None:
        severity = np.where(signs.begins[rows, place], signs.severity[rows, place], -np.inf)
        worst = int(severity.argmax())
        if severity[worst] > episode.worst:
            episode.worst, episode.finding = float(severity[worst]), signs.describe(rows.start + worst, place)
        if signs.doubted is not None:
            episode.doubt += int(np.where(signs.doubted[rows, place], 1, -1)[signs.begins[rows, place]].sum())
        if signs.phases is not None:
            episode.frames_by_phase += signs.phases[:, rows, place].sum(axis=1)

    def _event(self, place: int, episode: Episode, finding: Finding, end: int | None) -> Event:
        counts = episode.frames_by_phase.tolist()
        least = max(1, min(self._confirm, max(counts) / 2))
        return Event(
            place=self._places[place],
            start=episode.start,
            end=end,
            kind=finding.kind,
            phases=finding.phases
            or "".join(name for name, count in zip("ABC", counts, strict=True) if count >= least),
            magnitude=None if finding.magnitude is None else float(f"{finding.magnitude:.5g}"),
            unit=finding.unit,
            evidence=finding.evidence + DOUBTED * (episode.doubt > 0),
        )


def contradictions(setting: Setting, places: Sequence[str]) -> Episodes:
    """At any step, two filters disagree for a frame or two. Rows without times may be far apart."""
    confirm = setting.frames_in(0.08, 2) if setting.has_time else 1
    return Episodes(places, setting.period, confirm=confirm, release=setting.frames_in(0.25))
