"""An audit in sentences."""

import pandas as pd

from kilovar.load.audit.repair import Audit
from kilovar.load.wording import counted, duration_text, time_text

_NOUNS = {
    "stuck": "stuck spell",
    "sentinel": "impossible value",
    "excluded": "excluded period",
    "transfer": "load transfer",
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
    """What bears most on a forecast: a rescaling in the last two weeks, or a fault in the last day."""
    table, end = audit.table, audit.edges[len(audit.values)]
    rescaled = table["kind"].isin([one.kind for one in audit.rescales]) & (table["end"] > end - _RECENT)
    masked = table["kind"].isin([one.kind for one in audit.faults]) & (
        table["end"] > end - pd.Timedelta(days=1)
    )
    sentences = []
    for _, row in table[(rescaled | masked) & (table["column"] == "load")].tail(_MOST_WARNINGS).iterrows():
        name, start = noun(row["kind"]).capitalize(), time_text(row["start"])
        if row["action"] == "masked":
            detail = f" (the load {row['detail']})" if row["detail"] else ""
            length = duration_text(row["end"] - row["start"])
            sentences.append(f"{name} from {start}, for {length}{detail}. The forecast is for normal days.")
        else:
            sentences.append(f"{name} at {start}, {row['detail']}. The forecast follows the new level.")
    return tuple(sentences)
