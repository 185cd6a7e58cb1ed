"""The one interface of all back ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nlbp_hdl.formats import Formats, Reals
from nlbp_hdl.job import Topology

from .generators import key, uniform_draws
from .patterns import Data
from .stretches import Piece


@dataclass(frozen=True)
class Epoch:
    """One pass over the data: `shuffle(order_key, n)`, with one `xorshift` state per pattern."""

    seed: int
    number: int
    #: Each layer's rate as it is, input side first. Zero freezes a layer.
    etas: tuple[float, ...]
    #: If the data is only a piece of an epoch. Weight decay follows the whole.
    piece: Piece | None = None

    @property
    def order_key(self) -> int:
        return key(self.seed, "order", self.number)

    @property
    def noise_key(self) -> int:
        return key(self.seed, "noise", self.number)


@dataclass(frozen=True)
class EpochReport:
    """What an epoch saw, each pattern being judged just before it was learned."""

    #: ½ Σ (ζ − V)², over all patterns.
    squared_error: float
    #: Patterns whose outputs all lay on their targets' side of the midpoint.
    all_right: int
    #: By kind, as in `nlbp_hdl.job.SATURATIONS`. Empty in floating point.
    saturations: dict[str, int] = field(default_factory=dict)
    #: Relaxations that reached the iteration limit while still moving.
    unsettled: int = 0
    #: Clock cycles that the core worked. None without gateware.
    cycles: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class State:
    """All that a back end carries between epochs. Doubles hold fixed-point values exactly."""

    #: In the order of `Topology.matrices`.
    weights: list[Reals]
    #: The change that momentum has yet to make: μ / (1 − μ) times the last one. None means zero.
    velocities: list[Reals] | None = None


def starting_weights(topology: Topology, seed: int, bounds: Sequence[float]) -> State:
    """What the chip draws, before it rounds them to its weights' format."""
    pairs = zip(topology.matrices, uniform_draws(topology, seed), strict=True)
    return State([bounds[matrix.layer] * Formats().signal.decode(draws) for matrix, draws in pairs])


class Backend(Protocol):
    """A `Network` and a `Rule`, ready to learn once its weights are drawn or loaded."""

    def draw(self, seed: int, bounds: Sequence[float]) -> None:
        """Start each layer's weights uniform within ± its bound."""

    def load(self, state: State) -> None: ...

    def state(self) -> State: ...

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        """Learn. A board runs ahead of the reports, so take them all before the next call."""

    def outputs(self, data: Data) -> Reals:
        """The output activities, a row per pattern. Nothing is learned."""

    def close(self) -> None: ...
