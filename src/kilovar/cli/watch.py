"""`events watch`, which prints JSON lines until it is stopped, and writes no folder."""

from typing import Any

from kilovar.api.options import Option, options_of
from kilovar.errors import InputError
from kilovar.pmu.options import WatchOptions

HELP = "Listen to a live C37.118 stream, and print each event as a line of JSON."
EXAMPLE = "kilovar events watch 192.0.2.10:4712 --idcode 7 --record stream.c37"
OPTIONS = {"address": Option("HOST:PORT", "The PMU or data concentrator."), **options_of(WatchOptions)}


def run(*, address: str | None = None, **options: Any) -> int:
    if address is None:
        raise InputError("No stream. Name one after the command, as HOST:PORT.")
    raise NotImplementedError
