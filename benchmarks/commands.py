"""Every command and its Python function, on a small and a large input on which nothing was tuned.

The command is a whole process, report included. The function runs in a process that has already imported
its libraries, and saves nothing.
"""

import json
import sys
import tempfile
import time
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

import kilovar as kv
from benchmarks.cases import ROOT, parser_with_data
from benchmarks.kilovar_calls import executable
from benchmarks.pmu_stream import configuration, data_frames
from benchmarks.process import measure
from benchmarks.tables import MEGABYTES, SECONDS, formatted, print_table

#: The command, what its input is, its files, and its options.
Row = tuple[str, str, list[Path], dict[str, object]]


def inputs(data: Path, folder: Path) -> list[Row]:
    small = (
        [data / "exports" / "ausgrid_Adamstown_132_11kV_FY2021.csv"],
        {"timezone": "Australia/Sydney", "country": "AU"},
    )
    large = [_five_minutes(data, folder / "large.csv")], {"country": "US"}
    hourly = [data / "weather_forecasts" / "load.csv"], {"country": "US"}
    sales = pd.read_csv(data / "tables" / "us_states.csv").drop(columns=["revenue_kusd", "price_c_kwh"])
    sales.query("state == 'OH'").drop(columns="state").to_csv(folder / "ohio.csv", index=False)
    table = [folder / "ohio.csv"], {"target": "sales_mwh", "series": "sector"}
    kv.compare(*table[0], models="lightgbm", **table[1]).save(folder / "table model")
    kv.compare(*hourly[0], models="lightgbm", **hourly[1]).save(folder / "load model")
    (folder / "stream.bin").write_bytes(configuration(20) + b"".join(data_frames(20, 36_000)))
    for runs in (12, 148):
        kv.events.simulate(runs=runs, scenarios="1-12", seed=7).save(folder / f"{runs} runs")

    rows: list[Row] = []
    for command in ("inspect", "forecast", "backtest", "plan"):
        rows += [
            (command, "A year at 15 minutes, as exported", *small),
            (command, "Ten years at 5 minutes", *large),
        ]
    for command in ("compare", "select", "tune"):
        rows += [(command, "624 monthly rows", *table), (command, "Four years of hours", *hourly)]
    return [
        *rows,
        ("predict", "624 monthly rows", [folder / "table model", *table[0]], {}),
        ("predict", "Four years of hours", [folder / "load model", *hourly[0]], {}),
        ("events scan", "A relay record", [data / "pmu" / "comtrade" / "wisp" / "1.cfg"], {}),
        ("events scan", "Ten minutes of 20 PMUs", [folder / "stream.bin"], {}),
        *(("events train", f"{runs} simulated runs", [folder / f"{runs} runs"], {}) for runs in (12, 148)),
        *(("events simulate", f"{runs} runs", [], {"runs": runs}) for runs in (12, 740)),
    ]


def _five_minutes(data: Path, path: Path) -> Path:
    frame = pd.read_csv(
        data / "long_term" / "isone_2003_2014.csv.gz", index_col="timestamp", parse_dates=True
    )
    frame = frame.loc["2005":].resample("5min").interpolate()
    frame["load"] *= 1 + np.random.default_rng(0).normal(0, 0.003, len(frame))
    frame.round(2).to_csv(path)
    return path


def _time_function(answer: str, command: str, files: list[str], options: dict[str, object]) -> None:
    import sklearn.ensemble  # noqa: F401

    function, started = reduce(getattr, command.split(), kv), time.perf_counter()
    function(*files, **options)
    Path(answer).write_text(str(time.perf_counter() - started), encoding="utf-8")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--only", nargs="+", help="commands to time, such as plan scan")
    parser.add_argument("--call", help="used by this script to time one function")
    options = parser.parse_args()
    if options.call:
        return _time_function(*json.loads(options.call))
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (command, what, files, chosen) in enumerate(inputs(options.data, folder)):
            if options.only and command.split()[-1] not in options.only:
                continue
            flags = [f"--{option}={value}" for option, value in chosen.items()]
            whole = measure(
                [executable(), *command.split(), *files, *flags, "--out", folder / f"out{number}"]
            )
            call = json.dumps([str(folder / "seconds"), command, [*map(str, files)], chosen])
            measure([sys.executable, "-m", "benchmarks.commands", "--call", call], cwd=ROOT)
            function = float((folder / "seconds").read_text(encoding="utf-8"))
            results[f"`{command}`: {what}"] = {
                "Command s": whole.wall_seconds,
                "Function s": function,
                "MB": whole.peak_mb,
            }
            print(command, what, results[f"`{command}`: {what}"], file=sys.stderr)
    formats = {"Command s": SECONDS, "Function s": SECONDS, "MB": MEGABYTES}
    return print_table("Wall time, and the largest process", formatted(pd.DataFrame(results).T, formats))


if __name__ == "__main__":
    main()
