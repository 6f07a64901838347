"""The report of `events train`: each model's curves and errors, and the inputs that part the classes."""

import math

from kilovar.pmu.learning.choices import DEFAULT
from kilovar.pmu.learning.training import GROUP, SHUFFLED, Training, class_table
from kilovar.reports import wording
from kilovar.reports.page import Block, Card, Page, Section, Summary, Table
from kilovar.reports.training_figures import (
    confusion_figure,
    importance_figure,
    precision_recall_figure,
    roc_figure,
    spread_figure,
)
from kilovar.reports.training_summary import false_alarm_rate, score_text

_GLOSSARY = {
    "AUC": "The area under the ROC curve: 1 is perfect and 0.5 is chance. It is averaged over the classes.",
    "Precision": "Of the rows that were given a label, the share that had it.",
    "Recall": "Of the rows that had a label, the share that were given it.",
    "Macro-F1": "The harmonic mean of precision and recall, averaged so that a rare class counts in full.",
    "Event": "A stretch of rows with one label. It is found if any alarm overlaps it, and named if one of "
    "its own label does.",
    "False alarm": "An alarm that lies mostly in normal rows.",
    "group": "Each fold is tested on whole recordings that it did not train on.",
    "shuffled": "Test rows are drawn at random. Their neighbours are in training, which flatters a model.",
}


def training_page(found: Training, summary: Summary) -> Page:
    text = "Trust the scores by group. The shuffled ones are there to compare with papers."
    title = "Event model (simulated data)" if found.examples.is_simulated else "Event model"
    sections = [_section(found, name) for name in found.tested]
    return Page(title, summary, Block("Scores", text, table=summary.table), sections, _GLOSSARY)


def _section(found: Training, model: str) -> Section:
    tested = found.tested[model]
    held, shuffled, events = tested.rows[GROUP].overall, tested.rows[SHUFFLED].overall, tested.events.overall
    cards = [
        Card(title, score_text(held[key]), f"{score_text(shuffled[key])} on shuffled rows")
        for title, key in (("AUC", "auc"), ("Macro-F1", "macro_f1"))
    ]
    found_text = f"{events['events_found']:,} of {events['events']:,}"
    cards.append(Card("Events found", found_text, f"{events['events_named']:,} named rightly"))
    if found.examples.normal is not None:
        detail = "no time stamps" if math.isnan(events["normal_hours"]) else false_alarm_rate(found, model)
        cards.append(Card("False alarms", f"{events['false_alarms']:,}", detail))
    how = f"Each class against the rest, with {found.examples.grouping.units} held out."
    blocks = [
        Block("Classes", table=_classes(found, model)),
        Block(
            "Confusion matrix",
            "Counts of rows. The colour is the share of each label's rows.",
            confusion_figure(found, model),
        ),
    ]
    if tested.rows[GROUP].roc:
        blocks += [
            Block("ROC curves", how, roc_figure(found, model)),
            Block("Precision and recall", how, precision_recall_figure(found, model)),
        ]
    if model == found.model.name:
        blocks += _inputs(found)
    return Section(
        model, f"AUC {score_text(held['auc'])}, macro-F1 {score_text(held['macro_f1'])}", cards, blocks
    )


def _classes(found: Training, model: str) -> Table:
    table = class_table(found)
    table = table[table["model"] == model].reset_index(drop=True)
    delays = found.tested[model].events.events.groupby("label")[["delay_seconds", "delay_rows"]].median()
    is_timed = delays["delay_seconds"].notna().any()
    delay = (1000 * delays["delay_seconds"] if is_timed else delays["delay_rows"]).astype(float)
    rows = [
        [
            row["label"],
            *(f"{row[key]:,}" for key in ("rows", "recordings")),
            *(score_text(row[key]) for key in ("auc", "precision", "recall", "f1")),
            f"{row['events_found']:,} of {row['events']:,}" if row["events"] else wording.MISSING,
            wording.number(delay.get(row["label"], math.nan), like=1000),
        ]
        for row in table.to_dict("records")
    ]
    header = ["Label", "Rows", "Recordings", "AUC", "Precision", "Recall", "F1", "Events found"]
    header.append(f"Median delay ({'ms' if is_timed else 'rows'})")
    return Table(header, rows, flagged=frozenset(table.index[~table["scorable"]]), sortable=True)


def _inputs(found: Training) -> list[Block]:
    text = (
        "Each input's share of all that the trees' splits gained."
        if found.model.name == DEFAULT
        else "The share of the variance of each input's ranks that lies between the classes."
    )
    boxes = "The box holds the middle half of each label's rows, and the whiskers nine tenths."
    return [
        Block("The inputs that part the classes", text, importance_figure(found)),
        *(
            Block(name, boxes * (place == 0), spread_figure(found, name))
            for place, name in enumerate(found.spreads)
        ),
    ]
