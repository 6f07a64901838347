"""Keeps values and arrays in a temporary file, so that memory holds only those in hand."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from kilovar.errors import InputError

Value = TypeVar("Value")


class Stored(NamedTuple):
    """Where an array lies in a store: its offset in bytes, and its length in elements."""

    offset: int
    length: int
    dtype: np.dtype[Any]


class TemporaryStore(Mapping[str, Value]):
    """Values by name, in the order of adding, and arrays of which any slice can be read back.

    The first `held` values stay in memory, so a run on a few series writes nothing. Any other is a new copy
    each time. The file has no name to open, and the system removes it even if this process is killed.
    """

    def __init__(self, items: Iterable[tuple[str, Value]] = (), *, held: int = 4) -> None:
        self._most_held = held
        self._held: dict[str, Value] = {}
        #: The offset and size in bytes of each value.
        self._places: dict[str, tuple[int, int]] = {}
        self._file: IO[bytes] | None = None
        self._lock, self._size = threading.Lock(), 0
        for name, value in items:
            self.add(name, value)

    def add(self, name: str, value: Value) -> None:
        if name in self._held or len(self) < self._most_held:
            self._held[name], self._places[name] = value, (0, 0)
        else:
            content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            self._places[name] = self._append(content), len(content)

    def in_order(self) -> Self:
        """Itself, now in order of name."""
        self._places = dict(sorted(self._places.items()))
        return self

    def write(self, arrays: Iterable[NDArray[Any]]) -> Stored:
        """Store one or more arrays of one type end to end, as one."""
        offset, length = self._size, 0
        for array in arrays:
            self._append(np.ascontiguousarray(array).view(np.uint8).data)
            length += len(array)
        return Stored(offset, length, array.dtype)

    def read(self, stored: Stored, start: int, end: int) -> NDArray[Any]:
        """The elements `start:end` of a stored array, read-only."""
        size = stored.dtype.itemsize
        return np.frombuffer(self._bytes(stored.offset + start * size, (end - start) * size), stored.dtype)

    def close(self) -> None:
        """Free the disk now, and not only when the store is collected."""
        if self._file is not None:
            _close(self._file)

    def __getitem__(self, name: str) -> Value:
        return self._held[name] if name in self._held else pickle.loads(self._bytes(*self._places[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self.items()),)

    def __repr__(self) -> str:
        names = [*list(self)[:8], "..."] if len(self) > 8 else list(self)
        return f"<{len(self):,} by name: {', '.join(names)}>"

    def _append(self, content: bytes | memoryview) -> int:
        """Returns its offset."""
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(prefix="kilovar-")  # noqa: SIM115
                    weakref.finalize(self, _close, self._file)
                offset = self._file.seek(self._size)
                self._size += self._file.write(content)
                self._file.flush()
        except OSError as error:
            reason = error.strerror or str(error)
            raise InputError(
                "execution.temporary_folder", folder=tempfile.gettempdir(), reason=reason
            ) from error
        return offset

    def _bytes(self, offset: int, size: int) -> bytes:
        if self._file is None:
            return b""
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()
