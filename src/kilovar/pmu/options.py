"""The choices of the `events` commands, as users write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    nominal: str | float | Sequence[str | float] | None = None
    channels: str | PathLike[str] | None = None
    timezone: str | None = None
    model: str | PathLike[str] | None = None


@dataclass(frozen=True, kw_only=True)
class WatchOptions(ScanOptions):
    idcode: int | None = None
    udp: bool = False
    listen: bool = False
    record: str | PathLike[str] | None = None


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    label: str | None = None
    normal: str | int | None = None
    group: str | None = None
    drop: str | Sequence[str] | None = None
    keep: str | Sequence[str] | None = None
    model: str | Sequence[str] | None = None
    oversample: str | None = None
    channels: str | PathLike[str] | None = None
    folds: int | None = None
    jobs: int | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class SimulateOptions:
    runs: int | None = None
    scenarios: str | int | Sequence[str | int] | None = None
    per_run: int = 1
    seconds: float = 6.0
    rate: int = 60
    noise: float = 1.0
    seed: int = 0
