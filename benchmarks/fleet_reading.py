"""Reading a fleet in each layout that utilities export: CPU time for each series, and peak memory."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import parser_with_data
from benchmarks.fleet_data import feeders, write_fleet, write_frames
from benchmarks.process import measure
from benchmarks.tables import MEGABYTES, RATIO, formatted, print_table

LAYOUTS = (
    *("by-series.parquet", "by-time.parquet", "wide.parquet", "by-series.csv", "wide.csv"),
    *("by-feeder", "by-month", "by-day"),
)
_READ = """
import sys, time, pathlib, kilovar.api.reading as api
started = time.process_time()
api.read_load(sys.argv[1], load="F*" if "wide" in pathlib.Path(sys.argv[1]).name else None)
pathlib.Path(sys.argv[2]).write_text(str(time.process_time() - started))
"""


def by_time(wide: pd.DataFrame, period: str) -> Iterator[pd.DataFrame]:
    """In long form, a day or a month at a time."""
    names = wide.columns.drop(["timestamp", "temperature"])
    for _, part in wide.groupby(wide["timestamp"].dt.to_period(period)):
        series = pd.Categorical.from_codes(np.tile(np.arange(len(names)), len(part)), names)
        shared = {name: part[name].to_numpy().repeat(len(names)) for name in ("timestamp", "temperature")}
        yield pd.DataFrame({"series": series, "load": part[names].to_numpy().ravel(), **shared})


def write_layout(data: Path, count: int, path: Path) -> None:
    if path.stem in ("by-series", "by-feeder"):
        write_fleet(data, count, path)
        return
    loads = {frame["series"][0]: frame["load"].to_numpy() for frame in feeders(data, count)}
    wide = pd.concat([next(feeders(data, 1))[["timestamp", "temperature"]], pd.DataFrame(loads)], axis=1)
    if path.suffix:
        write_frames(iter([wide]) if path.stem == "wide" else by_time(wide, "M"), path)
        return
    path.mkdir()
    for number, frame in enumerate(by_time(wide, "M" if path.name == "by-month" else "D")):
        write_frames(iter([frame]), path / f"{number:03}.csv")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--series", type=int, nargs="+", default=[200], help="sizes to try")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    options, results = parser.parse_args(), {}
    for layout in options.layouts:
        for count in options.series:
            with tempfile.TemporaryDirectory() as folder:
                path, seconds = Path(folder) / layout, Path(folder) / "seconds"
                write_layout(options.data, count, path)
                peak = measure([sys.executable, "-c", _READ, str(path), str(seconds)]).peak_mb
                each = 1000 * float(seconds.read_text()) / count
                results[f"{layout}, {count:,} series"] = {"ms a series": each, "memory": peak}
    table = formatted(pd.DataFrame(results).T, {"ms a series": RATIO, "memory": MEGABYTES})
    print_table("Two years at 15 minutes", table)


if __name__ == "__main__":
    main()
