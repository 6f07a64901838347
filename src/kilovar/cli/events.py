"""The group `events`. Each command hands its values to the function of that name in `kilovar.events`."""

from typing import TYPE_CHECKING, Any

import kilovar
from kilovar.api.options import Option, options_of
from kilovar.cli.commands import Command, named_files
from kilovar.pmu.options import ScanOptions, SimulateOptions, TrainOptions

if TYPE_CHECKING:
    from kilovar.api.result import Result

HELP = "Find faults and cyber events in PMU data and relay records, from files or live."


def _scan(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = named_files(files)
    return kilovar.events.scan(source, traces=report, **options)


def _train(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = named_files(files)
    return kilovar.events.train(source, **options)


def _simulate(*, report: bool, **options: Any) -> "Result":
    return kilovar.events.simulate(**options)


def _files(what: str) -> dict[str, Option]:
    return {"files": Option("FILE", f"{what}, or a folder of them.", repeatable=True, is_path=True)}


COMMANDS = (
    Command(
        "scan",
        "Find sags, faults, frequency events and false data in recordings. Needs no labels.",
        _files("Tables of phasors, COMTRADE records or C37.118 captures") | options_of(ScanOptions),
        _scan,
        "kilovar events scan capture.pcap --timezone America/Chicago",
        writes=("events.csv",),
    ),
    Command(
        "train",
        "Learn kinds of event from labelled recordings, and save the model.",
        _files("Labelled tables of measurements") | options_of(TrainOptions),
        _train,
        "kilovar events train data1.csv data2.csv data3.csv --label marker",
        writes=("scores.csv", "classes.csv", "labelled_events.csv", "model.kilovar"),
    ),
    Command(
        "simulate",
        "Write labelled practice recordings of a simulated two-line system.",
        options_of(SimulateOptions),
        _simulate,
        "kilovar events simulate --out practice",
        writes=("simulated-[0-9]*.csv",),
        has_report=False,
    ),
)
