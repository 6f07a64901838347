"""Reads `--config FILE.toml` into the values that the command line would have given."""

from collections.abc import Mapping
from datetime import date, time
from keyword import iskeyword
from pathlib import Path
from typing import Any

from kilovar.api.options import Option, suggestion
from kilovar.cli.parameters import flag
from kilovar.errors import InputError
from kilovar.io.files import read_toml

_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def read_config(path: Path, options: Mapping[str, Option]) -> dict[str, Any]:
    """Keys are the options' names, with dashes or underscores. Paths start from the file's own folder."""
    known = [name for name in options if name != "config"]
    values = {}
    for key, value in read_toml(path, "config file").items():
        name = key.replace("-", "_") + "_" * iskeyword(key)
        if name not in known:
            hint = suggestion(key, (flag(each).removeprefix("--") for each in known))
            raise InputError(f"{path}: {key!r} is not an option of this command.{hint}")
        option = options[name]
        if name in ("quantiles", "predictors", "models", "scenarios") and isinstance(value, list):
            value = ",".join(map(str, value))
        if name == "model" and option.repeatable and isinstance(value, str):
            value = [part.strip() for part in value.split(",")]  # a path among them has its own base
        items = value if option.repeatable and isinstance(value, list) else [value]
        converted = [_convert(item, option, path, key) for item in items]
        values[name] = converted if option.repeatable else converted[0]
    return values


def _convert(value: object, option: Option, path: Path, key: str) -> object:
    if option.kind is str and isinstance(value, date | time):
        value = value.isoformat(timespec="minutes") if isinstance(value, time) else value.isoformat()
    elif option.kind in (str, float) and type(value) in (int, float):
        value = str(value) if option.kind is str else float(str(value))
    if type(value) is not option.kind:
        raise InputError(f"{path}: {key} must be {_EXPECTED[option.kind]}, not {value!r}.")
    if not option.is_path or (option.metavar.startswith("NAME|") and not Path(str(value)).suffix):
        return value
    located = path.parent / Path(str(value)).expanduser()
    return value if "COLUMN" in option.metavar and not located.exists() else str(located)
