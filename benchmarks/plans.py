"""`kilovar plan` with default settings: a month, a year and five years ahead, and its speed."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import kilovar as kv
from benchmarks.cases import parser_with_data
from benchmarks.kilovar_calls import measure_command
from benchmarks.tables import LOSS, MEGABYTES, RATIO, SECONDS, SHARE, formatted, print_table

POE = {"peak_poe90": 0.1, "peak_poe50": 0.5, "peak_poe10": 0.9}
NEW_ENGLAND = "long_term/isone_2003_2014.csv.gz"


def pinball(actual, quantiles, levels):
    excess = np.asarray(actual, dtype=float)[..., None] - np.asarray(quantiles, dtype=float)
    return np.maximum(levels * excess, (levels - 1) * excess).mean(axis=-1)


def month_ahead(data: Path, year: int) -> None:
    """GEFCom2014's tasks: each month from a file that ends before it, scored on 99 quantiles."""
    frame = pd.read_csv(data / "long_term/gefcom2014.csv.gz", parse_dates=["timestamp"])
    levels, rows = np.arange(1, 100) / 100, {}
    for start in pd.date_range(f"{year}-01-01", periods=12, freq="MS"):
        table = kv.plan(
            frame[frame["timestamp"] < start], country="US", horizon="1mo", quantiles=levels
        ).table
        actual = frame.set_index("timestamp").loc[table["timestamp"], "load"]
        rows[f"{start:%b}"] = pinball(actual, table.filter(regex=r"^q\d\d$"), levels).mean()
    rows["Mean"] = np.mean(list(rows.values()))
    print_table(f"GEFCom2014, {year}", formatted(pd.DataFrame([rows], ["Pinball loss"]), "{:.3f}"))


def year_ahead(data: Path) -> None:
    cases = {
        "New England": (NEW_ENGLAND, [f"{year}-01-01" for year in range(2005, 2015)]),
        "GEFCom2012's zones": ("fleet/gefcom2012_zones.parquet", ["2006-01-01", "2007-01-01", "2007-07-01"]),
    }
    rows = {}
    for title, (path, origins) in cases.items():
        load = kv.read_load(data / path, country="US")
        spikes = kv.inspect(load).audit.query("kind == 'spike'")
        scores = pd.DataFrame([row for origin in origins for row in _year_from(load, origin, spikes)])
        rows[title] = {
            "Plans": len(scores),
            "Monthly peaks in range": scores["peaks"].mean(),
            "Without spikes": scores["sound peaks"].mean(),
            "Monthly energy in range": scores["energy"].mean(),
            "Hourly error": scores["default"].mean(),
            "Vanilla": scores["vanilla"].mean(),
            "Ratio of the means": scores["default"].mean() / scores["vanilla"].mean(),
            "Geometric mean ratio": stats.gmean(scores["default"] / scores["vanilla"]),
        }
    table = pd.DataFrame(rows).T
    print_table(
        "A year ahead",
        formatted(
            table, dict.fromkeys(table, SHARE) | {"Plans": LOSS} | dict.fromkeys(table.columns[-2:], RATIO)
        ),
    )


def _year_from(load, origin: str, spikes: pd.DataFrame):
    options = {"origin": origin, "horizon": "1y", "quantiles": [0.5]}
    months = kv.plan(load, **options).months.set_index(["series", "period"])
    medians = {
        model: kv.plan(load, model=model, actual_weather=True, **options).table.set_index(
            ["series", "timestamp"]
        )
        for model in ("default", "vanilla")
    }
    for name, series in load.series.items():
        planned = months.loc[name]
        actual = series.load.reindex(medians["default"].loc[name].index)
        by_month = actual.groupby(actual.index.strftime("%Y-%m"))
        peak, energy = by_month.max(), by_month.mean() * by_month.size()
        # New England's file holds two hours' load in the hour that the clocks repeat.
        sound = actual.drop(spikes.loc[spikes["series"] == name, "start"], errors="ignore")
        peaks = {"peaks": peak, "sound peaks": sound.groupby(sound.index.strftime("%Y-%m")).max()}
        yield {
            **{
                key: one.between(planned["peak_poe90"], planned["peak_poe10"]).mean()
                for key, one in peaks.items()
            },
            "energy": energy.between(planned["energy_q10"], planned["energy_q90"]).mean(),
            **{
                model: (table.loc[name, "q50"] - actual).abs().mean() / actual.mean()
                for model, table in medians.items()
            },
        }


def five_years_ahead(data: Path) -> None:
    """From each 1 January with three summers before it, which is the least that the line's interval needs."""
    cases = {
        "ERCOT's zones": kv.read_load(
            data / "long_term/ercot_zones.parquet", country="US", timezone="America/Chicago"
        ),
        "New England": kv.read_load(
            pd.read_csv(data / NEW_ENGLAND, usecols=["timestamp", "load"]), country="US"
        ),
    }
    for title, load in cases.items():
        scores = pd.DataFrame(_peak_scores(load))
        table = scores.groupby("ahead").mean().rename(index=lambda years: f"{years} ahead")
        table.loc["All"] = scores.drop(columns="ahead").mean()
        print_table(
            f"Yearly peaks without weather: {title}", formatted(table, dict.fromkeys(table, "{:.1%}"))
        )


def _peak_scores(load):
    peaks = pd.DataFrame(
        {name: one.load.groupby(one.load.index.year).max() for name, one in load.series.items()}
    )
    levels = np.array(list(POE.values()))
    for origin in peaks.index[3:]:
        years = kv.plan(load, origin=f"{origin}-01-01", horizon="5y", quantiles=[0.5]).years
        for _, row in years[years["period"].astype(int) <= peaks.index[-1]].iterrows():
            year, past = int(row["period"]), peaks.loc[: origin - 1, row["series"]]
            actual, scores = peaks.loc[year, row["series"]], {"ahead": year - origin + 1}
            for name, quantiles in (
                ("Plan", row[list(POE)].to_numpy(float)),
                ("Line", _line(past, year, levels)),
            ):
                scores |= {
                    f"{name}: error": abs(quantiles[1] / actual - 1),
                    f"{name}: in range": quantiles[0] <= actual <= quantiles[2],
                    f"{name}: pinball": pinball(actual, quantiles, levels) / actual,
                }
            yield scores


def _line(peaks: pd.Series, year: int, levels):
    """Least squares through past peaks, with the textbook prediction interval."""
    years, count = peaks.index.to_numpy(float), len(peaks)
    line = np.polynomial.Polynomial.fit(years, peaks, 1)
    scatter = np.sqrt(np.square(peaks - line(years)).sum() / (count - 2))
    reach = np.sqrt(1 + 1 / count + (year - years.mean()) ** 2 / np.square(years - years.mean()).sum())
    return line(year) + stats.t.ppf(levels, count - 2) * scatter * reach


def bills(data: Path) -> None:
    """No setting was chosen on these."""
    sales = pd.read_csv(data / "tables/us_states.csv").query("sector != 'transportation'")
    years = kv.plan(sales, origin="2018-01-01", horizon="5y").years.set_index(["series", "period"])
    keys = [sales["state"] + " / " + sales["sector"], sales["month"].str[:4]]
    actual = sales.groupby(keys)["sales_mwh"].sum().rename_axis(years.index.names)
    scores = {
        "Error": (years["energy_q50"] / actual - 1).abs(),
        "Error of the last year's energy": (actual.xs("2017", level="period") / actual - 1).abs(),
        "In range": actual[years.index].between(years["energy_q10"], years["energy_q90"]),
    }
    table = pd.DataFrame(scores).dropna().astype(float).groupby("period").mean()
    print_table("Yearly energy from monthly bills: US states by sector", formatted(table, SHARE))


def transfers(data: Path) -> None:
    """A lasting step of 15%, down and up in turn, on each of 16 dates."""
    zones = pd.read_parquet(data / "fleet/gefcom2012_zones.parquet")
    rows = {}
    for name in ("zone13", "zone16"):
        zone, found, others = zones[zones["series"] == name], 0, 0
        for number, day in enumerate(pd.date_range("2004-09-15", "2008-02-15", periods=16).normalize()):
            factor = np.where(zone["timestamp"] < day, 1, 1.15 if number % 2 else 0.85)
            audit = kv.plan(zone.assign(load=zone["load"] * factor), country="US", horizon="1mo").audit
            is_near = (audit.loc[audit["kind"] == "transfer", "start"] - day).abs() <= pd.Timedelta(days=7)
            found, others = found + is_near.any(), others + (~is_near).sum()
        rows[name] = {"Found, of 16": found, "Other transfers": others}
    print_table("Transfers put into GEFCom2012's zones", formatted(pd.DataFrame(rows).T, "{:.0f}"))


def speed(data: Path) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in (
            NEW_ENGLAND,
            "long_term/gefcom2014.csv.gz",
            "day_ahead/victoria.csv",
            "day_ahead/tetouan_zone1.csv",
        ):
            path = Path(folder) / Path(name).name.removesuffix(".gz")
            pd.read_csv(data / name, dtype=str).to_csv(path, index=False)
            zone = {"timezone": "Australia/Melbourne"} if "victoria" in name else {}
            forecast, plan = (
                min(measure_command(command, path, zone | own) for _ in range(3))
                for command, own in (("forecast", {}), ("plan", {"horizon": "10y"}))
            )
            rows[path.name] = {
                "forecast s": forecast.wall_seconds,
                "plan s": plan.wall_seconds,
                "Ratio": plan.wall_seconds / forecast.wall_seconds,
                "plan MB": plan.peak_mb,
            }
    formats = {"forecast s": SECONDS, "plan s": SECONDS, "Ratio": SECONDS, "plan MB": MEGABYTES}
    print_table("Ten years ahead, whole processes", formatted(pd.DataFrame(rows).T, formats))


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["month", "year", "five", "bills", "transfers", "speed"],
        help="month year five bills transfers speed",
    )
    parser.add_argument("--year", type=int, default=2011, help="GEFCom2014's year to score (default: 2011)")
    options = parser.parse_args()
    parts = {
        "year": year_ahead,
        "five": five_years_ahead,
        "bills": bills,
        "transfers": transfers,
        "speed": speed,
    }
    parts["month"] = lambda data: month_ahead(data, options.year)
    for part in options.parts:
        parts[part](options.data)


if __name__ == "__main__":
    main()
