"""A default backtest of every series in `many/`: substations, buildings, solar homes and regions."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import kilovar as kv
from benchmarks.cases import parser_with_data
from benchmarks.tables import RATIO, SHARE, formatted, print_table

#: The European Union's code for Greece is not the ISO's.
COUNTRIES = {"EL": "GR"}
LEAST_COVERAGE, MOST_COVERAGE = 0.72, 0.88
FORMATS = {"vs naive": RATIO, "coverage80": SHARE, "masked": SHARE, "transfers": "{:.0f}"}


def each_series(data: Path) -> Iterator[tuple[str, str, pd.DataFrame, str]]:
    """The source, name, readings and country. Stamps are on the local clock, so no zone is given."""
    sources = json.loads((data / "many" / "sources.json").read_text(encoding="utf-8"))
    for source, about in sources.items():
        table = pd.read_parquet(data / "many" / f"{source}.parquet")
        columns = [name for name in ("timestamp", "load", "temperature", "irradiance") if name in table]
        for name, rows in table.groupby("series", observed=True):
            country = about["country"] if isinstance(about["country"], str) else COUNTRIES.get(name, name)
            yield source, name, rows[columns].dropna(axis=1, how="all"), country


def backtest(rows: pd.DataFrame, country: str) -> dict[str, float | str]:
    started = time.process_time()
    try:
        result = kv.backtest(rows, country=country, jobs=1)
    except kv.InputError as error:
        return {"refusal": str(error)}
    except Exception as error:
        return {"crash": repr(error)}
    scores, audit = result.scores.query("by == 'all'").set_index("model"), result.audit
    masked = audit[(audit["action"] == "masked") & (audit["column"] == "load")]
    return {
        "pinball": scores.loc["default", "pinball"],
        "vs naive": scores.loc["default", "pinball"] / scores.loc["naive", "pinball"],
        "MAE vs naive": scores.loc["default", "mae"] / scores.loc["naive", "mae"],
        "coverage80": scores.loc["default", "coverage80"],
        "masked": (masked["end"] - masked["start"]).sum() / np.ptp(rows["timestamp"]),
        "transfers": (audit["kind"] == "transfer").sum(),
        "unit changes": (audit["kind"] == "unit_change").sum(),
        "cpu_seconds": time.process_time() - started,
    }


def summary(results: pd.DataFrame) -> pd.Series:
    coverage = results["coverage80"]
    return pd.Series(
        {
            "series": len(results),
            "crashed": results["crash"].count(),
            "refused": results["refusal"].count(),
            "changes of unit": results["unit changes"].sum(),
            "worse than naive": (results["vs naive"] > 1).sum(),
            "band out of range": ((coverage < LEAST_COVERAGE) | (coverage > MOST_COVERAGE)).sum(),
            "vs naive": np.exp(np.log(results["vs naive"]).mean()),
            "least coverage": coverage.min(),
            "most coverage": coverage.max(),
        }
    )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--series", nargs="+", metavar="NAME", help="series or sources; default: all")
    parser.add_argument("--every", type=int, default=1, help="take every nth series")
    parser.add_argument("--first", type=int, default=0, help="starting with this one")
    parser.add_argument("--out", type=Path, help="write each series' figures to this CSV file")
    options = parser.parse_args()
    found = {}
    for number, (source, name, rows, country) in enumerate(each_series(options.data)):
        if number % options.every == options.first and {source, name} & set(options.series or [name]):
            found[source, name] = backtest(rows, country)
            print(name, found[source, name], file=sys.stderr)
    results = pd.DataFrame.from_dict(found, orient="index").rename_axis(["source", "series"])
    results = results.reindex(columns=results.columns.union(["crash", "refusal"], sort=False))
    if options.out:
        results.to_csv(options.out)

    sources = pd.DataFrame(
        {name: summary(rows) for name, rows in [*results.groupby("source"), ("all", results)]}
    )
    formats = dict.fromkeys(sources.index, "{:.0f}") | {"vs naive": RATIO}
    formats |= {"least coverage": SHARE, "most coverage": SHARE}
    print_table(
        "Pinball loss as a ratio to seasonal naive's, and the 80% band", formatted(sources.T, formats)
    )
    results = results.droplevel("source")
    print_table("The worst ten", formatted(results.nlargest(10, "vs naive"), FORMATS))
    furthest = (results["coverage80"] - 0.8).abs().nlargest(10).index
    print_table("The ten bands furthest from 80%", formatted(results.loc[furthest], FORMATS))
    for name, reason in results["crash"].fillna(results["refusal"]).dropna().items():
        print(f"{name}: {reason}")


if __name__ == "__main__":
    main()
