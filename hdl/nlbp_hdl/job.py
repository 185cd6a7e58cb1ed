"""A learning job in the core's own terms: sizes and integer codes. Gateware and models share it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from .curves import LOADED, SOFTMAX
from .layers import Dense, Layer, Matrix, stacked

#: Where arithmetic can saturate: a synapse's sum, a neuron's h + ε, a coefficient times a
#: signal, and a weight or its pending change.
SATURATIONS = ("sum", "nudge", "scale", "weight")

#: Entries of 1 - μᵏ, for a row that has been idle for k patterns.
DECAY_ENTRIES = 1024

#: The shifts of Marsaglia's xorshift32, which draws weights, signs and rounding noise.
XORSHIFT = (13, 17, 5)
#: Rounding noise differs from weight to weight by these multiples of its place.
NOISE_PER_ITEM = 40503
NOISE_PER_UNIT = 27145
#: The most powers of two that an error can be rounded to. The smallest is still a signal.
MOST_LEVELS = 12
#: The longest delay of a layer's updates, in patterns.
MOST_DELAY = 1024
#: The shuffle: so many rounds, with the key rotated by so many bits after each.
SHUFFLE_ROUNDS = 6
SHUFFLE_ROTATION = 5


@dataclass(frozen=True, init=False)
class Topology(Sequence[Layer]):
    """A network's layers as gateware knows them: every curve that is a table is `LOADED`."""

    stack: tuple[Layer, ...]

    def __init__(
        self,
        sizes: Sequence[int],
        recurrent: bool = False,
        linear_output: bool = False,
        *,
        softmax: bool = False,
        skip: bool = False,
    ) -> None:
        """Dense layers. `sizes` are the inputs, the hidden layers and the outputs."""
        curve = SOFTMAX if softmax else None if linear_output else LOADED
        hidden = [Dense(units, recurrent=recurrent) for units in sizes[1:-1]]
        output = Dense(sizes[-1], curve, skip=sizes[0] * skip)
        object.__setattr__(self, "stack", stacked((sizes[0],), [*hidden, output]))

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> Self:
        """Any layers that have been `stacked`."""
        topology = object.__new__(cls)
        stack = (replace(each, curve=LOADED) if each.has_table else each for each in layers)
        object.__setattr__(topology, "stack", tuple(stack))
        return topology

    def __len__(self) -> int:
        return len(self.stack)

    def __getitem__(self, index: Any) -> Any:
        return self.stack[index]

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.stack[0].inputs, *(layer.units for layer in self.stack)

    @property
    def recurrent(self) -> bool:
        return any(layer.recurrent for layer in self.stack)

    @property
    def linear_output(self) -> bool:
        return self.stack[-1].curve is None

    @property
    def softmax(self) -> bool:
        return self.stack[-1].softmax

    @property
    def skip(self) -> bool:
        return self.stack[-1].skip > 0

    @property
    def matrices(self) -> list[Matrix]:
        """In layer order: the order of every list of weights."""
        return [each for index, layer in enumerate(self.stack) for each in layer.matrices(index)]

    def fan_in(self, layer: int) -> int:
        return sum(matrix.columns for matrix in self.stack[layer].matrices(layer))

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))


class Coefficient(NamedTuple):
    """A code in the step format. If it `alternates`, it takes the pattern's sign."""

    code: int
    alternates: bool = False

    def signed(self, negative: bool) -> int:
        return -self.code if negative and self.alternates else self.code


class LayerRates(NamedTuple):
    #: Scales the ε that reaches this layer: its λ over that of the layer above (eq. 3).
    gain: Coefficient
    #: α (eq. 5), with momentum and the batch size folded in. Zero freezes the layer.
    rate: Coefficient
    #: One of BATCH_SHIFTS: steps enter the pending change this many bits lower.
    shift: int = 0
    #: If δ is rounded, its largest level is the signal code 2**top. It then counts in units of
    #: that level, and this layer's rate and the gain of the layer below make up for it.
    top: int = 0

    @property
    def frozen(self) -> bool:
        return self.rate.code == 0


class Shrink(NamedTuple):
    """Weight decay takes `rate` × (`gain` × w) from w. Two factors keep a small share precise."""

    #: A signal code below 1, so that `gain` × w cannot saturate. Zero leaves the layer alone.
    gain: int
    #: A code in the step format.
    rate: int


@dataclass(frozen=True)
class Learning:
    """How a stretch of patterns is learned."""

    layers: tuple[LayerRates, ...]
    #: The output's δ is a difference of activities (eq. 3), and not the error itself (eq. 6).
    nudged_output: bool = False
    central: bool = False
    stochastic: bool = False
    #: Steps gather in the pending change, for momentum or a batch, and are released later.
    pending: bool = False
    #: Patterns from one release to the next.
    batch: int = 1
    #: The share that a release moves into the weights, 1 - μ, in the signal format.
    release: int = 0
    #: An input's row is released only when it is next used, and at the end of the epoch.
    lazy: bool = False
    #: Per layer, the weight decay that comes before the first pattern. Empty means none.
    shrinks: tuple[Shrink, ...] = ()

    @property
    def lowest_learner(self) -> int:
        """No ε needs to go below this layer."""
        learners = (index for index, layer in enumerate(self.layers) if not layer.frozen)
        return next(learners, len(self.layers))
