"""The models and quantiles of a run, as the engine's settings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from kilovar.errors import InputError
from kilovar.execution.parallel import count_workers
from kilovar.forecasting import engine
from kilovar.forecasting.model.chronos import locate_chronos
from kilovar.forecasting.model.forecaster import own_model
from kilovar.forecasting.request import Settings
from kilovar.learners.presets import LEARNERS, PRESETS, Preset, require_torch
from kilovar.learners.settings import read_settings
from kilovar.options import ShortTermOptions

#: The median and the 80% band, which scores, peaks and plots need whatever the user asks for.
BAND = (0.1, 0.5, 0.9)
BASELINE = "naive"


@dataclass(frozen=True)
class ModelChoices:
    models: tuple[str, ...]
    #: Those asked for, ascending.
    quantiles: tuple[float, ...]
    weather_error: bool
    seed: int
    chronos_folder: str
    #: Those of `models` that are settings files or the user's own objects.
    tuned: dict[str, Any]

    @classmethod
    def of(cls, options: ShortTermOptions, series_count: int) -> "ModelChoices":
        models, tuned = find_models(options.model)
        if tuned and (options.scheduler or count_workers(options.jobs, series_count) > 1):
            _check_can_be_sent(tuned)
        folder = locate_chronos(options.chronos_folder) if "chronos" in models else ""
        return cls(models, options.quantiles, options.weather_error == "typical", options.seed, folder, tuned)

    @property
    def computed(self) -> tuple[float, ...]:
        return tuple(sorted({*self.quantiles, *BAND}))

    def settings(self, model: str) -> Settings:
        return Settings(
            model, self.computed, self.weather_error, self.seed, self.chronos_folder, self.tuned.get(model)
        )


def quantile_column(level: float) -> str:
    return f"q{round(100 * level):02d}"


def find_models(
    entries: Sequence[Any], known: Collection[str] = engine.MODELS
) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The names that the option `model` gives, and by name those that are settings files or objects."""
    names: list[str] = []
    tuned: dict[str, Any] = {}
    for entry in entries or [""]:
        if isinstance(entry, Path):
            preset = read_settings(entry, taken=names)
            tuned[preset.name], entry = preset, preset.name
        elif not isinstance(entry, str):
            entry, own = own_model(entry, taken=[*known, *names])
            tuned[entry] = own
        elif entry not in known:
            close = [one for one in known if entry and entry in one] or get_close_matches(entry, known)
            others = tuple(one for one in known if one not in PRESETS)
            raise InputError(
                "options.no_model", option="model", name=entry, close=tuple(close[:3]), known=others
            )
        names.append(entry)
    if any(isinstance(one, Preset) and one.reads_windows for one in map((LEARNERS | tuned).get, names)):
        require_torch()
    return tuple(dict.fromkeys(names)), tuned


def _check_can_be_sent(models: dict[str, Any]) -> None:
    """Other processes get each model as a pickle."""
    import cloudpickle

    for name, model in models.items():
        try:
            cloudpickle.dumps(model)
        except Exception as error:  # the user's object may raise anything
            raise InputError("forecaster.cannot_send", option="jobs", model=name, text=str(error)) from error
