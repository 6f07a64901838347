"""The commands. Each hands its values to the Python function of the same name."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import typer

import kilovar
from kilovar.api.options import OPTIONS, Option, options_of
from kilovar.errors import InputError, KilovarError
from kilovar.fleet.options import ComputeOptions
from kilovar.forecasting.options import BacktestOptions, ForecastOptions
from kilovar.load.options import ReadOptions
from kilovar.planning.options import PlanOptions
from kilovar.pmu.options import ScanOptions, SimulateOptions, TrainOptions, WatchOptions
from kilovar.studies.options import PredictOptions, StudyOptions, TuneOptions

if TYPE_CHECKING:
    from kilovar.api.result import Result
    from kilovar.cli.live import LiveProgress


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    #: The first is the positional argument. Every command also gets the options for output.
    options: dict[str, Option]
    #: Gets `report`, `progress`, and each option that was given, as keywords.
    run: Callable[..., "Result"]
    example: str
    #: Makes a line to print after the summary, from the options that were given.
    afterword: Callable[..., str] | None = None
    has_report: bool = True
    #: `run` also gets `folder`, to keep its progress in.
    resumes: bool = False
    #: The files that it may write beside the report, as patterns. They are checked before the work starts.
    writes: Sequence[str] = ()


def _on_load(options: type, without: Sequence[str] = ()) -> dict[str, Option]:
    """The files, the options that read them, and the command's own."""
    what = "Exports of load, as text, workbooks or Parquet, or a folder of them."
    taken = {name: one for name, one in options_of(ReadOptions, options).items() if name not in without}
    return {"files": Option("FILE", what, repeatable=True, is_path=True), **taken}


def named_files(files: list[str] | None) -> Any:
    if not files:
        raise InputError("No input file. Name one after the command, or as files = [...] in a --config file.")
    return files[0] if len(files) == 1 else files


def _plainly(function: str) -> Callable[..., "Result"]:
    """Runs a function that takes only its source and options. By name, so that it is imported when run."""

    def run(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
        source = named_files(files)
        return getattr(kilovar, function)(source, **options)

    return run


def _forecast(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = named_files(files)
    return kilovar.forecast(source, explain=report, **options)


def _compare(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = named_files(files)
    return kilovar.compare(source, watch=_watcher(options["progress"]), **options)


def _watcher(live: "LiveProgress | None") -> Callable[[Any], None] | None:
    if live is None:
        return None

    def show(leaderboard: Any) -> None:
        from kilovar.reports.comparison_report import leaderboard_table

        live.show(leaderboard_table(leaderboard))

    return show


def _tune(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = named_files(files)
    try:
        return kilovar.tune(source, **options)
    except KeyboardInterrupt:
        raise KilovarError("Stopped. The finished trials are kept: run the same command to go on.") from None


def _predict(*, report: bool, progress: object, files: list[str] | None = None, **options: Any) -> "Result":
    if files is None or len(files) < 2:
        raise InputError("Name the model and then the new rows: kilovar predict model.kilovar new.csv")
    return kilovar.predict(files[0], named_files(files[1:]), **options)


def _demo(*, report: bool, **options: Any) -> "Result":
    return kilovar.demo(explain=report, watch=_watcher(options["progress"]), **options)


def _after_demo(topic: str = "forecast", **options: Any) -> str:
    if topic == "events":
        return (
            "This is simulated: a fault, false data, a forged trip, and a fault with a relay disabled.\n"
            "For your own data: kilovar events scan FILE"
        )
    what = "a heat wave in three US zones" if topic == "forecast" else "one US zone"
    return (
        f"This is {what}, from GEFCom2012 (Hong, Pinson and Fan, 2014)"
        f"{'; the rating is made up' * (topic != 'compare')}.\n"
        f"For your own data: kilovar {topic} FILE --timezone ZONE --country CC"
    )


_OF_SERIES = ("audit.csv", "series.csv")

COMMANDS = (
    Command(
        "demo",
        "See what Kilovar does, offline, on bundled data.",
        {
            "topic": Option("TOPIC", "What to show: forecast (the default), plan, compare or events."),
            "seed": OPTIONS["seed"],
        },
        _demo,
        "kilovar demo",
        _after_demo,
    ),
    Command(
        "inspect",
        "Show what an export holds and what is wrong with it, and write it as a tidy table.",
        _on_load(ComputeOptions),
        _plainly("inspect"),
        "kilovar inspect export.xlsx --timezone Europe/London",
        writes=("tidy.csv", *_OF_SERIES),
    ),
    Command(
        "forecast",
        "Forecast load from one step to 14 days ahead, with bands and daily peaks.",
        _on_load(ForecastOptions),
        _forecast,
        "kilovar forecast feeder.csv --timezone Europe/London --country GB --day tomorrow",
        writes=("forecast.csv", "peaks.csv", *_OF_SERIES),
    ),
    Command(
        "backtest",
        "Replay past forecasts, and score them against a baseline.",
        _on_load(BacktestOptions),
        _plainly("backtest"),
        "kilovar backtest feeder.csv --timezone Europe/London --country GB --gate 10:00",
        writes=("backtest.csv", "scores.csv", *_OF_SERIES),
    ),
    Command(
        "plan",
        "Plan peaks and energy from a month to 20 years ahead, and find the year that passes a rating.",
        _on_load(PlanOptions),
        _plainly("plan"),
        "kilovar plan substation.csv --timezone Europe/London --country GB --rating 20MVA",
        writes=(
            "plan.csv",
            "months.csv",
            "seasons.csv",
            "years.csv",
            "history.csv",
            "check.csv",
            *_OF_SERIES,
        ),
    ),
    Command(
        "compare",
        "Rank regression models on a table or a load series, and save the best.",
        _on_load(StudyOptions, without=["fleet"]),
        _compare,
        "kilovar compare substation.csv --timezone Asia/Kolkata --country IN",
        writes=("leaderboard.csv", "importance.csv", "model.kilovar"),
    ),
    Command(
        "select",
        "Find which predictors matter, and whether a model does as well on those alone.",
        _on_load(StudyOptions, without=["time_limit", "fleet"]),
        _plainly("select"),
        "kilovar select billing.csv --target consumption_kwh --series area",
        writes=("predictors.csv", "leaderboard.csv", "model.kilovar"),
    ),
    Command(
        "tune",
        "Search for a model's best settings, and test them on later rows.",
        _on_load(TuneOptions, without=["fleet"]),
        _tune,
        "kilovar tune feeder.csv --country GB --model lstm --optimizer pso,ohpo --trials 20",
        writes=("trials.csv", "scores.csv", "holdout.csv", "settings.json", "model.kilovar"),
        resumes=True,
    ),
    Command(
        "predict",
        "Apply a model that compare, select or tune saved to new rows.",
        # The model settles its series and predictors.
        _on_load(PredictOptions, without=["series", "known", "fleet"])
        | {
            "files": Option(
                "MODEL FILE", "A model.kilovar, then the new rows.", repeatable=True, is_path=True
            )
        },
        _predict,
        "kilovar predict kilovar-compare/model.kilovar next_year.csv --normal-weather",
        writes=("predictions.csv",),
        has_report=False,
    ),
)


EVENTS_HELP = "Find faults and cyber events in PMU data and relay records, from files or live."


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


EVENT_COMMANDS = (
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


WATCH_HELP = "Listen to a live C37.118 stream, and print each event as a line of JSON."
WATCH_EXAMPLE = "kilovar events watch 192.0.2.10:4712 --idcode 7 --record stream.c37"
WATCH_OPTIONS = {"address": Option("HOST:PORT", "The PMU or data concentrator."), **options_of(WatchOptions)}


def run_watch(*, address: str | None = None, **options: Any) -> int:
    if address is None:
        raise InputError("No stream. Name one after the command, as HOST:PORT.")
    stop = threading.Event()
    lines = kilovar.events.watch(address, stop=stop, **options)
    with _stopping_on_signals(stop), closing(lines):
        for line in lines:
            typer.echo(json.dumps(line))
    return 0


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C waits for the frames in hand, so that open events are printed. A second one does not."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask_to_stop(*_: object) -> None:
        restore()
        stop.set()

    for number in before:
        signal.signal(number, ask_to_stop)
    try:
        yield
    finally:
        restore()
