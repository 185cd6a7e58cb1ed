"""A dense layer in ONNX, with its skip path and its relaxation."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from nlbp_hdl.curves import Curve
from nlbp_hdl.formats import Reals
from nlbp_hdl.layers import Dense, Layer, Matrix

from .graph import Graph
from .trace import BRANCH, INPUTS, Flow, Trace, WeightedSums

OPERATORS: tuple[str, ...] = ("Gemm", "MatMul")


@dataclass
class _Sums(WeightedSums):
    biases: Reals
    #: The weights on each layer's activities, or on `INPUTS`.
    terms: dict[int, Reals]

    def __add__(self, other: "_Sums") -> "_Sums":
        both = {key: term + self.terms.get(key, 0) for key, term in other.terms.items()}
        return _Sums(self.biases + other.biases, self.terms | both)

    def close(self, trace: Trace, flow: Flow, curve: Curve | None) -> Flow:
        sums, below = _elements(trace, flow), len(trace.model.layers) - 1
        if sums.terms.keys() - {INPUTS} != {below} - {INPUTS}:
            raise trace.refusal(BRANCH)
        own, *skip = (sums.terms[source] for source in sorted(sums.terms, reverse=True))
        layer = Dense(len(own), curve, takes=own.shape[1:], skip=sum(w.shape[1] for w in skip))
        return trace.append(layer, np.column_stack([sums.biases, own, *skip]), flow.unit.shape)


def read(trace: Trace) -> Flow:
    options, shape, (left, right, *rest) = trace.options, trace.shape, trace.node.input
    on_left = right in trace.flows
    row, weights = (right, left) if on_left else (left, right)
    matrix = np.asarray(trace.tensors[weights], dtype=np.float64)
    if matrix.ndim == 1:
        matrix = matrix[None, :]
    elif bool(options.get("transA" if on_left else "transB")) == on_left:
        matrix = matrix.T
    flow = None if weights in trace.flows else trace.flows.get(row)
    if flow is None or matrix.shape != (np.prod(shape), flow.unit.size):
        raise trace.refusal("is not a layer of weights over the whole row")
    sums, beta = weighed(trace, options.get("alpha", 1) * matrix, flow), options.get("beta", 1)
    for name in filter(None, rest):
        if name in trace.flows:
            return join(trace, [trace.units(sums, shape), trace.flows[name]], [1, beta])
        sums.biases += beta * np.broadcast_to(trace.tensors[name], shape).ravel()
    return trace.units(sums, shape)


def join(trace: Trace, flows: list[Flow], factors: list[float]) -> Flow:
    """The sum of several branches."""
    parts = [
        Flow._make(np.broadcast_to(part, trace.shape) for part in (unit, by * scale, by * shift))
        for (unit, scale, shift), by in zip(flows, factors, strict=True)
    ]
    return trace.units(reduce(add, (_elements(trace, part) for part in parts)), trace.shape)


def _elements(trace: Trace, flow: Flow) -> _Sums:
    """A sum for each of the flow's elements."""
    unit, scale, shift = flow = flow.reshaped()
    total = _Sums(shift, {})
    for (first, size, source), own in trace.groups(flow):
        rows, factors = np.where(own, unit - first, 0), own * scale
        if isinstance(source, _Sums):
            biases, terms = source.biases[rows], {k: w[rows] for k, w in source.terms.items()}
        elif isinstance(source, int) and not trace.model.head:
            biases, terms = 0 * scale, {source: rows[:, None] == np.arange(size)}
        else:
            raise trace.refusal(BRANCH)
        total += _Sums(factors * biases, {k: factors[:, None] * w for k, w in terms.items()})
    return total


def weighed(trace: Trace, matrix: Reals, flow: Flow) -> _Sums:
    """A sum for each of the matrix's rows."""
    unit, scale, shift = flow = flow.reshaped()
    total = _Sums(matrix @ shift, {})
    for (first, size, source), own in trace.groups(flow):
        synapses = np.zeros((len(matrix), size))
        np.add.at(synapses.T, unit[own] - first, (matrix[:, own] * scale[own]).T)
        if isinstance(source, _Sums):  # two layers with nothing between them are one
            terms = {key: synapses @ term for key, term in source.terms.items()}
            total += _Sums(synapses @ source.biases, terms)
        elif isinstance(source, int) and not (source == INPUTS and trace.model.head):
            total += _Sums(np.zeros(len(matrix)), {source: synapses})
        else:
            raise trace.refusal(BRANCH)
    return total


def fields(layer: Layer, weights: Reals, below: Reals, inputs: Reals) -> Reals:
    return np.hstack([below, inputs[:, : layer.skip]]) @ weights[:, 1:].T + weights[:, 0]


def write(graph: Graph, layer: Layer, matrices: list[Matrix], below: str) -> str:
    own, *others = matrices
    total = graph.node("Add", graph.node("MatMul", below, graph.weights(own)), graph.biases(own))
    if layer.skip:
        skipped = graph.node("MatMul", graph.patterns, graph.weights(others[-1]))
        total = graph.node("Add", total, skipped)
    field = graph.rounded(total, layer.field)
    if layer.recurrent:
        return _relax(graph, layer, field, graph.weights(others[0]))
    return graph.activate(field, layer)


def _relax(graph: Graph, layer: Layer, base: str, weights: str) -> str:
    """Every iteration is laid out, and a row keeps its V once it has settled."""
    node, network = graph.node, graph.run.network
    tolerance = graph.held(network.tolerance, layer.field)
    activities, settled = graph.activate(base, layer), None
    for _ in range(network.iterations):
        within = graph.rounded(node("MatMul", activities, weights), layer.field)
        new = graph.activate(graph.limited(node("Add", base, within), layer.field), layer)
        change = node("ReduceMax", node("Abs", node("Sub", new, activities)), axes=[1])
        still = node("LessOrEqual", change, tolerance)
        activities = node("Where", settled, activities, new) if settled else new
        settled = node("Or", settled, still) if settled else still
    return activities
