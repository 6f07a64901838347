"""One map over the machine's cores, or a cluster's."""

import operator
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

from kilovar.errors import InputError, KilovarError

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Called with how many items are done, and how many there are.
Progress = Callable[[int, int], None]

# A worker spends about as long on its imports as on one forecast, so it must have a few to pay its way.
_ITEMS_PER_WORKER = 3


@dataclass
class Steps:
    progress: Progress | None
    total: int
    done: int = 0

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self.progress:
            self.progress(self.done, self.total)


@dataclass(frozen=True)
class Lost:
    """Stands for the result of an item whose process crashed each time that it was tried."""

    reason: str


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """`function` of each item, in order. `jobs` counts processes: -1 for one a core, None to choose."""
    steps, results = Steps(progress, len(items)), []
    steps.advance(0)
    with closing(stream_map(function, items, len(items), jobs=jobs, scheduler=scheduler)) as stream:
        for result in stream:
            if isinstance(result, Lost):
                raise KilovarError(f"Part of the work failed: {result.reason}. Try --jobs 1.")
            results.append(result)
            steps.advance()
    return results


def stream_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    count: int,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Generator[Result | Lost, None, None]:
    """The same for `count` items that are made, and results that are used, a few at a time.

    The workers end with the last result, or when the generator is closed.
    """
    size = count_workers(jobs, count, scheduler)
    if size == 1 and not scheduler:
        # Our matrices are small: more BLAS threads only spin, and may change the last digits.
        with threadpool_limits(limits=1, user_api="blas"):
            yield from map(function, items)
        return
    from kilovar.workers import DONE, Task, Workers

    with Workers(size, function, scheduler) as workers:
        for outcome in workers.in_order(Task(None, operator.call, (item,)) for item in items):
            yield outcome.value if outcome.status == DONE else Lost(outcome.value)


def count_workers(jobs: int | None, items: int, scheduler: str | None = None) -> int:
    """With a scheduler, the most that may be used: the cluster's own size is not known yet."""
    if jobs is not None and jobs < 1 and jobs != -1:
        raise InputError(f"--jobs must be 1 or more, or -1 for all cores, not {jobs}.")
    if scheduler:
        return max(1, items if jobs is None or jobs == -1 else min(jobs, items))
    useful = items // _ITEMS_PER_WORKER if jobs is None else items
    if useful <= 1:
        return 1
    if jobs is None or jobs == -1:
        from joblib import cpu_count  # unlike the standard library's, it knows a container's quota

        jobs = int(cpu_count())
    return min(jobs, useful)
