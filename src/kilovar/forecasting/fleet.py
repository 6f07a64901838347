"""Runs one job on every series, so that a series that fails does not stop the others."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from kilovar.errors import InputError
from kilovar.parallel import Progress, parallel_map

Series = TypeVar("Series")
Result = TypeVar("Result")


def run_each(
    job: Callable[[Series], Result],
    series: Mapping[str, Series],
    unread: Mapping[str, str],
    jobs: int | None,
    progress: Progress | None,
) -> tuple[dict[str, Result], dict[str, str]]:
    """The results, and the reasons for failures, by name in order. It is an error if all fail."""
    names = sorted(series)
    outcomes = parallel_map(
        partial(_attempt, job), [series[name] for name in names], jobs=jobs, progress=progress
    )
    results, failures = {}, {}
    for name, outcome in zip(names, outcomes, strict=True):
        if isinstance(outcome, InputError):
            failures[name] = str(outcome)
        else:
            results[name] = outcome
    if not results:
        name, reason = next(iter(failures.items()), ("", "There is no series to forecast."))
        several = len(set(failures.values())) > 1
        raise InputError(
            f"All {len(failures)} series failed. The first, {name}: {reason}" if several else reason
        )
    return results, dict(sorted({**unread, **failures}.items()))


def _attempt(job: Callable[[Series], Result], series: Series) -> Result | InputError:
    try:
        return job(series)
    except InputError as error:
        return error
