"""Runs calls on a Dask cluster, each in a process of our own beside the Dask worker that takes it.

A thread of that worker could not be stopped at a time limit, would share its libraries' threads and Python's
lock with the others, and would take their work with it in a crash.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.metadata import version
from importlib.util import find_spec
from threading import Event, Lock, Timer
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from kilovar.errors import InputError, KilovarError
from kilovar.processes import POLL_SECONDS, Ending, Process, Reply

#: Seconds to wait at the start of a run.
_FOR_THE_SCHEDULER, _FOR_A_FIRST_WORKER = 5.0, 5.0
#: Seconds to wait in the middle of a run, when there is work to lose.
_MIDWAY = 60.0
_INSTALL = 'Run pip install ".[cluster]" there, from the same clone.'


class Cluster:
    """A connection for one run. `shared` is a pickle, which is sent when a process starts."""

    def __init__(self, address: str, shared: bytes) -> None:
        if not find_spec("distributed"):
            raise InputError(
                '--scheduler needs the extra "cluster". In your clone, run: pip install ".[cluster]"'
            )
        self._address, self._shared, self._run = address, shared, uuid4().hex
        self._version = version("kilovar")
        self._size, self._counted = 0, float("-inf")
        with ExitStack() as closing:
            self._client = _connect(address, closing)
            self._count_threads(_FOR_A_FIRST_WORKER, InputError)
            self._check_versions()
            self._closing = closing.pop_all()

    def size(self) -> int:
        """The threads that the cluster has now. It is an error if it has gone, or stays without workers."""
        if monotonic() - self._counted > 1:
            self._count_threads(_MIDWAY, KilovarError)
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
        with self._closing, suppress(Exception):  # a worker that does not hear stops its processes later
            if self._size and self._client.status == "running":
                self._client.run(_stop_idle, self._run, wait=True, on_error="ignore")

    def _submit(
        self, shared: bytes | None, request: bytes, limit: float, is_wanted: Callable[[], bool]
    ) -> Reply | None:
        key, ended = f"kilovar-{uuid4().hex}", Event()
        future = self._client.submit(_call, self._run, self._version, shared, request, limit, key=key)
        try:
            future.add_done_callback(lambda _: ended.set())
            while not ended.wait(POLL_SECONDS):
                if not is_wanted():
                    return Reply(Ending.STOPPED)
            return future.result()
        finally:
            future.release()

    def _count_threads(self, patience: float, error_type: type[KilovarError]) -> None:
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
                raise error_type(
                    f"The cluster at {self._address} has no workers. "
                    f"Start some with: dask worker {self._address}"
                )
            sleep(POLL_SECONDS)

    def _check_versions(self) -> None:
        # The function is the standard library's, so it runs where ours are missing.
        found = self._client.run(version, "kilovar", on_error="return")
        for worker, theirs in found.items():
            if not isinstance(theirs, OSError):  # else it has just died, and the others will do
                _check_version(f"The Dask worker {worker}", theirs, self._version)
        try:
            self._client.run_on_scheduler(version, "kilovar")
        except ImportError as error:
            _check_version(f"The Dask scheduler {self._address}", error, self._version)

    def _failure(self, error: Exception) -> KilovarError:
        if self._client.status != "running" or isinstance(error, OSError):
            return KilovarError(
                f"The scheduler at {self._address} no longer answers. Start it, and run again."
            )
        return KilovarError(f"The cluster at {self._address} failed: {type(error).__name__}: {error}")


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
            apart.submit(asyncio.run, _knock(address)).result()
        client = Client(address, timeout=_FOR_THE_SCHEDULER, set_as_default=False, name="kilovar")
    except OSError as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check that it runs, and its port (not the dashboard's)."
        ) from error
    except Exception as error:
        raise InputError(
            f"Cannot use --scheduler {address}: {str(error).rstrip('.')}. Write it like tcp://HOST:8786."
        ) from error
    closing.callback(client.close)
    return client


async def _knock(address: str) -> None:
    """Dask's client would wait for ever at a port that is open and silent, as a dashboard's is."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as other:
        identity = await asyncio.wait_for(other.identity(), _FOR_THE_SCHEDULER)
    if identity["type"] == "Worker":
        raise ValueError("that is a worker, not the scheduler")


def _check_version(who: str, theirs: object, ours: str) -> None:
    if not isinstance(theirs, str):
        raise InputError(f"{who} does not have Kilovar. {_INSTALL}")
    if theirs != ours:
        raise InputError(f"{who} has Kilovar {theirs}, and this is {ours}. {_INSTALL}")


# What follows runs on the Dask workers.

#: The processes that wait for a call, each with its run and the timer that ends it if that run was killed.
_idle: dict[Process, tuple[str, Timer]] = {}
_idle_lock = Lock()


def _call(run: str, needed: str, shared: bytes | None, request: bytes, limit: float) -> Reply | None:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def go_on(seconds: float) -> bool:
        task = worker.state.tasks.get(key)
        return seconds <= limit and task is not None and task.state != "cancelled"

    process = _take_idle(run)
    if process is None:
        if shared is None:
            return None
        _check_version(f"The Dask worker {worker.address}", version("kilovar"), needed)  # it may be new
        process = Process(shared)
    reply = process.call(request, go_on)
    if reply.ending in (Ending.RETURNED, Ending.RAISED):
        timer = Timer(_MIDWAY, _stop_idle, (run, process))
        timer.daemon = True
        with _idle_lock:
            _idle[process] = run, timer
        timer.start()
    elif reply.ending is Ending.STOPPED and reply.seconds <= limit:
        return Reply(Ending.CRASHED)  # Dask withdrew it. If it asks after all, it is tried again
    return reply


def _take_idle(run: str, only: Process | None = None) -> Process | None:
    with _idle_lock:
        for process, (owner, timer) in _idle.items():
            if owner == run and only in (None, process):
                timer.cancel()
                del _idle[process]
                return process
    return None


def _stop_idle(run: str, only: Process | None = None) -> None:
    while process := _take_idle(run, only):
        process.stop()
