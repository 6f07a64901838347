"""`events watch`, which prints JSON lines until it is stopped, and writes no folder."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import typer

import kilovar
from kilovar.api.options import Option, options_of
from kilovar.errors import InputError
from kilovar.pmu.options import WatchOptions

HELP = "Listen to a live C37.118 stream, and print each event as a line of JSON."
EXAMPLE = "kilovar events watch 192.0.2.10:4712 --idcode 7 --record stream.c37"
OPTIONS = {"address": Option("HOST:PORT", "The PMU or data concentrator."), **options_of(WatchOptions)}


def run(*, address: str | None = None, **options: Any) -> int:
    if address is None:
        raise InputError("No stream. Name one after the command, as HOST:PORT.")
    stop = threading.Event()
    lines = kilovar.events.watch(address, stop=stop, **options)
    with _stopping_on_signals(stop), closing(lines):
        for line in lines:
            typer.echo(json.dumps(line))
    return 0


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C waits for the frames in hand, so that open events are printed. A second one does not."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask_to_stop(*_: object) -> None:
        restore()
        stop.set()

    for number in before:
        signal.signal(number, ask_to_stop)
    try:
        yield
    finally:
        restore()
