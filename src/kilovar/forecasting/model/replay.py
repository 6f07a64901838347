"""Answers requests with a model of blocks. Requests that can share a block's learning do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kilovar.forecasting.model.bands import PATHS, Bands, Centre
from kilovar.forecasting.model.block import Block, Query
from kilovar.forecasting.model.cases import Case, Piece, Planner
from kilovar.forecasting.model.history import History, View
from kilovar.forecasting.model.outlook import WeatherDesk
from kilovar.forecasting.model.scenarios import (
    USUAL_DAYS,
    usual_conditions,
    usual_day,
    weather_changes,
    weather_errors,
    with_weather_error,
)
from kilovar.forecasting.model.timeline import Timeline
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings

#: A case's number, and one of its pieces.
_Task = tuple[int, Piece]


@dataclass(frozen=True)
class BlockModel:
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
        self._notes: set[str] = set()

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
            self._notes.add(bands.notes[row])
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
        notes = (*case.notes, *sorted(self._notes))
        return Prediction(self._quantiles, self._paths, case.data_end, notes, drivers, case.outlook.check)

    def _drivers(self) -> pd.DataFrame:
        case, slots = self.case, self._timeline.slots
        past = self._timeline.load(case.cutoff).between(case.cutoff - USUAL_DAYS * slots, case.cutoff)
        usual = usual_day(past, slots)[case.leads % slots]
        weather, calendar, recent_load = -np.diff(np.vstack([self._medians, usual]), axis=0)
        parts = {"usual": usual, "weather": weather, "calendar": calendar, "recent_load": recent_load}
        return pd.DataFrame(parts, index=case.request.stamps)
