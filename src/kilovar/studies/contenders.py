"""The models that `--models` names, and the work that a worker process does for one of them."""

import re
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path

from sklearn.pipeline import Pipeline

from kilovar.errors import InputError
from kilovar.forecasting.times import parse_span
from kilovar.learners.presets import PRESETS, Preset, approximation
from kilovar.learners.settings_file import model_entries, read_settings
from kilovar.parallel import count_workers
from kilovar.studies.explaining import Explanation, explain
from kilovar.studies.folds import Split
from kilovar.studies.options import StudyOptions
from kilovar.studies.problem import Problem
from kilovar.studies.scoring import Tested, fit_rows, make_pipeline, run_fold
from kilovar.workers import Workers

BASELINE = "baseline"
_TIME_LIMIT = 300.0
# Each worker holds the table, its encoded copy and a model's own copies. Unasked, all stay within this.
_MEMORY_BYTES, _BYTES_A_CELL = 8e9, 80


def chosen_presets(options: StudyOptions) -> list[Preset]:
    """The quickest first, so that the leaderboard fills early. The baseline needs no naming."""
    sets = {"all": list(PRESETS), "paper": [name for name, one in PRESETS.items() if one.in_paper]}
    for name, one in PRESETS.items():
        sets.setdefault(spelled(one.family), []).append(name)
    known = sets | {name: [name] for name in PRESETS}
    names: list[str] = []
    tuned: dict[str, Preset] = {}
    for given in model_entries(options.models) or ["all"]:
        if isinstance(given, Path):
            preset = read_settings(given, taken=tuned)
            if preset.reads_windows:
                raise InputError(f"{given} is for an LSTM, which compare does not rank. Give it to backtest.")
            tuned[preset.name] = preset
            continue
        found = known.get(spelled(given)) or sets.get(spelled(given).removesuffix("s"))
        if not found:
            close = "".join(f" Did you mean {one}?" for one in get_close_matches(spelled(given), known, n=1))
            raise InputError(
                f"There is no model {given!r}.{close} Give --models some of: {', '.join(known)}."
            )
        names += found
    presets = [PRESETS[name] for name in dict.fromkeys(names) if name != BASELINE] + list(tuned.values())
    if not presets:
        raise InputError("--models needs a model to set beside the baseline, such as linear.")
    return sorted(presets, key=lambda preset: preset.cost)


def spelled(name: str) -> str:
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


def start_workers(problem: Problem, options: StudyOptions, tasks: int, shared: object) -> Workers:
    if options.jobs is not None or options.scheduler:
        return Workers(count_workers(options.jobs, tasks, options.scheduler), shared, options.scheduler)
    fitting = max(1, int(_MEMORY_BYTES / _BYTES_A_CELL / problem.predictors.size))
    return Workers(min(count_workers(-1, tasks), fitting), shared)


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
