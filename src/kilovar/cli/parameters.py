"""Turns the described options into the parameters of a Typer command."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from kilovar.api.options import GROUPS, Option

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
