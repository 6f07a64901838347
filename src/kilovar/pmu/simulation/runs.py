"""A whole run: an operating point, its scenarios one after another, and the labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats
from kilovar.options import SimulateOptions
from kilovar.pmu.frames import Phasors
from kilovar.pmu.msu import COLUMNS, RELAYS
from kilovar.pmu.simulation.network import (
    BREAKERS,
    HERTZ,
    Generators,
    LineFault,
    PowerSystem,
    RelayPhasors,
    measure,
    trip_times,
)
from kilovar.pmu.simulation.scenarios import ENDS, MARKERS, NORMAL, SCENARIOS, Scenario, frames_per_scenario

#: A phasor is the mean over two cycles around its stamp, so a step shows first in part.
WINDOW = 2 / HERTZ

_FAULT_SHARES = {
    ("AG", "BG", "CG"): 0.7,
    ("AB", "BC", "CA"): 0.12,
    ("ABG", "BCG", "CAG"): 0.1,
    ("ABC",): 0.08,
}
_FAULT_OHMS = (0.5, 15.0)

_BREAKER_NAMES = np.array([*RELAYS, "G1", "G2"])


@dataclass(frozen=True, kw_only=True)
class PlayedScenario:
    """What happens in one scenario, in seconds from the run's start. What never happens is at infinity."""

    number: int
    #: Real or replayed.
    fault: LineFault | None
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
    number: int, sources: Generators, time: Floats, load: Phasors, random: np.random.Generator
) -> tuple[PlayedScenario, RelayPhasors]:
    """A scenario within `time`, and what the relays' instruments are given at each frame."""
    scenario = SCENARIOS[number]
    fault = _draw_fault(scenario, random)
    network = PowerSystem(sources, fault)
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
    scene = PlayedScenario(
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
    return scene, _phasors(scene, network, time, load)


def simulate_run(
    numbers: Sequence[int], index: int, options: SimulateOptions
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """The frames, and the truth about each scenario. A run does not depend on how many others are made."""
    random = np.random.default_rng([options.seed, index])
    sources = Generators(
        per_unit=random.uniform(1.0, 1.02, 2),
        radians=np.radians(random.uniform(-1.5, 1.5, 2)),
        short_circuit_va=random.uniform(2e9, 4e9, 2),
    )
    times = np.arange(len(numbers) * frames_per_scenario(options)).reshape(len(numbers), -1) / options.rate
    time = times.ravel()
    loads = _load(times, numbers, random)
    played = [play(number, sources, times[i], loads[i], random) for i, number in enumerate(numbers)]
    scenes = [scene for scene, _ in played]
    true = RelayPhasors(
        voltage=np.concatenate([solution.voltage for _, solution in played]),
        current=np.concatenate([solution.current for _, solution in played]),
    )
    drift = 0.012 * _wander(time, random)
    measured = measure(true, drift, options.rate, options.noise, random)
    spans = list(zip(scenes, times, strict=True))
    logs = np.concatenate([scene.logs(span) for scene, span in spans]).astype(int)
    scenario = np.concatenate([np.where(each.shows_in(span), each.number, NORMAL) for each, span in spans])
    kinds = [SCENARIOS[number].kind for number in scenario.tolist()]
    table = pd.DataFrame(
        {
            **dict(zip(COLUMNS, [*measured, *logs.T], strict=True)),
            "marker": [MARKERS[kind] for kind in kinds],
            "seconds": time,
            "scenario": scenario,
            "kind": kinds,
            "simulated": True,
        }
    )
    return table, [_truth(scene, load) for scene, load in zip(scenes, loads, strict=True)]


def _draw_fault(scenario: Scenario, random: np.random.Generator) -> LineFault | None:
    if scenario.stretch is None:
        return None
    family = list(_FAULT_SHARES)[random.choice(len(_FAULT_SHARES), p=list(_FAULT_SHARES.values()))]
    return LineFault(
        line=scenario.line,
        place=random.uniform(*scenario.stretch) / 100,
        phases=family[random.integers(len(family))],
        ohms=float(np.exp(random.uniform(*np.log(_FAULT_OHMS)))),
    )


def _phasors(scene: PlayedScenario, network: PowerSystem, time: Floats, load: Phasors) -> RelayPhasors:
    """Each frame is solved in every state of the network that its window covers, and these are averaged."""
    edges = np.unique([-np.inf, scene.start, scene.cleared, *scene.openings, scene.end, np.inf])
    reached = np.clip((edges - time[:, None]) / WINDOW, -0.5, 0.5)
    weights = np.diff(reached, axis=1)
    # State by state, as the library is fastest while the breakers stay as they are.
    state, frame = np.nonzero(weights.T)
    since = edges[state]
    closed = (since[:, None] < scene.openings) | (since[:, None] >= scene.end)
    faulted = (since >= scene.start) & (since < scene.cleared)

    found = network.solve(load[frame], closed, faulted & (not scene.falsified))
    cases = np.stack([found.voltage, found.current], axis=1)
    if scene.falsified:
        replay = network.solve(load[frame[faulted]], closed[faulted], faulted[faulted])
        for relay in scene.falsified:
            cases[faulted, 0, relay] = replay.voltage[:, relay]
            cases[faulted, 1, relay] = replay.current[:, relay]
    means = np.zeros((len(time), *cases.shape[1:]), complex)
    np.add.at(means, frame, cases * weights[frame, state, None, None, None])
    return RelayPhasors(voltage=means[:, 0], current=means[:, 1])


def _load(times: Floats, numbers: Sequence[int], random: np.random.Generator) -> Phasors:
    """VA by scenario, frame and phase. Other scenarios get load changes too, or these would betray 41."""
    usual = random.uniform(200e6, 400e6) * (1 + 1j * random.uniform(0, 0.15))
    levels, level = [], 1.0
    for number, time in zip(numbers, times, strict=True):
        step = random.uniform(0.03, 0.12) * (random.choice([-1, 1]) if level == 1 else np.sign(1 - level))
        step *= number == NORMAL or random.random() < 0.5
        begins, lasts = random.uniform(time[0], time[-1] - 0.5), random.uniform(0.05, 0.5)
        levels.append(level + step * np.clip((time - begins) / lasts, 0, 1))
        level += step
    share = np.array(levels) * (1 + 0.003 * _wander(times, random))
    return usual / 3 * share[..., None] * random.normal(1, 0.01, 3)


def _wander(time: Floats, random: np.random.Generator) -> Floats:
    """Smooth, with a standard deviation of 1, over periods of 5 seconds to 5 minutes."""
    periods = np.geomspace(5, 300, 8)
    waves = np.sin(2 * np.pi * (time[..., None] / periods + random.random(len(periods))))
    return waves.sum(axis=-1) * np.sqrt(2 / len(periods))


def _truth(scene: PlayedScenario, load: Phasors) -> dict[str, Any]:
    fault, happens = scene.fault, scene.number != NORMAL
    order = np.argsort(scene.openings)[: np.isfinite(scene.openings).sum()]
    return {
        "scenario": scene.number,
        "kind": scene.scenario.kind,
        "load_mw": load.real.sum(axis=1).mean() / 1e6,
        "line": scene.scenario.line + 1 if happens else np.nan,
        "start": scene.start if happens else np.nan,
        "cleared": scene.cleared if fault else np.nan,
        "end": scene.end if happens else np.nan,
        "phases": fault.phases if fault else "",
        "percent": 100 * fault.place if fault else np.nan,
        "ohms": fault.ohms if fault else np.nan,
        "opened": " ".join(_BREAKER_NAMES[order]),
        "falsified": " ".join(_BREAKER_NAMES[list(scene.falsified)]),
    }
