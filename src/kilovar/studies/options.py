"""The choices of `compare`, `select`, `tune` and `predict`, as users write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    target: str | None = None
    predictors: str | Sequence[str] | None = None
    drop: str | Sequence[str] | None = None
    series: str | Sequence[str] | None = None
    models: str | Sequence[str] | None = None
    validation: str | None = None
    group: str | None = None
    folds: int | None = None
    holdout: str | float | date | None = None
    time_limit: str | float | timedelta | None = None
    jobs: int | None = None
    scheduler: str | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class TuneOptions(StudyOptions):
    model: str | None = None
    optimizer: str | Sequence[str] | None = None
    trials: int = 30
    agents: int = 5
    objective: str | None = None
    for_: str | None = None


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    normal_weather: bool = False
