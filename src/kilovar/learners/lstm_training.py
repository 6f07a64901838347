"""Cuts runs of rows into overlapping chunks, and trains an LSTM on them in a bounded amount of work."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.recurrent import Adam, Network
from kilovar.learners.standardised import chunks

#: The work of a fit, in about the microseconds that it takes on one core of a recent server.
_WORK = 4e6
_WORK_A_BATCH, _WORK_A_ROW, _WORK_A_WEIGHT = 450, 0.4, 6e-5
_MOST_JUDGED_ROWS = 6000
PATIENCE = 12
#: The share of the batches over which the learning rate rises.
_RISE = 0.08
#: The last pass takes in the held-out rows: its batches and learning rate, as shares of the others'.
_LAST_BATCHES, _LAST_RATE = 0.2, 0.2


@dataclass(frozen=True)
class Chunks:
    """A chunk is `window` + 1 rows. The first half warms the network up, and the rest is scored.

    A chunk is named by its run, and the place in that run of its first scored row.
    """

    #: Runs by rows by columns.
    x: Floats
    window: int

    @property
    def scored(self) -> int:
        return self.window // 2 + 1

    def covering(self, wanted: Flags, shift: Integers | int = 0) -> Integers:
        """The fewest chunks, as pairs, that score these rows, on a grid that starts `shift` rows early."""
        runs, rows = np.nonzero(wanted)
        shift = np.broadcast_to(shift + (-wanted.any(axis=0).argmax() % self.scored), len(wanted))[runs]
        firsts = rows - (rows + shift) % self.scored
        is_new = np.diff(runs, prepend=-1).astype(bool) | np.diff(firsts, prepend=0).astype(bool)
        return np.column_stack([runs, firsts])[is_new]

    def inputs(self, pairs: Integers) -> Floats:
        """Steps by chunks by columns. Before a run's first row, every column is at its mean."""
        return _take(self.x, pairs, np.arange(self.scored - self.window - 1, self.scored), 0)

    def targets(self, y: Floats, pairs: Integers) -> Floats:
        return _take(y, pairs, np.arange(self.scored), np.nan)

    def outputs(self, network: Network, pairs: Integers, units: int) -> Floats:
        """Scored steps by chunks."""
        some = chunks(len(pairs), (self.window + 1) * max(4 * units, self.x.shape[2]))
        return np.hstack([network.predict(self.inputs(pairs[one]), self.scored) for one in some])


def _take(table: Floats, pairs: Integers, offsets: Integers, outside: float) -> Floats:
    rows = pairs[:, 1] + offsets[:, None]
    inside = rows.clip(0, table.shape[1] - 1)
    taken = table[pairs[:, 0], inside]
    taken[inside != rows] = outside
    return taken


@dataclass(frozen=True)
class Training:
    chunks: Chunks
    #: Runs by rows, with NaN where there is nothing to learn.
    y: Floats
    units: int
    layers: int
    learning_rate: float
    dropout: float
    batch_size: int
    random: np.random.Generator

    def run(
        self, held: Flags, epochs: int, effort: float, on_epoch: Callable[[int, float], bool | None]
    ) -> tuple[Floats, int]:
        """The weights and the number of epochs. `on_epoch` gets each one's mean squared error on `held`."""
        network = Network(self.chunks.x.shape[2], self.units, self.layers)
        best = network.drawn_weights(self.random)
        learned = np.where(held, np.nan, self.y)
        judged_y = np.where(held, self.y, np.nan) if held.any() else self.y
        judged = self.chunks.covering(~np.isnan(judged_y))
        judged = judged[:: ceil(len(judged) * self.chunks.scored / _MOST_JUDGED_ROWS)]
        answers = self.chunks.targets(judged_y, judged)
        batches = self._batches_an_epoch(learned, len(best), _WORK * effort / epochs)
        rates = self.learning_rate * _schedule(epochs * batches).reshape(epochs, batches)

        adam, least, best_epoch = Adam(network, best), np.inf, 0
        for epoch in range(1, epochs + 1):
            self._pass(adam, learned, rates[epoch - 1])
            error = float(np.nanmean((self.chunks.outputs(network, judged, self.units) - answers) ** 2))
            if error < least:
                best, least, best_epoch = adam.weights, error, epoch
            if on_epoch(epoch, error):
                return best, epoch
            if epoch - best_epoch >= PATIENCE:
                break
        if held.any():
            # The latest rows say most about what comes next, so they must not go unlearned.
            adam, rates = Adam(network, best), _schedule(ceil(_LAST_BATCHES * best_epoch * batches))
            for some in np.array_split(rates, ceil(len(rates) / batches)):
                self._pass(adam, self.y, _LAST_RATE * self.learning_rate * some)
            best = adam.weights
        return best, epoch

    @property
    def _chunks_a_batch(self) -> int:
        return max(round(self.batch_size / self.chunks.scored), 1)

    def _batches_an_epoch(self, y: Floats, weights: int, work: float) -> int:
        """Enough to see each row once, if the work allows. It is counted, not timed, so fits repeat."""
        rows = (self._chunks_a_batch + 2) * (self.chunks.window + 1)
        each = (1 + self.layers) / 2 * _WORK_A_BATCH + rows * (_WORK_A_ROW + _WORK_A_WEIGHT * weights)
        return ceil(min(len(self.chunks.covering(~np.isnan(y))) / self._chunks_a_batch, work / each))

    def _pass(self, adam: Adam, y: Floats, rates: Floats) -> None:
        random = self.random
        pairs = self.chunks.covering(~np.isnan(y), random.integers(self.chunks.scored, size=len(y)))
        size = min(self._chunks_a_batch, len(pairs))
        order = np.resize(random.permutation(len(pairs)), (len(rates), size))
        for batch, rate in zip(pairs[order], rates, strict=True):
            kept = None
            if self.dropout:  # the same units at every step of a chunk
                kept = (random.random((self.layers, size, self.units)) >= self.dropout) / (1 - self.dropout)
            adam.step(self.chunks.inputs(batch), self.chunks.targets(y, batch), kept, float(rate))


def _schedule(batches: int) -> Floats:
    """Shares of the learning rate: a short rise, then half a cosine down to nothing."""
    done = (np.arange(batches) + 0.5) / batches
    return np.minimum(done / _RISE, 1) * (1 + np.cos(np.pi * done)) / 2
