"""Exchanges a folder's old files for new ones, in a way that can be undone after a kill at any moment.

New files wait under hidden names. A journal lists the exchange, every old file moves aside, and only then
do the new ones move in, so the two are never seen together. The journal goes when all is in place.
"""

import json
import os
import signal
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep

from kilovar.errors import InputError

JOURNAL, _LOCK = ".kilovar-swap.json", ".kilovar-lock"
_NEW, _OLD = "kilovar-new", "kilovar-old"


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Waits for any other run that is writing here. Before and after, mends what was left unfinished."""
    with _locked(folder / _LOCK):
        _mend(folder)
        try:
            yield
        finally:
            _mend(folder)


def stage(target: Path, chunks: Iterable[bytes]) -> int:
    """Write what is to become `target`, and return its checksum."""
    return _write(_beside(target, _NEW), chunks)


def swap(folder: Path, staged: Sequence[str], stale: Sequence[str]) -> None:
    """Put the `staged` files in place, and remove the `stale` ones. Call it as the `sole_writer`."""
    old = [name for name in (*staged, *stale) if (folder / name).exists()]
    moves = [(folder / name, _beside(folder / name, _OLD)) for name in old]
    moves += [(_beside(folder / name, _NEW), folder / name) for name in staged]
    _write(folder / JOURNAL, [json.dumps([old, staged]).encode()])
    _flush_names(folder)
    with _signals_held():
        for done, (source, destination) in enumerate(moves):
            try:
                source.replace(destination)
            except PermissionError as error:
                if done >= len(old):
                    raise
                raise InputError(  # Windows refuses to move a file that is open
                    f"Cannot replace {source}: it is protected, or open in another program such as Excel. "
                    "Close it, or name another folder with --out."
                ) from error


def _mend(folder: Path) -> None:
    """Undo an unfinished exchange, and clear away hidden files. This too may be killed, and run again."""
    journal = folder / JOURNAL
    if journal.exists():
        # A journal that is cut short was being written, and nothing had moved yet.
        with suppress(ValueError, TypeError), _signals_held():
            _undo(folder, *json.loads(journal.read_bytes()))
        _flush_names(folder)
        journal.unlink()
    for path in [*folder.glob(f".*.{_NEW}"), *folder.glob(f".*.{_OLD}")]:
        with suppress(OSError):
            path.unlink()


def _undo(folder: Path, old: list[str], new: list[str]) -> None:
    present = {path.name for path in folder.iterdir()}  # so no journal can name a path elsewhere

    def is_hidden(name: str, suffix: str) -> bool:
        return _beside(folder / name, suffix).name in present

    if not any(is_hidden(name, _NEW) for name in new):
        return  # the exchange was finished
    for name in present.intersection(new):
        if not is_hidden(name, _NEW) and (name not in old or is_hidden(name, _OLD)):
            (folder / name).replace(_beside(folder / name, _NEW))
    for name in old:
        if Path(name).name == name and is_hidden(name, _OLD) and not (folder / name).exists():
            _beside(folder / name, _OLD).replace(folder / name)


def _beside(target: Path, suffix: str) -> Path:
    # Not in a temporary folder: on Windows a file keeps that folder's private permissions when it moves.
    return target.with_name(f".{target.name}.{suffix}")


def _write(path: Path, chunks: Iterable[bytes]) -> int:
    checksum = 0
    with path.open("xb") as file:
        for chunk in chunks:
            file.write(chunk)
            checksum = zlib.crc32(chunk, checksum)
        file.flush()
        os.fsync(file.fileno())  # a network drive may say only now that it is full
    return checksum


def _flush_names(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:  # Windows cannot open a folder
        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        os.fsync(handle)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C, a plain `kill` and a closed terminal take effect after the block."""
    with ExitStack() as later, ExitStack() as handlers:
        for name in ("SIGINT", "SIGTERM", "SIGHUP") * (threading.current_thread() is threading.main_thread()):
            if (number := getattr(signal, name, None)) and (before := signal.getsignal(number)) is not None:
                handlers.callback(signal.signal, number, before)
                signal.signal(number, lambda caught, _: later.callback(signal.raise_signal, caught))
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    while True:
        with ExitStack() as stack:
            if _take_lock(path, stack):
                yield
                return
        sleep(0.05)


def _take_lock(path: Path, stack: ExitStack) -> bool:
    if sys.platform == "win32":
        try:
            stack.callback(os.close, os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
        except FileExistsError:
            # Only a lock that a power cut left can be opened in the ordinary way.
            with suppress(OSError):
                path.open("rb").close()
                path.unlink()
            return False
        return True
    import fcntl

    is_ours = not path.exists() or os.access(path, os.W_OK)  # else a colleague's run made it
    file = stack.enter_context(path.open("ab" if is_ours else "rb"))
    with suppress(OSError):  # some network drives have no locks
        fcntl.flock(file, fcntl.LOCK_EX)
    with suppress(FileNotFoundError):  # the run that we waited for removes the file
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            stack.callback(path.unlink, missing_ok=True)
            return True
    return False
