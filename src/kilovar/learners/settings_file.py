"""`settings.json`: a model's name and settings, which `tune` writes and `--model` reads."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from kilovar.errors import InputError
from kilovar.io.files import read_bytes
from kilovar.io.table import listed
from kilovar.learners.presets import LEARNERS, Preset
from kilovar.learners.spaces import Choice, Range, space_of, with_values

FILE_NAME = "settings.json"
#: Names and settings files, in a list or in text with commas.
ModelOption = str | PathLike[str] | Sequence[str | PathLike[str]]
_MOST_BYTES = 100_000


def model_entries(option: ModelOption | None) -> list[str | Path]:
    """Each name in lower case, and each settings file as a path."""
    items = [option] if isinstance(option, str | PathLike) else option or ()
    entries: list[str | Path] = []
    for item in map(str, items):
        is_one_file = "," in item and Path(item).expanduser().is_file()
        for part in [item] if is_one_file else map(str.strip, item.split(",")):
            is_file = part.lower().endswith(".json") or Path(part).name != part
            entries.append(Path(part).expanduser() if is_file else part.lower())
    return list(dict.fromkeys(filter(None, entries)))


def settings_paths(option: ModelOption | None) -> list[Path]:
    return [entry.absolute() for entry in model_entries(option) if isinstance(entry, Path)]


def settings_bytes(preset: Preset, values: Mapping[str, Any], found_by: Mapping[str, Any]) -> bytes:
    """`found_by` is for the reader alone."""
    content = {"model": preset.name, "settings": dict(values), "found_by": dict(found_by)}
    return (json.dumps(content, indent=2) + "\n").encode()


def read_settings(path: Path, taken: Collection[str] = ()) -> Preset:
    """The model that the file describes, named like `tuned-lstm` but unlike any name in `taken`."""
    content = _parse(path)
    preset = LEARNERS.get(content["model"].strip().lower())
    if preset is None:
        raise InputError(
            f"{path}: there is no model {content['model']!r}. Name one of: {', '.join(LEARNERS)}."
        )
    space, values = space_of(preset), {}
    for name, value in content["settings"].items():
        if name not in space:
            own = f"Its settings are {listed(list(space), 10)}." if space else "It has none."
            raise InputError(f"{path}: {preset.name} has no setting {name!r}. {own}")
        values[name] = _checked(value, space[name], f"{path}: {name}")
    names = (f"tuned-{preset.name}" + f"-{count}" * (count > 1) for count in range(1, len(taken) + 2))
    name = next(name for name in names if name not in taken)
    return replace(with_values(preset, values), name=name, title=f"{preset.title}, tuned")


def _parse(path: Path) -> dict[str, Any]:
    advice = f'Name the {FILE_NAME} that tune wrote, with its "model" and "settings".'
    try:
        content = json.loads(read_bytes(path, _MOST_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON. {advice}") from error
    except (ValueError, RecursionError):
        content = None
    kinds = {"model": str, "settings": dict}
    if not isinstance(content, dict) or not all(isinstance(content.get(key), kinds[key]) for key in kinds):
        raise InputError(f"{path} is no settings file. {advice}")
    return content


def _checked(value: Any, scope: Range | Choice, where: str) -> Any:
    shown = json.dumps(value)
    if isinstance(scope, Choice):
        if shown not in (options := [json.dumps(option) for option in scope.options]):
            raise InputError(f"{where} must be one of {', '.join(options)}, not {shown}.")
        return value
    least, most = scope.allowed
    if type(value) not in (int, float) or not least <= value <= most or (scope.is_whole and value % 1):
        kind = "a whole number" if scope.is_whole else "a number"
        raise InputError(f"{where} must be {kind} from {least:g} to {most:g}, not {shown}.")
    return int(value) if scope.is_whole else float(value)
