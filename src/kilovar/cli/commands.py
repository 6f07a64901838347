"""The commands. Each hands its values to the Python function of the same name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import kilovar
from kilovar.api.options import Option, option_fields
from kilovar.cli.parameters import described
from kilovar.errors import InputError
from kilovar.forecasting.options import BacktestOptions, ForecastOptions
from kilovar.load.options import ReadOptions
from kilovar.studies.options import PredictOptions, StudyOptions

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


def _source(files: list[str] | None) -> Any:
    if not files:
        raise InputError("No input file. Name one after the command, or as files = [...] in a --config file.")
    return files[0] if len(files) == 1 else files


def _plainly(function: str) -> Callable[..., "Result"]:
    """Runs a function that takes only its source and options. By name, so that it is imported when run."""

    def run(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
        source = _source(files)
        return getattr(kilovar, function)(source, **options)

    return run


def _forecast(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = _source(files)
    return kilovar.forecast(source, explain=report, **options)


def _compare(*, report: bool, files: list[str] | None = None, **options: Any) -> "Result":
    source = _source(files)
    return kilovar.compare(source, explain=report, watch=_watcher(options["progress"]), **options)


def _watcher(live: "LiveProgress | None") -> Callable[[Any], None] | None:
    if live is None:
        return None

    def show(leaderboard: Any) -> None:
        from kilovar.reports.comparison_summary import leaderboard_table

        live.show(leaderboard_table(leaderboard))

    return show


def _predict(*, report: bool, progress: object, files: list[str] | None = None, **options: Any) -> "Result":
    if files is None or len(files) < 2:
        raise InputError("Name the model and then the new rows: kilovar predict model.kilovar new.csv")
    return kilovar.predict(files[0], _source(files[1:]), **options)


def _demo(*, report: bool, **options: Any) -> "Result":
    return kilovar.demo(explain=report, watch=_watcher(options["progress"]), **options)


def _after_demo(topic: str = "forecast", **options: Any) -> str:
    if topic == "events":
        return (
            "This is simulated: a fault, false data, a forged trip, and a fault with a relay disabled.\n"
            "For your own data: kilovar events scan FILE"
        )
    what = "one US zone" if topic == "compare" else "a heat wave in three US zones"
    return (
        f"This is {what}, from GEFCom2012 (Hong, Pinson and Fan, 2014)"
        f"{'; the rating is made up' * (topic == 'forecast')}.\n"
        f"For your own data: kilovar {topic} FILE --timezone ZONE --country CC"
    )


COMMANDS = (
    Command(
        "demo",
        "See what Kilovar does, offline, on bundled data.",
        {
            "topic": Option("TOPIC", "What to show: forecast (the default), compare or events."),
            **described(["seed"]),
        },
        _demo,
        "kilovar demo",
        _after_demo,
    ),
    Command(
        "inspect",
        "Show what an export holds and what is wrong with it, and write it as a tidy table.",
        described(["files", *option_fields(ReadOptions)]),
        _plainly("inspect"),
        "kilovar inspect export.xlsx --timezone Europe/London",
    ),
    Command(
        "forecast",
        "Forecast load from one step to 14 days ahead, with bands and daily peaks.",
        described(["files", *option_fields(ReadOptions, ForecastOptions)]),
        _forecast,
        "kilovar forecast feeder.csv --timezone Europe/London --country GB --day tomorrow",
    ),
    Command(
        "backtest",
        "Replay past forecasts, and score them against a baseline.",
        described(["files", *option_fields(ReadOptions, BacktestOptions)]),
        _plainly("backtest"),
        "kilovar backtest feeder.csv --timezone Europe/London --country GB --gate 10:00",
    ),
    Command(
        "compare",
        "Rank regression models on a table or a load series, and save the best.",
        described(["files", *option_fields(ReadOptions, StudyOptions)]),
        _compare,
        "kilovar compare substation.csv --timezone Asia/Kolkata --country IN",
    ),
    Command(
        "select",
        "Find which predictors matter, and whether a model does as well on those alone.",
        described(
            name for name in ["files", *option_fields(ReadOptions, StudyOptions)] if name != "time_limit"
        ),
        _plainly("select"),
        "kilovar select billing.csv --target consumption_kwh --series area",
    ),
    Command(
        "predict",
        "Apply a model that compare or select saved to new rows.",
        {
            "files": Option(
                "MODEL FILE", "A model.kilovar, then the new rows.", repeatable=True, is_path=True
            ),
            # The model settles its series and predictors.
            **described(
                name for name in option_fields(ReadOptions, PredictOptions) if name not in ("series", "known")
            ),
        },
        _predict,
        "kilovar predict kilovar-compare/model.kilovar next_year.csv --normal-weather",
        has_report=False,
    ),
)
