"""The arithmetic of the LSTM, on one flat vector of weights. The only module that needs PyTorch for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from kilovar.arrays import Floats

_LONGEST_GRADIENT = 1.0
_WEIGHT_DECAY = 0.05


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """More threads only spin on matrices this small, and may change the last digits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Network:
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

    def __init__(self, network: Network, weights: Floats) -> None:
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
