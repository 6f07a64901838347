"""Which columns of a plain table are measurements, and which would give the recording or the label away."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.io import cells
from kilovar.io.table import Table, listed, plain_name, words

_SUFFIX = r"(?: ?(?:id|no|nr|num|number|name|index|code))?"
_RECORDING = re.compile(
    rf"(?:run|scenario|block|recording|record|trial|experiment|session|case|file|episode|batch){_SUFFIX}"
    r"|event ?(?:id|no|nr|num|number)"
)
_TEXT, _TIMES = "they hold no numbers", "they are times"
_BY_NAME = {
    "they name the recording or the row": re.compile(
        rf"{_RECORDING.pattern}|(?:row|sample|frame|step|group|fold|split|source|simulated){_SUFFIX}"
        r"|(?:.* )?(?:id|index|idx)|unnamed \d+"
    ),
    _TIMES: re.compile(
        r"(?:.* )?(?:time|timestamp|date|datetime|epoch|elapsed|fracsec)(?: .*)?"
        r"|(?:year|month|day|hour|minute|(?:milli|micro|nano)?second)s?"
    ),
    "they look like labels or logs": re.compile(
        r"(?:.* )?(?:labels?|class|marker|target|kind|type|category|cat|flags?|logs?\d*)"
        r"|(?:is |has )?(?:attack|fault|event|anomaly)"
    ),
}
#: Fewer rows for each value or recording could agree by chance.
_ROWS_FOR_PROOF = 10


def matching(patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """The names that are, or fit, one of the patterns, whatever their case."""
    plain = [plain_name(pattern) for pattern in patterns]
    return [
        name
        for name in names
        if any(plain_name(name) == pattern or fnmatchcase(plain_name(name), pattern) for pattern in plain)
    ]


def recording_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _RECORDING.fullmatch(words(name))]


class ColumnSieve:
    """Only ever leaves columns out, so that it may look at all rows and still cannot flatter a score."""

    def __init__(self, keep: Sequence[str]) -> None:
        self._keep = keep
        self._left_out: defaultdict[str, list[str]] = defaultdict(list)

    def by_name(self, table: Table, names: Sequence[str], time: str | None) -> list[str]:
        kept = []
        for name in names:
            reasons = [why for why, pattern in _BY_NAME.items() if pattern.fullmatch(words(name))]
            reasons += [_TIMES] * (name == time)
            if table.kinds[name] != cells.NUMBER:
                self._left_out[_TEXT].append(name)
            elif not self._leaves_out(name, reasons[0] if reasons else None):
                kept.append(name)
        return kept

    def by_content(self, columns: dict[str, Floats], labels: Integers, starts: Flags) -> list[str]:
        """`starts` marks the first row of each recording. A label of -1 is none."""
        return [
            name for name in columns if not self._leaves_out(name, _betrays(columns[name], labels, starts))
        ]

    def notes(self) -> list[str]:
        return [
            f"Columns left out, as {why}{' (--keep)' * (why != _TEXT)}: {listed(names)}."
            for why, names in self._left_out.items()
        ]

    def _leaves_out(self, name: str, why: str | None) -> bool:
        if why is None or matching(self._keep, [name]):
            return False
        self._left_out[why].append(name)
        return True


def _betrays(values: Floats, labels: Integers, starts: Flags) -> str | None:
    present = ~np.isnan(values)
    if not present.any() or (np.ptp(values[present]) == 0 and present.all()):
        return "they never change"
    steps = np.diff(values)[~starts[1:]]
    if len(steps) >= _ROWS_FOR_PROOF * starts.sum():
        if np.all(steps == 0):
            return "they change only between recordings"
        if np.mean(steps > 0) > 0.5 and np.mean(steps < 0) < 0.01 * np.mean(steps > 0):
            return "they count up like a clock"
    if np.array_equal(values[present], values[present].round()):
        values, labels = values[labels >= 0], labels[labels >= 0]
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        if len(distinct) == len(values) > _ROWS_FOR_PROOF**2 and np.ptp(values) < 5 * len(values):
            return "they number the rows"
        if _ROWS_FOR_PROOF * len(distinct) <= len(values):
            pairs = len(pd.unique(codes * (labels.max() + 1) + labels))
            # A count that is noisy within the classes may part them too, and is a measurement.
            changes = np.count_nonzero(np.diff(codes))
            is_code = pairs == len(distinct) and changes <= np.count_nonzero(np.diff(labels)) + starts.sum()
            if pairs == labels.max() + 1 or is_code:
                return "they repeat the labels"
    return None
