"""Faults and cyber events in phasor measurements: `scan`, `train`, `watch` and `simulate`."""

from typing import TYPE_CHECKING

from kilovar.api import lazy_exports

if TYPE_CHECKING:
    from kilovar.api.phasors import ScanResult, SimulateResult, scan, simulate, watch
    from kilovar.api.training import TrainResult, train
else:  # a type checker that saw `__getattr__` would accept any misspelt name
    __getattr__ = lazy_exports(
        __name__,
        {
            "kilovar.api.phasors": "ScanResult SimulateResult scan simulate watch",
            "kilovar.api.training": "TrainResult train",
        },
    )

__all__ = ["ScanResult", "SimulateResult", "TrainResult", "scan", "simulate", "train", "watch"]


def __dir__() -> list[str]:
    return __all__
