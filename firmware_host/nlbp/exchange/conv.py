"""A convolution in ONNX, with its pool. ONNX has the channels first, and nlbp has them last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nlbp.tables.series import piece_rows
from nlbp_hdl.curves import Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Integers, Reals
from nlbp_hdl.layers import MOST_AVERAGED, SHARE_BITS, Conv, Layer, Matrix, with_pool

from .dense import weighed
from .graph import Graph
from .trace import INPUTS, Flow, Trace, WeightedSums

#: Each pool, and whether it averages.
POOLS = {"MaxPool": False, "AveragePool": True}
POOLS |= {"GlobalMaxPool": False, "ReduceMax": False, "GlobalAveragePool": True, "ReduceMean": True}
OPERATORS: tuple[str, ...] = ("Conv", *POOLS)


@dataclass
class Kernels(WeightedSums):
    """Its units are numbered as the layer's are."""

    layer: Conv
    weights: Reals

    def close(self, trace: Trace, flow: Flow, curve: Curve | None) -> Flow:
        weights, numbers = self.scaled(trace, flow), _numbers(trace, flow)
        return _arranged(
            trace.append(replace(self.layer, curve=curve), weights, (flow.unit.size,)), numbers
        )

    def scaled(self, trace: Trace, flow: Flow) -> Reals:
        """The weights that would give what `flow` holds."""
        scale, shift = _by_channel(trace, flow, self.layer)
        if self.layer.pool > 1:
            _check_keeps_order(trace, scale)
        weights = self.weights * scale[:, None]
        weights[:, 0] += shift
        return weights


def read(trace: Trace) -> Flow:
    if any(name in trace.flows for name in trace.node.input[1:]):
        raise trace.refusal("takes its weights from the row")
    flow = trace.flows[trace.node.input[0]]
    return _pool(trace, flow) if trace.node.op_type in POOLS else _convolution(trace, flow)


def _convolution(trace: Trace, flow: Flow) -> Flow:
    kernels, *biases = (np.asarray(each, np.float64) for each in trace.constants)
    if (groups := trace.options.get("group", 1)) != 1:
        raise trace.refusal(f"has {groups} groups, and nlbp's kernels see every channel")
    _, channels, *sides = flow.unit.shape
    below, flow = _source(trace, flow), Flow._make(np.moveaxis(part, 1, -1) for part in flow)
    if below == INPUTS and not trace.model.layers:
        # Keras writes a signal as an image of one row.
        takes = *([side for side in sides if side > 1] or [1]), channels
        if len(takes) > 3 or not np.array_equal(
            np.sort(flow.unit, None), np.arange(trace.original.width)
        ):
            raise trace.refusal("does not take all of the inputs, as a signal or a flat image")
        trace.model.head, scale, shift = flow.reshaped(), np.ones(channels), np.zeros(channels)
    else:
        before = _layer_before(trace, flow, below)
        takes, (scale, shift) = before.gives, _by_channel(trace, flow, before)

    kernel, stride, pad = _geometry(trace, sides, kernels.shape[2:], len(takes) - 1)
    if pad and shift.any():
        raise trace.refusal(
            "pads activities that were shifted after their curve, and no bias can stand for that: "
            "put the BatchNormalization before the ReLU, or leave the padding out"
        )
    kernels = np.moveaxis(kernels, 1, -1).reshape(len(kernels), -1, channels)
    weights = np.column_stack(
        [sum(biases, (kernels @ shift).sum(axis=1)), (kernels * scale).reshape(len(kernels), -1)]
    )
    try:
        layer = Conv(len(kernels), kernel, stride, pad, takes=takes)
    except NlbpError as error:
        raise trace.refusal(f"cannot be taken: {error}") from None
    return _channels_first(trace, trace.units(Kernels(layer, weights), layer.gives))


def _pool(trace: Trace, flow: Flow) -> Flow:
    kind, averages = trace.node.op_type, POOLS[trace.node.op_type]
    axes = list(range(2, flow.unit.ndim))
    if kind.startswith("Reduce"):
        axes = sorted(
            np.mod(trace.options.get("axes") or np.ravel(trace.constants), flow.unit.ndim)
        )
    sides = [flow.unit.shape[axis] for axis in axes]
    window = trace.options.get("kernel_shape", sides)
    flow = Flow._make(np.moveaxis(part, axes, range(len(axes))) for part in flow)
    source = _source(trace, flow)
    layer = _layer_before(trace, flow, source)

    if averages and isinstance(source, int) and window == sides:
        unlike = len(set(layer.gives[:-1])) > 1 or (layer.pool > 1 and not layer.averages)
        if unlike or layer.pooled * prod(sides) > MOST_AVERAGED:
            # No pool of ours gives this mean, but the next layer's weights can.
            means = np.tile(np.eye(layer.channels), prod(sides)) / prod(sides)
            return trace.units(weighed(trace, means, flow), trace.shape)
    side, stride, pad = _geometry(trace, sides, window, len(layer.places))
    if pad:
        raise trace.refusal("has padding, which nlbp's pools have not")
    if stride != side and window != sides:
        how = "overlaps" if stride < side else "leaves gaps"
        raise trace.refusal(
            f"{how}: its side is {side} and its stride {stride}, and nlbp's are equal"
        )
    try:
        if isinstance(source, Kernels) and averages and layer.pool == 1:
            pooled, weights = _averaged(layer, source.scaled(trace, flow), side)
        else:
            pooled = with_pool(layer, side, averages)
            weights = source.scaled(trace, flow) if isinstance(source, Kernels) else np.zeros(0)
    except NlbpError as error:
        raise trace.refusal(f"cannot be taken: {error}") from None
    if isinstance(source, Kernels):
        return _channels_first(trace, trace.units(Kernels(pooled, weights), pooled.gives))

    scale, shift = _by_channel(trace, flow, layer)
    if not averages:
        _check_keeps_order(trace, scale)
    trace.model.layers[-1] = pooled
    unit, ones, _ = trace.units(source, pooled.gives)
    return _channels_first(trace, Flow(unit, ones * scale, ones * shift))


def _averaged(layer: Conv, weights: Reals, side: int) -> tuple[Conv, Reals]:
    """nlbp averages after the curve. The mean of sums is one sum, with a wider kernel."""
    wider = replace(
        layer, kernel=layer.kernel + layer.stride * (side - 1), stride=layer.stride * side
    )
    kernels, axes = np.zeros((layer.channels, *wider.window)), len(layer.places)
    for corner in np.ndindex(*[side] * axes):
        part = [slice(at * layer.stride, at * layer.stride + layer.kernel) for at in corner]
        kernels[:, *part] += weights[:, 1:].reshape(-1, *layer.window) / side**axes
    return wider, np.column_stack([weights[:, 0], kernels.reshape(layer.channels, -1)])


def _geometry(
    trace: Trace, sides: Sequence[int], window: Sequence[int], count: int
) -> tuple[int, int, int]:
    """The side, the stride and the padding, which all of the layer's `count` axes must share."""
    options, axes = trace.options, range(len(sides))
    strides, pads = (
        options.get("strides", [1] * len(sides)),
        options.get("pads", [0, 0] * len(sides)),
    )
    if max(dilations := options.get("dilations", [1])) > 1:
        raise trace.refusal(f"has a dilation of {max(dilations)}, and nlbp has none")
    results = trace.shape[2:] if trace.node.op_type in ("Conv", "MaxPool", "AveragePool") else None
    if (rule := options.get("auto_pad", b"")).startswith(b"SAME") and results:
        totals = [max((results[a] - 1) * strides[a] + window[a] - sides[a], 0) for a in axes]
        firsts = [(total + (rule == b"SAME_LOWER")) // 2 for total in totals]
        pads = [*firsts, *np.subtract(totals, firsts).tolist()]
    # Padding at the end that no window reaches is no matter.
    if results and any(
        (sides[a] + 2 * pads[a] - window[a]) // strides[a] + 1 != results[a] for a in axes
    ):
        if options.get("ceil_mode") and not any(pads):
            raise trace.refusal("pools what is left at the edge (ceil_mode), and nlbp drops that")
        raise trace.refusal(f"has uneven padding, {pads}, and nlbp pads all sides alike")
    used = [a for a in axes if len(sides) == count or max(sides[a], window[a]) > 1] or [0]
    for what, sizes in ("a kernel", window), ("strides", strides), ("uneven padding", pads):
        if len(used) != count or len({sizes[a] for a in used}) > 1:
            found = " × ".join(str(sizes[a]) for a in axes)
            raise trace.refusal(f"has {what} of {found}, and nlbp has one size for both axes")
    return window[used[0]], strides[used[0]], pads[used[0]]


def _source(trace: Trace, flow: Flow) -> WeightedSums | int:
    (group, _), *others = trace.groups(flow)
    if others:
        raise trace.refusal("joins two branches, and nlbp runs one chain of layers")
    return group.source


def _numbers(trace: Trace, flow: Flow) -> Integers:
    """Of the flow's units, within their layer."""
    _source(trace, flow)
    return flow.unit - next(trace.groups(flow))[0].first


def _layer_before(trace: Trace, flow: Flow, source: WeightedSums | int) -> Conv:
    """The convolution that `flow` holds as it is, once the channels are last."""
    layers = trace.model.layers
    latest = layers[-1] if layers and source == len(layers) - 1 else None
    layer = source.layer if isinstance(source, Kernels) else latest
    if not isinstance(layer, Conv):
        raise trace.refusal("does not follow a convolution, in one chain of layers")
    sides = [[side for side in shape if side > 1] for shape in (flow.unit.shape, layer.gives)]
    if sides[0] != sides[1] or not np.array_equal(
        _numbers(trace, flow).ravel(), np.arange(layer.units)
    ):
        raise trace.refusal("takes the convolution before it in another order, or only in part")
    return layer


def _by_channel(trace: Trace, flow: Flow, layer: Conv) -> tuple[Reals, Reals]:
    """The scale and the shift of each channel."""
    channels, found = _numbers(trace, flow) % layer.channels, np.zeros((2, layer.channels))
    found[:, channels] = flow[1:]
    if not np.array_equal(found[:, channels], flow[1:], equal_nan=True):
        raise trace.refusal(
            "takes numbers that were scaled or shifted by place, and not by channel"
        )
    return found[0], found[1]


def _check_keeps_order(trace: Trace, scale: Reals) -> None:
    if (scale < 0).any():
        raise trace.refusal(
            "meets a negative scale between a max pool and its curve, which would make that "
            "channel's pool a minimum: put the BatchNormalization before both, or after both"
        )


def _arranged(flow: Flow, numbers: Integers) -> Flow:
    return Flow._make(part[numbers] for part in flow)


def _channels_first(trace: Trace, flow: Flow) -> Flow:
    """In the shape of the node's result."""
    return Flow._make(np.moveaxis(part, -1, 0) for part in flow).reshaped(trace.shape)


def _windows(layer: Conv) -> Integers:
    """(places in a pool, pools, window): flat indices of inputs. Padding follows the last input."""
    axes, inputs = len(layer.places), np.arange(layer.inputs, dtype=np.int32).reshape(layer.takes)
    padded = np.pad(inputs, [(layer.pad,) * 2] * axes + [(0, 0)], constant_values=layer.inputs)
    windows, step = sliding_window_view(padded, layer.window), layer.pool * layer.stride
    starts = (np.multiply(corner, layer.stride) for corner in np.ndindex(*[layer.pool] * axes))
    found = [
        windows[
            *(slice(at, at + n * step, step) for at, n in zip(start, layer.gives, strict=False))
        ]
        for start in starts
    ]
    return np.reshape(found, (layer.pooled, -1, prod(layer.window)))


def fields(layer: Layer, weights: Reals, below: Reals, inputs: Reals) -> Reals:
    assert isinstance(layer, Conv)
    windows, found = _windows(layer), []
    for start in range(0, len(below), size := piece_rows(windows.size)):
        rows = np.pad(below[start : start + size], [(0, 0), (0, 1)])
        sums = rows.take(windows.reshape(-1, windows.shape[2]), axis=1) @ weights[:, 1:].T
        sums = (sums + weights[:, 0]).reshape(len(rows), layer.pooled, layer.units)
        found.append(sums if layer.averages else sums.max(axis=1))
    return np.concatenate(found)


def write(graph: Graph, layer: Layer, matrices: list[Matrix], below: str) -> str:
    """Runtimes have no Conv for doubles, and singles would not hold the sums. So it is a MatMul."""
    assert isinstance(layer, Conv)
    node, (own,) = graph.node, matrices
    if layer.pad:
        below = node("Pad", below, graph.constant([0, 0, 0, 1], kind=np.int64))
    seen = node("Gather", below, graph.constant(_windows(layer), kind=np.int32), axis=1)
    total = node("Add", node("MatMul", seen, graph.weights(own)), graph.biases(own))
    if not layer.averages:
        best = node("Flatten", node("ReduceMax", total, axes=[1]))
        return graph.activate(graph.rounded(best, layer.field), layer)
    share = 1 / layer.pooled
    if not graph.run.floating:
        share = round(share * (1 << SHARE_BITS)) / (1 << SHARE_BITS)
    summed = graph.total(graph.activate(graph.rounded(total, layer.field), layer))
    return graph.rounded(node("Mul", node("Flatten", summed), share), layer.field)
