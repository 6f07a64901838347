"""Each option, described once: for `--help`, for `--config` and for Python's `help()`.

A function or command takes an option when its options dataclass has a field of that name.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, fields, replace
from difflib import get_close_matches
from typing import Any, TypeVar

from kilovar.errors import InputError
from kilovar.planning.options import PlanOptions
from kilovar.pmu.options import ScanOptions, TrainOptions
from kilovar.studies.options import TuneOptions

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    #: What the value looks like in the help.
    metavar: str
    help: str
    #: What the command line turns the value into. Richer text, such as `36h`, is read further down.
    kind: type = str
    repeatable: bool = False
    #: The value may name a file: a config file's folder is its base, and no output may overwrite it.
    is_path: bool = False


#: By the heading that they have in `--help`.
GROUPS: dict[str, dict[str, Option]] = {
    "What to predict": {
        "target": Option("COLUMN", "The column to predict. A load series needs none."),
        "predictors": Option("A,B", "Use only these predictors. Default: all that are known ahead."),
        "drop": Option("COLUMN", "A predictor to leave out.", repeatable=True),
        "normal_weather": Option("", "Fill in each month's usual weather where the rows have none.", bool),
    },
    "Validation": {
        "validation": Option(
            "time|group|shuffled",
            "Which rows test a model. Default: group with --group, else time where there is a time column.",
        ),
        "group": Option("COLUMN", "Rows with the same value here are never split between training and test."),
        "folds": Option("N", "How many times each model is fitted and tested. Default: 5.", int),
        "holdout": Option(
            "30%|DATE", "Keep this share of the rows, or those from this date on, for a last test."
        ),
    },
    "Search": {
        "optimizer": Option(
            "NAME",
            "pso, gwo, hpo, ohpo, tpe or random; several, or all, to compare them. Default: tpe.",
            repeatable=True,
        ),
        "trials": Option("N", "How many settings each optimiser tries. Default: 30.", int),
        "agents": Option("N", "A swarm's size, and how many trials run side by side. Default: 5.", int),
        "objective": Option(
            "NAME",
            "What to minimise: fitness (the paper's), rmse, mae, mse, mape or smape. Default: fitness.",
        ),
        "for_": Option("forecast|plan", "The command that a load series is tuned for. Default: forecast."),
    },
    "Phasors": {
        "nominal": Option(
            "VALUE",
            "The nominal voltage between phases (138kV), one circuit's (R1=138kV), or the frequency (50Hz). "
            "Default: from the data.",
            repeatable=True,
        ),
        "channels": Option("FILE", "A channel map: which column or channel holds what.", is_path=True),
        "label": Option("COLUMN", "The column that says what each row is. Default: found by its name."),
        "normal": Option("LABEL", "The label that means no event. Default: one such as normal or NoEvents."),
        "keep": Option(
            "COLUMN", "Learn from a column that would be left out, such as relay*_log.", repeatable=True
        ),
    },
    "Live stream": {
        "idcode": Option("N", "The stream's ID code. Default: ask as 1, and take what answers.", int),
        "udp": Option("", "Use UDP, not TCP.", bool),
        "listen": Option("", "HOST:PORT is on this computer, and a device sends UDP to it unasked.", bool),
        "record": Option("FILE", "Also write the stream to this file, which scan reads.", is_path=True),
    },
    "Simulation": {
        "runs": Option(
            "N", "How many runs to make, taking the scenarios in turn. Default: one of each.", int
        ),
        "scenarios": Option(
            "LIST", "The paper's numbers, ranges or kinds, such as 1-6,41,false_data. Default: all 37."
        ),
        "per_run": Option("N", "Scenarios in each run, one after another. Default: 1.", int),
        "seconds": Option("N", "The time given to each scenario, from 4 to 600. Default: 6.", float),
        "rate": Option("N", "Frames a second, from 10 to 240. Default: 60.", int),
        "noise": Option(
            "FACTOR", "Scales the errors of measurement; 0 gives exact values. Default: 1.", float
        ),
    },
    "Time to forecast": {
        "horizon": Option(
            "SPAN", "How far ahead, up to 14d: 24h is elapsed time, 1d a local day. Default: 1d."
        ),
        "day": Option("tomorrow|DATE", "Forecast this whole local day, however old the last reading is."),
        "origin": Option("TIME", "When the forecast is made. Default: the step after the last reading."),
        "start": Option(
            "DATE",
            "The first origin, in local time, as 2024-01-31 or 2024-01-31T06:00. "
            "Default: the last third of the data, up to a year.",
        ),
        "end": Option("DATE", "The last origin. Default: as late as the readings allow."),
        "every": Option("SPAN", "The time between origins. Default: 1d."),
        "gate": Option("HH:MM", "Forecast a whole day as at this time on the day before, such as 10:00."),
        "data_delay": Option("SPAN", "How late readings arrive, such as 10h. Newer ones are not used."),
        "max_age": Option("SPAN", "Refuse data that is older than this, such as 36h."),
    },
    "Years ahead": {
        "year_start": Option("MONTH", "The first month of a fiscal year, such as apr. Default: jan."),
        "growth": Option("RATE", "The yearly growth, such as 2%. Default: estimated from the history."),
        "growth_from": Option("YEAR", "Estimate growth from this year on.", int),
        "driver": Option(
            "FILE", "Yearly values that the load follows, such as customers or GDP.", is_path=True
        ),
        "new_load": Option(
            "DATE=SIZE",
            "A load that is to come: 2028-06-01=2MW, or with its series and load factor, "
            "North:2028-06-01=2MW@45%.",
            repeatable=True,
        ),
        "actual_weather": Option("", "With a past --origin, use the weather that then came.", bool),
    },
    "Reading the load": {
        "load": Option(
            "COLUMN",
            "A column of load, or a pattern such as F*. One named load needs no option.",
            repeatable=True,
        ),
        "time": Option("COLUMN", "The column of time stamps, or those of date and time.", repeatable=True),
        "series": Option(
            "COLUMN", "The column that names each row's feeder or zone; or `file`, for its file's name."
        ),
        "sheet": Option("NAME", "The workbook's sheet, or a pattern such as 2024*."),
        "decimal": Option("point|comma", "The decimal mark, where every number is like 1,234."),
        "rename": Option("OLD=NEW", "Joins a column that changed its name between files.", repeatable=True),
        "exclude": Option(
            "COLUMN|FILE",
            "Periods not to learn from: a column that flags them, or a file with a start and end a line.",
            repeatable=True,
            is_path=True,
        ),
        "fleet": Option(
            "FILE", "A table that gives each series its parent, rating and location.", is_path=True
        ),
        "unit": Option("UNIT", "The load's unit, such as MW, MVA, kWh or A."),
    },
    "Clocks": {
        "timezone": Option("ZONE", "Where the load is, such as Europe/London."),
        "file_timezone": Option("ZONE", "The zone that the stamps are written in, if another, such as UTC."),
        "stamps": Option(
            "start|end", "Which end of its interval a stamp marks. Default: as the file shows, or else start."
        ),
        "date_order": Option("dmy|mdy", "Whether 03/04 is 3 April or March 4."),
    },
    "Calendar and weather": {
        "country": Option("CC", "The country whose public holidays apply, such as GB."),
        "subdivision": Option("CODE", "Its state or province, such as VIC."),
        "holidays": Option(
            "FILE", "Your own days off: a date, or a range of dates, on each line.", is_path=True
        ),
        "weather": Option(
            "FILE", "Weather at any step: observed, forecast, or both.", repeatable=True, is_path=True
        ),
        "weather_timezone": Option("ZONE", "The zone of the weather file's stamps. Default: as the load's."),
        "temperature_unit": Option("C|F|K", "The unit of temperatures, where their column does not say."),
        "location": Option(
            "LAT,LON",
            "Fetch this place's weather from Open-Meteo, over the network. `fleet`: each series' own.",
        ),
        "known": Option(
            "COLUMN", "A column, other than weather, whose values are known ahead.", repeatable=True
        ),
        "weather_error": Option(
            "typical|none",
            "Widen the bands for the error of a weather forecast. "
            "Default: typical in forecast, none in backtest.",
        ),
    },
    "Ratings": {
        "rating": Option(
            "LIMIT",
            "The limit that a peak may pass: 20MVA, summer=18MVA, or a bare number in the load's unit.",
            repeatable=True,
        ),
        "season": Option(
            "NAME=MONTHS", "The months of a rating's season, such as summer=may-sep.", repeatable=True
        ),
        "power_factor": Option("NUMBER", "Turns a rating in MVA into MW, or back, such as 0.95.", float),
    },
    "Model": {
        "model": Option(
            "NAME|settings.json",
            "default, vanilla, naive, chronos, lstm, a preset such as lightgbm, or what tune wrote. "
            "A backtest compares several.",
            repeatable=True,
            is_path=True,
        ),
        "models": Option(
            "A,B", "Models by name, or paper for the paper's. In compare, families too. Default: all."
        ),
        "oversample": Option(
            "NAME",
            "For the paper's models: smote (the default), borderline, svm, adasyn, tomek, enn or none.",
        ),
        "time_limit": Option("SPAN", "Stop a model whose folds take longer than this in all. Default: 5min."),
        "chronos_folder": Option(
            "DIR", "Chronos-2's files. Default: fetched once from Hugging Face.", is_path=True
        ),
        "quantiles": Option("LIST", "Default: 0.05,0.1,0.25,0.5,0.75,0.9,0.95."),
        "jobs": Option("N", "Processes to share the work among; -1 for all cores. Default: automatic.", int),
        "scheduler": Option("ADDRESS", "Run the work on this Dask cluster, such as tcp://10.0.0.5:8786."),
        "seed": Option("N", "Seeds the random numbers. Default: 0.", int),
    },
}
OPTIONS = {name: option for group in GROUPS.values() for name, option in group.items()}
#: Options that mean something of their own in these dataclasses, and in those derived from them.
_REWORDED: dict[type, dict[str, Option]] = {
    PlanOptions: {
        "horizon": Option("SPAN", "How far ahead, from 1mo to 20y. Default: 10y."),
        "origin": Option("DATE", "Where the plan starts. Default: the step after the last reading."),
        "model": replace(
            OPTIONS["model"],
            help="default, vanilla, naive (without weather), lstm, a preset, or what tune wrote.",
        ),
    },
    TuneOptions: {
        "model": Option("NAME", "lstm, or a preset of compare. Default: lightgbm."),
        "models": Option("NAME", "The same as --model."),
        "folds": Option("N", "The fits of a trial. Default: 3, or 1 for an LSTM and for plan.", int),
        "holdout": Option("20%|DATE", "The rows of the last test. Default: 20%, or the last year."),
        "time_limit": Option("SPAN", "Give up a trial that takes longer than this. Default: 5min."),
    },
    ScanOptions: {
        "timezone": Option(
            "ZONE", "Show times in this zone, such as America/Chicago. Stamps without a zone are in it."
        ),
        "model": Option("FILE", "Also apply this model.kilovar, from events train.", is_path=True),
    },
    TrainOptions: {
        "group": Option(
            "COLUMN", "Names each row's recording, which is held out whole. Default: each file is one."
        ),
        "drop": Option("COLUMN", "A column not to learn from.", repeatable=True),
        "model": Option(
            "NAME",
            "default (boosted trees), stack (the paper's), mlp, tree, svm, logistic or all. Saves the first.",
            repeatable=True,
        ),
    },
}


def option_fields(*classes: type) -> dict[str, Field[Any]]:
    """The fields of these options dataclasses, in the order of the help."""
    found = {field.name: field for each in classes for field in fields(each)}
    return {name: found[name] for name in sorted(found, key=list(OPTIONS).index)}


def options_of(*classes: type) -> dict[str, Option]:
    """The descriptions of these dataclasses' fields, in the order of the help."""
    described = dict(OPTIONS)
    for owner, reworded in _REWORDED.items():
        if any(issubclass(each, owner) for each in classes):
            described |= reworded
    return {name: described[name] for name in option_fields(*classes)}


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def split_options(function: str, given: Mapping[str, Any], *classes: type) -> list[dict[str, Any]]:
    """The keywords that belong to each dataclass. None stands for the default."""
    known = option_fields(*classes)
    for name in given:
        if name not in known:
            hint = suggestion(name, known) or f" See help(kilovar.{function})."
            raise InputError(f"{function}() has no option {name!r}.{hint}")
    return [
        {field.name: given[field.name] for field in fields(each) if given.get(field.name) is not None}
        for each in classes
    ]


def takes_options(*classes: type) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and docstring, for `help()` and completion."""

    def spell_out(function: Function) -> Function:
        known, described = option_fields(*classes), options_of(*classes)
        signature = inspect.signature(function)
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        lines = [inspect.getdoc(function) or "", "", "Other Parameters", "----------------"]
        for name, field in known.items():
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default))
            option = described[name]
            lines.append(f"{name} : {option.metavar}{', or a list' if option.repeatable else ''}")
            lines += textwrap.wrap(option.help, 100, initial_indent="    ", subsequent_indent="    ")
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        return function

    return spell_out
