"""A trained network as an ONNX graph that computes what `nlbp predict` does."""

import json
from pathlib import Path

import numpy as np

from nlbp.common.replacing import Output, Purpose, beginning, write_outputs
from nlbp.runs.files import load_run
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.coding import INPUT_RANGE
from nlbp_hdl.errors import NlbpError

from .forms import form_of
from .graph import Graph
from .original import PRODUCER
from .own import description

_OPSET, _IR_VERSION = 17, 8
#: A model's first two fields are its version and its producer.
_ONNX = Purpose("a model that nlbp exported", beginning(rb"(?s)\x08.\x12\x04nlbp"))


def export_onnx(
    run: Run | Path | str, path: Path | str, *, count_outside: bool = False, overwrite: bool = False
) -> Path:
    """Write a graph from `inputs` to `outputs`, both doubles with a row per pattern.

    A table's numbers go in as they are, and its categories one-hot. The model's metadata names
    the inputs, the targets and the classes. A regression's outputs are in the targets' own units,
    and NaN where `predict` gives none. `count_outside` adds the output `outside`: how many of a
    row's inputs were clipped. Only `overwrite` replaces a file that is not an earlier export.
    """
    run = run if isinstance(run, Run) else load_run(run)
    write_outputs([onnx_file(run, Path(path), count_outside)], overwrite)
    return Path(path)


def onnx_file(run: Run, path: Path, count_outside: bool) -> Output:
    graph, network, coding, signal = Graph(run), run.network, run.coding, run.formats.signal
    node, value, about = graph.node, "inputs", {}

    def count(marks: str) -> str:
        return graph.total(graph.cast(node("Not", marks), "INT64"))

    if isinstance(coding, TableCoding):
        parts = coding.parts
        offsets, scales = [part.offset for part in parts], [part.scale for part in parts]
        about = {"inputs": [part.name for part in parts], "classes": list(coding.labels)}
        about["targets"] = coding.target_columns
        scaled = node("Mul", node("Sub", value, offsets), scales)
        value = node("Clip", scaled, *INPUT_RANGE)
        if count_outside or coding.regression:
            clipped = count(node("Equal", value, scaled))
        value = graph.cast(graph.cast(value, "FLOAT"), "DOUBLE")  # patterns are kept as floats
    elif count_outside:
        raise NlbpError("--count-outside is for a network of a table")
    if not run.floating:
        codes = node("Round", node("Mul", value, signal.one))
        value = graph.limited(node("Div", codes, signal.one), signal)

    graph.patterns = value
    for index, layer in enumerate(run.rule.layers(network)):
        value = form_of(layer.kind).write(graph, layer, layer.matrices(index), value)
        if layer.activity_bits:
            value = graph.narrow_activities(value, layer.activity_bits)

    if isinstance(coding, TableCoding) and (targets := coding.quantities):
        faults, (low, high) = clipped, INPUT_RANGE
        if not run.floating and network.output is None:
            within = node("And", node("Greater", value, low), node("Less", value, high))
            faults = node("Add", faults, count(within))
        value = node("Where", graph.cast(faults, "BOOL"), np.nan, value)
        value = node("Div", value, [target.scale for target in targets])
        value = node("Add", value, [target.offset for target in targets])

    helper, types = graph.onnx.helper, graph.onnx.TensorProto
    graph.nodes.append(helper.make_node("Identity", [value], ["outputs"]))
    ends = [
        ("inputs", types.DOUBLE, network.sizes[0]),
        ("outputs", types.DOUBLE, network.sizes[-1]),
    ]
    if count_outside:
        graph.nodes.append(helper.make_node("Identity", [clipped], ["outside"]))
        ends.append(("outside", types.INT64, 1))
    inputs, *outputs = (
        helper.make_tensor_value_info(name, kind, ["patterns", width]) for name, kind, width in ends
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "nlbp", [inputs], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=PRODUCER,
    )
    metadata = {**about, PRODUCER: description(run)}
    helper.set_model_props(model, {key: json.dumps(each) for key, each in metadata.items()})
    return Output(path, model.SerializeToString(), _ONNX)
