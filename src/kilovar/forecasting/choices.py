"""The options that choose models and quantiles, checked and turned into the engine's settings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from kilovar.errors import InputError
from kilovar.forecasting import engine
from kilovar.forecasting.model.chronos import locate_chronos
from kilovar.forecasting.model.forecaster import own_model
from kilovar.forecasting.options import SharedOptions
from kilovar.forecasting.request import DEFAULT_QUANTILES, Settings
from kilovar.learners.presets import LEARNERS, PRESETS, Preset, require_torch
from kilovar.learners.settings import ModelOption, model_entries, read_settings

#: The median and the 80% band, which scores, peaks and plots need whatever the user asks for.
BAND = (0.1, 0.5, 0.9)
BASELINE = "naive"


@dataclass(frozen=True)
class Choices:
    models: tuple[str, ...]
    #: Those asked for, ascending.
    quantiles: tuple[float, ...]
    weather_error: bool
    seed: int
    chronos_folder: str
    #: Those of `models` that settings files describe.
    tuned: dict[str, Any]

    @classmethod
    def parse(cls, options: SharedOptions, *, default_weather_error: str) -> "Choices":
        weather_error = options.weather_error or default_weather_error
        if weather_error not in ("typical", "none"):
            raise InputError(f"--weather-error must be typical or none, not {weather_error!r}.")
        check_seed(options.seed)
        (models, tuned), quantiles = (
            parse_models(options.model, engine.MODELS),
            parse_quantiles(options.quantiles),
        )
        folder = locate_chronos(options.chronos_folder) if "chronos" in models else ""
        return cls(models, quantiles, weather_error == "typical", options.seed, folder, tuned)

    @property
    def computed(self) -> tuple[float, ...]:
        return tuple(sorted({*self.quantiles, *BAND}))

    def settings(self, model: str) -> Settings:
        return Settings(
            model, self.computed, self.weather_error, self.seed, self.chronos_folder, self.tuned.get(model)
        )


def quantile_column(level: float) -> str:
    return f"q{round(100 * level):02d}"


def check_seed(seed: int) -> int:
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    return seed


def parse_models(model: ModelOption, known: Collection[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The names, and by name the models that settings files describe."""
    names: list[str] = []
    tuned: dict[str, Any] = {}
    entries: list[Any] = []
    for item in model if isinstance(model, list | tuple) else [model]:
        entries += model_entries(item) if isinstance(item, str | PathLike) else [item]
    for entry in entries or [""]:
        if not isinstance(entry, str | Path):
            entry, own = own_model(entry, taken=[*known, *names])
            tuned[entry] = own
        elif isinstance(entry, Path):
            preset = read_settings(entry, taken=names)
            tuned[preset.name], entry = preset, preset.name
        elif entry not in known:
            raise InputError(f"--model {entry!r} is not known. {_model_advice(entry, known)}")
        names.append(entry)
    if any(isinstance(one, Preset) and one.reads_windows for one in map((LEARNERS | tuned).get, names)):
        require_torch()
    return tuple(dict.fromkeys(names)), tuned


def _model_advice(name: str, known: Collection[str]) -> str:
    close = [one for one in known if name and name in one] or get_close_matches(name, known)
    if close:
        return f"Did you mean {' or '.join(close[:3])}?"
    own = ", ".join(one for one in known if one not in PRESETS)
    return f"Choose from: {own}, or a preset of `kilovar compare`, such as linear or wide-network."


def parse_quantiles(quantiles: str | Sequence[float] | None) -> tuple[float, ...]:
    if quantiles is None:
        return DEFAULT_QUANTILES
    try:
        parts = quantiles.split(",") if isinstance(quantiles, str) else quantiles
        percents = [round(100 * float(part), 6) for part in parts]
    except (TypeError, ValueError):
        percents = []
    # Two digits name the column, so 0.025 and 0.02 could not be told apart.
    if not percents or not all(1 <= percent <= 99 and percent.is_integer() for percent in percents):
        raise InputError(
            f"Cannot use --quantiles {quantiles}. Give hundredths from 0.01 to 0.99, like 0.1,0.5,0.9."
        )
    return tuple(sorted({percent / 100 for percent in percents}))
