"""One map over the machine's cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
    progress: Progress | None = None,
) -> list[Result]:
    """`function` of each item, in order. `jobs` counts processes: -1 for one a core, None to choose."""
    steps, results = Steps(progress, len(items)), []
    steps.advance(0)
    for result in stream_map(function, items, len(items), jobs=jobs):
        if isinstance(result, Lost):
            raise KilovarError(result.reason)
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
) -> Iterator[Result | Lost]:
    """The same for `count` items that are made, and results that are used, a few at a time."""
    workers = count_workers(jobs, count)
    if workers == 1:
        # Our matrices are small: more BLAS threads only spin, and may change the last digits.
        with threadpool_limits(limits=1, user_api="blas"):
            yield from map(function, items)
        return
    from joblib import Parallel, delayed, parallel_config

    with parallel_config(backend="loky", inner_max_num_threads=1):
        yield from Parallel(n_jobs=workers, return_as="generator")(delayed(function)(item) for item in items)


def count_workers(jobs: int | None, items: int) -> int:
    if jobs is not None and jobs < 1 and jobs != -1:
        raise InputError(f"--jobs must be 1 or more, or -1 for all cores, not {jobs}.")
    useful = items // _ITEMS_PER_WORKER if jobs is None else items
    if useful <= 1:
        return 1
    if jobs is None or jobs == -1:
        from joblib import cpu_count  # unlike the standard library's, it knows a container's quota

        jobs = int(cpu_count())
    return min(jobs, useful)
