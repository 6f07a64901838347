"""Answers requests for forecasts. A live forecast and a backtest both come through here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kilovar.forecasting.eras import eras
from kilovar.forecasting.model.baselines import seasonal_naive, vanilla
from kilovar.forecasting.model.chronos import chronos
from kilovar.forecasting.model.default import DefaultModel
from kilovar.forecasting.model.regression import PresetModel
from kilovar.forecasting.model.replay import BlockModel
from kilovar.forecasting.model.timeline import Timeline
from kilovar.forecasting.request import Prediction, Refusal, Request, Settings
from kilovar.forecasting.switching import with_switching
from kilovar.learners.presets import LEARNERS, Preset
from kilovar.load.audit.repair import Audit
from kilovar.load.calendar import Calendar

Model = Callable[[Timeline, Sequence[Request], Settings], list[Prediction | Refusal]]


def _from_preset(preset: Preset) -> Model:
    return BlockModel(lambda history, seed: PresetModel(preset, seed))


MODELS: dict[str, Model] = {
    "default": BlockModel(DefaultModel),
    "vanilla": BlockModel(lambda history, seed: vanilla, takes_root=False),
    "chronos": chronos,
    "naive": BlockModel(lambda history, seed: seasonal_naive, uses_inputs=False),
    **{name: _from_preset(preset) for name, preset in LEARNERS.items()},
}


def predict(
    audit: Audit, calendar: Calendar, requests: Sequence[Request], settings: Settings
) -> list[Prediction | Refusal]:
    """One answer a request. No answer depends on which other requests come with it."""
    model = _from_preset(settings.tuned) if settings.tuned else MODELS[settings.model]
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
