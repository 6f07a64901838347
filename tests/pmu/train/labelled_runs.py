"""Made-up labelled recordings."""

import numpy as np
import pandas as pd


def line_run(seed, rows=120, timed=True):
    """Both ends of a line at 30 frames a second: a fault in rows 30-44, and false data in rows 80-94."""
    random = np.random.default_rng(seed)
    label = np.full(rows, "normal", dtype=object)
    label[30:45], label[80:95] = "short", "spoof"
    drift, load = random.uniform(-180, 180) + 3 * np.arange(rows), random.uniform(200, 400)
    columns = {"seconds": np.arange(rows) / 30} if timed else {}
    for end, turn in (("North", 0), ("South", 180)):
        is_faulted = (label == "short") | ((label == "spoof") & (end == "North"))
        for phase, shift in zip("ABC", (0, -120, 120), strict=True):
            hit = is_faulted & (phase == "A")
            for quantity, size, angle in (
                ("V", np.where(hit, 40e3, 76e3), 0),
                ("I", np.where(hit, 3000, load), np.where(hit, -80, turn - 10)),
            ):
                columns[f"{end} {quantity}{phase} mag"] = size * random.normal(1, 0.002, rows)
                columns[f"{end} {quantity}{phase} ang"] = (drift + shift + angle + 180) % 360 - 180
    return pd.DataFrame(columns | {"label": label})


def plain_rows(runs=6, rows=60, seed=0):
    """No phasors. The temperature tells rows 20-34 of each run from the others."""
    random, step = np.random.default_rng(seed), np.tile(np.arange(rows), runs)
    is_hot = (step >= 20) & (step < 35)
    return pd.DataFrame(
        {
            "run": np.repeat(np.arange(runs), rows),
            "seconds": step * 10.0,
            "oil": random.normal(60, 1, len(step)) + 20 * is_hot,
            "hum": random.normal(size=len(step)),
            "label": np.where(is_hot, "hot", "normal"),
        }
    )
