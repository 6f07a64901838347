"""Where the work on many series runs."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ComputeOptions:
    jobs: int | None = None
    scheduler: str | None = None
