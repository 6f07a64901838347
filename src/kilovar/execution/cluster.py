"""Runs calls as Dask futures, each in a worker process beside the Dask worker that takes it.

A thread of the Dask worker could not be stopped at a time limit, would share Python's lock with the
others, and would take their work with it in a crash.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from threading import Event, RLock, Thread, Timer
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from kilovar.errors import InputError, KilovarError
from kilovar.execution.workers import POLL_SECONDS, Ending, Reply, WorkerProcess

#: Seconds to wait for a cluster at the start of a run.
_FOR_THE_SCHEDULER, _FOR_A_FIRST_WORKER = 5.0, 5.0
#: Seconds that either side waits for the other in the middle of a run, when there is work to lose.
_MIDWAY = 60.0


class Cluster:
    """A connection to Dask for one run. `shared` is a pickle, which is sent when a process starts."""

    def __init__(self, address: str, shared: bytes) -> None:
        if not find_spec("distributed"):
            raise InputError("execution.needs_extra", option="scheduler")
        self._address, self._shared, self._run = address, shared, uuid4().hex
        self._version = version("kilovar")
        self._size, self._counted = 0, float("-inf")
        self._dropped: list[str] = []
        self._is_closed = Event()
        with ExitStack() as closing:
            self._client = _connect(address, closing)
            self._count_threads(_FOR_A_FIRST_WORKER, is_start=True)
            self._check_versions()
            self._closing = closing.pop_all()
        Thread(target=self._renew_leases, daemon=True).start()

    def size(self) -> int:
        """The threads that the cluster has now. It is an error if it has gone, or stays without workers."""
        if monotonic() - self._counted > 1:
            self._count_threads(_MIDWAY, is_start=False)
        return self._size

    def call(self, request: bytes, limit: float, is_wanted: Callable[[], bool]) -> Reply:
        """Dask itself gives the call to another worker if the first one dies."""
        from distributed import KilledWorker

        try:
            # None comes from a worker that has no process with the shared data yet.
            reply = self._submit(None, request, limit, is_wanted)
            reply = reply or self._submit(self._shared, request, limit, is_wanted)
        except KilledWorker:
            return Reply(Ending.CRASHED)
        except KilovarError:
            raise
        except Exception as error:
            raise self._failure(error) from error
        assert reply is not None
        return reply

    def close(self) -> None:
        self._is_closed.set()
        with self._closing, suppress(Exception):  # a worker that does not hear waits for its lease to end
            if self._size and self._client.status == "running":
                self._client.run(_end_lease, self._run, on_error="ignore")

    def _submit(
        self, shared: bytes | None, request: bytes, limit: float, is_wanted: Callable[[], bool]
    ) -> Reply | None:
        name, ended = uuid4().hex, Event()
        arguments = (self._run, name, self._version, shared, request, limit)
        future = self._client.submit(_call, *arguments, key=f"kilovar-{name}")
        try:
            future.add_done_callback(lambda _: ended.set())
            while not ended.wait(POLL_SECONDS):
                if not is_wanted():
                    self._dropped.append(name)
                    return Reply(Ending.STOPPED)
            return future.result()
        finally:
            future.release()

    def _renew_leases(self) -> None:
        """Tells the workers now and then that this run is alive, and at once of calls that it has dropped."""
        told, last = 0, monotonic()
        while not self._is_closed.wait(POLL_SECONDS):
            if (dropped := self._dropped[told:]) or monotonic() - last > _MIDWAY / 6:
                told, last = told + len(dropped), monotonic()
                with suppress(Exception):  # `size` reports a cluster that has gone
                    self._client.run(_renew_lease, self._run, dropped, on_error="ignore")

    def _count_threads(self, patience: float, *, is_start: bool) -> None:
        end = monotonic() + patience
        while True:
            try:
                self._size = sum(self._client.nthreads(callback_timeout=_MIDWAY).values())
            except Exception as error:
                self._size = 0
                raise self._failure(error) from error
            self._counted = monotonic()
            if self._size:
                return
            if self._counted > end:
                refusal = InputError("execution.no_workers", option="scheduler", address=self._address)
                raise refusal if is_start else KilovarError(refusal.note)
            sleep(POLL_SECONDS)

    def _check_versions(self) -> None:
        # The function is the standard library's, so it runs where ours are missing.
        found = self._client.run(version, "kilovar", on_error="return")
        for worker, theirs in found.items():
            if not isinstance(theirs, OSError):  # else it has just died, and the others will do
                _check_version(worker, theirs, self._version)
        try:
            self._client.run_on_scheduler(version, "kilovar")
        except ImportError as error:
            raise InputError("execution.scheduler_lacks_kilovar", address=self._address) from error

    def _failure(self, error: Exception) -> KilovarError:
        if self._client.status != "running" or isinstance(error, OSError):
            return KilovarError("execution.scheduler_gone", address=self._address)
        kind = type(error).__name__
        return KilovarError("execution.cluster_failed", address=self._address, kind=kind, text=str(error))


def _connect(address: str, closing: ExitStack) -> Any:
    import dask.config
    from distributed import Client

    # Dask logs tracebacks for what it mends by itself, and for what we say in a line.
    log = logging.getLogger("distributed")
    for each in (log, log.getChild("client")):
        closing.callback(each.setLevel, each.level)
        each.setLevel(logging.CRITICAL + 1)
    closing.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}))
    try:
        with ThreadPoolExecutor(1) as apart:  # a notebook's own thread has an event loop already
            kind = apart.submit(asyncio.run, _kind_of_node(address)).result()
        if kind != "Worker":
            client = Client(address, timeout=_FOR_THE_SCHEDULER, set_as_default=False, name="kilovar")
            closing.callback(client.close)
            return client
    except OSError as error:
        raise InputError("execution.no_scheduler", option="scheduler", address=address) from error
    except Exception as error:
        raise InputError(
            "execution.bad_address", option="scheduler", address=address, text=str(error)
        ) from error
    raise InputError("execution.worker_address", option="scheduler", address=address)


async def _kind_of_node(address: str) -> str:
    """Dask's client would wait for ever at a port that is open and silent, as a dashboard's is."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as other:
        return (await asyncio.wait_for(other.identity(), _FOR_THE_SCHEDULER))["type"]


def _check_version(worker: str, theirs: object, ours: str) -> None:
    if theirs != ours:
        theirs = theirs if isinstance(theirs, str) else None
        raise InputError("execution.worker_version", address=worker, theirs=theirs, ours=ours)


# What follows runs on the Dask workers.


@dataclass
class _Lease:
    """What a Dask worker holds for one run. It ends unless it is renewed, as the run may have been killed."""

    idle: list[WorkerProcess] = field(default_factory=list)
    #: The calls that the run no longer wants.
    dropped: set[str] = field(default_factory=set)
    timer: Timer | None = None


_leases: dict[str, _Lease] = {}
_LEASING = RLock()


def _call(
    run: str, name: str, needed: str, shared: bytes | None, request: bytes, limit: float
) -> Reply | None:
    from distributed import get_worker

    with _LEASING:
        _renew_lease(run)
        lease = _leases[run]
        process = lease.idle.pop() if lease.idle else None
    if process is None:
        if shared is None:
            return None
        _check_version(get_worker().address, version("kilovar"), needed)  # it may have joined just now
        process = WorkerProcess(shared)
    reply = process.call(
        request, lambda seconds: seconds <= limit and _leases.get(run) is lease and name not in lease.dropped
    )
    with _LEASING:
        if _leases.get(run) is not lease:
            process.stop()
        elif reply.ending in (Ending.RETURNED, Ending.RAISED):
            lease.idle.append(process)
    if reply.ending is Ending.STOPPED and reply.seconds <= limit:
        return Reply(Ending.CRASHED)  # the run seemed gone. If it waits after all, it tries again
    return reply


def _renew_lease(run: str, dropped: Collection[str] = ()) -> None:
    with _LEASING:
        lease = _leases.setdefault(run, _Lease())
        lease.dropped.update(dropped)
        if lease.timer:
            lease.timer.cancel()
        lease.timer = Timer(_MIDWAY, _end_lease, (run,))
        lease.timer.daemon = True
        lease.timer.start()


def _end_lease(run: str) -> None:
    with _LEASING:
        lease = _leases.pop(run, _Lease())
    if lease.timer:
        lease.timer.cancel()
    for process in lease.idle:
        process.stop()
