"""The arithmetic and training of the LSTM. The only module that needs PyTorch for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import torch

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.standardised import chunks

_LONGEST_GRADIENT = 1.0
_WEIGHT_DECAY = 0.05

#: The work of a fit, in about the microseconds that it takes on one core of a recent server.
_WORK = 4e6
_WORK_A_BATCH, _WORK_A_ROW, _WORK_A_WEIGHT = 450, 0.4, 6e-5
_MOST_JUDGED_ROWS = 6000
PATIENCE = 12
#: The share of the batches over which the learning rate rises.
_RISE = 0.08
#: The last pass takes in the held-out rows: its batches and learning rate, as shares of the others'.
_LAST_BATCHES, _LAST_RATE = 0.2, 0.2


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """More threads only spin on matrices this small, and may change the last digits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class LstmNetwork:
    """LSTM layers, a hidden layer that sees their output beside the row itself, and a linear output."""

    def __init__(self, columns: int, units: int, layers: int, *, double: bool = False) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._type = torch.float64 if double else torch.float32
        # Layers draw their first weights from the global generator. We replace those.
        with torch.random.fork_rng(devices=[]):
            self._layers = [torch.nn.LSTM(*sizes) for sizes in pairwise([columns, *[units] * layers])]
            self._hidden, self._output = torch.nn.Linear(units + columns, units), torch.nn.Linear(units, 1)
        parts = torch.nn.ModuleList([*self._layers, self._hidden, self._output])
        self.parameters = list(parts.to(self._device, self._type).parameters())
        self._sizes = [one.numel() for one in self.parameters]

    def drawn_weights(self, random: np.random.Generator) -> Floats:
        """With an output of zero, and forget gates that start with memories from short to long."""
        tables = [
            random.normal(0, 0.5 * one.shape[-1] ** -0.5, one.shape) * (one.ndim == 2)
            for one in self.parameters
        ]
        for biases in tables[2 : 4 * len(self._layers) : 4]:
            gates = biases.reshape(4, -1)
            gates[1] = np.linspace(-1, 3, gates.shape[1])
            gates[0] = -gates[1] / 2
        tables[-2][:] = 0
        return np.concatenate([one.ravel() for one in tables])

    def tensor(self, values: Floats) -> Any:
        return torch.tensor(values, dtype=self._type, device=self._device)

    def load(self, weights: Any) -> None:
        with torch.no_grad():
            for parameter, values in zip(self.parameters, weights.split(self._sizes), strict=True):
                parameter.copy_(values.view_as(parameter))

    def outputs(self, x: Floats, scored: int, kept: Floats | None = None) -> Any:
        """From steps by chunks by columns, the last `scored` steps by chunks. `kept` is dropout's mask."""
        state = rows = self.tensor(x)
        for number, layer in enumerate(self._layers):
            state = layer(state)[0]
            if kept is not None:
                state = state * self.tensor(kept[number])
        hidden = self._hidden(torch.cat([state[-scored:], rows[-scored:]], dim=2))
        return self._output(torch.nn.functional.silu(hidden))[..., 0]

    def predict(self, x: Floats, scored: int) -> Floats:
        with torch.no_grad():
            return self.outputs(x, scored).cpu().numpy()


class Adam:
    """Kingma and Ba's method, with decoupled weight decay. `torch.optim` takes seconds to import."""

    def __init__(self, network: LstmNetwork, weights: Floats) -> None:
        self._network, self._weights, self._steps = network, network.tensor(weights), 0
        self._mean, self._square = torch.zeros_like(self._weights), torch.zeros_like(self._weights)
        network.load(self._weights)

    @property
    def weights(self) -> Floats:
        return self._weights.cpu().numpy().copy()

    def step(self, x: Floats, y: Floats, kept: Floats | None, rate: float) -> None:
        """On the Huber loss, so that a few odd days do not steer the fit. NaN in `y` counts for nothing."""
        network = self._network
        outputs = network.outputs(x, len(y), kept)
        slopes = (outputs.detach() - network.tensor(y)).nan_to_num_().clamp_(-1, 1) / y.size
        gradient = torch.cat(
            [one.ravel() for one in torch.autograd.grad(outputs, network.parameters, slopes)]
        )
        gradient /= (gradient.norm() / _LONGEST_GRADIENT).clamp_(min=1)
        gradient += 1e-12  # or the sums of an idle weight decay to slow subnormal numbers
        self._steps += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient * gradient, 0.01)
        unbiased = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self._weights *= 1 - rate * _WEIGHT_DECAY
        self._weights.addcdiv_(self._mean, self._square.sqrt() + 1e-8, value=-rate * unbiased)
        network.load(self._weights)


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

    def outputs(self, network: LstmNetwork, pairs: Integers, units: int) -> Floats:
        """Scored steps by chunks."""
        some = chunks(len(pairs), (self.window + 1) * max(4 * units, self.x.shape[2]))
        return np.hstack([network.predict(self.inputs(pairs[one]), self.scored) for one in some])


@dataclass(frozen=True)
class LstmTraining:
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
        network = LstmNetwork(self.chunks.x.shape[2], self.units, self.layers)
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


def _take(table: Floats, pairs: Integers, offsets: Integers, outside: float) -> Floats:
    rows = pairs[:, 1] + offsets[:, None]
    inside = rows.clip(0, table.shape[1] - 1)
    taken = table[pairs[:, 0], inside]
    taken[inside != rows] = outside
    return taken


def _schedule(batches: int) -> Floats:
    """Shares of the learning rate: a short rise, then half a cosine down to nothing."""
    done = (np.arange(batches) + 0.5) / batches
    return np.minimum(done / _RISE, 1) * (1 + np.cos(np.pi * done)) / 2
