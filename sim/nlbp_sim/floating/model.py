"""The `float` back end."""

from typing import Any

import numpy as np

from nlbp_hdl.curves import Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_hdl.job import Learning
from nlbp_sim.compiled import memory
from nlbp_sim.compiled.model import CompiledModel

from ..curves import LOGISTIC, TANH
from ..generators import key
from ..model import Values
from ..network import Network
from ..patterns import Data, Patterns
from ..quantise import Numbers
from ..rule import Rule
from .analog import Analog
from .reference import RealArithmetic

_WRITTEN_OUT = {TANH.function: memory.TANH, LOGISTIC.function: memory.LOGISTIC}


class FloatModel(CompiledModel):
    """`Reference`'s compiled twin. With `analog`, the network trains through imperfect neurons."""

    def __init__(self, network: Network, rule: Rule, analog: Analog | None = None) -> None:
        if analog and rule.own:
            raise NlbpError(
                f"the analog neurons are the paper's circuits, and cannot take the rule {rule.own}"
            )
        self._analog, job = analog, {}
        layers = [_neuron(it.curve) if it.curve and it.has_table else {} for it in network.layers]
        if analog:
            swing = network.activation.high - network.activation.low
            job = {"analog": 1, "compensated": analog.compensated, "noise": analog.noise * swing}
            shape = len(layers), max(*network.sizes, *(it.neurons for it in network.layers)) + 1
            errors = analog.errors(shape, swing, multiplier=rule.kind == "backprop")
            layers = [each | {"mismatch": own} for each, own in zip(layers, errors, strict=True)]
        super().__init__(Numbers(network, rule), RealArithmetic(), job, layers)

    def outputs(self, data: Data) -> Reals:
        self.finish_stream()
        self.job["random"] = key(self._analog.seed, "reading") if self._analog else 0
        return super().outputs(data)

    def takes_over(self, learning: Learning) -> None:
        # An analog neuron gives a δ for no error, and an own rule is refused if it does.
        self.job["rests"] = not (self._analog or self.rule.own)

    def _own_deltas(self, layer: int, fields: Reals, errors: Reals) -> Reals:
        curve = self.stack[layer].curve
        assert curve is not None
        return self.rule.neuron("reals").real_delta(curve, fields, errors)

    def _arrays(self, patterns: Patterns) -> tuple[Values, Values, Values]:
        return patterns.arrays(self.network.sizes)


def _neuron(curve: Curve) -> dict[str, Any]:
    if curve.function in _WRITTEN_OUT:
        return {"neuron": _WRITTEN_OUT[curve.function]}
    heights = curve(curve.knots)
    # A knot on a straight line would only slow the search.
    bends = np.diff(np.diff(heights) / np.diff(curve.knots), prepend=np.inf, append=np.inf) != 0
    points = np.array([curve.knots[bends], heights[bends]], np.float64)
    return {"table": points, "entries": points.shape[1]}
