"""Options as the command line and a config file give them."""

import inspect
from collections.abc import Callable, Mapping
from datetime import date, time
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, Any

import typer

from kilovar.api.options import GROUPS, Option, suggestion
from kilovar.errors import InputError
from kilovar.io.files import read_toml

OUTPUT_OPTIONS = {
    "out": Option("DIR", "The folder to write. Default: kilovar-COMMAND.", is_path=True),
    "no_report": Option("", "Skip report.html.", bool),
    "json": Option("", "Print the summary as JSON.", bool),
    "config": Option("FILE.toml", "Holds any option, and the input files. The command line wins."),
}

_HEADINGS = {name: title for title, group in GROUPS.items() for name in group}


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")  # for_ is --for


def with_parameters(
    function: Callable[..., int], options: dict[str, Option], argument: str
) -> Callable[..., int]:
    """Give a `**values` function the signature that Typer reads. What is not given arrives as None."""
    annotations = {name: _annotation(name, option, name == argument) for name, option in options.items()}
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = annotations
    return function


def _annotation(name: str, option: Option, positional: bool) -> Any:
    kind: Any = list[str] if option.repeatable else option.kind
    if positional:
        return Annotated[kind | None, typer.Argument(metavar=option.metavar, help=option.help)]
    declaration = typer.Option(
        flag(name),
        metavar=option.metavar,
        help=option.help + (" Repeatable." if option.repeatable else ""),
        rich_help_panel=_HEADINGS.get(name, "Output"),
    )
    return Annotated[kind | None, declaration]


_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def read_config(path: Path, options: Mapping[str, Option]) -> dict[str, Any]:
    """Keys are the options' names, with dashes or underscores. Paths start from the file's own folder."""
    known = [name for name in options if name != "config"]
    values = {}
    for key, value in read_toml(path, "config").items():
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
