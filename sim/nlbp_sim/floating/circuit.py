"""The paper's equations, under their numbers, for any network of units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp_hdl.curves import Curve
from nlbp_hdl.formats import Reals

from ..curves import TANH
from ..rule import Cost, Kind


@dataclass(frozen=True)
class Circuit:
    """Units that may be connected in any way.

    `weights[i, j]` leads from j to unit i. The first columns are the inputs, one of which should
    be a constant 1 if there are to be biases. The rest are the units themselves.
    """

    weights: Reals
    #: Which units are outputs, and which connections exist. By default, those that are not 0.
    outputs: NDArray[np.bool_]
    connected: NDArray[np.bool_] | None = None
    curve: Curve = TANH
    #: The outputs' curve. None makes them linear.
    output_curve: Curve | None = TANH
    iterations: int = 200
    tolerance: float = 1e-9

    def g(self, h: Reals) -> Reals:
        outputs = self.output_curve(h) if self.output_curve else h
        return np.where(self.outputs, outputs, self.curve(h))

    def relax(self, inputs: ArrayLike) -> tuple[Reals, Reals, bool]:
        """h and V at the fixed point of eq. 1, and whether they settled."""

        def fields(v: Reals) -> Reals:
            return self.weights @ np.concatenate([inputs, v])

        v, settled = self._settle(lambda v: self.g(fields(v)))
        return fields(v), v, settled

    def change(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        eta: ArrayLike,
        alpha: ArrayLike = 1.0,
        kind: Kind = "nlbp",
        cost: Cost = "squared",
    ) -> tuple[Reals, bool]:
        """Δw for one pattern, and whether both relaxations settled.

        `eta` and `alpha` may be given per unit. A negative α nudges the other way.
        """
        h, v, forward = self.relax(inputs)
        error = np.zeros_like(v)
        error[self.outputs] = np.asarray(targets) - v[self.outputs]  # eq. 2
        between_units = self.weights[:, -len(v) :]
        ratio = np.asarray(eta) / np.asarray(alpha)

        def response(epsilon: Reals) -> Reals:
            if kind == "backprop":
                return (self.g(h + 1e-6) - self.g(h - 1e-6)) / 2e-6 * epsilon  # eq. 12
            return (self.g(h + ratio * epsilon) - v) / ratio  # eq. 3 and 18

        def deltas(delta: Reals) -> Reals:
            if cost == "entropic":
                return response(delta @ between_units) + error  # eq. 6
            return response(delta @ between_units + error)

        delta, backward = self._settle(deltas)
        step = np.outer(np.asarray(eta) * delta, np.concatenate([inputs, v]))  # eq. 5 and 11
        connected = self.weights != 0 if self.connected is None else self.connected
        return step * connected, forward and backward

    def _settle(self, iterate: Callable[[Reals], Reals]) -> tuple[Reals, bool]:
        values = np.zeros(len(self.weights))
        for _ in range(self.iterations):
            before, values = values, iterate(values)
            if np.abs(values - before).max() <= self.tolerance:
                return values, True
        return values, False
