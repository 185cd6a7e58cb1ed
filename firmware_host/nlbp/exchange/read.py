"""A network from an ONNX file, as PyTorch, Keras and scikit-learn write them."""

import numpy as np

from nlbp_hdl.errors import NlbpError

from .conv import POOLS, Kernels
from .dense import join
from .forms import forms_by_operator
from .graph import NAMED_CURVES
from .original import PRODUCER, Original
from .rescale import Rectifier
from .trace import Flow, Trace, Traced, WeightedSums

LAYERS = forms_by_operator()
ACTIVATIONS = (*NAMED_CURVES, "LogSoftmax", "Relu", "LeakyRelu")
SCALINGS = ("Add", "Sum", "Sub", "Mul", "Div", "Neg", "BatchNormalization", "Scaler")
#: These keep the numbers in their order.
RESHAPINGS = (
    "Identity",
    "Cast",
    "CastLike",
    "Dropout",
    "Flatten",
    "Pad",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
)
#: These only pick numbers or change their order.
MOVES = ("Transpose", "Concat", "Gather", "Slice", "ArrayFeatureExtractor")
OPERATORS = (*LAYERS, *ACTIVATIONS, *SCALINGS, *RESHAPINGS, *MOVES)
#: The sign of each branch after the first, for the operators that can join them.
_JOINS = {"Add": 1, "Sum": 1, "Sub": -1}


def read_network(original: Original) -> Traced:
    path = original.path
    steps = [node for node in original.nodes if original.flowing.intersection(node.output)]
    for node in (node for node in steps if node.op_type not in OPERATORS):
        if original.producer == PRODUCER:
            raise NlbpError(
                f"{path} is nlbp's, but its metadata does not describe its network: "
                "give --from its run folder, or export that again"
            )
        raise NlbpError(
            f"{path}: nlbp has no operator {node.op_type}; it runs scalings and shifts, "
            + ", ".join([*LAYERS, *ACTIVATIONS])
        )
    if not any(node.op_type in LAYERS for node in steps):
        raise NlbpError(f"{path} holds no layer of weights")
    trace = Trace(original)
    with np.errstate(all="ignore"):
        for trace.node in steps:
            if (flow := _step(trace)) is not None:
                trace.flows[trace.node.output[0]] = flow
        _finish(trace)
    model = trace.model
    if not all(np.isfinite(each).all() for each in (*model.weights, *model.tail)):
        raise NlbpError(f"{path} has a weight that is not a finite number")
    *hidden, last = model.layers
    if last.shares_weights:
        raise NlbpError(f"{path} ends in a convolution, and nlbp's last layer is a dense one")
    if any(layer.softmax for layer in hidden):
        raise NlbpError(f"{path}: a hidden layer ends in a softmax, which only the outputs can")
    if any(layer.skip for layer in hidden):
        raise NlbpError(f"{path}: its inputs skip to a hidden layer, and not to the outputs")
    if Rectifier.of(last):
        raise NlbpError(f"{path}: its outputs end in a ReLU, which only hidden layers can")
    return model


def _step(trace: Trace) -> Flow | None:
    """None for a constant that only takes its type from the row."""
    kind = trace.node.op_type
    used = trace.node.input[: 1 if kind == "CastLike" else None]
    if not (flows := [trace.flows[name] for name in used if name in trace.flows]):
        return None
    if kind in LAYERS:
        if kind not in POOLS:
            _close_kernels(trace)
        return LAYERS[kind].read(trace)
    if len(flows) > 1 and kind in _JOINS:
        joined = join(trace, flows, [1, *[_JOINS[kind]] * (len(flows) - 1)])
        return joined._replace(shift=joined.shift + sum(trace.constants))
    if len(flows) > 1 and kind != "Concat":
        raise trace.refusal("joins two branches, which nlbp can only add or concatenate")
    step = (
        _activated if kind in ACTIVATIONS
        else _scaled if kind in SCALINGS
        else _moved if kind in MOVES
        else _reshaped
    )  # fmt: skip
    return step(trace, flows[0])


def _close_kernels(trace: Trace) -> None:
    """A convolution that has no curve before the next layer gets a straight one."""
    for name in trace.flows.keys() & trace.node.input:
        *_, (group, _) = trace.groups(flow := trace.flows[name])
        if isinstance(group.source, Kernels):
            trace.flows[name] = group.source.close(trace, flow, Rectifier(1).unbounded)


def _finish(trace: Trace) -> None:
    """Outputs that are still sums become a linear layer."""
    if (flow := trace.flows.get(trace.original.output)) is None:
        raise NlbpError(f"{trace.original.path} holds no layer of weights")
    groups = [group for group, _ in trace.groups(flow)]
    if isinstance(sums := groups[-1].source, WeightedSums):
        flow = sums.close(trace, flow, None)
    elif not trace.model.layers or [g.source for g in groups] != [len(trace.model.layers) - 1]:
        raise trace.refusal("gives outputs that are not the last layer's")
    (((first, *_), _),) = trace.groups(flow)
    trace.model.tail = flow._replace(unit=flow.unit - first).reshaped()


def _activated(trace: Trace, flow: Flow) -> Flow:
    *_, ((*_, sums), _) = trace.groups(flow)
    if not isinstance(sums, WeightedSums):
        raise trace.refusal("does not follow a layer of weights")
    kind = trace.node.op_type
    trace.model.logarithms = kind == "LogSoftmax"
    if kind.endswith("Relu"):
        slope = trace.options.get("alpha", 0.01) if kind == "LeakyRelu" else 0
        return sums.close(trace, flow, Rectifier(slope).unbounded)
    return sums.close(trace, flow, NAMED_CURVES[kind.removeprefix("Log")])


def _scaled(trace: Trace, flow: Flow) -> Flow:
    node, kind, options = trace.node, trace.node.op_type, trace.options
    given = [np.asarray(each, dtype=np.float64) for each in trace.constants]
    scale, shift, first = flow.scale, flow.shift, node.input[0] in trace.flows
    if kind == "Scaler":
        factor = np.array(options.get("scale", [1.0]))
        scale, shift = scale * factor, (shift - np.array(options.get("offset", [0.0]))) * factor
    elif kind == "BatchNormalization":
        if options.get("training_mode") or not first:
            raise trace.refusal("is in training mode: export the network in eval mode")
        along = (-1, *[1] * (scale.ndim - 2))
        gain, bias, mean, variance = (each.reshape(along) for each in given)
        factor = gain / np.sqrt(variance + options.get("epsilon", 1e-5))
        scale, shift = scale * factor, (shift - mean) * factor + bias
    elif kind == "Neg":
        scale, shift = -scale, -shift
    elif kind in ("Add", "Sum"):
        shift = shift + sum(given)
    elif kind == "Sub":
        scale, shift = (scale, shift - given[0]) if first else (-scale, given[0] - shift)
    elif kind == "Mul":
        scale, shift = scale * given[0], shift * given[0]
    elif first and trace.tensors[node.output[0]].dtype.kind == "f":
        scale, shift = scale / given[0], shift / given[0]
    else:
        raise trace.refusal("is not a division of real numbers by a constant")
    return Flow(*np.broadcast_arrays(flow.unit, scale, shift))


def _reshaped(trace: Trace, flow: Flow) -> Flow:
    node = trace.node
    before, after = (trace.tensors[name].dtype for name in (node.input[0], node.output[0]))
    if node.input[0] not in trace.flows:
        raise trace.refusal("takes its shape from the row's values")
    if node.op_type == "Pad" and trace.shape != flow.unit.shape:
        raise trace.refusal("is padding of its own, and nlbp takes only that of a Conv, in zeros")
    if after != before and after.kind != "f":
        raise trace.refusal(f"to {after} rounds the numbers, and nlbp cannot")
    if node.op_type == "Dropout" and len(node.input) > 2 and trace.tensors.get(node.input[2]):
        raise trace.refusal("is in training mode: export the network in eval mode")
    return flow.reshaped(trace.shape)


def _moved(trace: Trace, flow: Flow) -> Flow:
    """The evaluator moves each of the flow's parts, as it would move the numbers."""
    node = trace.node
    if any(
        name not in trace.flows for name in node.input[: None if node.op_type == "Concat" else 1]
    ):
        raise trace.refusal("takes numbers from a constant, and nlbp cannot")
    inputs = {name: trace.tensors[name] for name in node.input if name}
    index, scale, shift = (
        trace.original.run_alone(
            node, inputs | {n: trace.flows[n][part] for n in inputs if n in trace.flows}
        )[0]
        for part in range(3)
    )
    return Flow(index, scale, shift)
