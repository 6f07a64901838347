"""Imports a library without the slow ones that it only looks for, while other threads import as usual."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from threading import Lock
from types import ModuleType

_SKIPPED = ContextVar[tuple[str, ...]]("skipped", default=())
_LOCK = Lock()


class _Skipper:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _SKIPPED.get():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def skipping(*packages: str) -> Iterator[None]:
    """Within it, and in this thread alone, these packages cannot be imported unless they already are."""
    if _Skipper not in sys.meta_path:
        sys.meta_path.insert(0, _Skipper)
    token = _SKIPPED.set(packages)
    try:
        yield
    finally:
        _SKIPPED.reset(token)


def private_copy(package: str, *, without: str) -> ModuleType:
    """A package imported under a name of Kilovar's own, so that other importers still get the whole of it."""
    name = f"_kilovar_{package}"
    with _LOCK, skipping(without):
        if name not in sys.modules:
            found = find_spec(package)
            spec = spec_from_file_location(name, found.origin) if found else None
            if spec is None or spec.loader is None:
                raise ModuleNotFoundError(f"No module named {package!r}", name=package)
            module = sys.modules[name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
