"""The options of `events train`, checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from kilovar.errors import InputError
from kilovar.execution.parallel import count_workers
from kilovar.io.table import listed, plain_name
from kilovar.learners.classifiers.preparation import OVERSAMPLERS
from kilovar.learners.classifiers.stack import PAPER_MODELS
from kilovar.pmu.options import TrainOptions

DEFAULT = "default"
MODELS = (DEFAULT, *PAPER_MODELS)
_MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True)
class Choices:
    #: The first is saved.
    models: list[str]
    drop: list[str]
    keep: list[str]
    oversample: str
    folds: int
    jobs: int | None
    seed: int


def checked_choices(options: TrainOptions, models: list[str], drop: list[str], keep: list[str]) -> Choices:
    """The last three are those options as lists of names."""
    names = [_one_of(name, "--model", (*MODELS, "all")) for name in models or [DEFAULT]]
    names = list(dict.fromkeys(one for name in names for one in (MODELS if name == "all" else [name])))
    if options.oversample is not None and names == [DEFAULT]:
        raise InputError("--oversample is for the paper's models. Add one, such as --model stack.")
    folds = 5 if options.folds is None else options.folds
    if not isinstance(folds, int) or not 2 <= folds <= _MOST_FOLDS:
        raise InputError(f"--folds must be from 2 to {_MOST_FOLDS}, not {folds}.")
    if not isinstance(options.seed, int) or not 0 <= options.seed < 2**31:
        raise InputError(f"--seed must be a whole number from 0 to {2**31 - 1}, not {options.seed}.")
    count_workers(options.jobs, 1)
    oversample = _one_of(options.oversample or "smote", "--oversample", OVERSAMPLERS)
    return Choices(
        models=names,
        drop=drop,
        keep=keep,
        oversample=oversample,
        folds=folds,
        jobs=options.jobs,
        seed=options.seed,
    )


def _one_of(name: str, option: str, known: Sequence[str]) -> str:
    if plain_name(str(name)) not in known:
        raise InputError(f"{option} cannot be {name!r}. Choose from: {listed(known)}.")
    return plain_name(str(name))
