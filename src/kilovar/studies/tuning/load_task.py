"""A search on load series, for `forecast` or `plan`: each series has a model of its own, as it has there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.fleet.runner import try_each
from kilovar.forecasting.rows import readings_at
from kilovar.forecasting.times import local_date
from kilovar.learners.presets import Preset
from kilovar.load.audit.repair import audit
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY, in_zone
from kilovar.load.series import LoadData, LoadSeries
from kilovar.load.wording import counted, time_text
from kilovar.studies.folds import TIME, Split, plan_validation
from kilovar.studies.options import TuneOptions
from kilovar.studies.problem import Problem
from kilovar.studies.tuning.task import HELD_OUT_SHARE, Fold, TuningTask


class Purpose(Protocol):
    """What a command makes of one series."""

    name: str
    #: Sentences on how trials and the last test are scored.
    notes: tuple[str, ...]
    #: Hold out a whole year, unless told otherwise.
    tests_a_year: bool

    def folds(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset, count: int
    ) -> list[Fold]:
        """`count` of them, in time order, from the readings before `start`."""

    def replay(
        self, series: LoadSeries, calendar: Calendar, start: pd.Timestamp, preset: Preset | None, seed: int
    ) -> pd.Series:
        """The command's own median from `start` on, by stamp."""


def load_task(
    purpose: Purpose, data: LoadData, problem: Problem, preset: Preset, options: TuneOptions, count: int
) -> TuningTask:
    start, holdout = _held_out(problem, options, purpose.tests_a_year)
    if options.predictors or options.drop:
        data = replace(data, series={name: _with_only(one, problem) for name, one in data.series.items()})

    def folds_of(series: LoadSeries) -> list[Fold]:
        if not series.load.index[0] < start < series.end:
            raise InputError(
                f"It needs readings before and after {time_text(start)}, where the last test starts."
            )
        return purpose.folds(series, data.calendar, start, preset, count)

    folds, failures = try_each(folds_of, data)
    series = [data.series[name] for name in folds]
    notes = [
        *data.notes,
        f"Each trial is fitted and scored on {counted(count, 'fold')} in time order, all before "
        f"{time_text(start)}. The readings from then on had no part in the search.",
        *purpose.notes,
        "Outages and meter faults are neither learned from nor scored. kilovar inspect lists them.",
    ]
    if options.predictors or options.drop:
        notes.append(
            f"--predictors and --drop choose among the weather and known columns. {purpose.name} makes its "
            "own calendar and lags, and uses every column that it is given: give it the same ones."
        )
    return TuningTask(
        purpose=purpose.name,
        validation=TIME,
        test_validation=TIME,
        stages=[list(stage) for stage in zip(*folds.values(), strict=True)],
        test=_LoadTest(purpose, series, [own[-1].extent for own in folds.values()], data.calendar, start),
        problem=problem,
        holdout=holdout,
        notes=tuple(notes),
        failures=failures,
    )


def _held_out(problem: Problem, options: TuneOptions, tests_a_year: bool) -> tuple[pd.Timestamp, Split]:
    """The midnight at which the last test starts, and the problem's rows on either side of it."""
    time = problem.time
    assert time is not None

    def split_at(holdout: object) -> Split:
        split = plan_validation(problem, replace(options, holdout=holdout, folds=None)).holdout  # type: ignore[arg-type]
        assert split is not None
        return split

    a_year_back = local_date(time.max()) + DAY - pd.DateOffset(years=1)
    if options.holdout is None and tests_a_year:
        date = a_year_back
        if date - pd.DateOffset(years=1) <= local_date(time.min()):
            raise InputError("Tuning for plan needs over two years of readings, or a shorter --holdout.")
    else:
        date = local_date(
            time[split_at(HELD_OUT_SHARE if options.holdout is None else options.holdout).test[0]]
        )
        date = max(date, a_year_back) if options.holdout is None else date
    return in_zone(pd.DatetimeIndex([date]), time.tz)[0], split_at(date.date())


def _with_only(series: LoadSeries, problem: Problem) -> LoadSeries:
    kept = list(problem.predictors.columns)
    stations = series.stations if "temperature" in kept else pd.DataFrame()
    return replace(
        series, weather=series.weather.filter(kept), known=series.known.filter(kept), stations=stations
    )


@dataclass(frozen=True)
class _LoadTest:
    purpose: Purpose
    series: Sequence[LoadSeries]
    extents: Sequence[float]
    calendar: Calendar
    start: pd.Timestamp

    @property
    def rows(self) -> pd.DataFrame:
        parts = []
        for one, extent in zip(self.series, self.extents, strict=True):
            held = self._held(one)
            columns = {"series": one.name, "timestamp": held.index, "actual": held.to_numpy()}
            parts.append(pd.DataFrame(columns | {"extent": extent}))
        return pd.concat(parts, ignore_index=True)

    def predict(self, preset: Preset | None, seed: int) -> Floats:
        return np.concatenate(
            [
                readings_at(
                    self.purpose.replay(one, self.calendar, self.start, preset, seed),
                    pd.DatetimeIndex(self._held(one).index),
                )
                for one in self.series
            ]
        )

    def _held(self, series: LoadSeries) -> pd.Series:
        return sound_readings(series, self.calendar).loc[self.start :].dropna()


def sound_readings(series: LoadSeries, calendar: Calendar, until: pd.Timestamp | None = None) -> pd.Series:
    """As read, with NaN for an outage or a meter's fault, which is no model's error."""
    repaired = audit(series, calendar, until).repaired
    return series.load.iloc[: len(repaired)].where(repaired.notna())
