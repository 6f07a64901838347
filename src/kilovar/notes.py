"""What Kilovar assumed, did or could not do, as data. `kilovar.reports.messages` puts it into words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from enum import IntEnum
from typing import Any


class Severity(IntEnum):
    """How far a note bears on the answer."""

    #: How the input was read, or the answer made, where nothing is amiss.
    ASSUMPTION = 1
    #: Something was repaired, left out or made simpler, and the answer is a little the worse for it.
    CAUTION = 2
    #: It changes the answer, or how far that can be trusted. It stands beside the answer.
    WARNING = 3
    #: There is no answer.
    ERROR = 4


@dataclass(frozen=True, init=False)
class Note:
    """One thing that Kilovar has to say. `str` gives it as a sentence.

    Attributes
    ----------
    code : str
        What kind of note it is, as `subject.name`. Programs should go by this, and not by the words.
    severity : Severity
    series : str or None
        The series that it is about, or None if it holds for all.
    option : str or None
        The option that mends or settles it, by its name in Python.
    effect : float
        Ranks notes of one code: such as the number of readings concerned.
    values : mapping
        The files, names, numbers and times that the sentence quotes.

    Examples
    --------
    >>> note = Note("notes.more_alike", count=3)
    >>> note.values["count"], str(note)
    (3, '3 more are like that.')
    """

    code: str
    severity: Severity
    series: str | None
    option: str | None
    effect: float
    values: Mapping[str, Any]

    def __init__(
        self,
        code: str,
        severity: Severity = Severity.ASSUMPTION,
        *,
        series: str | None = None,
        option: str | None = None,
        effect: float = 0.0,
        values: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> None:
        said = {"code": code, "severity": severity, "series": series, "option": option, "effect": effect}
        vars(self).update(said, values={**(values or {}), **named})

    def about(self, series: str | None) -> "Note":
        return replace(self, series=series)

    def __hash__(self) -> int:
        # With its plain values, or a fleet's thousands of one code would each be compared with all others.
        plain = frozenset(
            one for one in self.values.values() if isinstance(one, str | int | float | date | Note)
        )
        return hash((self.code, self.series, self.effect, plain))

    def __str__(self) -> str:
        from kilovar.reports.messages import sentence

        return sentence(self)


def ranked(notes: Iterable[Note]) -> list[Note]:
    """Each once: the most severe first, then each code in its order of coming, and by effect within it."""
    distinct = list(dict.fromkeys(notes))
    order = {code: place for place, code in enumerate(dict.fromkeys(note.code for note in distinct))}
    return sorted(distinct, key=lambda note: (-note.severity, order[note.code], -note.effect))
