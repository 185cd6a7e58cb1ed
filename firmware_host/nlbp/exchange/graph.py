"""A run's arithmetic as ONNX nodes.

Doubles hold every fixed-point sum exactly, so a fixed-point run is followed bit for bit.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nlbp.common.extras import require
from nlbp.runs.run import Run
from nlbp_hdl.curves import (
    EXPONENTIALS,
    RECIPROCALS,
    SOFTMAX,
    SOFTMAX_ENTRY,
    SOFTMAX_FRACTION,
)
from nlbp_hdl.formats import Fixed, Formats
from nlbp_hdl.layers import Layer, Matrix
from nlbp_sim.curves import LOGISTIC, RELU, TANH
from nlbp_sim.quantise import Quantiser

#: The curves that ONNX has an operator for.
NAMED_CURVES = {"Tanh": TANH, "Sigmoid": LOGISTIC, "Softmax": SOFTMAX}


def biases_name(matrix: Matrix) -> str:
    return f"{matrix.name}.bias"


class Graph:
    def __init__(self, run: Run) -> None:
        self.onnx, self.run = require("onnx", "onnx"), run
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        #: The name of the inputs as the layers get them.
        self.patterns = "inputs"
        self._matrices = dict(zip(run.network.topology.matrices, run.weights, strict=True))

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, value: ArrayLike, name: str = "", kind: Any = np.float64) -> str:
        name = name or f"c{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value, kind), name))
        return name

    def weights(self, matrix: Matrix) -> str:
        """A column for each unit, as the sums see them."""
        values = self._matrices[matrix][:, int(matrix.has_bias) :].T
        kept = self.constant(self.held(values, self.run.formats.weight), matrix.name)
        bits = self.run.bits["forward_bits"][matrix.layer]
        return self._narrow_weights(kept, bits) if bits and not matrix.skip else kept

    def _narrow_weights(self, kept: str, bits: int) -> str:
        """The file holds the kept weights, so that they come back. A runtime folds these nodes."""
        node, seen = self.node, (Formats() if self.run.floating else self.run.formats).forward(bits)
        steps = node("Add", node("Floor", node("Mul", kept, seen.one / 2)), 0.5)
        most = seen.highest / seen.one
        return node("Clip", node("Div", steps, seen.one / 2), -most, most)

    def narrow_activities(self, whole: str, bits: int) -> str:
        node, one = self.node, self.run.formats.activity(bits).one
        nearest = node("Floor", node("Add", node("Mul", whole, one), 0.5))
        size = node("Div", node("Clip", node("Abs", nearest), 1, one), one)
        return node("Where", node("Less", whole, 0), node("Neg", size), size)

    def biases(self, matrix: Matrix) -> str:
        values = self.held(self._matrices[matrix][:, 0], self.run.formats.weight)
        return self.constant(values, biases_name(matrix))

    def cast(self, value: str, kind: str) -> str:
        return self.node("Cast", value, to=getattr(self.onnx.TensorProto, kind))

    def total(self, value: str) -> str:
        """(patterns, 1): the sum of each row."""
        return self.node("ReduceSum", value, self.constant([1], kind=np.int64))

    def held(self, values: ArrayLike, to: Fixed) -> ArrayLike:
        return values if self.run.floating else to.decode(to.encode(values))

    def limited(self, value: str, to: Fixed) -> str:
        ends = to.decode([to.lowest, to.highest])
        return value if self.run.floating else self.node("Clip", value, *ends)

    def rounded(self, value: str, to: Fixed) -> str:
        """To nearest with ties upward, and saturated."""
        if self.run.floating:
            return value
        codes = self.node("Floor", self.node("Add", self.node("Mul", value, to.one), 0.5))
        return self.limited(self.node("Div", codes, to.one), to)

    def activate(self, field: str, layer: Layer) -> str:
        node, run, curve, signal = self.node, self.run, layer.curve, self.run.formats.signal
        if curve is None:
            return field
        if not run.floating:
            if layer.softmax:
                return self._fixed_softmax(field, layer.units)
            table = signal.decode(Quantiser(run.network, run.rule, run.formats).table(curve)[0])
            place = node("Mul", node("Add", field, signal.reach), len(table) / 2 / signal.reach)
            return self._entry(table, place)
        for operator, named in NAMED_CURVES.items():
            if curve.function is named.function:
                return node(operator, field)
        if curve.function is RELU.function:
            return node("Clip", field, 0.0, 1.0)
        # Straight lines are a sum of ramps, one for each change of slope.
        heights = curve(curve.knots)
        bends = np.diff(np.diff(heights) / np.diff(curve.knots), prepend=0, append=0)
        apart = node("Unsqueeze", field, self.constant([-1], kind=np.int64))
        ramps = node("Max", node("Sub", apart, curve.knots), 0.0)
        return node("Add", node("MatMul", ramps, bends), heights[0])

    def _entry(self, table: ArrayLike, place: str) -> str:
        return self.node("Gather", table, self.cast(place, "INT64"))

    def _fixed_softmax(self, field: str, units: int) -> str:
        node, size = self.node, len(RECIPROCALS)
        coarse = node("Floor", node("Mul", field, 1 << SOFTMAX_FRACTION))
        below = node("Sub", node("ReduceMax", coarse, axes=[1]), coarse)
        place = node("Min", below, len(EXPONENTIALS) - 1)
        powers = self._entry(SOFTMAX_ENTRY.decode(EXPONENTIALS), place)
        total = self.total(powers)
        leading = self._entry([1 << n.bit_length() >> 1 for n in range(units + 1)], total)
        place = node("Sub", node("Mul", node("Div", total, leading), size), size)
        reciprocal = node("Div", self._entry(SOFTMAX_ENTRY.decode(RECIPROCALS), place), leading)
        return self.rounded(node("Mul", powers, reciprocal), self.run.formats.signal)
