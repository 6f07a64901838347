"""A fitted model of events with all that it needs to judge new frames, and its file."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from kilovar.arrays import Floats
from kilovar.io import model_file
from kilovar.learners.classifiers import TRUSTED_TYPES
from kilovar.pmu.learning.inputs import TABLE, Inputs

_TASK = "events"
_CHECK_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class EventModel:
    name: str
    inputs: Inputs
    #: A fitted scikit-learn classifier, whose classes are places among the labels.
    estimator: Any
    labels: list[str]
    #: The place of the label that is no event.
    normal: int | None
    is_simulated: bool
    #: Made-up rows within the training range. Their predictions prove that a file was opened rightly.
    check_rows: Floats

    @property
    def reads_phasors(self) -> bool:
        return self.inputs.kind != TABLE

    def to_bytes(self) -> bytes:
        about = {
            "task": _TASK,
            "name": self.name,
            "made_with": model_file.library_versions(),
            "inputs": asdict(self.inputs),
            "labels": self.labels,
            "normal": self.normal,
            "simulated": self.is_simulated,
            "check": {
                "rows": self.check_rows.tolist(),
                "predictions": self.estimator.predict_proba(self.check_rows).tolist(),
            },
        }
        return model_file.model_bytes(model_file.ModelFile(about, self.estimator, {}))


def check_rows(matrix: Floats) -> Floats:
    low, high = (np.nan_to_num(extreme.reduce(matrix)) for extreme in (np.fmin, np.fmax))
    return np.random.default_rng(0).uniform(low, high, (_CHECK_ROWS, matrix.shape[1]))


def open_event_model(path: Path) -> EventModel:
    """`path` names the file or its folder."""
    path = model_file.model_path(path)
    file = model_file.read_model_file(path, _TASK, TRUSTED_TYPES)
    about, known = file.about, {field.name for field in fields(Inputs)}
    try:
        inputs = Inputs(**{name: value for name, value in about["inputs"].items() if name in known})
        labels = [str(label) for label in about["labels"]]
        model = EventModel(
            name=str(about["name"]),
            inputs=inputs,
            estimator=file.estimator,
            labels=labels,
            normal=None if about["normal"] is None else range(len(labels))[about["normal"]],
            is_simulated=bool(about["simulated"]),
            check_rows=np.array(about["check"]["rows"], dtype=np.float64).reshape(-1, len(inputs.features)),
        )
        expected = np.array(about["check"]["predictions"], dtype=np.float64).reshape(_CHECK_ROWS, len(labels))
        made_with = model_file.versions_text(about)
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        raise model_file.damaged(path) from error
    model_file.check_predictions(
        path, lambda: model.estimator.predict_proba(model.check_rows), expected, made_with
    )
    return model
