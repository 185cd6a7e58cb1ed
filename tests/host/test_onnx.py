"""ONNX files in the forms that exporters write, each held to onnxruntime's answers."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.compose import ColumnTransformer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler

import nlbp as api
from nlbp.exchange import read, refuse_foreign_model
from support.onnx_files import CONSTANTS, HIDDEN, SCORES, X, answers, imported, labels, network
from support.tables import saved

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FLATTEN = ["Shape x", "Gather . zero", "Unsqueeze . first", "Concat . rest axis=0", "Reshape x ."]
CLASSIFIERS = {
    "weights on the left": (
        ["MatMul w .", "Tanh .", "Gemm u . transA=1", "Softmax . axis=0"],
        (4, 1),
    ),
    "a vector": (["MatMul w .", "Add b .", "Relu .", "MatMul . v"], (4,)),
    "one minus sigmoid": ([*HIDDEN, "Gemm . lone", "Sigmoid .", "Sub one ."],),
    "one of two": ([*HIDDEN, "Gemm . two", "Softmax .", "Gather . first axis=1"],),
    "batch norm": (["Gemm . w b", "BatchNormalization . s b b s", "Relu .", *SCORES],),
    "old batch norm": ([*HIDDEN, "BatchNormalization . s b b s", *SCORES], ("n", 4), 11),
    "normalised": (["Sub . b", "Div . s", *HIDDEN, *SCORES],),
    "keras": (["Sqrt s", "Reciprocal .", "Mul x .", "MatMul . w", "Add . b", "Tanh .", *SCORES],),
    "constants": (["Identity w", "Transpose .", "Gemm x . b", "Tanh .", *SCORES],),
    "flattened": ([*FLATTEN, *HIDDEN, *SCORES], ("n", 2, 2)),
    "channels last": (["Transpose .", "Flatten . axis=0", *HIDDEN, *SCORES], (1, 2, 2)),
    "two layers in one": (["Gemm . u b", *HIDDEN, "Dropout .", "Gemm . v", "LogSoftmax ."],),
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_keeps_its_classes(kind):
    wanted = labels(network(*CLASSIFIERS[kind]))
    assert len(set(wanted)) > 1
    assert imported(wanted).summary["train_accuracy"] == 1


AFFINE = [
    "Add . b",
    "Sub b .",
    "Mul s .",
    "Div . s",
    "Neg .",
    "Gather . mixed axis=1",
    "Gemm . u b",
]
AFFINE += ["BatchNormalization . s b b s", "Identity .", "Gemm . w transB=1"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.sampled_from(AFFINE), max_size=3), min_size=3, max_size=3),
    st.sampled_from(["Tanh .", "Sigmoid .", "Relu .", "LeakyRelu ."]),
    st.sampled_from([[], ["Sigmoid ."], ["Tanh .", "Mul . forty", "Sub one ."]]),
    st.sampled_from(["lone", "v"]),
)
def test_any_chain_of_affine_steps_gives_the_files_values(affine, curve, ending, outputs):
    before, within, after = affine
    wanted = network([*before, "Gemm . w b", *within, curve, *after, f"Gemm . {outputs}", *ending])
    run = imported(wanted, task="regression").run
    found = answers(run)
    np.testing.assert_allclose(found, wanted, atol=1e-4 * (1 + abs(wanted).max()))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["Gemm . w b", "Cast . to=6", "Cast . to=1", "Tanh .", *SCORES], "Cast to int32"),
        (["Gemm . w b", "Elu .", *SCORES], "no operator Elu"),
        ([*HIDDEN, "Mul . x", *SCORES], "Mul joins two branches"),
        ([*HIDDEN, "Add . x", *HIDDEN, *SCORES], "skip to a hidden layer"),
        ([*HIDDEN, *HIDDEN, "Add . t1", *SCORES], "Softmax works on a branch"),
        ([*HIDDEN, "Gemm x u", "Tanh .", "Add . t1", *SCORES], "Tanh works on a branch"),
        (["Gemm . w b", "Softmax .", *SCORES], "hidden layer ends in a softmax"),
        ([*HIDDEN, "Gemm . v c", "LeakyRelu ."], "outputs end in a ReLU"),
        (["Div s .", *HIDDEN, *SCORES], "Div is not a division"),
        (["Tanh .", *HIDDEN, *SCORES], "Tanh does not follow a layer"),
        ([*HIDDEN, "Gemm . v c", "Softmax . axis=0"], "differs from the file's own answers"),
        ([*HIDDEN, "Gemm . v c", "Softmax .", "Mul . c"], "differs from the file's own answers"),
    ],
)
def test_what_the_core_cannot_do_is_refused(steps, message):
    network(steps)
    with pytest.raises(api.NlbpError, match=message):
        imported(np.arange(80) % 3)


def test_a_misreading_is_caught_by_the_files_own_answers(monkeypatch):
    wanted = labels(network(["Sub . b", *HIDDEN, *SCORES]))
    monkeypatch.setattr(read, "_scaled", lambda trace, flow: flow)
    with pytest.raises(api.NlbpError, match="differs from the file's own answers"):
        imported(wanted)


@pytest.mark.parametrize("backend", ["fixed", "float"])
def test_large_scores_keep_their_class(backend):
    found = imported(labels(network([*HIDDEN, "Gemm . big c", "Softmax ."])), backend=backend)
    assert found.summary["train_accuracy"] >= 0.98


@pytest.mark.parametrize("scaler", [MinMaxScaler, RobustScaler])
@pytest.mark.parametrize("names", [["up", "down", "flat"], ["on", "off"], [7, 10, 9]])
@pytest.mark.parametrize("zipmap", [True, False])
def test_scikit_learns_classes_need_not_all_be_in_the_rows(scaler, names, zipmap):
    classifier = MLPClassifier(6, solver="lbfgs", alpha=1, max_iter=30, random_state=0)
    model = make_pipeline(scaler(), classifier).fit(
        X, np.array(names)[X[:, : len(names)].argmax(1)]
    )
    onnx.save(to_onnx(model, X[:1], options={id(classifier): {"zipmap": zipmap}}), "net.onnx")
    wanted = model.predict(X)
    rows = wanted != names[0]
    run = imported(wanted[rows], X[rows]).run
    found = [row["label"] for row in api.predict(run, X)]
    assert np.mean(np.array(found) == wanted.astype(str)) > 0.97


def test_the_batch_that_a_file_was_exported_with_does_not_matter():
    wanted = labels(network([*HIDDEN, *SCORES]))
    model = onnx.load("net.onnx")
    shape = numpy_helper.from_array(np.array([8, 4]))
    model.graph.node.insert(0, helper.make_node("Reshape", ["batch", "shape"], ["x"]))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["shape"], value=shape))
    batch = helper.make_tensor_value_info("batch", TensorProto.FLOAT, [8, 2, 2])
    model.graph.input[0].CopyFrom(batch)
    onnx.save(model, "net.onnx", save_as_external_data=True, size_threshold=0)
    assert imported(wanted).summary["train_accuracy"] == 1


def test_an_input_for_each_column():
    scalers = ColumnTransformer([("one", MinMaxScaler(), [3, 1]), ("two", RobustScaler(), [0, 2])])
    network = MLPRegressor(hidden_layer_sizes=5, max_iter=20, random_state=0)
    model = make_pipeline(scalers, network).fit(X, X[:, 0])
    inputs = [(name, FloatTensorType([None, 1])) for name in "abcd"]
    onnx.save(to_onnx(model, initial_types=inputs), "net.onnx")
    assert imported(model.predict(X)).summary["train_rmse"] < 1e-5


def test_classes_that_the_file_does_not_name():
    wanted = labels(network([*HIDDEN, *SCORES]))
    rows, names = wanted != 1, np.array(["tin", "lead", "gold"])
    assert imported(wanted[rows], X[rows]).summary["train_accuracy"] == 1
    with pytest.raises(api.NlbpError, match="--classes"):
        imported(names[wanted[rows]], X[rows])
    found = imported(names[wanted[rows]], X[rows], classes="tin,lead,gold").summary
    assert (found["train_accuracy"], found["per_class"]["lead"]["count"]) == (1, 0)


def test_several_targets_come_in_and_go_out():
    model = MLPRegressor(hidden_layer_sizes=6, max_iter=50, random_state=0).fit(X, X[:, :2] ** 2)
    onnx.save(to_onnx(model, X[:1]), "net.onnx")
    found = imported(model.predict(X), backend="fixed")
    assert found.summary["train_rmse"] < 0.01
    session = onnxruntime.InferenceSession(api.export_onnx(found.run, "out.onnx"))
    ours = [[*row["values"].values()] for row in api.predict(found.run, X)]
    np.testing.assert_allclose(session.run(None, {"inputs": X.astype(float)})[0], ours, atol=1e-9)


def test_a_run_that_ends_worse_advises_a_rate_that_helps():
    wanted = labels(network([*HIDDEN, *SCORES]))
    worse = imported(wanted, epochs=1, backend="fixed", eta=0.5).summary
    (advice,) = [line for line in worse["warnings"] if "ended worse" in line]
    assert "from 100.0% to" in advice
    better = imported(wanted, epochs=1, backend="fixed", eta=advice.split("--eta ")[1]).summary
    assert better["train_accuracy"] == 1


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_file_gives_a_message_or_a_network(share, length, junk):
    network(["Sub . b", *HIDDEN, *SCORES])
    data = Path("net.onnx").read_bytes()
    start = int(share * len(data))
    saved(data[:start] + junk + data[start + length :], "net.onnx")
    try:
        assert imported(np.arange(9) % 3, X[:9]).summary["network"] == "4-4-3"
    except api.NlbpError as error:
        assert "net.onnx" in str(error)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 99), st.sampled_from([12, 18]))
def test_lopsided_relu_layers_are_rescaled_and_not_clipped(monkeypatch, seed, bits):
    first, second = 10 ** np.random.default_rng(seed).uniform(-3, 3, (2, 4)).astype("f")
    for name, weights in {
        "w1": CONSTANTS["w"] * first,
        "b1": CONSTANTS["b"] * first,
        "w2": CONSTANTS["u"] / first[:, None] * second,
        "w3": CONSTANTS["lone"] / second[:, None],
    }.items():
        monkeypatch.setitem(CONSTANTS, name, weights)
    wanted = network(["Gemm . w1 b1", "Relu .", "Gemm . w2", "Relu .", "Gemm . w3"])
    found = imported(wanted, backend="fixed", task="regression", weight_bits=bits).summary
    assert found["quantisation"]["clipped_weights"] == 0
    assert found["train_rmse"] < 0.02 * wanted.std()


def test_an_imported_relu_has_room_for_rows_beyond_those_that_it_saw():
    wanted = network(["Mul . forty", "Gemm . w b", "Relu .", "Gemm . lone"])
    run = imported(wanted[:40], X[:40], task="regression").run
    found = [row["value"] for row in api.predict(run, X)]
    np.testing.assert_allclose(found, wanted[:, 0], atol=1e-3 * wanted.std())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.tflite", b"\x1c\0\0\0TFL3", "TFLite.*tf2onnx"),
        ("model.onnx", b"\x1c\0\0\0TFL3", "TFLite.*tf2onnx"),
        ("model.h5", b"\x89HDF\r\n", "Keras.*model.export"),
        ("model.KERAS", b"PK\3\4", "Keras.*model.export"),
        ("model.bin", b"PK\3\4" + bytes(26) + b"model/data.pkl", "PyTorch.*torch.onnx.export"),
        ("model", pickle.dumps({}), "pickle.*skl2onnx"),
        ("model.txt", b"1 2 3", "is a file.*ONNX"),
    ],
)
def test_another_kind_of_model_is_named_with_its_way_to_onnx(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(api.NlbpError, match=message):
        refuse_foreign_model(Path(name))


def test_the_manual_lists_the_operators():
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")
    assert [name for name in read.OPERATORS if f"`{name}`" not in manual] == []
