"""Arrays in a temporary file, of which any slice can be read back."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kilovar.scratch import Scratch


class Stored(NamedTuple):
    offset: int
    length: int
    dtype: np.dtype[Any]


class ArrayFile:
    def __init__(self) -> None:
        self._file = Scratch()

    def write(self, arrays: Iterable[NDArray[Any]]) -> Stored:
        """Arrays of one type, as one."""
        offset, length = self._file.size, 0
        for array in arrays:
            self._file.append(np.ascontiguousarray(array).view(np.uint8).data)
            length += len(array)
        return Stored(offset, length, array.dtype)

    def read(self, stored: Stored, start: int, end: int) -> NDArray[Any]:
        size = stored.dtype.itemsize
        return np.frombuffer(
            self._file.read(stored.offset + start * size, (end - start) * size), stored.dtype
        )

    def close(self) -> None:
        self._file.close()
