"""Follows a row through a foreign graph.

Between two activations, all that a plain network does is affine. So each tensor is known as a
scale and a shift of some units, and those are folded into the weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nlbp_hdl.curves import Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_hdl.layers import Layer

from .original import Original

#: In the place of a layer's index, as in `Matrix.source`.
INPUTS = -1
BRANCH = (
    "works on a branch, and nlbp runs one chain of layers, "
    "with at most a skip path from the inputs to the outputs"
)


class Flow(NamedTuple):
    """A tensor whose every element is scale · (the value of its unit) + shift."""

    unit: NDArray[np.intp]
    scale: Reals
    shift: Reals

    @classmethod
    def plain(cls, shape: tuple[int, ...], first: int = 0) -> "Flow":
        ones = np.ones(shape)
        return cls(first + np.arange(ones.size).reshape(shape), ones, 0 * ones)

    def reshaped(self, shape: tuple[int, ...] = (-1,)) -> "Flow":
        return Flow._make(np.reshape(part, shape) for part in self)


@dataclass
class Traced:
    """A foreign network, in its own units."""

    layers: list[Layer] = field(default_factory=list)
    #: Each layer's matrices, side by side.
    weights: list[Reals] = field(default_factory=list)
    #: The file's outputs, from the last layer's activities, or from their `logarithms`.
    tail: Flow = field(default_factory=lambda: Flow.plain((0,)))
    logarithms: bool = False
    #: A first convolution's inputs, with the channels last, from the file's.
    head: Flow | None = None


class WeightedSums(ABC):
    """Units that have weights, and no curve yet."""

    @abstractmethod
    def close(self, trace: "Trace", flow: Flow, curve: Curve | None) -> Flow:
        """Make a layer whose fields are what `flow` holds, and give its activities."""


class UnitRange(NamedTuple):
    """Units whose numbers follow each other."""

    first: int
    size: int
    #: Sums, or the activities of the layer of this index, or `INPUTS`.
    source: WeightedSums | int


class Trace:
    """What is known so far, and the node that is being read."""

    def __init__(self, original: Original) -> None:
        self.original, self.tensors, self.model = original, original.tensors(), Traced()
        self.node: Any = None
        self._groups = [UnitRange(0, original.width, INPUTS)]
        self.flows: dict[str, Flow] = {}
        for name, shape in original.shapes.items():
            self.flows[name] = Flow.plain(shape, sum(f.unit.size for f in self.flows.values()))

    @property
    def options(self) -> dict[str, Any]:
        return self.original.options(self.node)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the node's result, for one row."""
        return tuple(np.shape(self.tensors[self.node.output[0]]))

    @property
    def constants(self) -> list[Any]:
        return [self.tensors[name] for name in self.node.input if name and name not in self.flows]

    def refusal(self, reason: str) -> NlbpError:
        name = f" {self.node.name!r}" if self.node.name else ""
        return NlbpError(f"{self.original.path}: its {self.node.op_type}{name} {reason}")

    def groups(self, flow: Flow) -> Iterator[tuple[UnitRange, NDArray[np.bool_]]]:
        """Those that `flow` draws on, the oldest first, and which of its elements do so."""
        for group in self._groups:
            if (own := (flow.unit >= group.first) & (flow.unit < group.first + group.size)).any():
                # A pool has since changed the layer.
                layers, source = self.model.layers, group.source
                if isinstance(source, int) and source >= 0 and layers[source].units != group.size:
                    raise self.refusal(BRANCH)
                yield group, own

    def units(self, source: WeightedSums | int, shape: tuple[int, ...]) -> Flow:
        """New ones."""
        flow = Flow.plain(shape, self._groups[-1].first + self._groups[-1].size)
        self._groups.append(UnitRange(int(flow.unit.min()), flow.unit.size, source))
        return flow

    def append(self, layer: Layer, weights: Reals, shape: tuple[int, ...]) -> Flow:
        """The activities of the network's next layer."""
        self.model.layers.append(layer)
        self.model.weights.append(weights)
        return self.units(len(self.model.layers) - 1, shape)
