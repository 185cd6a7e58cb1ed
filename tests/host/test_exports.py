"""Verilog, C and ONNX, each run in the tools that users would run them in."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn import datasets
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nlbp as api
from nlbp.boards.bitstream.tools import run_tool
from nlbp.ip.headers import network_header
from nlbp.runs.files import weights_file
from nlbp.tables import read_table
from support.cli import nlbp, refusal, train
from support.icarus import run_bench
from support.tables import joined
from support.tools import check_files, tool

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def check_on_axi(made, folder, **more):
    vectors = [
        [int(word, 16) for word in Path(made[kind]).read_text().split()]
        for kind in ("stimulus", "expected")
    ]
    run_bench(
        "axi",
        [Path(made["verilog"]).absolute()],
        folder,
        top=made["module"],
        vectors=vectors,
        **more,
    )


def c_output(header, body):
    includes = f'#include <stdio.h>\n#include <string.h>\n#include "{header}"\n'
    Path("main.c").write_text(f"{includes}int main(void) {{ {body} }}\n")
    tool("cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main")
    return tool("./main")


def test_a_boards_core(tmp_path):
    made = nlbp("export", "--board", "icebreaker", "--verilog", "core.v")
    assert made["latency_cycles"] < made["cycles_per_sample"] == 2071
    check_files(made)
    check_on_axi(made, tmp_path)
    assert (
        c_output(made["header"], 'printf("%d %d", NLBP_CORE_LANES, NLBP_CORE_REGISTER_MIDPOINT);')
        == "4 6"
    )
    run_tool(
        "yosys",
        ["-q", "-p", "read_verilog core.v; synth_xilinx -run :map_luts; tee -o cells.txt stat"],
        tmp_path / "log",
    )
    assert all(cell in Path("cells.txt").read_text() for cell in ("DSP48E1", "RAMB"))


def test_a_trained_network_that_goes_on_learning(flowers, tmp_path):
    Path("flowers.csv").write_text(Path("flowers.csv").read_text().replace("rose", "*/ \\n ??/ é"))
    train(*flowers, "--hidden", 5, "--table-size", 64, "--out", "r")
    made = nlbp("export", "r", "--verilog", "module.v", "--lanes", 2)
    check_files(made)
    check_on_axi(made, tmp_path, latency=made["latency_cycles"])
    column = api.load_run("r").coding.columns[0]
    said = c_output(
        made["header"], 'printf("%d %s", nlbp_module_scale(0, 5.0), nlbp_module_labels[0]);'
    )
    assert said == f"{round((5 - column.offset) * column.scale * 4096)} */ \\n ??/ é"

    Path(made["expected"]).write_text(
        "1234\n" + Path(made["expected"]).read_text().split("\n", 1)[1]
    )
    assert "FAIL" in subprocess.run(["vvp", "bench"], capture_output=True, text=True).stdout


def plant():
    """Two quantities on scales far apart, a number and a category."""
    random = np.random.default_rng(0)
    table = [
        [*random.normal([5, 300, -2], [2, 40, 0.1]).round(3), random.choice(["on", "off"])]
        for _ in range(30)
    ]
    Path("plant.csv").write_text(joined([["u", "heat", "flow", "valve"], *table]))
    return table


def test_the_header_of_a_series_with_two_targets():
    table = plant()
    job = {"target": "heat,flow", "inputs": "u,valve", "series": True, "window": 3, "ahead": -1}
    run = api.train(data="plant.csv", backend="fixed", hidden=2, epochs=1, store=False, **job).run
    Path("net.h").write_text(network_header("net", run, 0, False))
    window = run.coding.encode(read_table(Path("plant.csv"))).head(1)
    numbers, states = (", ".join(json.dumps(row[at]) for row in table[:3]) for at in (0, 3))
    body = f"""
        double u[] = {{{numbers}}}, wanted[] = {{{table[1][1]}, {table[1][2]}}};
        const char *valve[] = {{{states}}};
        printf("%d %d %d\\n", NET_WINDOW, NET_ROW_INPUTS, NET_AHEAD);
        for (int i = 0; i < NET_INPUTS; i++) {{
            int row = NET_WINDOW - 1 - net_inputs[i].lag;
            const char *category = net_inputs[i].category;
            printf("%d ", net_scale(i, category ? !strcmp(category, valve[row]) : u[row]));
        }}
        for (int k = 0; k < NET_OUTPUTS; k++) {{
            int16_t word = net_scale_target(k, wanted[k]);
            printf("\\n%s %d %f", net_targets[k].column, word, net_value(k, word));
        }}
    """
    shape, inputs, *targets = map(str.split, c_output("net.h", body).splitlines())
    names, words, values = zip(*targets, strict=True)
    encode = run.formats.signal.encode
    assert shape == ["3", str(window.inputs // 3), "-1"]
    assert list(map(int, inputs)) == encode(window.dense()[0]).tolist()
    assert (names, list(map(int, words))) == (("heat", "flow"), encode(window.targets[0]).tolist())
    assert list(map(float, values)) == pytest.approx(table[1][1:3], rel=1e-4)
    assert "TARGET_SCALE" not in Path("net.h").read_text()


def test_the_header_of_one_quantity_has_its_scale_as_macros():
    plant()
    run = api.train(data="plant.csv", target="heat", backend="fixed", epochs=0, store=False).run
    Path("net.h").write_text(network_header("net", run, 0, False))
    body = 'printf("%.17g %.17g %d", NET_TARGET_OFFSET, NET_TARGET_SCALE, net_inputs[0].lag);'
    said = list(map(float, c_output("net.h", body).split()))
    assert said == [run.coding.target.offset, run.coding.target.scale, 0]


def test_the_export_of_an_unfinished_run_warns_in_its_json(flowers):
    train(*flowers, "--hidden", 2, "--epochs", 1, "--out", "r")
    assert nlbp("export", "r", "--onnx", "net.onnx")["warnings"] == []
    Path("r/weights.safetensors").write_bytes(weights_file(api.load_run("r"), finished=False))
    (warning,) = nlbp("export", "r", "--onnx", "net.onnx")["warnings"]
    assert "has not finished" in warning


def test_a_recurrent_network_behind_wishbone(flowers):
    train(*flowers, "--hidden", "4,3", "--recurrent", "--table-size", 64, "--out", "r")
    made = nlbp("export", "r", "--verilog", "bus.v", "--lanes", 3, "--wishbone")
    check_files(made)
    body = "volatile int32_t core[4] = {0, 0, 0, -7}; int16_t in[4] = {1, 2, 3, 4}, out[3];"
    body += 'nlbp_bus_run(core, in, 0, out); printf("%d %d %d", core[1], core[2], out[2]);'
    assert c_output(made["header"], body) == "3 4 -7"


@pytest.mark.parametrize("backend", ["fixed", "float"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"recurrent": True, "hidden": "5,4"},
        {"activation": np.arctan},
        {"task": "regression", "activation": "relu"},
    ],
)
def test_onnxruntime_gives_our_predictions(backend, options):
    x, y = datasets.load_iris(return_X_y=True)
    np.savez("iris.npz", x=x, y=y)
    run = api.train(
        **{"data": "iris.npz", "backend": backend, "hidden": 6, "out": "r"} | options
    ).run
    nlbp("export", "r", "--onnx", "out.onnx")
    (outputs,) = onnxruntime.InferenceSession("out.onnx").run(None, {"inputs": x})
    ours = api.predict("r", x)
    if run.coding.regression:
        np.testing.assert_allclose(outputs[:, 0], [row["value"] for row in ours], atol=1e-9)
    else:
        np.testing.assert_allclose(
            run.coding.class_scores(outputs), [[*row["scores"].values()] for row in ours], atol=1e-9
        )


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_going_on_from_scikit_learn(load, activation):
    x, y = load(return_X_y=True)
    np.savez("data.npz", x=x, y=y)
    model = make_pipeline(StandardScaler(), MLPClassifier((12, 7), activation, random_state=0)).fit(
        x, y
    )
    onnx.save(to_onnx(model, x[:1].astype(np.float32)), "theirs.onnx")
    cost = train("--data", "data.npz", "--from", "theirs.onnx", "--epochs", 1)["quantisation"]
    assert cost["float_accuracy"] == pytest.approx(model.score(x, y))
    assert cost["fixed_accuracy"] > cost["float_accuracy"] - 0.02


def test_going_on_from_a_regressor():
    x, y = datasets.load_diabetes(return_X_y=True)
    np.savez("data.npz", x=x, y=y / 100)
    model = MLPRegressor(hidden_layer_sizes=8, random_state=0).fit(x, y / 100)
    onnx.save(to_onnx(model, x[:1].astype(np.float32)), "theirs.onnx")
    train(
        "--data", "data.npz", "--from", "theirs.onnx", "--epochs", 0, "--out", "r", backend="float"
    )
    np.testing.assert_allclose(
        [row["value"] for row in api.predict("r", x)], model.predict(x), atol=1e-4
    )


@pytest.mark.parametrize("operator", ["Tanh", "Elu"])
def test_a_graph_of_gemms_as_pytorch_writes_it(operator):
    random, x = np.random.default_rng(0), np.random.default_rng(1).normal(3, 2, (40, 3))
    arrays = {
        name: random.normal(0, 0.3, shape).astype(np.float32)
        for name, shape in {"w": (4, 3), "b": 4, "v": (2, 4), "c": 2}.items()
    }
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["h"], transB=1),
        helper.make_node(operator, ["h"], ["a"]),
        helper.make_node("Gemm", ["a", "v", "c"], ["y"], transB=1),
    ]
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in "xy")
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, "mlp", *ends, constants)), "theirs.onnx")
    scores = np.tanh(x @ arrays["w"].T + arrays["b"]) @ arrays["v"].T + arrays["c"]
    np.savez("data.npz", x=x, y=np.arange(40) % 2)
    job = "--data", "data.npz", "--from", "theirs.onnx", "--epochs", 0, "--out", "r"
    if operator == "Elu":
        assert "no operator Elu" in refusal("train", *job)
        return
    train(*job, backend="float")
    wanted = 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))
    np.testing.assert_allclose(
        [row["scores"]["1"] for row in api.predict("r", x)], wanted, atol=1e-5
    )
