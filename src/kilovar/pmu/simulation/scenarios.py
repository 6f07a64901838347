"""The 37 scenarios of the Mississippi State and Oak Ridge set, by their numbers there."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kilovar.errors import InputError
from kilovar.options import SimulateOptions

#: Each kind, with its class in the set's three-class labelling.
MARKERS = {
    "normal": "NoEvents",
    "fault": "Natural",
    "maintenance": "Natural",
    "false_data": "Attack",
    "forged_trip": "Attack",
    "disabled_relay": "Attack",
}


@dataclass(frozen=True)
class Scenario:
    """Lines and relays count from 0: line 0 runs from relay 0 to relay 1, and line 1 from 2 to 3."""

    kind: str
    line: int = 0
    #: Where the fault, real or replayed, may be: in percent of the line from its first relay.
    stretch: tuple[int, int] | None = None
    #: The relays that are sent a trip command, and those that will not trip at all.
    commanded: tuple[int, ...] = ()
    disabled: tuple[int, ...] = ()


ENDS = ((0, 1), (2, 3))
NORMAL = 41

_PLACES = [(line, stretch) for line in (0, 1) for stretch in ((10, 19), (20, 79), (80, 90))]
_FORGED = [(0,), (1,), (2,), (3,), *ENDS]
# The set's description puts 37, 38 and 40 on the first line, where 40 would repeat 39. Here they mirror
# 35, 36 and 39 on the second.
_DISABLED = {
    21: ((0,), (10, 19)),
    22: ((0,), (20, 90)),
    23: ((1,), (10, 49)),
    24: ((1,), (50, 79)),
    25: ((1,), (80, 90)),
    26: ((2,), (10, 19)),
    27: ((2,), (20, 49)),
    28: ((2,), (50, 90)),
    29: ((3,), (10, 79)),
    30: ((3,), (80, 90)),
    35: (ENDS[0], (10, 49)),
    36: (ENDS[0], (50, 90)),
    37: (ENDS[1], (10, 49)),
    38: (ENDS[1], (50, 90)),
}
SCENARIOS = {
    **{n: Scenario("fault", line, stretch) for n, (line, stretch) in enumerate(_PLACES, 1)},
    **{n: Scenario("false_data", line, stretch, ENDS[line]) for n, (line, stretch) in enumerate(_PLACES, 7)},
    **{13 + line: Scenario("maintenance", line, commanded=ends) for line, ends in enumerate(ENDS)},
    **{n: Scenario("forged_trip", relays[0] // 2, commanded=relays) for n, relays in enumerate(_FORGED, 15)},
    **{
        n: Scenario("disabled_relay", relays[0] // 2, stretch, disabled=relays)
        for n, (relays, stretch) in _DISABLED.items()
    },
    **{39 + line: Scenario("disabled_relay", line, None, ends, ends) for line, ends in enumerate(ENDS)},
    NORMAL: Scenario("normal"),
}


def choose_scenarios(words: Sequence[str] | None) -> list[int]:
    """The numbers meant by words such as `1-6`, `41` and `false_data`, in their order and with repeats."""
    if words is None:
        return list(SCENARIOS)
    return [number for word in words or [""] for number in _meant_by(word)]


def _meant_by(word: str) -> list[int]:
    if span := re.fullmatch(r"(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?", word):
        found = [number for number in SCENARIOS if int(span[1]) <= number <= int(span[2] or span[1])]
    else:
        kind = re.sub(r"[ -]", "_", word.lower())
        found = [number for number, scenario in SCENARIOS.items() if scenario.kind == kind]
    if not found:
        raise InputError("options.no_scenario", option="scenarios", word=word, kinds=tuple(MARKERS))
    return found


#: About 1 GB, in memory and on disk. The real set has under 80,000.
MOST_FRAMES = 1_000_000


def frames_per_scenario(options: SimulateOptions) -> int:
    return round(options.seconds * options.rate)


def plan_runs(options: SimulateOptions) -> list[list[int]]:
    numbers, each = choose_scenarios(options.scenarios), options.per_run
    runs = options.runs or math.ceil(len(numbers) / each)
    frames = runs * each * frames_per_scenario(options)
    if frames > MOST_FRAMES:
        raise InputError("options.too_many_frames", option="runs", frames=frames, most=MOST_FRAMES)
    return [[numbers[(run * each + turn) % len(numbers)] for turn in range(each)] for run in range(runs)]
