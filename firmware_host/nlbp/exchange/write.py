"""A trained network as an ONNX graph that computes what `nlbp predict` does."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nlbp.extras import require
from nlbp.replacing import Output, Purpose, beginning, write_outputs
from nlbp.runs.files import load_run
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.coding import INPUT_RANGE
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_sim.curves import LOGISTIC, RELU, TANH, Curve
from nlbp_sim.quantise import Quantiser

_OPSET, _IR_VERSION = 17, 8
#: A model's first two fields are its version and its producer.
_ONNX = Purpose("a model that nlbp exported", beginning(rb"(?s)\x08.\x12\x04nlbp"))


class _Graph:
    """Doubles hold every fixed-point sum exactly, so a fixed-point run is followed bit for bit."""

    def __init__(self, run: Run) -> None:
        self.onnx, self.run = require("onnx", "onnx"), run
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value, dtype=np.float64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, value: str, kind: str) -> str:
        return self.node("Cast", value, to=getattr(self.onnx.TensorProto, kind))

    def limit(self, value: str) -> str:
        return value if self.run.floating else self.node("Clip", value, *INPUT_RANGE)

    def count(self, marks: str) -> str:
        """(patterns, 1): how many of each row's marks are set."""
        return self.node(
            "ReduceSum", self.cast(marks, "INT64"), self.cast(self.constant([1]), "INT64")
        )

    def sum(self, value: str, weights: Reals, biases: Any = 0.0) -> str:
        total = self.node("Add", self.node("MatMul", value, weights.T), biases)
        if self.run.floating:
            return total
        one = self.run.formats.signal.one
        codes = self.node("Floor", self.node("Add", self.node("Mul", total, one), 0.5))
        return self.limit(self.node("Div", codes, one))

    def activate(self, field: str, curve: Curve | None) -> str:
        run, signal = self.run, self.run.formats.signal
        if curve is None:
            return field
        if not run.floating:
            table = signal.decode(Quantiser(run.network, run.rule, run.formats).table(curve)[0])
            place = self.node(
                "Mul", self.node("Add", field, signal.reach), len(table) / 2 / signal.reach
            )
            return self.node("Gather", table, self.cast(place, "INT64"))
        if curve.function in (TANH.function, LOGISTIC.function):
            return self.node("Tanh" if curve.function is TANH.function else "Sigmoid", field)
        if curve.function is RELU.function:
            return self.node("Clip", field, 0.0, 1.0)
        # Straight lines are a sum of ramps, one for each change of slope.
        heights = curve(curve.knots)
        bends = np.diff(np.diff(heights) / np.diff(curve.knots), prepend=0, append=0)
        axis = self.cast(self.constant([2]), "INT64")
        beyond = self.node("Sub", self.node("Unsqueeze", field, axis), curve.knots)
        return self.node(
            "Add", self.node("MatMul", self.node("Max", beyond, 0.0), bends), heights[0]
        )

    def relax(self, base: str, weights: Reals) -> str:
        """Every iteration is laid out, and a row keeps its V once it has settled."""
        network = self.run.network
        signal, tolerance = self.run.formats.signal, network.tolerance
        tolerance = (
            tolerance if self.run.floating else float(signal.decode(signal.encode(tolerance)))
        )
        activities, settled = self.activate(base, network.activation), None
        for _ in range(network.iterations):
            field = self.limit(self.node("Add", base, self.sum(activities, weights)))
            new = self.activate(field, network.activation)
            change = self.node(
                "ReduceMax", self.node("Abs", self.node("Sub", new, activities)), axes=[1]
            )
            still = self.node("LessOrEqual", change, tolerance)
            activities = self.node("Where", settled, activities, new) if settled else new
            settled = self.node("Or", settled, still) if settled else still
        return activities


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
    graph, network, coding = _Graph(run), run.network, run.coding
    onnx, value, about = graph.onnx, "inputs", {}
    if isinstance(coding, TableCoding):
        parts = coding.parts
        offsets, scales = [part.offset for part in parts], [part.scale for part in parts]
        about = {"inputs": [part.name for part in parts], "classes": list(coding.labels)}
        about["targets"] = coding.target_columns
        scaled = graph.node("Mul", graph.node("Sub", value, offsets), scales)
        value = graph.node("Clip", scaled, *INPUT_RANGE)
        if count_outside or coding.regression:
            clipped = graph.count(graph.node("Not", graph.node("Equal", value, scaled)))
        value = graph.cast(graph.cast(value, "FLOAT"), "DOUBLE")  # patterns are kept as floats
    elif count_outside:
        raise NlbpError("--count-outside is for a network of a table")
    if not run.floating:
        one = run.formats.signal.one
        value = graph.limit(
            graph.node("Div", graph.node("Round", graph.node("Mul", value, one)), one)
        )

    weights = dict(zip(network.topology.matrices, run.weights, strict=True))
    for matrix in network.topology.matrices:
        if matrix.recurrent:
            value = graph.relax(value, weights[matrix])
            continue
        value = graph.sum(value, weights[matrix][:, 1:], weights[matrix][:, 0])
        if matrix.layer == network.topology.layers - 1:
            value = graph.activate(value, network.output)
        elif not network.recurrent:
            value = graph.activate(value, network.activation)
    if isinstance(coding, TableCoding) and (targets := coding.quantities):
        faults = clipped
        if not run.floating and network.output is None:
            above, below = (
                graph.node(test, value, end)
                for test, end in zip(("Greater", "Less"), INPUT_RANGE, strict=True)
            )
            at_limit = graph.node("Not", graph.node("And", above, below))
            faults = graph.node("Add", faults, graph.count(at_limit))
        value = graph.node("Where", graph.cast(faults, "BOOL"), np.nan, value)
        value = graph.node("Div", value, [target.scale for target in targets])
        value = graph.node("Add", value, [target.offset for target in targets])

    helper = onnx.helper
    graph.nodes.append(helper.make_node("Identity", [value], ["outputs"]))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["patterns", width])]
        for name, width in (("inputs", network.sizes[0]), ("outputs", network.sizes[-1]))
    )
    if count_outside:
        graph.nodes.append(helper.make_node("Identity", [clipped], ["outside"]))
        outputs += [
            helper.make_tensor_value_info("outside", onnx.TensorProto.INT64, ["patterns", 1])
        ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "nlbp", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="nlbp",
    )
    helper.set_model_props(model, {key: json.dumps(names) for key, names in about.items()})
    return Output(path, model.SerializeToString(), _ONNX)
