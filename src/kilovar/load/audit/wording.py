"""An audit in sentences."""

import pandas as pd

from kilovar.load.audit.repair import Audit
from kilovar.load.audit.transfers import unsettled
from kilovar.load.grid import DAY
from kilovar.load.wording import counted, duration_text, time_text

_NOUNS = {
    "stuck": "stuck spell",
    "sentinel": "impossible value",
    "excluded": "excluded period",
    "transfer": "load transfer",
    "switching": "switching spell",
    "energised": "first load",
    "unit_change": "unit change",
    "off_grid": "off-grid stamp",
    "unit": "converted unit",
    "register": "running total",
}
_RECENT = pd.Timedelta(days=14)
_MOST_WARNINGS = 3


def noun(kind: str) -> str:
    return _NOUNS.get(kind, kind.replace("_", " "))


def tally(findings: pd.DataFrame) -> str:
    """Such as `2 spikes, 1 gap`."""
    return ", ".join(
        counted(count, noun(str(kind))) for kind, count in findings["kind"].value_counts().items()
    )


def repair_notes(findings: pd.DataFrame) -> list[str]:
    repairs = findings[findings["kind"] != "gap"]
    return [f"Repaired before fitting, and listed in audit.csv: {tally(repairs)}."] if len(repairs) else []


def recent_repairs(audit: Audit) -> tuple[str, ...]:
    """What bears most on a forecast: a lasting change in the last two weeks, or a fault in the last day."""
    table, count = audit.table, len(audit.values)
    ages, is_masked = audit.edges[count] - table["end"], table["action"] == "masked"
    has_changed = table["kind"].isin([*(one.kind for one in audit.rescales), "transfer"]) & (ages < _RECENT)
    is_faulty = is_masked & table["kind"].isin([one.kind for one in audit.faults]) & (ages < DAY)
    step = unsettled(audit.steps, count, DAY // audit.series.step)
    sentences = []
    for _, row in table[(has_changed | is_faulty) & (table["column"] == "load")].iterrows():
        name, start = noun(row["kind"]).capitalize(), time_text(row["start"])
        if row["action"] == "masked":
            detail = f" (the load {row['detail']})" if row["detail"] else ""
            length = duration_text(row["end"] - row["start"])
            sentence = f"{name} from {start}, for {length}{detail}. The forecast is for normal days."
            if row["end"] == audit.edges[count] and row["kind"] in ("outage", "spike"):
                sentence += " Its range allows for the load staying as it is."
        elif row["kind"] == "energised":
            sentence = f"The load starts at {start}. The forecast learns nothing from the idle time before."
        else:
            sentence = f"{name} at {start}, {row['detail']}. The forecast follows the new level."
            if step and row["start"] == audit.edges[step.first]:
                sentence += " Its range allows for the load going back."
        sentences.append(sentence)
    return tuple(sentences[-_MOST_WARNINGS:])
