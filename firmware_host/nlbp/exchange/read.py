"""A multi-layer perceptron from an ONNX file, as PyTorch, Keras and scikit-learn write them.

Between two activations, all that a plain network does is affine. So each tensor is followed as a
scale and a shift of the last layer's units, and those are folded into the weights.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals

from .original import Original

LAYERS = ("Gemm", "MatMul")
ACTIVATIONS = ("Tanh", "Sigmoid", "Relu", "Softmax", "LogSoftmax")
SCALINGS = ("Add", "Sub", "Mul", "Div", "Neg", "BatchNormalization", "Scaler")
#: These keep the numbers in their order.
RESHAPINGS = (
    "Identity",
    "Cast",
    "CastLike",
    "Dropout",
    "Flatten",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
)
#: These only pick numbers or change their order.
MOVES = ("Transpose", "Concat", "Gather", "Slice", "ArrayFeatureExtractor")
OPERATORS = (*LAYERS, *ACTIVATIONS, *SCALINGS, *RESHAPINGS, *MOVES)


class Flow(NamedTuple):
    """A tensor whose every element is scale · (the value of its unit) + shift."""

    #: Counts the layers and activations that lie before those units.
    stage: int
    unit: NDArray[np.intp]
    scale: Reals
    shift: Reals

    @classmethod
    def plain(cls, stage: int, shape: tuple[int, ...], first: int = 0) -> "Flow":
        ones = np.ones(shape)
        return cls(stage, first + np.arange(ones.size).reshape(shape), ones, 0 * ones)

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.unit, self.scale, self.shift

    def reshaped(self, shape: tuple[int, ...]) -> "Flow":
        return Flow(self.stage, *(np.reshape(part, shape) for part in self.parts))


@dataclass
class Perceptron:
    #: (units, 1 + inputs) per layer, the bias first, and the operator that follows each.
    weights: list[Reals] = field(default_factory=list)
    activations: list[str | None] = field(default_factory=list)
    #: The file's outputs, from the last layer's activities.
    tail: Flow = field(default_factory=lambda: Flow.plain(0, (0,)))

    def __call__(self, rows: Reals) -> Reals:
        for weights, kind in zip(self.weights, self.activations, strict=True):
            rows = _activated(rows @ weights[:, 1:].T + weights[:, 0], kind)
        return rows[:, self.tail.unit] * self.tail.scale + self.tail.shift


def _activated(fields: Reals, kind: str | None) -> Reals:
    if kind in ("Softmax", "LogSoftmax"):
        logs = fields - np.logaddexp.reduce(fields, axis=1, keepdims=True)
        return np.exp(logs) if kind == "Softmax" else logs
    if kind == "Sigmoid":
        return 0.5 + 0.5 * np.tanh(0.5 * fields)
    return np.tanh(fields) if kind == "Tanh" else np.maximum(fields, 0) if kind else fields


def read_perceptron(original: Original) -> Perceptron:
    path = original.path
    steps = [node for node in original.nodes if original.flowing.intersection(node.output)]
    for node in steps:
        if node.op_type not in OPERATORS:
            raise NlbpError(
                f"{path}: the core has no operator {node.op_type}; it runs Gemm or MatMul, "
                "scalings and shifts, Tanh, Sigmoid or Relu, and Softmax at the end"
            )
    if not any(node.op_type in LAYERS for node in steps):
        raise NlbpError(f"{path} holds no layer of weights")
    with np.errstate(all="ignore"):
        model = _Tracer(original).follow(steps)
    if not all(np.isfinite(each).all() for each in (*model.weights, *model.tail.parts)):
        raise NlbpError(f"{path} has a weight that is not a finite number")
    return model


class _Tracer:
    def __init__(self, original: Original) -> None:
        self._original, self._tensors = original, original.tensors()
        self._model, self._stage, self._units = Perceptron(), 0, 0
        self._flows: dict[str, Flow] = {}
        for name, shape in original.shapes.items():
            self._flows[name] = Flow.plain(0, shape, self._units)
            self._units += self._flows[name].unit.size

    def follow(self, nodes: list[Any]) -> Perceptron:
        for node in nodes:
            kind = node.op_type
            used = node.input[:1] if kind == "CastLike" else node.input
            flows = [self._flows.get(name) for name in used if name in self._original.flowing]
            if not flows:  # a constant that only takes its type from the row
                self._original.flowing.discard(node.output[0])
                continue
            if any(flow is None or flow.stage != self._stage for flow in flows) or (
                len(flows) > 1 and kind != "Concat"
            ):
                raise self._refusal(node, "joins two branches, and the core runs one chain")
            step = (
                self._layer if kind in LAYERS
                else self._activation if kind in ACTIVATIONS
                else self._scaled if kind in SCALINGS
                else self._moved if kind in MOVES
                else self._reshaped
            )  # fmt: skip
            assert flows[0] is not None
            self._flows[node.output[0]] = step(node, flows[0])
        tail = self._flows[self._original.output].reshaped((-1,))
        if self._is_linear:
            tail = self._absorb(tail)
        self._model.tail = tail
        return self._model

    @property
    def _is_linear(self) -> bool:
        """Whether the units are a layer's sums, with no activation yet."""
        return self._model.activations[-1:] == [None]

    def _refusal(self, node: Any, reason: str) -> NlbpError:
        name = f" {node.name!r}" if node.name else ""
        return NlbpError(f"{self._original.path}: its {node.op_type}{name} {reason}")

    def _shape(self, node: Any) -> tuple[int, ...]:
        return tuple(np.shape(self._tensors[node.output[0]]))

    def _constants(self, node: Any) -> list[Any]:
        return [self._tensors[n] for n in node.input if n and n not in self._original.flowing]

    def _layer(self, node: Any, flow: Flow) -> Flow:
        options, on_left = self._original.options(node), node.input[0] not in self._flows
        matrix, *bias = self._constants(node)
        if matrix.ndim == 1:
            matrix = matrix[None, :]
        elif bool(options.get("transA" if on_left else "transB")) == on_left:
            matrix = matrix.T
        shape, as_bias = self._shape(node), not self._flows.keys() & set(node.input[:2])
        if matrix.shape != (np.prod(shape), flow.unit.size) or as_bias:
            raise self._refusal(node, "is not a layer of weights over the whole row")
        matrix = options.get("alpha", 1) * matrix
        given = options.get("beta", 1) * np.broadcast_to(bias[0], shape).ravel() if bias else 0
        index, scale, shift = flow.reshaped((-1,)).parts
        biases, synapses = (matrix * shift).sum(axis=1) + given, matrix * scale
        if not np.array_equal(index, np.arange(self._units)):
            synapses, parts = np.zeros((len(matrix), self._units)), synapses
            np.add.at(synapses.T, index, parts.T)
        weights = np.column_stack([biases, synapses]).astype(np.float64)
        if self._is_linear:  # two layers with nothing between them are one
            weights = synapses @ self._model.weights.pop()
            weights[:, 0] += biases
            self._model.activations.pop()
        self._model.weights.append(weights)
        self._model.activations.append(None)
        self._stage, self._units = self._stage + 1, len(weights)
        return Flow.plain(self._stage, shape)

    def _activation(self, node: Any, flow: Flow) -> Flow:
        if not self._is_linear:
            raise self._refusal(node, "does not follow a layer of weights")
        flow = self._absorb(flow)
        self._model.activations[-1] = node.op_type
        return flow

    def _absorb(self, flow: Flow) -> Flow:
        """Make the last layer's sums what `flow` holds."""
        index, scale, shift = flow.reshaped((-1,)).parts
        if not np.array_equal(index, np.arange(self._units)):
            self._model.weights[-1] = self._model.weights[-1][index]
        self._model.weights[-1] *= scale[:, None]
        self._model.weights[-1][:, 0] += shift
        self._stage, self._units = self._stage + 1, len(index)
        return Flow.plain(self._stage, flow.unit.shape)

    def _scaled(self, node: Any, flow: Flow) -> Flow:
        kind, options = node.op_type, self._original.options(node)
        given = [np.asarray(each, dtype=np.float64) for each in self._constants(node)]
        scale, shift, first = flow.scale, flow.shift, node.input[0] in self._flows
        if kind == "Scaler":
            factor = np.array(options.get("scale", [1.0]))
            scale, shift = scale * factor, (shift - np.array(options.get("offset", [0.0]))) * factor
        elif kind == "BatchNormalization":
            if options.get("training_mode") or not first:
                raise self._refusal(node, "is in training mode: export the network in eval mode")
            along = (-1, *[1] * (scale.ndim - 2))
            gain, bias, mean, variance = (each.reshape(along) for each in given)
            factor = gain / np.sqrt(variance + options.get("epsilon", 1e-5))
            scale, shift = scale * factor, (shift - mean) * factor + bias
        elif kind == "Neg":
            scale, shift = -scale, -shift
        elif kind == "Add":
            shift = shift + given[0]
        elif kind == "Sub":
            scale, shift = (scale, shift - given[0]) if first else (-scale, given[0] - shift)
        elif kind == "Mul":
            scale, shift = scale * given[0], shift * given[0]
        elif first and self._tensors[node.output[0]].dtype.kind == "f":
            scale, shift = scale / given[0], shift / given[0]
        else:
            raise self._refusal(node, "is not a division of real numbers by a constant")
        return Flow(flow.stage, *np.broadcast_arrays(flow.unit, scale, shift))

    def _reshaped(self, node: Any, flow: Flow) -> Flow:
        before, after = (self._tensors[name].dtype for name in (node.input[0], node.output[0]))
        if node.input[0] not in self._flows:
            raise self._refusal(node, "takes its shape from the row's values")
        if after != before and after.kind != "f":
            raise self._refusal(node, f"to {after} rounds the numbers, and the core cannot")
        if node.op_type == "Dropout" and len(node.input) > 2 and self._tensors.get(node.input[2]):
            raise self._refusal(node, "is in training mode: export the network in eval mode")
        return flow.reshaped(self._shape(node))

    def _moved(self, node: Any, flow: Flow) -> Flow:
        """The evaluator moves each of the flow's parts, as it would move the numbers."""
        if any(
            name not in self._flows
            for name in node.input[: None if node.op_type == "Concat" else 1]
        ):
            raise self._refusal(node, "takes numbers from a constant, and the core cannot")
        inputs = {name: self._tensors[name] for name in node.input if name}
        index, scale, shift = (
            self._original.run_alone(
                node, inputs | {n: self._flows[n].parts[part] for n in inputs if n in self._flows}
            )[0]
            for part in range(3)
        )
        return Flow(flow.stage, index, scale, shift)
