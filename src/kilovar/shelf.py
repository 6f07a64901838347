"""A mapping that keeps a fleet's worth of values on disk, so that memory holds only those in hand."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from kilovar.scratch import Scratch

Value = TypeVar("Value")

#: So many values stay in memory, which spares a run on a few series any work.
_HELD = 4


class Shelf(Mapping[str, Value]):
    """In the order of adding. A value that comes from disk is a new copy each time."""

    def __init__(self, items: Iterable[tuple[str, Value]] = (), *, held: int = _HELD) -> None:
        self._held: dict[str, Value] = {}
        self._places: dict[str, tuple[int, int]] = {}
        self._most_held, self._file = held, Scratch()
        for name, value in items:
            self.add(name, value)

    def add(self, name: str, value: Value) -> None:
        if name in self._held or len(self) < self._most_held:
            self._held[name], self._places[name] = value, (0, 0)
            return
        content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._places[name] = self._file.append(content), len(content)

    def in_order(self) -> "Shelf[Value]":
        """Itself, now in order of name."""
        self._places = dict(sorted(self._places.items()))
        return self

    def __getitem__(self, name: str) -> Value:
        if name in self._held:
            return self._held[name]
        return pickle.loads(self._file.read(*self._places[name]))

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
