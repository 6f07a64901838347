"""One scenario played out: what happens when, and the phasors and logs that follow from it."""

from dataclasses import dataclass

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.simulation.network import BREAKERS, HERTZ, Fault, Network, Solution, Sources
from kilovar.pmu.simulation.protection import trip_times
from kilovar.pmu.simulation.scenarios import ENDS, NORMAL, SCENARIOS, Scenario

#: A phasor is the mean over two cycles around its stamp, so a step shows first in part.
WINDOW = 2 / HERTZ

_FAULT_SHARES = {
    ("AG", "BG", "CG"): 0.7,
    ("AB", "BC", "CA"): 0.12,
    ("ABG", "BCG", "CAG"): 0.1,
    ("ABC",): 0.08,
}
_FAULT_OHMS = (0.5, 15.0)


@dataclass(frozen=True, kw_only=True)
class Episode:
    """Times are seconds from the start of the run. What never happens is at infinity."""

    number: int
    #: Real or replayed.
    fault: Fault | None
    #: The relays whose measurements are replaced by the replay.
    falsified: tuple[int, ...]
    start: float
    #: By breaker: when a trip command is sent, when the relay trips, and when the contacts have parted.
    commands: Floats
    trips: Floats
    openings: Floats
    #: When the fault, or its replay, ends.
    cleared: float
    #: When all breakers are closed again, and the logs reset.
    end: float

    @property
    def scenario(self) -> Scenario:
        return SCENARIOS[self.number]

    def shows_in(self, time: Floats) -> Flags:
        return (time > self.start - WINDOW / 2) & (time < self.end + WINDOW / 2) & (self.number != NORMAL)

    def logs(self, time: Floats) -> Flags:
        """By frame: the control panel's four flags, the relays' and the network monitor's."""
        is_operator = self.scenario.kind in ("maintenance", "disabled_relay")
        panel = self.commands if is_operator else np.full(BREAKERS, np.inf)
        raised = np.concatenate([panel[:4], self.trips[:4], self.commands[:4]])
        return (time[:, None] >= raised) & (time[:, None] < self.end)


def play(
    number: int, sources: Sources, time: Floats, load: Phasors, random: np.random.Generator
) -> tuple[Episode, Solution]:
    """A scenario within `time`, and what the relays' instruments are given at each frame."""
    scenario = SCENARIOS[number]
    fault = _draw_fault(scenario, random)
    network = Network(sources, fault)
    start = time[0] + random.uniform(0.25, 0.35) * (time[-1] - time[0])
    deciding = random.uniform(1, 1.5, BREAKERS) / HERTZ
    opening = random.uniform(2, 3, BREAKERS) / HERTZ

    is_replay = scenario.kind == "false_data"
    commands = np.full(BREAKERS, np.inf)
    waits = np.append(0, random.uniform(0, 0.2)) + (random.uniform(0.03, 0.3) if is_replay else 0)
    commands[random.permutation(scenario.commanded).astype(int)] = start + waits[: len(scenario.commanded)]
    if fault and not is_replay:
        then = load[np.searchsorted(time, start)]
        delays, lasting = trip_times(network, fault, then, scenario.disabled, deciding, opening)
        trips, cleared = start + delays, start + lasting
    else:
        trips = commands + deciding
        trips[list(scenario.disabled)] = np.inf
        cleared = (trips + opening).min() if is_replay else start
    openings = trips + opening
    ends = ENDS[scenario.line]
    episode = Episode(
        number=number,
        fault=fault,
        falsified=[ends[:1], ends[1:], ends][random.integers(3)] if is_replay else (),
        start=start,
        commands=commands,
        trips=trips,
        openings=openings,
        cleared=cleared,
        end=openings[np.isfinite(openings)].max(initial=start) + random.uniform(0.6, 0.9),
    )
    return episode, _phasors(episode, network, time, load)


def _draw_fault(scenario: Scenario, random: np.random.Generator) -> Fault | None:
    if scenario.stretch is None:
        return None
    family = list(_FAULT_SHARES)[random.choice(len(_FAULT_SHARES), p=list(_FAULT_SHARES.values()))]
    return Fault(
        line=scenario.line,
        place=random.uniform(*scenario.stretch) / 100,
        phases=family[random.integers(len(family))],
        ohms=float(np.exp(random.uniform(*np.log(_FAULT_OHMS)))),
    )


def _phasors(episode: Episode, network: Network, time: Floats, load: Phasors) -> Solution:
    """Each frame is solved in every state of the network that its window covers, and these are averaged."""
    edges = np.unique([-np.inf, episode.start, episode.cleared, *episode.openings, episode.end, np.inf])
    reached = np.clip((edges - time[:, None]) / WINDOW, -0.5, 0.5)
    weights = np.diff(reached, axis=1)
    # State by state, as the library is fastest while the breakers stay as they are.
    state, frame = np.nonzero(weights.T)
    since = edges[state]
    closed = (since[:, None] < episode.openings) | (since[:, None] >= episode.end)
    faulted = (since >= episode.start) & (since < episode.cleared)

    found = network.solve(load[frame], closed, faulted & (not episode.falsified))
    cases = np.stack([found.voltage, found.current], axis=1)
    if episode.falsified:
        replay = network.solve(load[frame[faulted]], closed[faulted], faulted[faulted])
        for relay in episode.falsified:
            cases[faulted, 0, relay] = replay.voltage[:, relay]
            cases[faulted, 1, relay] = replay.current[:, relay]
    means = np.zeros((len(time), *cases.shape[1:]), complex)
    np.add.at(means, frame, cases * weights[frame, state, None, None, None])
    return Solution(voltage=means[:, 0], current=means[:, 1])
