"""The options of `events simulate`, checked, as the scenarios of each run. Needs no extra."""

import math
from numbers import Integral, Real

from kilovar.errors import InputError
from kilovar.pmu.options import SimulateOptions
from kilovar.pmu.simulation.scenarios import choose_scenarios

#: About 1 GB, in memory and on disk. The real set has under 80,000.
MOST_FRAMES = 1_000_000

# The slowest clearing and the reclosing after it fit into 4 seconds.
_LIMITS = {
    "runs": (Integral, 1, MOST_FRAMES),
    "per_run": (Integral, 1, MOST_FRAMES),
    "seconds": (Real, 4, 600),
    "rate": (Integral, 10, 240),
    "noise": (Real, 0, 20),
    "seed": (Integral, 0, 2**31 - 1),
}


def frames_per_scenario(options: SimulateOptions) -> int:
    return round(options.seconds * options.rate)


def plan_runs(options: SimulateOptions) -> list[list[int]]:
    for name, (kind, least, most) in _LIMITS.items():
        value = getattr(options, name)
        if value is not None and not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
            what = "a whole number" if kind is Integral else "a number"
            raise InputError(
                f"--{name.replace('_', '-')} must be {what} from {least} to {most:,}, not {value!r}."
            )
    numbers, each = choose_scenarios(options.scenarios), options.per_run
    runs = options.runs or math.ceil(len(numbers) / each)
    frames = runs * each * frames_per_scenario(options)
    if frames > MOST_FRAMES:
        raise InputError(
            f"That makes {frames:,} frames, and the limit is {MOST_FRAMES:,}. "
            "Lower --runs, --seconds or --rate, and make more with another --seed and --out."
        )
    return [[numbers[(run * each + turn) % len(numbers)] for turn in range(each)] for run in range(runs)]
