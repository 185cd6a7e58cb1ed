"""What is trained, in real numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import Self

from nlbp_hdl.curves import LOADED, Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.job import Topology
from nlbp_hdl.layers import Dense, Layer, stacked

from .curves import TANH

MAX_WEIGHTS = 50_000_000
MAX_ITERATIONS = 255


@dataclass(frozen=True)
class Network:
    """A list of `layers`, with their curves. It has no weights.

    The fields describe dense layers whose hidden units share a curve. `Network.of` takes any.
    """

    #: Inputs, the hidden layers, outputs.
    sizes: tuple[int, ...]
    activation: Curve = TANH
    #: The output units' curve. None makes them linear, and `SOFTMAX` makes them sum to 1.
    output: Curve | None = TANH
    recurrent: bool = False
    #: A relaxation stops when no unit moves by more than `tolerance`, or after `iterations`.
    iterations: int = 16
    tolerance: float = 1 / 64
    #: A learned linear path from the inputs to the outputs' fields, at the last layer's rate.
    skip: bool = False
    #: The hidden layers, where the fields above cannot describe them. `of` sets it.
    hidden: tuple[Layer, ...] = ()

    @classmethod
    def of(
        cls,
        inputs: int | Sequence[int],
        layers: Sequence[Layer],
        iterations: int = iterations,
        tolerance: float = tolerance,
        skip: bool = False,
    ) -> Self:
        """From the hidden layers and then a dense one of outputs. A curve left out is `TANH`.

        `inputs` is their count, or their shape: (length, channels) or (height, width, channels).
        """
        if not layers or not isinstance(layers[-1], Dense) or layers[-1].recurrent:
            raise NlbpError("a network must end in a dense layer that is not recurrent")
        curved = [replace(each, curve=TANH) if each.curve == LOADED else each for each in layers]
        *hidden, last = stack = stacked(
            tuple(inputs) if isinstance(inputs, Sequence) else (inputs,), curved
        )
        sizes, activation, recurrent = _summary(stack)
        skip = skip or last.skip > 0
        plain = cls(sizes, activation, last.curve, recurrent, iterations, tolerance, skip)
        return plain if plain.layers[:-1] == stack[:-1] else replace(plain, hidden=tuple(hidden))

    def __post_init__(self) -> None:
        if len(self.sizes) < 2 or min(self.sizes) < 1:
            shape = "-".join(map(str, self.sizes))
            raise NlbpError(f"every layer needs at least one unit, and {shape} has not")
        if self.hidden and _summary(self.layers) != (self.sizes, self.activation, self.recurrent):
            raise NlbpError("this network's hidden layers differ, so change it with `Network.of`")
        if not all(layer.has_table and not layer.skip for layer in self.layers[:-1]):
            raise NlbpError("only the outputs can be linear, be a softmax or end a skip path")
        if self.layers[-1].softmax and self.sizes[-1] < 2:
            raise NlbpError("a softmax needs two outputs or more: one alone would always be 1")
        if self.skip and len(self.sizes) == 2:
            raise NlbpError("a skip path needs a hidden layer to skip")
        if self.recurrent and len(self.sizes) == 2:
            raise NlbpError("a recurrent network needs a hidden layer")
        if not 1 <= self.iterations <= MAX_ITERATIONS:
            raise NlbpError(f"iterations must be 1 to {MAX_ITERATIONS}, not {self.iterations}")
        if not 0 <= self.tolerance <= 1:
            raise NlbpError(f"the tolerance must be 0 to 1, not {self.tolerance}")
        weights = sum(matrix.units * matrix.columns for matrix in self.topology.matrices)
        if weights > MAX_WEIGHTS:
            raise NlbpError(
                f"{self.topology} has {weights:,} weights; the limit is {MAX_WEIGHTS:,}"
            )

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """Input side first. The last is the outputs."""
        inputs, *counts, outputs = self.sizes
        plain = [Dense(units, self.activation, recurrent=self.recurrent) for units in counts]
        last = Dense(outputs, self.output, skip=inputs * self.skip)
        shape = self.hidden[0].takes if self.hidden else (inputs,)
        return stacked(shape, [*(self.hidden or plain), last])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the inputs, as the first layer sees them. A dense one sees a flat row."""
        return self.layers[0].takes

    @cached_property
    def topology(self) -> Topology:
        return Topology.of(self.layers)

    @property
    def curves(self) -> list[Curve | None]:
        """Each layer's."""
        return [layer.curve for layer in self.layers]

    @property
    def midpoint(self) -> float:
        """An output has the right sign if it lies on its target's side of this."""
        return (self.output.low + self.output.high) / 2 if self.output else 0.0

    def per_layer(self, value: float) -> tuple[float, ...]:
        """`value` / √n for each layer, as the paper scales rates and starting weights."""
        topology = self.topology
        return tuple(value / sqrt(topology.fan_in(layer)) for layer in range(len(topology)))


def _summary(layers: Sequence[Layer]) -> tuple[tuple[int, ...], Curve, bool]:
    """A network's `sizes`, `activation` and `recurrent`."""
    topology, tables = Topology.of(layers), (each.curve for each in layers if each.has_table)
    return topology.sizes, next(tables, None) or TANH, topology.recurrent
