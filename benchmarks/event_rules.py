"""How often the rules of `events scan` find each family of simulated event, and how fast they run.

python -m benchmarks.event_rules [--runs 370] [--seed 7] [--rate 60] [--noise 1]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import kilovar as kv
from kilovar.pmu.frames import Circuit, Frames, Layout
from kilovar.pmu.rules.detector import Detector


def score_run(truth: pd.Series, events: pd.DataFrame) -> dict[str, object]:
    during = events[(events["start"] <= truth["end"] + 0.1) & (events["end"] >= truth["start"] - 0.05)]
    faults = during[during["kind"] == "fault"]
    opened = set(str(truth["opened"]).split()) - {"nan"}
    is_real_fault = (
        truth["kind"] in ("fault", "disabled_relay") and bool(truth["phases"]) and pd.notna(truth["phases"])
    )
    family = truth["kind"]
    if family == "false_data":
        family += f", {len(truth['falsified'].split())} end(s)"
    elif family == "disabled_relay":
        family += ", with a fault" if is_real_fault else ", no fault"
    gravest = faults.sort_values("magnitude")["phases"].tail(1).tolist()
    return {
        "family": family,
        "fault": len(faults) > 0,
        "right phases": gravest == [truth["phases"].replace("ABCG", "ABC")] if is_real_fault else np.nan,
        "inconsistent": (during["kind"] == "inconsistent").any(),
        "breaker": bool(opened & set(during["place"][during["kind"] == "breaker"])) if opened else np.nan,
        "events at other times": len(events) - len(during),
    }


def detection(**options: float) -> pd.DataFrame:
    made = kv.events.simulate(**options)
    rows = [
        score_run(truth, kv.events.scan(made.runs[truth["file"]], traces=False).table)
        for _, truth in made.table.iterrows()
    ]
    by_family = pd.DataFrame(rows).set_index("family").astype(float).groupby("family")
    return by_family.mean().assign(
        **{"events at other times": by_family["events at other times"].sum(), "runs": by_family.size()}
    )


def steady_minute(devices: int, rate: int = 60) -> Frames:
    random, count = np.random.default_rng(0), 60 * rate
    names = tuple(f"PMU{number}" for number in range(devices))
    layout = Layout(
        devices=names,
        circuits=tuple(Circuit(name=name, device=own) for own, name in enumerate(names)),
        frames_per_second=rate,
    )

    def noisy(size: np.ndarray, error: float) -> np.ndarray:
        turned = size[:, None] * np.exp(-2j * np.pi / 3 * np.arange(3))
        return (turned * (1 + random.normal(0, error, (count, devices, 3, 2)) @ [1, 1j])).astype(np.complex64)

    return Frames(
        layout=layout,
        time=np.arange(count) * 10**9 // rate,
        voltage=noisy(np.full(devices, 80e3), 0.002),
        current=noisy(
            random.uniform(50, 900, devices) * np.exp(1j * random.uniform(-np.pi, np.pi, devices)), 0.01
        ),
        frequency=random.normal(60, 0.005, (count, devices)),
        rocof=np.zeros((count, devices)),
        quality=np.zeros((count, devices), dtype=np.uint8),
        digital=np.zeros((count, 0), dtype=bool),
    )


def speed(devices: int) -> str:
    minute, detector, events = steady_minute(devices), Detector(), []
    started = time.process_time()
    for number in range(60):
        events += detector.feed(replace(minute, time=minute.time + number * 60 * 10**9))
    hour, started = time.process_time() - started, time.process_time()
    later = replace(minute, time=minute.time + 3600 * 10**9)
    for frame in range(len(later)):
        events += detector.feed(later[frame : frame + 1])
    each = (time.process_time() - started) / len(later)
    return f"{devices} PMUs: an hour in {hour:.1f} s, one frame in {each * 1000:.2f} ms, {len(events)} alarms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=370)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--rate", type=int, default=60)
    parser.add_argument("--noise", type=float, default=1)
    print(detection(**vars(parser.parse_args())).round(3).to_string())
    print(speed(1), speed(100), sep="\n")
