"""Finds events with a saved model: in a stream of frames, or in a plain table."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed
from kilovar.pmu.event import Event
from kilovar.pmu.frames import Frames, Layout
from kilovar.pmu.learning.inputs import FrameReader, restarts, table_columns
from kilovar.pmu.learning.merging import Merger, Stretch, verdicts
from kilovar.pmu.learning.saved import EventModel, open_event_model

#: The `place` of a model's events. It judges all its circuits together.
PLACE = "model"


def as_event_model(model: object) -> EventModel:
    """From the path of its file or folder, or from the result of `train`."""
    if isinstance(model, str | PathLike):
        return open_event_model(Path(model).expanduser())
    if not isinstance(found := getattr(model, "model", model), EventModel):
        raise InputError("The model must be the path of a model.kilovar, or what events.train() returned.")
    return found


def model_finder_maker(named: object) -> Callable[[], "ModelFinder"]:
    model = as_event_model(named)
    if not model.reads_phasors:
        raise InputError(
            f"This model learned from the columns {listed(model.inputs.features, 3)} of a plain table, not "
            "from phasors. Scan a table that has them."
        )
    return lambda: ModelFinder(model)


class ModelFinder:
    """An `EventFinder`. A frame that is marked as bad, or lacks a measurement, raises no alarm."""

    def __init__(self, model: EventModel) -> None:
        self._model, self._merger = model, Merger()
        self._layout: Layout | None = None
        self._reader: FrameReader | None = None
        self._latest: int | None = None
        #: What was assumed. It only grows.
        self.notes = ["The model learned from simulated data."] * model.is_simulated

    def feed(self, frames: Frames) -> list[Event]:
        if not len(frames):
            return []
        ended = (
            []
            if frames.layout is self._layout or frames.layout == self._layout
            else self._adopt(frames.layout)
        )
        if self._reader is None:
            return ended
        starts = restarts(frames.time, frames.layout.frames_per_second, self._latest)
        self._latest = int(frames.time[-1])
        matrix = self._model.inputs.matrix(self._reader.columns(frames, starts))
        return ended + self._judge(matrix, frames.time, starts, self._reader.trusted(frames))

    def feed_table(self, table: Table, time: Integers) -> list[Event]:
        """For a model of a plain table. `time` dates its rows."""
        inputs = self._model.inputs
        matrix = inputs.matrix(table_columns(table, inputs.features, self.notes))
        return self._judge(matrix, time, restarts(time), np.ones(len(time), dtype=bool))

    def finish(self) -> list[Event]:
        return self._events(self._merger.finish())

    def _adopt(self, layout: Layout) -> list[Event]:
        is_first, remarks = self._layout is None, list[str]()
        self._layout, self._reader, self._latest = layout, None, None
        try:
            self._reader = FrameReader(self._model.inputs, layout, remarks)
        except InputError as error:
            if is_first:
                raise
            remarks.append(f"The configuration changed, and the model is set aside. {error}")
        self._note(remarks)
        return self.finish()

    def _judge(self, matrix: Floats, time: Integers, starts: Flags, trusted: Flags) -> list[Event]:
        model = self._model
        gaps = model.inputs.gaps(matrix)
        self._note(
            f"The model passes over frames that lack {model.inputs.required[place]!r}."
            for place in np.unique(
                gaps[gaps.any(axis=1) & trusted].argmax(axis=1) if gaps.any() else []
            ).tolist()
        )
        chances = model.estimator.predict_proba(matrix)
        codes = verdicts(chances.argmax(axis=1), model.normal, trusted & ~gaps.any(axis=1))
        return self._events(self._merger.feed(time, codes, chances.max(axis=1), starts))

    def _note(self, remarks: Iterable[str]) -> None:
        self.notes += [remark for remark in remarks if remark not in self.notes]

    def _events(self, stretches: Iterable[Stretch]) -> list[Event]:
        model = self._model
        who, labels = (
            f"The {model.name} model{', trained on simulated data,' * model.is_simulated}",
            model.labels,
        )
        return [
            Event(
                place=PLACE,
                start=one.start,
                end=one.end,
                kind=labels[one.code],
                magnitude=round(one.peak, 3),
                unit="probability",
                evidence=f"{who} calls this {labels[one.code]}, with probability up to {one.peak:.0%}.",
            )
            for one in stretches
        ]
