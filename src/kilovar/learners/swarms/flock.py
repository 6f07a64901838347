"""What a swarm knows after some generations, and its random numbers."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from kilovar.arrays import Floats

_LEADERS = 3
_DRAWS = 6


def draws(seed: int, generation: int, name: str, agents: int) -> Floats:
    """Rows of one uniform number an agent. A setting's do not depend on which other settings there are."""
    return np.random.default_rng([seed, generation, crc32(name.encode())]).random((_DRAWS, agents))


@dataclass(frozen=True)
class Places:
    #: Rows of coordinates.
    at: Floats
    #: Infinite where a trial gave no value.
    losses: Floats

    def best(self, others: "Places", count: int) -> "Places":
        """Of both, the best first. In a tie, ours come first."""
        losses = np.concatenate([self.losses, others.losses])
        kept = np.argsort(losses, kind="stable")[:count]
        return Places(np.vstack([self.at, others.at])[kept], losses[kept])

    def improved(self, others: "Places") -> "Places":
        """Row by row, the better of the two."""
        ours = (self.losses <= others.losses) & (self.losses < np.inf)
        return Places(np.where(ours[:, None], self.at, others.at), np.minimum(self.losses, others.losses))


@dataclass(frozen=True)
class Flock:
    #: Where each agent is, and its best place.
    agents: Places
    own_best: Places
    #: The best three places so far.
    leaders: Places
    #: The last move of each agent, if there has been one.
    velocities: Floats | None = None

    @classmethod
    def of(cls, agents: Places) -> "Flock":
        return cls(agents, agents, agents.best(Places(agents.at[:0], agents.losses[:0]), _LEADERS))

    def moved_to(self, agents: Places) -> "Flock":
        leaders = self.leaders.best(agents, _LEADERS)
        return Flock(agents, self.own_best.improved(agents), leaders, agents.at - self.agents.at)
