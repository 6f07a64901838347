"""Symmetrical components."""

import numpy as np

from kilovar.pmu.frames import Phasors

#: A third of a turn: the operator `a`.
TURN = np.exp(2j * np.pi / 3)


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
