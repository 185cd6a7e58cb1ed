"""A curve for each layer, a softmax and a skip path: into nlbp, out of it, and back again."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import nlbp as api
from nlbp.data.curves.sampled import CurveMapping, SampledCurve
from nlbp.exchange.check import outputs_of
from nlbp.runs.run import Run
from nlbp.tables import TableCoding, table_from_arrays
from nlbp_hdl.curves import SOFTMAX
from nlbp_hdl.formats import Formats
from nlbp_hdl.layers import Dense
from nlbp_sim.backend import State
from nlbp_sim.curves import CURVES, LOGISTIC, TANH, leaky_relu
from nlbp_sim.network import Network
from nlbp_sim.patterns import Patterns
from support.onnx_files import HIDDEN, SCORES, X, answers, imported, labels, network

quick = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])

CURVE_STEPS = ["Tanh .", "Sigmoid .", "Relu .", "LeakyRelu .", "LeakyRelu . alpha=0.3"]
CURVE_STEPS += ["LeakyRelu . alpha=0.9"]
#: What follows the hidden layers, whose activities are {h}. The inputs are x.
LAST_LAYERS = {
    "no skip": ["Gemm . v c"],
    "two Linears added": ["Gemm x v c", "Gemm {h} v c", "Add . {first}"],
    "two Denses added": ["MatMul . v", "Add . c", "MatMul x v", "Add . c", "Add {second} ."],
    "fused into a Gemm": ["MatMul x v", "Gemm {h} v . beta=0.5"],
    "concatenated": ["Concat x . axis=1", "Gemm . wide c"],
    "subtracted": ["Div x s", "Sub {h} .", "Gemm . v"],
    "a Sum": ["MatMul x v", "MatMul {h} v", "Sum . c {first}"],
}


def chain(curves, last):
    steps = [
        step for curve, w in zip(curves, "wuw", strict=False) for step in (f"Gemm . {w} b", curve)
    ]
    names = {name: f"t{len(steps) + at}" for at, name in enumerate(["h", "first", "second"], -1)}
    return [*steps, *(step.format(**names) for step in LAST_LAYERS[last])]


@pytest.mark.parametrize("last", LAST_LAYERS)
@settings(quick, max_examples=3)
@given(
    st.lists(st.sampled_from(CURVE_STEPS), min_size=1, max_size=3),
    st.sampled_from(["Softmax .", "LogSoftmax .", "Identity ."]),
)
@example(["LeakyRelu . alpha=0.3", "Tanh .", "Relu ."], "LogSoftmax .")
def test_a_classifier_gives_its_own_scores(last, curves, ending):
    wanted = network([*chain(curves, last), "Softmax ."])
    network([*chain(curves, last), ending])
    run = imported(np.arange(80) % 3).run
    assert (run.network.skip, run.network.output) == (last != "no skip", SOFTMAX)
    np.testing.assert_allclose(answers(run), wanted, atol=1e-4)


@pytest.mark.parametrize("outputs", ["v", "two"])
@pytest.mark.parametrize("curve", ["Tanh .", "LeakyRelu . alpha=0.2"])
def test_fixed_point_gives_them_to_rounding_and_the_folder_opens(outputs, curve):
    steps = [f"Gemm x {outputs}", "Gemm x w b", curve, *HIDDEN, f"Gemm . {outputs}", "Add t0 ."]
    wanted = network([*steps, "Softmax ."])
    imported(labels(wanted), backend="fixed", store=True, out="r")
    np.testing.assert_allclose(answers("r"), wanted, atol=0.015)


@quick
@given(
    st.lists(st.sampled_from(CURVE_STEPS), min_size=1, max_size=3), st.sampled_from([*LAST_LAYERS])
)
def test_a_regression_gives_its_own_values(curves, last):
    wanted = network(chain(curves, last))
    np.testing.assert_allclose(answers(imported(wanted).run), wanted, atol=1e-4 * abs(wanted).max())


def test_layers_of_one_slope_share_a_table():
    wanted = network(chain(["LeakyRelu ."] * 2, "no skip"))
    first, second, _ = imported(wanted).run.network.curves
    assert first == second


def test_a_softmax_goes_on_learning_unharmed():
    scores = network([*HIDDEN, *SCORES])
    clear = scores.max(axis=1) > 0.55
    rows, wanted = X[clear], labels(scores)[clear]
    found = answers(imported(wanted, rows, epochs=10, backend="fixed").run, rows)
    np.testing.assert_array_equal(labels(found), wanted)
    assert found.max(axis=1).mean() > scores[clear].max(axis=1).mean() + 0.1
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=2e-3)


MEASURED = SampledCurve.of(
    "diode", [[-2, 0, 1, 3], [-0.5, 0, 0.9, 1]], None, CurveMapping(1, 2, 3, 4)
)


@st.composite
def runs(draw):
    output = draw(st.sampled_from([SOFTMAX, SOFTMAX, TANH, None]))
    curves = st.sampled_from([*CURVES.values(), leaky_relu(0.25), MEASURED])
    recurrent = draw(st.sampled_from([False, False, True]))
    hidden = draw(st.lists(st.builds(Dense, st.integers(1, 5), curves), min_size=1, max_size=3))
    classes = draw(st.integers(3, 9))
    targets = np.arange(80) % classes if output else X[:, 0] ** 2
    table = table_from_arrays(np.column_stack([X, targets]), names=[*"abcd", "y0"])
    ends = {"low": output.low, "high": output.high} if output else {}
    coding = TableCoding.fit(table, "y0", **ends)
    layers = [replace(layer, recurrent=recurrent) for layer in hidden]
    layers.append(Dense(coding.output_count, output))
    net = Network.of(4, layers, iterations=2, skip=draw(st.booleans()))
    formats = Formats(draw(st.sampled_from([10, 18])), draw(st.sampled_from([64, 1024])))
    random, spread = (
        np.random.default_rng(draw(st.integers(0, 99))),
        draw(st.sampled_from([0.5, 6])),
    )
    weights = [random.normal(0, spread, matrix.shape) for matrix in net.topology.matrices]
    state = State([formats.weight.decode(formats.weight.encode(each)) for each in weights])
    return Run(net, coding, state, formats=formats, floating=draw(st.booleans())), targets


@settings(quick, max_examples=30)
@given(runs())
def test_an_export_gives_our_answers_and_comes_back_whole(case):
    run, targets = case
    api.export_onnx(run, "net.onnx", count_outside=True)
    onnx.checker.check_model("net.onnx", full_check=True)
    found, _ = onnxruntime.InferenceSession("net.onnx").run(None, {"inputs": X.astype(float)})
    ours = answers(run).astype(float)
    found = found if run.coding.regression else run.coding.class_scores(found)
    np.testing.assert_allclose(found, ours, rtol=0, atol=1e-9)

    back = imported(targets, backend="float" if run.floating else "fixed").run
    assert (back.weights_sha256, back.formats) == (run.weights_sha256, run.formats)
    np.testing.assert_array_equal(answers(back).astype(float), ours)
    np.testing.assert_array_equal(back.device_weights[-1], run.device_weights[-1])


def test_logits_that_saturate_are_exported_exactly():
    random = np.random.default_rng(0)
    run = Run(Network((9, 70), output=SOFTMAX), None, State([random.normal(0, 3, (70, 10))]))
    rows = (random.uniform(-8, 8, (300, 9)) * np.logspace(-3, 0, 300)[:, None]).astype("f")
    session = onnxruntime.InferenceSession(api.export_onnx(run, "net.onnx"))
    assert (rows @ run.weights[0][:, 1:].T).max() > 128
    (found,) = session.run(None, {"inputs": rows.astype(float)})
    np.testing.assert_array_equal(found, outputs_of(run, Patterns(9, rows)))


def scale_the_inputs(model):
    scales = model.graph.initializer[1]
    scales.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(scales), scales.name))


def describe_another_network(model):
    about = json.loads(model.metadata_props[-1].value)
    about["config"]["network"]["layers"][0]["shape"] = "dense:5"
    model.metadata_props[-1].value = json.dumps(about)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (scale_the_inputs, "differs from the file's own answers"),
        (describe_another_network, "not the network that its metadata describes: layer0"),
        (lambda model: model.metadata_props.pop(), "its run folder"),
    ],
)
def test_an_export_that_was_edited_is_refused(edit, message):
    wanted = labels(network([*HIDDEN, *SCORES]))
    model = onnx.load(api.export_onnx(imported(wanted).run, "out.onnx"))
    assert b".csv" not in model.SerializeToString()
    edit(model)
    onnx.save(model, "net.onnx")
    with pytest.raises(api.NlbpError, match=message):
        imported(wanted)


def test_device_weights_take_a_skip_path_from_the_inputs_as_they_are():
    net = Network.of(4, [Dense(3, LOGISTIC), Dense(4, MEASURED), Dense(3, SOFTMAX)], skip=True)
    random = np.random.default_rng(0)
    weights = [random.normal(0, 0.5, matrix.shape) for matrix in net.topology.matrices]
    run = Run(net, None, State(weights), floating=True)
    first, second, last, skip = run.device_weights
    voltages = LOGISTIC(X @ first[:, 1:].T + first[:, 0]) @ second[:, 1:].T + second[:, 0]
    currents = MEASURED(2 * (voltages - 1)) / 4 + 3
    scores = SOFTMAX(currents @ last[:, 1:].T + last[:, 0] + X @ skip.T)
    np.testing.assert_allclose(scores, outputs_of(run, Patterns(4, X)), atol=1e-9)
