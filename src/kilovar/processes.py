"""One worker process, which takes pickled calls and can be stopped in the middle of one.

Unlike the standard library's, it never runs the user's script a second time, and a daemon such as a Dask
worker may start it. It ends as soon as its parent does, however that ends.
"""

import json
import os
import pickle
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from io import BufferedReader
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import IO, Any, cast

import cloudpickle

from kilovar.errors import KilovarError

#: How often anything that waits looks up. Windows notices Ctrl-C only between waits.
POLL_SECONDS = 0.1

# Our matrices are small: more threads only spin, and may change the last digits.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from kilovar.processes import serve; serve()"
)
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
