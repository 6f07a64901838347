"""Symmetrical components, and whether a rise of current is a fault, and on which phases."""

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.frames import Phasors

#: A third of a turn: the operator `a`.
TURN = np.exp(2j * np.pi / 3)

#: Above this, a circuit is no low-voltage one.
HIGH_VOLTS = 1000
#: From this up to that, it is mains. Below, it is a voltage transformer's secondary.
_MAINS_VOLTS = 100
#: No load draws this much on only one or two phases.
_NO_LOAD_AMPERES = 2000
#: A motor that is large enough to dip a high voltage takes longer than this to start.
SURGE_SECONDS = 1


def sequence(phases: Phasors, turn: complex | Phasors) -> Phasors:
    """The positive sequence for `TURN`, the negative for its conjugate, and the zero sequence for 1.

    The phases are the first axis.
    """
    return (phases[0] + turn * phases[1] + turn * turn * phases[2]) / 3


def turn_of(phases: Phasors) -> Phasors:
    """`TURN`, or its conjugate where healthy phases run ACB."""
    is_reversed = abs(sequence(phases, TURN.conjugate())) > abs(sequence(phases, TURN))
    return np.where(is_reversed, TURN.conjugate(), TURN)


def sequences(phases: Phasors) -> Phasors:
    """With positive, negative and zero in place of the phases, which are the last axis."""
    by_phase = np.moveaxis(phases, -1, 0)
    return np.stack([sequence(by_phase, turn) for turn in (TURN, TURN.conjugate(), 1)], axis=-1)


def is_uneven(added: Floats) -> Flags:
    """Whether the current rose on only one or two phases, which are the first axis."""
    return np.fmin.reduce(added) < 0.5 * np.fmax.reduce(added)


def is_fault(
    *,
    before: Floats,
    amperes: Floats,
    rise: Floats,
    volts: Floats,
    drop: Floats,
    is_loaded: Flags,
    is_ahead: Flags,
) -> Flags:
    """Tells a fault from a step of load, a motor's start, and the load's answer to a sag.

    `before` and `amperes` are by phase, on the first axis, and `rise` is the multiple of the load. `volts`
    is the voltage before, or NaN if none is measured, and `drop` the largest share that a phase has lost.
    `is_ahead` is where the current flows towards a fault.
    """
    is_clear = (rise >= 3) | is_ahead
    is_balanced = np.fmin.reduce(before) > 0.7 * np.fmax.reduce(before)
    # On the mains, one appliance may draw five times as much as all the rest. Above them, none does.
    is_felt = drop >= 0.03
    is_beyond_load = np.where(volts > HIGH_VOLTS, is_balanced | is_felt, (volts < _MAINS_VOLTS) & is_felt)
    uneven = ((drop >= 0.1) & is_clear) | ((rise >= 5) & is_loaded & is_beyond_load)
    uneven |= np.isnan(volts) & (rise >= 3) & (is_loaded | (np.fmax.reduce(amperes) > _NO_LOAD_AMPERES))
    # A motor's start seldom takes more than a fifth of the voltage.
    even = ((drop > 0.2) & is_clear) | (np.isnan(volts) & is_loaded & (rise >= 8))
    return np.where(is_uneven(amperes - before), uneven, even)


def is_surge(*, rise: Floats, volts: Floats, drop: Floats, is_loaded: Flags) -> Flags:
    """A milder sign, which is a fault if it is cut off within `SURGE_SECONDS`."""
    return (volts > HIGH_VOLTS) & is_loaded & (rise >= 3) & (drop >= 0.05)


def faulted_phases(added: Phasors, turn: Phasors) -> str:
    """Such as `AG` or `BC`, from the three currents that the fault adds to the load, and their order."""
    # Differences between phases hold no zero sequence, which also flows in the healthy ones.
    between = abs(added - np.roll(added, -1))
    is_grounded = abs(added.sum()) > 0.15 * abs(added).max()
    if between.min() < 0.3 * between.max():
        return "CAB"[between.argmin()] + "G"
    if between.min() > 0.8 * between.max() and not is_grounded:
        return "ABC"
    pair = ("AB", "BC", "CA")[between.argmax()]
    if not is_grounded:
        return pair
    # The load changes too when a breaker opens elsewhere, but it holds no negative or zero sequence. Those
    # are in step on the phase of a fault to ground, and on the healthy phase if the fault is on two.
    for place, name in enumerate("ABC"):
        negative = sequence(np.roll(added, -place), turn.conj())
        if name in pair and abs(np.angle(negative * added.sum().conj(), deg=True)) < 25:
            return name + "G"
    return pair + "G"
