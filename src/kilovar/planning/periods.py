"""Months, seasons and years, and what the scenarios add up to in each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers, Numbers

_QUARTERS = {"dec-feb": (12, 1, 2), "mar-may": (3, 4, 5), "jun-aug": (6, 7, 8), "sep-nov": (9, 10, 11)}
_LEVELS = (0.1, 0.5, 0.9)
ENERGY = ["energy_q10", "energy_q50", "energy_q90"]
PEAK = ["peak_poe90", "peak_poe50", "peak_poe10"]


@dataclass(frozen=True)
class PeriodLabels:
    """Which period each month belongs to."""

    #: For each month, its period's name, or "" for none; and how many months make that period whole.
    names: list[str]
    lengths: list[int]


@dataclass(frozen=True)
class Periods:
    """Groups months into years and seasons. Months count from January of the year 0."""

    year_start: int
    own_seasons: Mapping[str, tuple[int, ...]]

    def months(self, months: Integers) -> PeriodLabels:
        return PeriodLabels([month_name(month) for month in months], [1] * len(months))

    def years(self, months: Integers) -> PeriodLabels:
        years = (months - self.year_start + 1) // 12
        names = [str(year) if self.year_start == 1 else f"FY{_two_years(year)}" for year in years]
        return PeriodLabels(names, [12] * len(months))

    def seasons(self, months: Integers) -> PeriodLabels:
        names, lengths = [""] * len(months), [0] * len(months)
        for name, own in (self.own_seasons or _QUARTERS).items():
            for position in np.flatnonzero(np.isin(months % 12 + 1, own)):
                year = (months[position] - own[0] + 1) // 12
                names[position] = f"{name} {_two_years(year) if min(own) < own[0] else year}"
                lengths[position] = len(set(own))
        return PeriodLabels(names, lengths)


def month_name(month: int) -> str:
    return f"{month // 12}-{month % 12 + 1:02}"


def month_numbers(stamps: pd.DatetimeIndex) -> Integers:
    return (12 * stamps.year + stamps.month - 1).to_numpy()


def month_starts(months: Integers) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((months - 12 * 1970).astype("datetime64[M]").astype("datetime64[us]"))


@dataclass(frozen=True)
class MonthlyTotals:
    """Months by scenarios. Billing gives no peaks, and only a rating gives the last three."""

    months: Integers
    is_partial: Flags
    energy: Floats
    peak: Floats | None = None
    #: The highest load as a share of the rating then in force.
    loading: Floats | None = None
    hours_over: Floats | None = None
    energy_over: Floats | None = None

    def by(self, grouping: PeriodLabels) -> pd.DataFrame:
        """A row a period: the quantiles, over the scenarios, of its energy, peak and loading."""
        codes, names = pd.factorize(pd.Series(grouping.names, dtype="str").replace("", None))
        order = np.flatnonzero(codes >= 0)
        order = order[np.argsort(codes[order], kind="stable")]
        firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))

        def each(how: np.ufunc, values: Numbers) -> Numbers:
            return how.reduceat(values[order], firsts) if len(order) else values[:0]

        def quantiles(columns: list[str], values: Floats) -> dict[str, Floats]:
            return dict(zip(columns, np.quantile(values, _LEVELS, axis=1).astype(float), strict=True))

        table: dict[str, object] = {"period": names, **quantiles(ENERGY, each(np.add, self.energy))}
        table |= (
            dict.fromkeys(PEAK, np.nan) if self.peak is None else quantiles(PEAK, each(np.maximum, self.peak))
        )
        is_short = np.diff(firsts, append=len(order)) < np.array(grouping.lengths)[order][firsts]
        table["partial"] = is_short | each(np.logical_or, self.is_partial).astype(bool)
        if self.loading is not None and self.hours_over is not None and self.energy_over is not None:
            loading = each(np.maximum, self.loading)
            table["p_over_rating"] = (loading > 1).mean(axis=1)
            table["hours_over_rating"] = each(np.add, self.hours_over).mean(axis=1)
            table["energy_over_rating"] = each(np.add, self.energy_over).mean(axis=1)
            shares = quantiles(["loading_poe90", "loading_poe50", "loading_poe10"], loading)
            table |= {name: shares[name] for name in ("loading_poe50", "loading_poe10")}
        return pd.DataFrame(table)


def _two_years(first: int) -> str:
    return f"{first}-{(first + 1) % 100:02}"
