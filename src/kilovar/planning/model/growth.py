"""Growth: as the history shows it, as the user sets it, or as a driver leads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.cells import NUMBER
from kilovar.io.numbers import numbers
from kilovar.io.sources import Source, read_tables
from kilovar.io.table import Table, listed, plain_name
from kilovar.planning.model.past import MOST_YEARS, SCENARIOS, even_normals
from kilovar.planning.model.trend import Evidence, Prior, Stories, Story
from kilovar.planning.periods import month_name, month_starts

#: Of energy, and of how far peaks outgrow it.
ENERGY = Prior(
    slope=0.01,
    slope_spread=0.015,
    slope_drift=0.004,
    level_drift=0.012,
    anomaly=0.02,
    season_spread=0.002,
    has_spells=True,
)
PEAKINESS = Prior(
    slope=0.0, slope_spread=0.007, slope_drift=0.001, level_drift=0.003, anomaly=0.025, shares_doubt=True
)

_LEAST_MONTHS = 24
#: The future holds recessions and new industry that a history of a few years does not.
_SURPRISES = 1.3


@dataclass(frozen=True)
class Driver:
    name: str
    #: Ascending years, with fractions, and the logarithm of the driver then.
    years: Floats
    logs: Floats

    def at(self, years: Floats) -> Floats:
        """Beyond its ends, it goes on as it went there."""
        first, last = (
            np.diff(self.logs[ends])[0] / np.diff(self.years[ends])[0] for ends in ([0, 1], [-2, -1])
        )
        beyond = first * np.minimum(years - self.years[0], 0) + last * np.maximum(years - self.years[-1], 0)
        return np.interp(years, self.years, self.logs) + beyond


@dataclass(frozen=True)
class Rule:
    """What the user says of growth. With nothing said, all of the history counts."""

    rate: float | None = None
    since: int | None = None
    driver: Driver | None = None

    @property
    def is_told(self) -> bool:
        return self.rate is not None or self.driver is not None


STEADY = Rule(rate=0.0)


class Growth:
    """One index, in logarithms from today's level. Times are years from today, which is the year `now`."""

    def __init__(self, evidence: Evidence, prior: Prior, rule: Rule, now: float) -> None:
        self.evidence, self.rule, self._prior, self._now = evidence, rule, prior, now
        self.history = self._outlook = Stories(evidence, prior)
        self._times = evidence.times
        counts = now + evidence.times >= (rule.since or 0)
        if rule.since and counts.sum() < _LEAST_MONTHS and not counts.all():
            raise InputError(
                f"--growth-from {rule.since} leaves under two years of history. Give an earlier year."
            )
        if rule.driver:
            counts &= now + evidence.times >= rule.driver.years[0] - 0.5
        self.is_fitted = bool(counts.all() or counts.sum() >= _LEAST_MONTHS)
        if self.is_fitted and (rule.driver or not counts.all()):
            chosen = _rows(evidence, counts)
            self._times = chosen.times
            driven = replace(prior, slope=0, slope_spread=0, slope_drift=0, has_spells=False)
            self._outlook = Stories(chosen, driven if rule.driver else prior, self._driver(chosen.times))

    @property
    def span(self) -> tuple[str, str]:
        """The first and last month that bear on the rate."""
        return self.month_at(self._times[0]), self.month_at(self._times[-1])

    def month_at(self, time: float) -> str:
        return month_name(int(12 * (self._now + time)))

    def under(self, rule: Rule) -> "Growth":
        return Growth(self.evidence, self._prior, rule, self._now)

    @property
    def likeliest(self) -> Story:
        return self._outlook.likeliest

    @property
    def elasticity(self) -> float:
        return self.likeliest.trend.elasticity

    def ahead(self, times: Floats) -> Floats:
        """The median of the stories."""
        if self.rule.rate is not None:
            return np.log1p(self.rule.rate) * times
        if (driver := self._driver(times)) is not None:
            return self.elasticity * driver
        return np.median(self._paths(times, even_normals(np.eye(3), [0]))[1], axis=0)

    def doubts(
        self, times: Floats, seed: list[int], *, anomalies: bool, own_seed: int | None = None
    ) -> Floats:
        """Scenarios by times: how far the index may lie from `ahead`."""
        is_told, driver = self.rule.is_told, self._driver(times)
        told, paths = self._paths(times, even_normals(np.eye(3), [*seed, 1], own_seed))
        doubts = np.zeros_like(paths) if is_told else paths - self.ahead(times)
        for number, story in enumerate(self._outlook.each):
            covariance = story.trend.doubt(times, knows_slope=is_told, driver=driver, anomalies=anomalies)
            doubts[told == number] += _SURPRISES * even_normals(covariance, seed, own_seed)[told == number]
        return doubts

    def _paths(self, times: Floats, normals: Floats) -> tuple[Integers, Floats]:
        """For each scenario: the number of its story, and its index at these times."""
        chances = (normals.argsort(axis=0).argsort(axis=0) + 0.5) / SCENARIOS
        told = np.searchsorted(np.cumsum(self._outlook.weights), chances[:, 0])
        paths = np.empty((SCENARIOS, len(times)))
        for number, story in enumerate(self._outlook.each):
            own = told == number
            paths[own] = story.ahead(times, chances[own, 1], normals[own, 2])
        return told, paths

    def _driver(self, times: Floats) -> Floats | None:
        driver = self.rule.driver
        return None if driver is None else driver.at(self._now + times) - driver.at(np.array([self._now]))


def _rows(evidence: Evidence, chosen: Flags) -> Evidence:
    return Evidence(evidence.times[chosen], evidence.values[chosen], evidence.noise[chosen])


#: In logarithms, and as multiples of the usual change.
_LEAST_STEP, _LEAST_ODD, _CLEAR = 0.08, 0.25, 4.5
#: A step must last this many months, and is measured over as many.
_WINDOW = 4
_MOST_STEPS = 12


@dataclass(frozen=True)
class MonthlyFit:
    #: The sound months, and their energy with transfers taken out.
    months: Integers
    energy: Floats
    today: int
    growth: Growth
    #: By its first month, what each transfer multiplies earlier energy by.
    transfers: dict[int, float]
    left_out: Integers

    def normal(self, months: Integers) -> Floats:
        """Of past months, without their own anomalies."""
        times, trend = _times(months, self.today), self.growth.history
        return days_in(months) * np.exp(trend.usual(times) + trend.level(times))

    def futures(self, months: Integers, seed: int) -> Floats:
        """Months by scenarios."""
        times = _times(np.arange(self.today, months[-1] + 1), self.today)
        doubts = self.growth.doubts(times, [seed, 0], anomalies=True)
        logs = self.growth.history.usual(times) + self.growth.ahead(times) + doubts
        return days_in(months)[:, None] * np.exp(logs.T[months - self.today])


def days_in(months: Integers) -> Floats:
    return month_starts(months).days_in_month.to_numpy(dtype=float)


def _times(months: Integers, today: int) -> Floats:
    return (months + 0.5 - today) / 12


def fit_months(months: Integers, energy: Floats, rule: Rule) -> MonthlyFit:
    today = int(months[energy > 0][-1]) + 1
    read = (energy > 0) & (months >= today - 12 * MOST_YEARS)
    logs = pd.Series(np.log(energy[read] / days_in(months[read])), months[read])
    logs = logs.reindex(range(months[read][0], today))
    transfers: dict[int, float] = {}
    while len(transfers) < _MOST_STEPS and (step := _clearest_step(logs)) and step[0] not in transfers:
        logs[logs.index < step[0]] += step[1]
        transfers[step[0]] = float(np.exp(step[1]))
    odd = _odd_months(logs)
    logs = logs.drop(odd).dropna()
    sound = logs.index.to_numpy()
    growth = Growth(
        Evidence(_times(sound, today), logs.to_numpy(), np.ones(len(logs))), ENERGY, rule, today / 12
    )
    left_out = np.union1d(odd, months[energy <= 0]).astype(int)
    return MonthlyFit(sound, days_in(sound) * np.exp(logs.to_numpy()), today, growth, transfers, left_out)


def _adjusted(logs: pd.Series) -> pd.Series | None:
    """Without the pattern of months. Medians of the changes between months give it, whatever the steps."""
    if logs.count() < 36:
        return None
    changes = logs.diff().groupby(logs.index % 12).median().fillna(0)
    return logs - (changes - changes.mean()).cumsum().to_numpy()[logs.index % 12]


def _clearest_step(logs: pd.Series) -> tuple[int, float] | None:
    if (adjusted := _adjusted(logs)) is None:
        return None
    windows = adjusted.rolling(_WINDOW)
    changes = [one.shift(1 - _WINDOW) - one.shift(1) for one in (windows.mean(), windows.median())]
    sharp, lasting = (one - one.median() for one in changes)
    limit = max(_CLEAR * 1.48 * float(lasting.abs().median()), _LEAST_STEP)
    clear = sharp.abs()[(lasting.abs() > limit) & (adjusted.diff() / lasting > 0.4)].dropna()
    return None if clear.empty else (int(clear.idxmax()), float(lasting[clear.idxmax()]))


def _odd_months(logs: pd.Series) -> Integers:
    """Such as a bill that was missed or doubled, or a last month that is not complete."""
    adjusted = _adjusted(logs)
    if adjusted is None:
        # The year before is then the only guide, and cannot say which of the two is wrong, but for the last.
        change = logs.diff(12).dropna()
        is_cut = len(change) > 2 and change.iloc[-1] - change.iloc[:-1].median() < -2 * _LEAST_ODD
        return change.index[-1:].to_numpy() if is_cut else np.array([], dtype=int)
    misses = (adjusted - adjusted.rolling(7, center=True, min_periods=1).median()).abs()
    return logs.index[misses > max(2 * _CLEAR * float(misses.median()), _LEAST_ODD)].to_numpy()


@dataclass(frozen=True)
class Drivers:
    #: By series, or one under "" for all.
    by_series: dict[str, Driver]

    def of(self, name: str) -> Driver:
        return self.by_series.get(name) or self.by_series[""]


def read_drivers(source: Source, names: Sequence[str], notes: list[str]) -> Drivers:
    """A column of years, and one of values: for all series, or named after each."""
    if isinstance(source, pd.Series):
        source = source.rename(str(source.name or "driver")).rename_axis("year")
    table = max(read_tables(source, notes), key=lambda one: len(one.frame))
    year_column, years = _years(table)
    columns = [name for name in table.columns if name != year_column and table.kinds[name] == NUMBER]
    by_name = {plain_name(column): column for column in columns}
    if all(plain_name(name) in by_name for name in names):
        return Drivers({name: _driver(table, by_name[plain_name(name)], years, notes) for name in names})
    if len(columns) != 1:
        raise table.error(
            "--driver needs a column of years and one of values, such as year,customers, or a column named "
            f"after each series. There are: {listed(table.columns)}."
        )
    return Drivers({"": _driver(table, columns[0], years, notes)})


def _years(table: Table) -> tuple[str, Floats]:
    """The first column that names a year in each row, as in 2024, FY2024, 2024/25 or a date."""
    for name in sorted(table.columns, key=lambda name: "year" not in name.lower()):
        texts = table.frame[name].astype("str").str.strip().str.removesuffix(".0")
        found = texts.str.extract(r"^(?:\D*|\d\d?[-/. ]\w+[-/. ])((?:19|20|21)\d\d)(?:\D.*)?$")[0]
        if found.notna().sum() >= max(0.8 * len(found), 2):
            if (twice := (found.duplicated() & found.notna()).to_numpy()).any():
                row = int(twice.argmax())
                raise table.error_at(row, f"{found.iloc[row]} appears twice. Give --driver one row a year.")
            return name, found.astype(float).to_numpy()
    raise table.error("--driver needs a column of two or more years, such as year,customers.")


def _driver(table: Table, column: str, years: Floats, notes: list[str]) -> Driver:
    values = numbers(table, column, notes)
    rows = np.flatnonzero(~np.isnan(values + years))
    if len(rows) < 2:
        raise table.error(f"{column!r} needs values for two or more years.")
    if (values[rows] <= 0).any():
        row = rows[(values[rows] <= 0).argmax()]
        raise table.error_at(
            row, f"{column!r} must be above zero. Give --driver its size, and not its growth."
        )
    rows = rows[np.argsort(years[rows])]
    driver = Driver(column, years[rows] + 0.5, np.log(values[rows]))
    jumps = np.abs(np.diff(driver.logs) / np.diff(driver.years)) > np.log(1.5)
    if jumps.any():
        raise table.error_at(
            rows[jumps.argmax() + 1],
            f"{column!r} changes by over half in a year. Give --driver its size in one unit, and not its "
            "growth.",
        )
    return driver
