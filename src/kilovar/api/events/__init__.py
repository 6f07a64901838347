"""Faults and cyber events in phasor measurements: `scan`, `train`, `watch` and `simulate`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kilovar.api.events.scanning import ScanResult, scan
    from kilovar.api.events.simulating import SimulateResult, simulate
    from kilovar.api.events.training import TrainResult, train
    from kilovar.api.events.watching import watch

__all__ = ["ScanResult", "SimulateResult", "TrainResult", "scan", "simulate", "train", "watch"]

# Imported on first use, so that `scan` does not wait for scikit-learn.
_MODULES = {
    "ScanResult": "scanning",
    "SimulateResult": "simulating",
    "TrainResult": "training",
    "scan": "scanning",
    "simulate": "simulating",
    "train": "training",
    "watch": "watching",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'kilovar.events' has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
