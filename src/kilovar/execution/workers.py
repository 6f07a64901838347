"""One worker process, which takes pickled calls and can be stopped in the middle of one.

Unlike the standard library's, it never runs the user's script a second time, and a daemon such as a Dask
worker may start it. It ends as soon as its parent does, however that ends.

A thread of that worker could not be stopped at a time limit, would share its libraries' threads and Python's
lock with the others, and would take their work with it in a crash.
"""

import asyncio
import json
import logging
import os
import pickle
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import Enum, auto
from importlib.metadata import version
from importlib.util import find_spec
from io import BufferedReader
from queue import SimpleQueue
from threading import Event, Lock, Thread, Timer
from time import monotonic, sleep
from typing import IO, Any, cast
from uuid import uuid4

import cloudpickle

from kilovar.errors import InputError, KilovarError

#: How often anything that waits looks up. Windows notices Ctrl-C only between waits.
POLL_SECONDS = 0.1

# Our matrices are small: more threads only spin, and may change the last digits.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
_PROGRAM = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from kilovar.execution.workers import serve; serve()"
_GREETING = b"kilovar worker\n"


class Ending(Enum):
    RETURNED = auto()
    RAISED = auto()
    STOPPED = auto()
    CRASHED = auto()
    NEVER_STARTED = auto()


@dataclass(frozen=True)
class Reply:
    ending: Ending
    #: The pickle of what was returned or raised, and then its arrays, which are thus never copied.
    content: Sequence[bytearray] = ()
    #: Of the call alone: no clock starts until the data is in, and the function has imported its libraries.
    seconds: float = 0.0

    def unpack(self) -> Any:
        return pickle.loads(self.content[0], buffers=self.content[1:]) if self.content else None


def pack(value: object, arrays: Callable[[pickle.PickleBuffer], None] | None = None) -> bytes:
    """A pickle that also holds the functions of a script or a notebook."""
    return cloudpickle.dumps(value, buffer_callback=arrays)


class Process:
    """Starts at its first call, and again after it has ended. `shared` is a pickle, sent once a start."""

    def __init__(self, shared: bytes) -> None:
        self._shared = shared
        self._child: subprocess.Popen[bytes] | None = None
        self._reply, self._began = Reply(Ending.NEVER_STARTED), float("inf")

    def call(self, request: bytes, go_on: Callable[[float], bool]) -> Reply:
        """Run a pickled `(function, arguments)`, for as long as `go_on` of the seconds so far holds."""
        if self._child is not None and self._child.poll() is not None:
            self.stop()
        self._reply, self._began = Reply(Ending.NEVER_STARTED), float("inf")
        is_new = self._child is None
        try:
            child = self._child = self._child or _start()
        except OSError:
            return self._reply
        exchange = Thread(target=self._exchange, args=(child, is_new, request), daemon=True)
        exchange.start()
        exchange.join(POLL_SECONDS)
        while exchange.is_alive():
            if not go_on(seconds := self._seconds()):
                child.kill()
                exchange.join()
                self._reply = Reply(Ending.STOPPED, seconds=seconds)
            exchange.join(POLL_SECONDS)
        reply, self._reply = self._reply, Reply(Ending.NEVER_STARTED)
        if reply.ending not in (Ending.RETURNED, Ending.RAISED):
            self.stop()
        return reply

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(OSError), child:  # closes its pipes, and waits for it
                child.kill()

    def _seconds(self) -> float:
        return max(0.0, monotonic() - self._began)

    def _exchange(self, child: "subprocess.Popen[bytes]", is_new: bool, request: bytes) -> None:
        requests, replies = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        with suppress(EOFError, OSError):  # it has died, and the reply so far says at what point
            if is_new:
                # Python's own start may print, as some sites have it do.
                any(line.endswith(_GREETING) for line in replies)
                _send(requests, self._shared)
                _receive(replies)
            self._reply = Reply(Ending.CRASHED)
            _send(requests, request)
            _receive(replies)
            self._began = monotonic()
            (ending, parts), seconds = pickle.loads(_receive(replies)), self._seconds()
            self._reply = Reply(ending, [_receive(replies) for _ in range(parts)], seconds)


def _start() -> "subprocess.Popen[bytes]":
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | _ONE_THREAD,
        # Away from the terminal, on POSIX and on Windows: Ctrl-C is for the parent to act on.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # a user has only so many large pipes
            fcntl.fcntl(cast(IO[bytes], child.stdout), fcntl.F_SETPIPE_SZ, 1 << 20)
    return child


def _send(pipe: IO[bytes], message: bytes | memoryview = b"") -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytearray:
    message = bytearray(int.from_bytes(header := pipe.read(8)))
    if len(header) < 8 or cast(BufferedReader, pipe).readinto(message) < len(message):
        raise EOFError
    return message


def serve() -> None:
    """The worker's side."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1):  # what a library prints must not get among the replies
        os.dup2(nothing, standard)
    warnings.simplefilter("ignore")  # they would break into the parent's display
    inbox: SimpleQueue[bytearray] = SimpleQueue()
    Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    try:
        replies.write(_GREETING)
        replies.flush()
        shared, fault = None, None
        try:
            shared = pickle.loads(inbox.get())
        except Exception as error:
            fault = error
        _send(replies)
        while True:
            _answer(replies, inbox.get(), shared, fault)
    except OSError:  # the parent has gone
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # an orderly exit would wait for the listener's pipe


def _listen(requests: IO[bytes], inbox: "SimpleQueue[bytearray]") -> None:
    try:
        while True:
            inbox.put(_receive(requests))
    finally:  # the parent has gone
        os._exit(1)


def _answer(replies: IO[bytes], request: bytearray, shared: Any, fault: Exception | None) -> None:
    arrays: list[pickle.PickleBuffer] = []
    try:
        try:
            function, arguments = pickle.loads(request)
        finally:
            _send(replies)
        if fault is not None:
            raise fault
        ending, content = Ending.RETURNED, pack(function(shared, *arguments), arrays.append)
    except Exception as error:
        ending, content, arrays = Ending.RAISED, _pack_error(error), []
    _send(replies, pickle.dumps((ending, 1 + len(arrays))))
    _send(replies, content)
    for array in arrays:
        _send(replies, array.raw())


def _pack_error(error: Exception) -> bytes:
    where = "In a worker process:\n" + "".join(traceback.format_tb(error.__traceback__))
    try:
        error = pickle.loads(pack(error))
    except Exception:  # not every exception survives pickling
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, KilovarError):
        error.add_note(where)
    return pack(error)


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
