"""A COMTRADE record as a recording: phasors of three-phase circuits, with the waveforms behind them."""

import re
from collections import Counter
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Floats, Integers
from kilovar.errors import InputError
from kilovar.io.table import Table, listed, plain_name
from kilovar.pmu.channel_map import ChannelMap
from kilovar.pmu.channel_names import read_name, unit_of
from kilovar.pmu.channels import Channel, Grouping, group_channels
from kilovar.pmu.comtrade.configuration import Configuration, read_configuration
from kilovar.pmu.comtrade.estimation import (
    FRAMES_A_CYCLE,
    Estimate,
    estimate_phasors,
    steady_frequency,
    stretches,
)
from kilovar.pmu.comtrade.files import read_parts
from kilovar.pmu.comtrade.samples import Samples, read_samples
from kilovar.pmu.comtrade.tracking import Track, track
from kilovar.pmu.frames import Frames, Layout, Recording, Waveforms
from kilovar.pmu.table_times import SECOND, Clock, in_utc
from kilovar.pmu.tables import NoPhasors, table_frames

#: How the phase of a stored phasor ends, in the standard's layout for synchrophasors.
_PARTS = {"m": "magnitude", "a": "angle", "r": "real", "i": "imaginary"}


def read_comtrade(path: Path, channel_map: ChannelMap | None = None, zone: tzinfo | None = None) -> Recording:
    notes: list[str] = []
    faults = Counter[str]()
    text, data = read_parts(path)
    configuration = read_configuration(path.name, text, notes)
    samples = read_samples(configuration, data, faults)
    fields, channel_map = configuration.fields, channel_map or ChannelMap()
    start, clock = _start(configuration, zone)
    time = start + _stamp_nanoseconds(samples.seconds)
    nominal = channel_map.nominal_hertz or (fields.frequency if 10 < fields.frequency < 1000 else None)
    digitals = tuple(one.name or f"digital {one.n}" for one in fields.status_channels)

    if np.diff(samples.seconds).min() * (nominal or 50) > 0.28:
        frames = _stored_phasors(configuration, samples, replace(channel_map, nominal_hertz=nominal), notes)
        layout = replace(frames.layout, clock=clock, digitals=digitals)
        frames = replace(frames, layout=layout, time=time, digital=samples.digital)
        return Recording(source=path.name, blocks=[frames], notes=[*dict.fromkeys(notes)], faults=+faults)

    device = " ".join(f"{fields.station_name} {fields.rec_dev_id}".split()) or path.stem
    grouping, positions = _grouped(configuration, samples, device, channel_map, notes)
    values = samples.analog[:, positions]
    is_current = np.isin(np.arange(len(positions)), grouping.positions[1])
    hertz, nominal = _frequencies(
        samples.seconds, (values[:, ~is_current], values[:, is_current]), nominal, notes
    )
    estimate = estimate_phasors(samples.seconds, values, is_current, hertz, nominal)
    if not len(estimate.seconds):
        raise InputError(
            f"{path.name} is too short for phasors: it holds {len(time):,} samples"
            + f" of the {fields.sample_rates[-1][1]:,} that it lists,"
            * bool(faults["samples missing at the end"])
            + f" over {samples.seconds[-1] * 1e3:.3g} ms, and they take a cycle and a half without a gap."
        )
    if (parts := len(stretches(samples.seconds, nominal))) > 1:
        notes.append(f"The waveforms come in {parts} parts, with gaps between them.")
    skews = np.array([fields.analog_channels[position].skew for position in positions]) * 1e-6
    skews[~(np.abs(skews) < 1)] = 0
    voltage, current = grouping.gather(estimate.phasors * np.exp(-2j * np.pi * nominal * skews))
    frequencies = [
        steady_frequency(Estimate(estimate.seconds, phases), nominal) for phases in voltage.swapaxes(0, 1)
    ]
    frequency = min(frequencies, key=lambda one: np.isnan(one).sum())[:, None]
    frames = Frames(
        layout=Layout(
            devices=(device,),
            circuits=grouping.circuits,
            digitals=digitals,
            lines=grouping.lines,
            buses=grouping.buses,
            nominal_hertz=nominal,
            frames_per_second=FRAMES_A_CYCLE * float(hertz.hertz.min()),
            clock=clock,
            has_pauses=True,
        ),
        time=start + _stamp_nanoseconds(estimate.seconds),
        voltage=voltage,
        current=current,
        frequency=frequency,
        rocof=np.full(frequency.shape, np.nan),
        quality=np.zeros(frequency.shape, np.int64),
        digital=samples.digital[np.searchsorted(samples.seconds, estimate.seconds, side="right") - 1],
    )
    trigger = start + (configuration.trigger or 0) - (configuration.start or 0)
    volts, amperes = grouping.gather(values)
    waveforms = Waveforms(
        time=time,
        trigger=trigger if configuration.trigger and time[0] <= trigger <= time[-1] else None,
        voltage=volts,
        current=amperes,
        digital=samples.digital,
    )
    return Recording(
        source=path.name, blocks=[frames], waveforms=waveforms, notes=[*dict.fromkeys(notes)], faults=+faults
    )


def _stamp_nanoseconds(seconds: Floats) -> Integers:
    return np.rint(seconds * SECOND).astype(np.int64)


def _start(configuration: Configuration, zone: tzinfo | None) -> tuple[int, Clock]:
    start = configuration.start
    if start is None:
        return 0, "elapsed"
    if configuration.offset is not None:
        return start - pd.Timedelta(configuration.offset).value, "utc"
    return (int(in_utc(np.array([start]), zone, configuration.name)[0]), "utc") if zone else (start, "local")


def _ratio(channel: Any) -> float:
    ratio = channel.primary / channel.secondary if channel.secondary > 0 else 1
    return ratio if channel.pors.upper() == "S" and 0 < ratio < 1e9 else 1


def _grouped(
    configuration: Configuration, samples: Samples, device: str, channel_map: ChannelMap, notes: list[str]
) -> tuple[Grouping, Integers]:
    """The circuits, and the analog channels that they use."""
    analogs = configuration.fields.analog_channels
    names = {plain_name(one.name) for one in analogs}
    # Some relays record their own phasors beside the waveforms.
    waves = [
        position
        for position, one in enumerate(analogs)
        if not read_name(one.name, one.uu).part and plain_name(f"{one.name} angle") not in names
    ]
    # The edition of 1991 does not say which side it holds, but no secondary reaches a thousand.
    peaks = np.nan_to_num(np.fmax.reduce(np.abs(samples.analog)))
    is_large = any(
        peak * (unit_of(one.uu) or ("", 0))[1] > 1000 for peak, one in zip(peaks, analogs, strict=True)
    )
    channels = [
        Channel(
            one.name,
            unit=one.uu,
            phase=one.ph,
            component=one.ccbm if not one.ccbm.isdecimal() else "",
            ratio=_ratio(one),
            is_primary=one.pors.upper() == "P" or _ratio(one) != 1 or (is_large and one.pors.upper() != "S"),
        )
        for one in (analogs[position] for position in waves)
    ]
    grouping = group_channels(channels, [device], channel_map)
    if not grouping.circuits:
        raise InputError(
            f"{configuration.name}: no channel is the waveform of a voltage or a current. "
            f"Name them with --channels, from: {listed([one.name for one in analogs]) or 'none'}."
        )
    notes += grouping.notes
    if secondary := [one.name for one in grouping.circuits if not one.is_primary]:
        notes.append(
            f"No transformer ratio is given for {listed(secondary, 4)}, so values are as recorded. "
            "Give the ratios with --channels."
        )
    grouping, used = grouping.narrowed()
    return grouping, np.array(waves)[used]


def _frequencies(
    seconds: Floats, sides: tuple[Floats, Floats], stated: float | None, notes: list[str]
) -> tuple[Track, float]:
    """The frequency, from the voltages or else the currents; and the nominal one."""
    nominal = stated or 50.0
    hertz = track(seconds, sides[0], nominal) or track(seconds, sides[1], nominal)
    if hertz is None:
        hertz = Track(seconds[:1], np.array([nominal]))
    usual = float(np.median(hertz.hertz))
    # A device may leave the line frequency at the factory's setting.
    if not stated or (nominal in (50, 60) and np.abs(hertz.hertz - (110 - nominal)).max() < 0.5):
        nominal = min(50.0, 60.0, key=lambda one: abs(one - usual))
        notes.append(f"The nominal frequency is taken as {nominal:g} Hz.")
    return hertz, nominal


def _stored_phasors(
    configuration: Configuration, samples: Samples, channel_map: ChannelMap, notes: list[str]
) -> Frames:
    """A record that is too slow for waveforms holds phasors or RMS values, and is read as a table."""
    columns, units = {}, {}
    for one, values in zip(configuration.fields.analog_channels, samples.analog.T, strict=True):
        name, read = one.name, read_name(one.name, one.uu)
        if (
            not read.part
            and (found := re.fullmatch(r"([ABC+P]?)([mari])", one.ph))
            and (found[1] or read.phase)
        ):
            name += f" phase {found[1]}" * (found[1] in "ABC" and not read.phase) + f" {_PARTS[found[2]]}"
        name += f" {one.uu}" * (name in columns)
        columns[name], units[name] = values * (_ratio(one) if unit_of(one.uu) else 1), one.uu
    frame = pd.DataFrame({"elapsed time": pd.to_timedelta(_stamp_nanoseconds(samples.seconds)), **columns})
    try:
        table = Table(configuration.name, frame.set_axis(frame.index + 1), units)
        return table_frames(table, notes, channel_map=replace(channel_map, time="elapsed time"))
    except NoPhasors as error:
        rate = 1 / np.diff(samples.seconds).min()
        raise InputError(
            f"{configuration.name}: {rate:,.0f} samples a second are too few for waveforms, and no channel "
            "is a phasor or a frequency. "
            f"Name them with --channels, from: {listed([*columns]) or 'none'}."
        ) from error
