"""The curve of each set of settings that was fitted, kept in a folder as it comes.

A search is deterministic, so one that is run again asks for the same settings, finds them here, and goes on
from where it was killed.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from kilovar.errors import InputError
from kilovar.learners.presets import Preset
from kilovar.learners.spaces import Values
from kilovar.studies.tuning.task import TuningTask
from kilovar.studies.tuning.trial import Curve

FILE_NAME = ".kilovar-search.jsonl"


def fingerprint(task: TuningTask, preset: Preset, seed: int, objective: str) -> str:
    """Of all that a curve depends on, beside its settings."""
    digest = hashlib.sha256(repr((version("kilovar"), preset, seed, objective, len(task.stages))).encode())
    for fold in (fold for stage in task.stages for fold in stage):
        for values in (fold.x, fold.y, *fold.asked, fold.actual):
            digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()[:32]


def key_of(values: Values) -> str:
    return json.dumps(values, sort_keys=True)


class Journal:
    """Without a folder, it only remembers."""

    def __init__(self, folder: Path | None, search: str) -> None:
        self._path = None if folder is None else folder / FILE_NAME
        self._search = search
        lines = self._read()
        if lines and lines[-1].get("search") != search and not lines[-1].get("finished"):
            raise InputError(
                f"{folder} holds an unfinished search with other data or options. Run that one again to "
                f"finish it, name another folder with --out, or delete {self._path}."
            )
        self.curves: dict[str, Curve] = {}
        for line in lines:
            with suppress(KeyError, TypeError):
                if line["search"] == search:
                    self.curves[key_of(line["settings"])] = Curve(**line["curve"])
        #: The settings that an earlier run fitted.
        self.earlier = frozenset(self.curves)
        self._mode = "a" if self.curves else "w"

    def add(self, values: Values, curve: Curve) -> None:
        self.curves[key_of(values)] = curve
        self._write({"settings": values, "curve": asdict(curve)})

    def finish(self) -> None:
        """From now on, another search may take the folder."""
        self._write({"finished": True})

    def _read(self) -> list[dict[str, Any]]:
        lines = []
        with suppress(OSError):
            for text in self._path.read_bytes().splitlines() if self._path else ():
                with suppress(ValueError):  # a kill may have cut it short
                    lines.append(json.loads(text))
        return [line for line in lines if isinstance(line, dict)]

    def _write(self, line: dict[str, Any]) -> None:
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open(self._mode, encoding="utf-8") as file:
                file.write("\n" + json.dumps({"search": self._search, **line}))
        except OSError as error:
            raise InputError(
                f"Cannot write to {self._path.parent}: {error.strerror}. Name another folder with --out."
            ) from error
        self._mode = "a"
