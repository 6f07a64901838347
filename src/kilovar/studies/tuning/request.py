"""The model that `tune` searches, and the task that its options set on the input."""

from dataclasses import replace
from difflib import get_close_matches

from kilovar.errors import InputError
from kilovar.io.sources import Source
from kilovar.learners.presets import LEARNERS, Preset, require_torch
from kilovar.learners.settings import space_of
from kilovar.load.series import LoadData
from kilovar.notes import Note
from kilovar.options import TuneOptions
from kilovar.studies.comparison import spelled
from kilovar.studies.load_rows import LAGS
from kilovar.studies.problem import problem_of, read_rows
from kilovar.studies.saved import PLAN
from kilovar.studies.tuning.load_task import ForForecast, ForPlan, load_task
from kilovar.studies.tuning.task import TuningTask, table_task

_DEFAULT_MODEL = "lightgbm"


def chosen_preset(options: TuneOptions) -> Preset:
    names = {spelled(name) for name in (*(options.model or ()), *(options.models or ()))}
    if len(names) > 1:
        raise InputError("options.one_tuned_model", option="model")
    name = next(iter(names), _DEFAULT_MODEL)
    tunable = [name for name, preset in LEARNERS.items() if space_of(preset)]
    if name not in tunable:
        close = tuple(get_close_matches(name, tunable, n=1, cutoff=0.7))
        raise InputError(
            "options.nothing_to_tune", option="model", name=name, close=close, known=tuple(tunable)
        )
    if LEARNERS[name].reads_windows:
        require_torch()
    return LEARNERS[name]


def prepare_task(source: Source | LoadData, options: TuneOptions, preset: Preset) -> TuningTask:
    purpose = options.for_
    notes: list[Note] = []
    failures: dict[str, Note] = {}
    rows = read_rows(source, options, notes, failures)
    if purpose and rows.data is None:
        raise InputError("options.tuned_for_a_table", option="for_", purpose=purpose)
    if purpose == PLAN:  # years ahead, no recent load is known
        rows = replace(rows, predictors=rows.predictors.drop(columns=list(LAGS)), lags=())
    problem = problem_of(rows, options, notes, failures)
    folds = options.folds or (1 if preset.reads_windows or purpose == PLAN else 3)
    if rows.data is None or not options.follows_time:
        return table_task(problem, preset, options, folds)
    return load_task(
        ForPlan() if purpose == PLAN else ForForecast(), rows.data, problem, preset, options, folds
    )
