"""A temporary file that the system removes even if this process is killed, and that has no name to open."""

import tempfile
import threading
import weakref
from contextlib import suppress
from typing import IO

from kilovar.errors import InputError


class Scratch:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock, self.size = threading.Lock(), 0

    def append(self, content: bytes | memoryview) -> int:
        """Returns where it starts."""
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(prefix="kilovar-")  # noqa: SIM115
                    weakref.finalize(self, _close, self._file)
                start = self._file.seek(self.size)
                self.size += self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot write to the temporary folder {tempfile.gettempdir()}: {error.strerror or error}. "
                "Free some space there, or set TMPDIR to another folder."
            ) from error
        return start

    def read(self, start: int, size: int) -> bytes:
        if self._file is None:
            return b""
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        if self._file is not None:
            _close(self._file)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk refused is still in the buffer
        file.close()
