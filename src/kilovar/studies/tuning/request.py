"""The options of `tune`, checked before any file is read, and the task that they set on the input."""

from dataclasses import replace
from difflib import get_close_matches
from numbers import Integral

from kilovar.errors import InputError
from kilovar.io.sources import Source
from kilovar.learners.presets import LEARNERS, Preset, require_torch
from kilovar.learners.settings import space_of
from kilovar.load.options import ReadOptions, names_in
from kilovar.load.series import LoadData
from kilovar.notes import Note
from kilovar.studies.comparison import spelled
from kilovar.studies.load_rows import LAGS
from kilovar.studies.options import TuneOptions
from kilovar.studies.problem import problem_of, read_rows
from kilovar.studies.saved import FORECAST, PLAN
from kilovar.studies.tuning.load_task import ForForecast, ForPlan, load_task
from kilovar.studies.tuning.task import TuningTask, table_task
from kilovar.studies.validation import TIME

_DEFAULT_MODEL = "lightgbm"
_MOST_TRIALS, _MOST_FOLDS = 10_000, 100


def chosen_preset(options: TuneOptions) -> Preset:
    names = {spelled(name) for name in (*names_in(options.model), *names_in(options.models))}
    if len(names) > 1:
        raise InputError("tune takes one --model at a time. To rank several, run kilovar compare.")
    name = next(iter(names), _DEFAULT_MODEL)
    tunable = [name for name, preset in LEARNERS.items() if space_of(preset)]
    if name not in tunable:
        close = "".join(f" Did you mean {one}?" for one in get_close_matches(name, tunable, n=1, cutoff=0.7))
        raise InputError(
            f"--model {name!r} is not one with settings to tune.{close} Choose from: {', '.join(tunable)}."
        )
    if LEARNERS[name].reads_windows:
        require_torch()
    return LEARNERS[name]


def check_counts(options: TuneOptions) -> None:
    for name, least, most in (
        ("trials", 1, _MOST_TRIALS),
        ("agents", 3, _MOST_TRIALS),
        ("folds", 1, _MOST_FOLDS),
    ):
        count = getattr(options, name)
        if count is not None and not (isinstance(count, Integral) and least <= int(count) <= most):
            raise InputError(f"--{name} must be a whole number from {least} to {most:,}, not {count}.")


def prepare_task(
    source: Source | LoadData, reading: ReadOptions, options: TuneOptions, preset: Preset
) -> TuningTask:
    purpose = None if options.for_ is None else str(options.for_).strip().lower()
    if purpose not in (None, FORECAST, PLAN):
        raise InputError(f"--for must be forecast or plan, not {options.for_!r}.")
    follows_time = options.validation in (None, TIME) and options.group is None
    if purpose and not follows_time:
        raise InputError(f"--for {purpose} validates in time order. Leave out --validation and --group.")
    notes: list[Note] = []
    failures: dict[str, Note] = {}
    rows = read_rows(source, reading, options, notes, failures)
    if purpose and rows.data is None:
        raise InputError(f"--for {purpose} needs a load series, and this is a table. Leave --for out.")
    if purpose == PLAN:  # years ahead, no recent load is known
        rows = replace(rows, predictors=rows.predictors.drop(columns=list(LAGS)), lags=())
    problem = problem_of(rows, options, notes, failures)
    folds = options.folds or (1 if preset.reads_windows or purpose == PLAN else 3)
    if rows.data is None or not follows_time:
        return table_task(problem, preset, options, folds)
    return load_task(
        ForPlan() if purpose == PLAN else ForForecast(), rows.data, problem, preset, options, folds
    )
