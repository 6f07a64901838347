"""Parses the command line, runs a command, and turns the outcome into an exit status."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from kilovar import __version__
from kilovar.api.options import OPTIONS, Option
from kilovar.cli.commands import (
    COMMANDS,
    EVENT_COMMANDS,
    EVENTS_HELP,
    WATCH_EXAMPLE,
    WATCH_HELP,
    WATCH_OPTIONS,
    Command,
    run_watch,
)
from kilovar.cli.parameters import OUTPUT_OPTIONS, read_config, with_parameters
from kilovar.cli.printing import print_error, print_result, progress_bar, tolerate_narrow_encodings
from kilovar.errors import InputError, KilovarError
from kilovar.io.output import MANIFEST, REPORT, RUNS_MANIFEST, check_folder
from kilovar.reports.messages import speaking_to

DONE, FAILED, BAD_INPUT, SOME_SERIES_FAILED, INTERRUPTED = 0, 1, 2, 3, 130


@speaking_to("command")
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status. A fault in Kilovar itself keeps its traceback."""
    tolerate_narrow_encodings()
    words = sys.argv[1:] if arguments is None else arguments
    if list(words) == ["events"]:
        arguments = ["events", "--help"]
    try:
        # Given None, Typer expands wildcards on Windows, whose shells do not.
        status = _app(words)(arguments if words else ["--help"], prog_name="kilovar", standalone_mode=False)
    except KilovarError as error:
        print_error(str(error))
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except typer.TyperException as error:
        print_error(error.format_message())
        return error.exit_code
    except BaseException as error:
        if not _comes_from_ctrl_c(error):
            raise
        status = INTERRUPTED
    if status == INTERRUPTED:  # which is also what Typer makes of Ctrl-C
        typer.echo("Interrupted.", err=True)
    return int(status or DONE)


def _comes_from_ctrl_c(error: BaseException | None) -> bool:
    """A library that is interrupted while it loads may raise an error of its own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _app(words: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Load forecasts and grid-event alarms from a utility's own files. Start with: kilovar demo",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    # Building a command takes time, so the others are left out when one is named.
    for command in [each for each in COMMANDS if each.name in words[:1]] or COMMANDS:
        app.command(command.name, help=command.help, epilog=f"Example: {command.example}")(_callback(command))
    if not any(each.name in words[:1] for each in COMMANDS):
        app.add_typer(_events_app(), name="events")
    return app


def _events_app() -> typer.Typer:
    app = typer.Typer(help=EVENTS_HELP)
    for command in EVENT_COMMANDS:
        app.command(command.name, help=command.help, epilog=f"Example: {command.example}")(_callback(command))
    options = WATCH_OPTIONS | {"config": OUTPUT_OPTIONS["config"]}
    app.command("watch", help=WATCH_HELP, epilog=f"Example: {WATCH_EXAMPLE}")(_configured(run_watch, options))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"kilovar {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar="", help="Show the version and exit.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def _callback(command: Command) -> Callable[..., int]:
    options = command.options | OUTPUT_OPTIONS
    if not command.has_report:
        del options["no_report"]
    return _configured(lambda **given: _run(command, given), options)


def _configured(run: Callable[..., int], options: dict[str, Option]) -> Callable[..., int]:
    """Gives `run` the options of the command line, over those of the config file."""

    def callback(**parsed: Any) -> int:
        given = {name: value for name, value in parsed.items() if value not in (None, [], ())}
        if "config" in given:
            given = read_config(Path(given.pop("config")).expanduser(), options) | given
        return run(**given)

    first = next(iter(options))
    return with_parameters(callback, options, argument="" if first in OPTIONS else first)


def _check_output(command: Command, folder: Path, values: dict[str, Any], *, report: bool) -> None:
    if command.name == "demo":
        topic = values.get("topic", "forecast").replace("events", "scan")
        command = next((one for one in (*COMMANDS, *EVENT_COMMANDS) if one.name == topic), command)
    inputs = [Path(name).expanduser() for name in values.get("files", ())]
    names = [REPORT] if report else []
    for pattern in command.writes:
        names += [path.name for path in folder.glob(pattern)] if "*" in pattern else [pattern]
    # Only several series write this one, and an export of that name may well hold one.
    if any(path.name == "series.csv" for path in inputs):
        names = [name for name in names if name != "series.csv"]
    check_folder(folder, names, inputs, RUNS_MANIFEST if command.name == "simulate" else MANIFEST)


def _run(command: Command, values: dict[str, Any]) -> int:
    folder = Path(values.pop("out", f"kilovar-{command.name}")).expanduser()
    report = command.has_report and not values.pop("no_report", False)
    as_json = values.pop("json", False)
    _check_output(command, folder, values, report=report)
    if command.resumes:
        values["folder"] = folder
    with progress_bar(command.name.capitalize()) as progress:
        result = command.run(report=report, progress=progress, **values)
        files = result.save(folder, report=report)
    print_result(result, files, as_json=as_json)
    if command.afterword and not as_json:
        typer.echo(command.afterword(**values))
    if not result.is_complete:
        return FAILED
    return SOME_SERIES_FAILED if result.failures else DONE
