"""Decodes data frames, many frames and many stations at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kilovar.arrays import Flags, Floats, Integers
from kilovar.pmu.c37118.configuration import Configuration
from kilovar.pmu.c37118.framing import HEADER
from kilovar.pmu.frames import Phasors

#: Frames by words, as they were sent.
Words = NDArray[np.uint16]

#: What a concentrator sends for an integer that did not arrive.
_ABSENT = -0x8000
#: No grid runs this low, so a float below it is the deviation, as some devices send it.
_LOWEST_HERTZ = 10


@dataclass(frozen=True)
class _Field:
    """One quantity of all channels, each sent as a float or an integer."""

    starts: Integers
    is_float: Flags

    def read(self, words: Words, *, is_signed: Flags | bool = True) -> NDArray[np.float32]:
        """What is absent or infinite is NaN."""
        values = np.empty((len(words), len(self.starts)), np.float32)
        if self.is_float.any():
            pairs = np.add.outer(self.starts[self.is_float], np.arange(2)).ravel()
            floats = words.take(pairs, axis=1).view(">f4").astype(np.float32)
            floats[~np.isfinite(floats)] = np.nan
            if self.is_float.all():
                return floats
            values[:, self.is_float] = floats
        integers = words.take(self.starts[~self.is_float], axis=1).view(">i2")
        signed = np.where(integers == _ABSENT, np.float32(np.nan), integers)
        is_signed = np.broadcast_to(is_signed, self.starts.shape)[~self.is_float]
        values[:, ~self.is_float] = np.where(is_signed, signed, integers.view(">u2"))
        return values

    def following(self) -> "_Field":
        return _Field(self.starts + 1 + self.is_float, self.is_float)


class Decoder:
    """Channels are numbered through all stations, in the order of the frame."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        stations = configuration.stations
        sizes = np.array([station.sizes for station in stations])
        starts = HEADER.size // 2 + sizes.cumsum().reshape(sizes.shape) - sizes

        def field(part: int, counts: list[int], is_float: list[bool]) -> _Field:
            places = [
                np.linspace(start, start + size, count, endpoint=False).round()
                for start, size, count in zip(starts[:, part], sizes[:, part], counts, strict=True)
            ]
            return _Field(np.concatenate(places).astype(np.intp), np.repeat(is_float, counts))

        counts = [len(station.phasors) for station in stations]
        phasors = [phasor for station in stations for phasor in station.phasors]
        self._status = starts[:, 0]
        self._phasors = field(1, counts, [station.has_float_phasors for station in stations])
        self._is_polar = np.repeat([station.is_polar for station in stations], counts)
        self._radians = np.where(self._phasors.is_float, 1, 1e-4).astype(np.float32)
        self._factors = np.array([each.scale * np.exp(-1j * each.shift) for each in phasors], complex)
        self._frequency = field(2, [1] * len(stations), [one.has_float_frequency for one in stations])
        self._nominal = np.array([station.nominal_hertz for station in stations], float)
        self._analogs = field(
            3, [len(one.analogs) for one in stations], [one.has_float_analogs for one in stations]
        )
        self._digitals = field(4, list(sizes[:, 4]), [False] * len(stations)).starts

    def words(self, content: bytes) -> Words:
        return np.frombuffer(content, np.uint16).reshape(-1, self.configuration.frame_size // 2)

    def time(self, words: Words) -> Integers:
        """Nanoseconds from 1970."""
        seconds, fraction = words[:, 3:7].view(">u4").astype(np.int64).T
        base = self.configuration.time_base
        return seconds * 10**9 + ((fraction & 0xFFFFFF) * 10**9 + base // 2) // base

    def is_second_edition(self, words: Words) -> Flags:
        return words[:, :1].view(">u2") & 0xF > 1

    def clock_quality(self, words: Words) -> Integers:
        """0 when locked to UTC, and otherwise within 10 ** (code - 10) seconds of it."""
        return words[:, 5:6].view(">u2") >> 8 & 0xF

    def status(self, words: Words) -> Integers:
        return words.take(self._status, axis=1).view(">u2").astype(np.uint16)

    def phasors(self, words: Words) -> Phasors:
        first = self._phasors.read(words, is_signed=~self._is_polar)
        second = self._phasors.following().read(words)
        values: NDArray[Any] = np.empty(first.shape, complex)
        if self._is_polar.any():
            angles = second * self._radians
            values.real = first * np.where(self._is_polar, np.cos(angles), np.float32(1))
            values.imag = np.where(self._is_polar, first * np.sin(angles), second)
        else:
            values.real, values.imag = first, second
        values *= self._factors
        return values

    def frequency(self, words: Words) -> Floats:
        sent = self._frequency.read(words).astype(float)
        hertz = np.where(self._frequency.is_float, sent, sent / 1000)
        return hertz + self._nominal * (~self._frequency.is_float | (np.abs(hertz) < _LOWEST_HERTZ))

    def rocof(self, words: Words) -> Floats:
        return self._frequency.following().read(words) / np.where(self._frequency.is_float, 1, 100)

    def analogs(self, words: Words) -> Floats:
        analogs = [analog for station in self.configuration.stations for analog in station.analogs]
        return self._analogs.read(words) * [one.scale for one in analogs] + [one.offset for one in analogs]

    def digitals(self, words: Words) -> Flags:
        low_first = words.take(self._digitals, axis=1).view(">u2").astype("<u2")
        return np.unpackbits(low_first.view(np.uint8), axis=1, bitorder="little").view(bool)
