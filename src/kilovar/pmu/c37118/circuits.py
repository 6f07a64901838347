"""Arranges a stream's channels as devices and three-phase circuits."""

from collections import Counter

import numpy as np

from kilovar.arrays import Flags, Integers
from kilovar.pmu.c37118.configuration import Station
from kilovar.pmu.c37118.status import status_quality
from kilovar.pmu.c37118.values import Decoder, Words
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.channels import Channel, group_channels
from kilovar.pmu.frames import Frames, Layout, Quality

#: A clock this poor may be 100 µs out, which is 2° of angle.
_POOR_CLOCK = 6
_FLAGGED = {
    Quality.INVALID: "frames flagged as invalid",
    Quality.TEST_MODE: "frames flagged as tests",
    Quality.UNSYNCHRONISED: "frames flagged as unsynchronised",
}


class Arranger:
    def __init__(self, decoder: Decoder, faults: Counter[str], channel_map: ChannelMap | None) -> None:
        self._decoder, self._faults = decoder, faults
        stations = decoder.configuration.stations
        devices = _device_names(stations)
        channels = [
            Channel(each.name, device, "current" if each.is_current else "voltage", phase=each.phase)
            for device, station in enumerate(stations)
            for each in station.phasors
        ]
        self._grouping = group_channels(channels, devices, channel_map)
        self.notes = list(self._grouping.notes)
        bits = [(device, name) for device, station in enumerate(stations) for name in station.digitals]
        self._bits = np.flatnonzero([bool(name) for _, name in bits])
        self._owners = np.array([device for device, name in bits if name], np.intp)
        self._last_digital: Flags | None = None
        prefixes = [f"{name} " * (len(devices) > 1) for name in devices]
        self._layout = Layout(
            devices=devices,
            circuits=tuple(self._grouping.circuits),
            digitals=tuple(prefixes[device] + name for device, name in bits if name),
            lines=tuple(self._grouping.lines),
            buses=self._grouping.buses,
            nominal_hertz=(channel_map and channel_map.nominal_hertz) or stations[0].nominal_hertz,
            frames_per_second=decoder.configuration.frames_per_second,
        )

    def frames(self, words: Words, time: Integers) -> Frames:
        decoder = self._decoder
        voltage, current = self._grouping.gather(decoder.phasors(words))
        frequency, status = decoder.frequency(words), decoder.status(words)
        # A concentrator marks what did not arrive with the same code as test mode, and leaves it empty.
        quality = status_quality(
            status, has_test_mode=decoder.is_second_edition(words) & ~np.isnan(frequency)
        )
        quality |= (decoder.clock_quality(words) >= _POOR_CLOCK) * Quality.UNSYNCHRONISED.value
        if quality.any():
            for flag, name in _FLAGGED.items():
                if count := np.count_nonzero((quality & flag.value).any(axis=1)):
                    self._faults[name] += int(count)
        return Frames(
            layout=self._layout,
            time=time,
            voltage=voltage,
            current=current,
            frequency=frequency,
            rocof=decoder.rocof(words),
            quality=quality,
            digital=self._held(decoder.digitals(words).take(self._bits, axis=1), quality),
        )

    def _held(self, digital: Flags, quality: Integers) -> Flags:
        """Invalid frames often carry zeros, which must not look like a breaker opening."""
        is_invalid = (quality & Quality.INVALID.value).astype(bool)
        if is_invalid.any():
            before = digital[:1] if self._last_digital is None else self._last_digital
            sources = np.maximum.accumulate(~is_invalid * np.arange(1, len(digital) + 1)[:, None])
            digital = np.take_along_axis(np.concatenate([before, digital]), sources[:, self._owners], axis=0)
        self._last_digital = digital[-1:].copy()
        return digital


def _device_names(stations: tuple[Station, ...]) -> tuple[str, ...]:
    names = [station.name or f"PMU {station.idcode}" for station in stations]
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} #{place}" for place, name in enumerate(names, 1))
