"""Small ONNX files, written a step at a time, and onnxruntime's answers for them."""

from ast import literal_eval

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import nlbp as api

from .tables import joined, saved

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(1, 2, (80, 4)).round(2).astype(np.float32)
SHAPES = {"w": (4, 4), "u": (4, 4), "v": (4, 3), "two": (4, 2), "lone": (4, 1), "b": 4, "c": 3}
CONSTANTS = {name: RANDOM.normal(0, 0.6, shape).astype("f") for name, shape in SHAPES.items()}
CONSTANTS |= {"s": RANDOM.uniform(0.5, 2, 4).astype("f"), "big": 60 * CONSTANTS["v"]}
CONSTANTS |= {"one": np.float32(1), "forty": np.float32(40), "zero": np.array(0)}
CONSTANTS |= {"first": np.array([0]), "second": np.array([1]), "rest": np.array([-1])}
CONSTANTS |= {"mixed": np.array([2, 0, 3, 1])}
CONSTANTS |= {"wide": np.vstack([CONSTANTS["v"], CONSTANTS["u"][:, :3]])}
HIDDEN, SCORES = ["Gemm . w b", "Tanh ."], ["Gemm . v c", "Softmax ."]


def network(steps, shape=("n", 4), opset=17):
    """Each step is an operator, its inputs and its options. `.` is the last step's output."""
    nodes, last = [], "x"
    for step in steps:
        kind, *words = step.split()
        inputs = [last if word == "." else word for word in words if "=" not in word]
        options = {
            k: literal_eval(v) for k, v in (word.split("=") for word in words if "=" in word)
        }
        nodes.append(helper.make_node(kind, inputs, [last := f"t{len(nodes)}"], **options))
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(last, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(v), k) for k, v in CONSTANTS.items() if k in used],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    onnx.save(model, "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    sizes = [1 if size == "n" else size for size in shape]
    return np.array([session.run(None, {"x": row.reshape(sizes)})[0].ravel() for row in X])


def imported(targets, rows=X, **options):
    targets = np.reshape(targets, (len(rows), -1))
    names = [f"y{place}" for place in range(targets.shape[1])]
    cells = [[*row, *target] for row, target in zip(rows.tolist(), targets.tolist(), strict=True)]
    job = {"from_": "net.onnx", "target": names, "epochs": 0, "backend": "float", "store": False}
    return api.train(data=saved(joined([[*"abcd", *names], *cells])), **job | options)


def labels(scores, middle=0.5):
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > middle).astype(int)


def answers(run, rows=X, **options):
    """Each row's scores, or its values."""
    found = api.predict(run, rows, **options)
    return np.array(
        [[*row.get("scores", row.get("values", {0: row.get("value")})).values()] for row in found]
    )
