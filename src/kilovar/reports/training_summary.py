"""What `events train` found, in sentences."""

import math

import numpy as np

from kilovar.io.table import listed
from kilovar.load.wording import counted
from kilovar.pmu.learning.choices import DEFAULT
from kilovar.pmu.learning.training import GROUP, SHUFFLED, Training
from kilovar.reports import wording
from kilovar.reports.page import Summary, Table

#: A shuffled score that is higher by this much gets a sentence.
_FLATTERY = 0.02


def score_text(value: float) -> str:
    return wording.MISSING if math.isnan(value) else f"{value:.3f}"


def summarise_training(found: Training) -> Summary:
    examples, name = found.examples, found.model.name
    held, shuffled = (found.tested[name].rows[how].overall for how in (GROUP, SHUFFLED))
    start = "On simulated data, with" if examples.is_simulated else "With"
    headline = (
        f"{start} {examples.grouping.units} held out, the {name} model has an AUC of "
        f"{score_text(held['auc'])} and a macro-F1 of {score_text(held['macro_f1'])}."
    )
    facts = [
        f"It learned {counted(len(examples.labels), 'label')} from {counted(len(examples.codes), 'row')} in "
        f"{counted(len(examples.sources), 'file')}."
    ]
    if math.isnan(held["auc"]):
        data = " on simulated data" * examples.is_simulated
        headline = f"The {name} model was trained{data}, but too few events could be held out to score it."
    else:
        flatters = any(shuffled[key] - held[key] > _FLATTERY for key in ("auc", "macro_f1"))
        facts += [
            f"On shuffled rows, as papers report, the AUC is {score_text(shuffled['auc'])}"
            f"{': that flatters it, as each tested row has neighbours in training' * flatters}.",
            _events_text(found),
        ]
    return Summary(headline, facts, _warnings(found), scores_table(found), _notes(found))


def _events_text(found: Training) -> str:
    scores = found.tested[found.model.name].events.overall
    events = found.tested[found.model.name].events.events
    if (events["first_row"] == events["last_row"]).mean() > 0.5:
        return "Most labels last one row, as in a table of separate cases, so scores per event say little."
    if found.examples.normal is None:
        return f"It named {scores['events_named']:,} of {counted(scores['events'], 'event')} rightly."
    false = counted(scores["false_alarms"], "false alarm")
    rate = "" if math.isnan(scores["normal_hours"]) else f" {false_alarm_rate(found, found.model.name)}"
    return (
        f"It found {scores['events_found']:,} of {counted(scores['events'], 'event')}, named "
        f"{scores['events_named']:,} rightly, and raised {false}{rate}."
    )


def false_alarm_rate(found: Training, model: str) -> str:
    scores = found.tested[model].events.overall
    hours = scores["normal_hours"]
    span = f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.2g} minutes"
    return f"in {span} of normal operation ({scores['false_alarms_per_hour']:,.1f} an hour)"


def scores_table(found: Training) -> Table:
    rows = [
        [name, how, *(score_text(scores.overall[key]) for key in ("auc", "macro_f1", "accuracy"))]
        for name, tested in found.tested.items()
        for how, scores in tested.rows.items()
    ]
    return Table(["Model", "Validation", "AUC", "Macro-F1", "Accuracy"], rows, labels=2, sortable=True)


def _warnings(found: Training) -> list[str]:
    examples, warnings = found.examples, []
    if examples.is_simulated:
        warnings.append("The data is simulated. These scores say little about a real grid.")
    rare = found.classes[~found.classes["scorable"]]
    if len(rare):
        which = [
            f"{label!r} ({counted(rows, 'row')} in {counted(recordings, 'recording')})"
            for label, rows, recordings in rare[["label", "rows", "recordings"]].itertuples(index=False)
        ]
        subject = "The class {} is" if len(rare) == 1 else "The classes {} are"
        warnings.append(
            f"{subject.format(listed(which, 5))} too rare to score, and left out of AUC and macro-F1. "
            f"A class needs {found.choices.folds} rows, and separate events in two recordings."
        )
    if cut := [examples.labels[code] for code in examples.grouping.cut if found.classes["scorable"][code]]:
        warnings.append(
            f"The rows of {listed(cut, 5)} lie in one unbroken stretch, which was cut into folds. If they "
            "are one event, its score is too good. Name each row's recording with --group."
        )
    return warnings


def _notes(found: Training) -> list[str]:
    examples, model = found.examples, found.model
    counts = found.classes["rows"]
    notes = [
        f"The labels are those of {examples.label_column!r} (--label). The commonest has "
        f"{counts.max() / counts.min():,.1f} times the rows of the rarest.",
        f"{examples.grouping.note} The test has {counted(found.folds, 'fold')} (--folds).",
        *examples.notes,
    ]
    if np.isnan(examples.seconds).any():
        notes.append("False alarms per hour need time stamps in every file.")
    if model.name != DEFAULT:
        fitted = model.estimator
        notes.append(
            f"For the saved model, {counted(fitted.removed_rows_, 'outlier')} and "
            f"{counted(int((~fitted.kept_).sum()), 'column')} were removed, and "
            f"{counted(fitted.added_rows_, 'row')} added by --oversample {found.choices.oversample}. "
            "Each fold was prepared from its own training rows."
        )
    notes += [f"To bound its time, {name} had its {text}." for name, text in found.shortcuts]
    if len(found.tested) > 1:
        notes.append(f"The first model, {model.name}, is saved.")
    return notes
