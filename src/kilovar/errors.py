"""The errors that Kilovar raises on purpose. Each holds a `Note`."""

import re
from typing import Any

from kilovar.notes import Note, Severity


class KilovarError(Exception):
    """Something went wrong. `str` says what in one line, and `note` has it as data.

    Examples
    --------
    >>> import kilovar as kv
    >>> try:
    ...     kv.forecast("no-such-file.csv")
    ... except kv.KilovarError as error:
    ...     error.note.severity
    <Severity.ERROR: 4>
    """

    def __init__(self, code: str | Note, /, **said: Any) -> None:
        """Takes a note, or what makes one. A user's own model may give a sentence in place of a code."""
        if isinstance(code, str) and not re.fullmatch(r"\w+\.\w+", code):
            code, said = "notes.own_words", said | {"text": code}
        self.note = code if isinstance(code, Note) else Note(code, Severity.ERROR, **said)
        super().__init__(self.note)

    @property
    def code(self) -> str:
        return self.note.code

    @property
    def option(self) -> str | None:
        """The option that mends it, by its name in Python."""
        return self.note.option


class InputError(KilovarError, ValueError):
    """A file or an option cannot be used. The message names the cause and how to mend it."""
