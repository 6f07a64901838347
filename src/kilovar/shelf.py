"""A mapping that keeps a fleet's worth of values on disk, so that memory holds only those in hand."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any, TypeVar

from kilovar.errors import InputError

Value = TypeVar("Value")

#: So many values stay in memory, which spares a run on a few series any work.
_HELD = 4


class Shelf(Mapping[str, Value]):
    """In the order of adding. A value that comes from disk is a new copy each time.

    The file has no name that others can open, and the system removes it even if this process is killed.
    """

    def __init__(self, items: Iterable[tuple[str, Value]] = (), *, held: int = _HELD) -> None:
        self._held: dict[str, Value] = {}
        self._places: dict[str, tuple[int, int]] = {}
        self._most_held, self._lock = held, threading.Lock()
        self._file: IO[bytes] | None = None
        for name, value in items:
            self.add(name, value)

    def add(self, name: str, value: Value) -> None:
        if name in self._held or len(self) < self._most_held:
            self._held[name], self._places[name] = value, (0, 0)
            return
        content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(prefix="kilovar-")  # noqa: SIM115
                    weakref.finalize(self, _close, self._file)
                start = self._file.seek(0, 2)
                self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot write to the temporary folder {tempfile.gettempdir()}: {error.strerror or error}. "
                "Free some space there, or set TMPDIR to another folder."
            ) from error
        self._places[name] = start, len(content)

    def in_order(self) -> "Shelf[Value]":
        """Itself, now in order of name."""
        self._places = dict(sorted(self._places.items()))
        return self

    def __getitem__(self, name: str) -> Value:
        if name in self._held:
            return self._held[name]
        start, size = self._places[name]
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            content = self._file.read(size)
        return pickle.loads(content)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self.items()),)

    def __repr__(self) -> str:
        return f"<{len(self):,} by name: {', '.join(list(self)[:8])}{', ...' * (len(self) > 8)}>"


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()
