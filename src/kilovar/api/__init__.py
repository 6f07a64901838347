"""The public functions, and their results. `kilovar` and `kilovar.events` export them."""

from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__` that imports each name on first use.

    So the command's help does not wait for pandas, nor `forecast` for scikit-learn. `modules` gives the names
    that each module holds, with spaces between them.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find
