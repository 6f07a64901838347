"""Answers requests for forecasts. A live forecast and a backtest both come through here."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from kilovar.forecasting.model.bands import PATHS, Bands, Centre
from kilovar.forecasting.model.baselines import seasonal_naive, vanilla
from kilovar.forecasting.model.cases import (
    USUAL_DAYS,
    Case,
    Piece,
    Planner,
    WeatherDesk,
    usual_conditions,
    usual_day,
    weather_changes,
    weather_errors,
    with_weather_error,
)
from kilovar.forecasting.model.chronos import Chronos
from kilovar.forecasting.model.default import DefaultModel
from kilovar.forecasting.model.forecaster import replay_forecaster
from kilovar.forecasting.model.history import Block, History, Query, View
from kilovar.forecasting.model.regression import PresetModel
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings
from kilovar.forecasting.switching import with_switching
from kilovar.learners.presets import LEARNERS, Preset
from kilovar.load.audit.repair import Audit, audit
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY
from kilovar.load.series import LoadData
from kilovar.load.weather.stations import choose_stations, with_stations
from kilovar.notes import Note
from kilovar.predictors.timeline import Timeline

#: Stations are chosen after this many days of readings, and again after each year.
_FIRST_CHOICE_DAYS, _YEAR_DAYS = 91, 364


MODELS = ("default", "vanilla", "chronos", "naive", *LEARNERS)
_Model = Callable[[Timeline, Sequence[Request], Settings], list[Prediction | Refusal]]


def predict(
    audit: Audit, calendar: Calendar, requests: Sequence[Request], settings: Settings
) -> list[Prediction | Refusal]:
    """One answer a request. No answer depends on which other requests come with it."""
    model = _model(settings)
    answers: dict[int, Prediction | Refusal] = {}
    for era in eras(audit, calendar, [request.readings_until for request in requests]):
        asked = [requests[number] for number in era.numbers]
        answered = model(Timeline(era.audit, calendar), asked, settings)
        for number, answer in zip(era.numbers, answered, strict=True):
            if isinstance(answer, Prediction):
                answer = with_switching(answer, era.audit, requests[number], settings)
                answer = replace(answer, notes=(*era.notes, *answer.notes))
            answers[number] = answer
    return [answers[number] for number in range(len(requests))]


def weather_notes(
    data: LoadData, models: Sequence[str], weather_error: bool, *, replayed: bool
) -> list[Note]:
    """What is assumed of the weather over the horizon."""
    observed: set[str] = set()
    archived: set[str] = set()
    for one in data.series.values():
        observed.update(one.weather.columns)
        archived.update(one.forecasts.kinds if one.forecasts else ())
    if tuple(models) == ("naive",) or not observed:
        return []
    notes = [Note("forecast.archived_weather", kinds=tuple(sorted(archived)))] if archived else []
    if observed - archived:
        notes.append(
            Note(
                "forecast.typical_weather_error" if weather_error else "forecast.exact_weather",
                option="weather_error",
                replayed=replayed,
            )
        )
    return notes


@dataclass(frozen=True)
class Era:
    """The data as it stood for some origins.

    Rescaling the load, or choosing other weather stations, rewrites all of the past. An origin must not see
    that done before it could have been.
    """

    audit: Audit
    #: Which of the moments lie in it.
    numbers: list[int]
    notes: tuple[Note, ...]


def eras(whole: Audit, calendar: Calendar, moments: Sequence[pd.Timestamp]) -> Iterator[Era]:
    """Each moment is the time up to which an origin sees the readings. The audit must reach them all."""
    series, slots = whole.series, DAY // whole.series.step

    @cache
    def stations_after(days: int) -> tuple[str, ...]:
        if not days or series.stations.columns.empty:
            return ()
        load = audit(series, calendar, whole.edges[days * slots]).repaired
        return tuple(sorted(choose_stations(load, series.stations)))

    members: dict[tuple[int, tuple[str, ...]], list[int]] = defaultdict(list)
    for number, moment in enumerate(moments):
        seen = series.readings_by(moment)
        days = seen // slots
        chosen_after = days // _YEAR_DAYS * _YEAR_DAYS or _FIRST_CHOICE_DAYS * (days >= _FIRST_CHOICE_DAYS)
        members[sum(one.known <= seen for one in whole.rescales), stations_after(chosen_after)].append(number)

    for (rescales, stations), numbers in members.items():
        known = whole
        if rescales < len(whole.rescales):
            known = audit(series, calendar, max(moments[number] for number in numbers))
        if stations:
            yield Era(
                replace(known, series=with_stations(series, stations)), numbers, (station_note(stations),)
            )
        else:
            yield Era(known, numbers, ())


def station_note(stations: Sequence[str]) -> Note:
    return Note("origin.stations", origins=None, stations=tuple(stations))


def _model(settings: Settings) -> _Model:
    own = LEARNERS.get(settings.model) if settings.tuned is None else settings.tuned
    if isinstance(own, Preset):
        return BlockModel(lambda history, seed: PresetModel(own, seed))
    if own is not None:
        return partial(replay_forecaster, own)
    models: dict[str, _Model] = {
        "default": BlockModel(DefaultModel),
        "vanilla": BlockModel(lambda history, seed: vanilla, takes_root=False),
        "chronos": partial(replay_forecaster, Chronos(settings.chronos_folder)),
        "naive": BlockModel(lambda history, seed: seasonal_naive, uses_inputs=False),
    }
    return models[settings.model]


#: A case's number, and one of its pieces.
_Task = tuple[int, Piece]


@dataclass(frozen=True)
class BlockModel:
    """Answers requests with a model of blocks. Requests that can share a block's learning do."""

    #: From a history and a seed, the function that forecasts its blocks.
    prepare: Callable[[History, int], Callable[[Block], Centre]]
    uses_inputs: bool = True
    takes_root: bool = True

    def __call__(
        self, timeline: Timeline, requests: Sequence[Request], settings: Settings
    ) -> list[Prediction | Refusal]:
        desk = WeatherDesk(timeline, settings.weather_error) if self.uses_inputs else None
        planner = Planner(timeline, desk, self.takes_root)
        plans = [planner.plan(request) for request in requests]
        answers = {
            number: _Answer(timeline, plan, settings)
            for number, plan in enumerate(plans)
            if isinstance(plan, Case)
        }
        for view, blocks in _share_out(answers).items():
            origins = max(piece.origin for tasks in blocks.values() for _, piece in tasks) + 1
            history = History(timeline, view, origins)
            forecast = self.prepare(history, settings.seed)
            for (first, end), tasks in blocks.items():
                queries = [answers[number].queries(piece) for number, piece in tasks]
                block = Block(history, first, end, [query for some in queries for query in some.all()])
                bands, row = Bands(block, forecast(block)), 0
                for (number, piece), some in zip(tasks, queries, strict=True):
                    answers[number].fill(piece, some, bands, row)
                    row += len(some.all())
        return [
            plan if isinstance(plan, Refusal) else answers[n].prediction() for n, plan in enumerate(plans)
        ]


def _share_out(answers: dict[int, "_Answer"]) -> dict[View, dict[tuple[int, int], list[_Task]]]:
    shared: dict[View, dict[tuple[int, int], list[_Task]]] = defaultdict(lambda: defaultdict(list))
    for number, answer in answers.items():
        for piece in answer.case.pieces:
            shared[piece.view][piece.first, piece.end].append((number, piece))
    return shared


@dataclass(frozen=True)
class _Queries:
    expected: Query
    weather_errors: list[Query]
    usual_conditions: list[Query]

    def all(self) -> list[Query]:
        return [self.expected, *self.weather_errors, *self.usual_conditions]


class _Answer:
    """One request's forecast, as its pieces come in."""

    def __init__(self, timeline: Timeline, case: Case, settings: Settings) -> None:
        self.case, self._timeline, self._settings = case, timeline, settings
        self._levels = np.array(settings.quantiles)
        self._quantiles = np.empty((len(case.leads), len(self._levels)))
        self._paths = np.empty((PATHS, len(case.leads)))
        #: The median, the same in usual weather, and that on a usual day.
        self._medians = np.empty((3, len(case.leads)))
        self._notes: list[Note] = []

    def queries(self, piece: Piece) -> _Queries:
        timeline, case = self._timeline, self.case
        query = Query(piece.origin, {name: case.outlook.values[name] for name, _ in piece.view.inputs})
        return _Queries(
            query,
            weather_errors(case, query),
            usual_conditions(timeline, case, piece, query) if case.request.explain else [],
        )

    def fill(self, piece: Piece, queries: _Queries, bands: Bands, row: int) -> None:
        """Takes the piece's stamps from the rows of `bands` that start at `row`."""
        median, *others = bands.medians[row : row + len(queries.all())]
        if row in bands.notes:
            self._notes.append(bands.notes[row])
        longest_lag = -(-self.case.pieces[-1].end // self._timeline.slots)
        offsets = bands.offsets(row, piece.origin, self._levels)
        deviations = bands.deviations(row, piece.origin, longest_lag, self._settings.seed)
        if count := len(queries.weather_errors):
            changes = weather_changes(self.case, others[:count] - median, np.arange(piece.first, piece.end))
            offsets, deviations = with_weather_error(offsets, deviations, changes, self._settings)
        undo, columns = piece.view.scale.undo, self.case.leads[piece.stamps] - piece.first
        self._quantiles[piece.stamps] = undo(median[:, None] + offsets)[columns]
        self._paths[:, piece.stamps] = undo(median + deviations)[:, columns]
        if queries.usual_conditions:
            usual = undo(np.array(others[count:]))
            self._medians[:, piece.stamps] = np.array([undo(median), usual[0], usual[1:].mean(axis=0)])[
                :, columns
            ]

    def prediction(self) -> Prediction:
        case = self.case
        drivers = self._drivers() if case.request.explain else None
        notes = (*case.notes, *dict.fromkeys(self._notes))
        return Prediction(self._quantiles, self._paths, case.data_end, notes, drivers, case.outlook.check)

    def _drivers(self) -> pd.DataFrame:
        case, slots = self.case, self._timeline.slots
        past = self._timeline.load(case.cutoff).between(case.cutoff - USUAL_DAYS * slots, case.cutoff)
        usual = usual_day(past, slots)[case.leads % slots]
        weather, calendar, recent_load = -np.diff(np.vstack([self._medians, usual]), axis=0)
        parts = {"usual": usual, "weather": weather, "calendar": calendar, "recent_load": recent_load}
        return pd.DataFrame(parts, index=case.request.stamps)
