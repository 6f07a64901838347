"""A whole run: an operating point, its scenarios one after another, and the labelled table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.pmu.frames import Phasors
from kilovar.pmu.msu import COLUMNS, RELAYS
from kilovar.pmu.options import SimulateOptions
from kilovar.pmu.simulation.episodes import Episode, play
from kilovar.pmu.simulation.instruments import measure
from kilovar.pmu.simulation.network import Solution, Sources
from kilovar.pmu.simulation.plan import frames_per_scenario
from kilovar.pmu.simulation.scenarios import MARKERS, NORMAL, SCENARIOS

_BREAKER_NAMES = np.array([*RELAYS, "G1", "G2"])


def simulate_run(
    numbers: Sequence[int], index: int, options: SimulateOptions
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """The frames, and the truth about each scenario. A run does not depend on how many others are made."""
    random = np.random.default_rng([options.seed, index])
    sources = Sources(
        per_unit=random.uniform(1.0, 1.02, 2),
        radians=np.radians(random.uniform(-1.5, 1.5, 2)),
        short_circuit_va=random.uniform(2e9, 4e9, 2),
    )
    times = np.arange(len(numbers) * frames_per_scenario(options)).reshape(len(numbers), -1) / options.rate
    time = times.ravel()
    loads = _load(times, numbers, random)
    played = [play(number, sources, times[i], loads[i], random) for i, number in enumerate(numbers)]
    episodes = [episode for episode, _ in played]
    true = Solution(
        voltage=np.concatenate([solution.voltage for _, solution in played]),
        current=np.concatenate([solution.current for _, solution in played]),
    )
    drift = 0.012 * _wander(time, random)
    measured = measure(true, drift, options.rate, options.noise, random)
    spans = list(zip(episodes, times, strict=True))
    logs = np.concatenate([episode.logs(span) for episode, span in spans]).astype(int)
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
    return table, [_truth(episode, load) for episode, load in zip(episodes, loads, strict=True)]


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


def _truth(episode: Episode, load: Phasors) -> dict[str, Any]:
    fault, happens = episode.fault, episode.number != NORMAL
    order = np.argsort(episode.openings)[: np.isfinite(episode.openings).sum()]
    return {
        "scenario": episode.number,
        "kind": episode.scenario.kind,
        "load_mw": load.real.sum(axis=1).mean() / 1e6,
        "line": episode.scenario.line + 1 if happens else np.nan,
        "start": episode.start if happens else np.nan,
        "cleared": episode.cleared if fault else np.nan,
        "end": episode.end if happens else np.nan,
        "phases": fault.phases if fault else "",
        "percent": 100 * fault.place if fault else np.nan,
        "ohms": fault.ohms if fault else np.nan,
        "opened": " ".join(_BREAKER_NAMES[order]),
        "falsified": " ".join(_BREAKER_NAMES[list(episode.falsified)]),
    }
