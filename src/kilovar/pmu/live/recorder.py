"""Writes a stream's bytes as they come, to a file that did not exist before."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from kilovar.errors import InputError


class Recorder:
    def __init__(self, path: Path) -> None:
        """Where the name is taken it gets a number, so that a service can start again unattended."""
        if path.is_dir():
            raise InputError(f"--record {path} is a folder. Name a file in it.")
        self._is_empty = True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            for number in count(1):
                self.path = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
                with suppress(FileExistsError):
                    self._file = self.path.open("xb")
                    break
        except OSError as error:
            raise InputError(f"Cannot write to --record {path}: {error.strerror}.") from error

    def write(self, content: bytes) -> None:
        self._is_empty = False
        self._file.write(content)
        self._file.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
            if self._is_empty:
                self.path.unlink()
