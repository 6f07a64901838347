"""Arrays in a temporary file, of which any slice can be read back."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kilovar.errors import KilovarError


class Stored(NamedTuple):
    offset: int
    length: int
    dtype: np.dtype[Any]


class ArrayFile:
    """The system removes the file even if this process is killed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="kilovar-")  # noqa: SIM115

    def write(self, arrays: Iterable[NDArray[Any]]) -> Stored:
        """Arrays of one type, as one."""
        offset, length = self._file.seek(0, 2), 0
        try:
            for array in arrays:
                self._file.write(np.ascontiguousarray(array).view(np.uint8).data)
                length += len(array)
            self._file.flush()
        except OSError as error:
            raise KilovarError(
                f"Cannot write to the temporary folder {tempfile.gettempdir()}: {error.strerror or error}. "
                "Free some space there, or set TMPDIR to another folder."
            ) from error
        return Stored(offset, length, array.dtype)

    def read(self, stored: Stored, start: int, end: int) -> NDArray[Any]:
        size = stored.dtype.itemsize
        self._file.seek(stored.offset + start * size)
        return np.frombuffer(self._file.read((end - start) * size), stored.dtype)

    def close(self) -> None:
        with suppress(OSError):  # what a full disk refused is still in the buffer
            self._file.close()
