"""The models that `--models` names, and the work that a worker process does for one of them."""

import re
from datetime import timedelta
from difflib import get_close_matches

from sklearn.pipeline import Pipeline

from kilovar.errors import InputError
from kilovar.forecasting.times import parse_span
from kilovar.learners.presets import PRESETS, Preset, approximation
from kilovar.load.options import names_in
from kilovar.studies.explaining import Explanation, explain
from kilovar.studies.folds import Split
from kilovar.studies.options import StudyOptions
from kilovar.studies.problem import Problem
from kilovar.studies.scoring import Tested, fit_rows, make_pipeline, run_fold

BASELINE = "baseline"
_TIME_LIMIT = 300.0


def chosen_presets(options: StudyOptions) -> list[Preset]:
    """The quickest first, so that the leaderboard fills early. The baseline needs no naming."""
    sets = {"all": list(PRESETS), "paper": [name for name, one in PRESETS.items() if one.in_paper]}
    for name, one in PRESETS.items():
        sets.setdefault(_spelled(one.family), []).append(name)
    known = sets | {name: [name] for name in PRESETS}
    names = []
    for given in names_in(options.models) or ["all"]:
        found = known.get(_spelled(given)) or sets.get(_spelled(given).removesuffix("s"))
        if not found:
            close = "".join(f" Did you mean {one}?" for one in get_close_matches(_spelled(given), known, n=1))
            raise InputError(
                f"There is no model {given!r}.{close} Give --models some of: {', '.join(known)}."
            )
        names += found
    presets = [PRESETS[name] for name in dict.fromkeys(names) if name != BASELINE]
    if not presets:
        raise InputError("--models needs a model to set beside the baseline, such as linear.")
    return sorted(presets, key=lambda preset: preset.cost)


def _spelled(name: str) -> str:
    return re.sub(r"[ _]", "-", name.lower())


def time_limit(options: StudyOptions) -> float:
    """In seconds. A bare number is seconds too."""
    given = _TIME_LIMIT if options.time_limit is None else options.time_limit
    advice = "Write it like 30s, 5min or 1h, or none."
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif str(given).lower() in ("none", "inf"):
        seconds = float("inf")
    elif found := re.fullmatch(r"(\d*\.?\d+) ?(?:s|secs?|seconds?)?", str(given).strip().lower()):
        seconds = float(found[1])
    else:
        seconds = parse_span(str(given), "--time-limit", advice).nominal.total_seconds()
    if seconds <= 0:
        raise InputError(f"--time-limit must be above zero. {advice}")
    return seconds


def try_fold(problem: Problem, preset: Preset, seed: int, split: Split) -> tuple[Tested, str | None]:
    """The predictions, and any approximation that the model made."""
    pipeline = make_pipeline(problem, preset.make(seed))
    return run_fold(problem, pipeline, split), approximation(pipeline[-1])


def examine(
    problem: Problem, preset: Preset, seed: int, split: Split, explained: bool
) -> tuple[Tested, Explanation | None]:
    pipeline = make_pipeline(problem, preset.make(seed))
    tested = run_fold(problem, pipeline, split)
    return tested, explain(problem, pipeline, split.test, seed) if explained else None


def refit(problem: Problem, preset: Preset, seed: int) -> Pipeline:
    return fit_rows(problem, make_pipeline(problem, preset.make(seed)))
