"""Convolutional networks as exporters write them, held to onnxruntime's answers both ways."""

from ast import literal_eval

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import nlbp as api
from support.images import save_pictures, strokes
from support.onnx_files import answers
from support.tables import joined, saved

GREY, COLOUR = (strokes(24, (10, 12, channels))[0] for channels in (1, 3))
SQUARE = strokes(24, (10, 10, 3))[0]
SIGNALS = np.random.default_rng(0).normal([40, -1], [9, 0.3], (24, 14, 2)).astype("f")
QUICK = {"from_": "net.onnx", "epochs": 0, "backend": "float", "store": False}


def first(images):
    return np.moveaxis(images, -1, 1).astype("f")


def network(steps, rows, opset=17, batch="n"):
    """The scores of a file of these steps, to which a dense layer and a softmax are added.

    A step is an operator, its inputs and its options. `.` is the last step's output, 4x3 an array
    of that shape, +4 one above zero, and [1,-1] or 0.5 stand for themselves.
    """
    random, nodes, constants = np.random.default_rng(1), [], []

    def constant(word):
        if word[0] == "[" or "." in word:
            value = np.array(literal_eval(word), "f" if "." in word else np.int64)
        else:
            shape = [*map(int, word.split("x"))]
            value = random.normal(0, np.prod(shape[1:] or 9) ** -0.5, shape).astype("f")
            value = 0.5 + abs(value) if word[0] == "+" else value
        constants.append(numpy_helper.from_array(value, f"c{len(constants)}"))
        return constants[-1].name

    def run(steps):
        for kind, *words in map(str.split, steps):
            last = f"t{len(nodes) - 1}" if nodes else "x"
            names = [
                w if w[0] in "tx" else last if w == "." else constant(w)
                for w in words
                if "=" not in w
            ]
            options = {k: literal_eval(v) for k, v in (w.split("=") for w in words if "=" in w)}
            nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], **options))
        ends = [("x", TensorProto.FLOAT, [batch, *rows.shape[1:]])]
        # Old files list their weights among their inputs.
        ends += [(each.name, each.data_type, each.dims) for each in constants if opset < 9]
        ends += [(nodes[-1].output[0], TensorProto.FLOAT, None)]
        *inputs, output = (helper.make_tensor_value_info(*end) for end in ends)
        model = helper.make_model(
            helper.make_graph(nodes, "net", inputs, [output], constants),
            opset_imports=[helper.make_opsetid("", opset)],
            ir_version=3 if opset < 9 else 8,
        )
        onnx.save(model, "net.onnx")
        session = onnxruntime.InferenceSession("net.onnx")
        parts = np.split(rows.astype("f"), len(rows) // (len(rows) if batch == "n" else batch))
        return np.vstack([session.run(None, {"x": part})[0] for part in parts])

    width = run(steps).shape[1]
    return run(
        [f"Reshape 3x{width} [{width},3]", f"MatMul t{len(nodes) - 1} .", "Add . 1x3", "Softmax ."]
    )


def imported(images, **options):
    np.savez("d.npz", x=images, y=np.arange(len(images)) % 3)
    return api.train(data="d.npz", **QUICK | options)


def check(run, rows, wanted, tolerance=1e-5):
    assert wanted.std(axis=0).min() > 20 * tolerance
    np.testing.assert_allclose(answers(run, rows), wanted, atol=tolerance)


def pool(kind="Max", side=2, more=""):
    return f"{kind}Pool . kernel_shape=[{side},{side}] strides=[{side},{side}] {more}"


CONV, PADDED, RELU, FLAT = (
    "Conv . 4x3x3x3 4",
    "Conv . 4x3x3x3 4 pads=[1,1,1,1]",
    "Relu .",
    "Flatten .",
)
NORM, SIGNED_NORM = "BatchNormalization . +4 4 4 +4", "BatchNormalization . [1.,-1.,2.,-.5] 4 4 +4"
TO_FIRST, TO_LAST = "Transpose . perm=[0,3,1,2]", "Transpose . perm=[0,2,3,1]"
SAME, LEAKY = "auto_pad='SAME_UPPER'", "LeakyRelu . alpha=0.3"
VIEW = ["Shape t2", "Gather . [0]", "Concat . [-1] axis=0", "Reshape t2 ."]
#: The steps, the layers that they give, and the file's opset and batch.
PYTORCH = [
    ([CONV, RELU, pool(), *VIEW, "Gemm . 5x80 5 transB=1", RELU], "conv:4:3,maxpool:2,dense:5"),
    ([CONV, SIGNED_NORM, pool(), "Dropout .", RELU, FLAT], "conv:4:3,maxpool:2"),
    ([CONV, pool(), NORM, "LeakyRelu .", "Reshape . [8,-1]"], "conv:4:3,maxpool:2", 20, 8),
    (
        [PADDED, RELU, NORM, pool(), "Conv . 2x4x2x2", LEAKY, FLAT],
        "conv:4:3:pad=1,maxpool:2,conv:2:2",
    ),
    (
        [CONV, "Tanh .", "Pad . pads=[0,0,0,0,0,0,0,0]", pool("Average"), FLAT],
        "conv:4:3,avgpool:2",
        9,
    ),
    ([PADDED, pool("Average"), RELU, FLAT], "conv:4:4:stride=2:pad=1"),
    ([CONV, "Conv . 2x4x3x3 strides=[2,2]", pool(), FLAT], "conv:4:3,conv:2:3:stride=2,maxpool:2"),
    ([CONV, RELU, pool(), pool(), FLAT], "conv:4:3,maxpool:4"),
    ([CONV, RELU, "GlobalAveragePool .", FLAT], "conv:4:3,avgpool:8"),
    ([CONV, RELU, "GlobalMaxPool .", FLAT], "conv:4:3,maxpool:8"),
    ([CONV, RELU, pool(), "ReduceMean . [-1,-2]", FLAT], "conv:4:3,maxpool:2", 18),
    ([FLAT, "Gemm . 5x300 transB=1", RELU], "dense:5"),
]


@pytest.mark.parametrize("case", PYTORCH, ids=lambda case: case[1])
def test_as_pytorch_writes_them(case):
    steps, layers, *form = case
    images = SQUARE if "Global" in str(steps) or layers == "dense:5" else COLOUR
    wanted = network(steps, first(images) / 255, *form)
    found = imported(images, pixel_max=1)
    assert ",".join(found.summary["layers"]) == layers
    check(found.run, images, wanted)


@pytest.mark.parametrize(
    ("steps", "images"),
    [
        (["Reshape . [-1,1,10,12]", f"Conv . 4x1x3x3 4 {SAME}", RELU, pool(), TO_LAST, FLAT], GREY),
        (
            [TO_FIRST, CONV, RELU, TO_LAST, "Mul . +4", "Add . 4", TO_FIRST, pool(more=SAME), FLAT],
            COLOUR,
        ),
        ([TO_FIRST, CONV, RELU, TO_LAST, "ReduceMean . axes=[1,2] keepdims=0"], SQUARE),
        ([TO_FIRST, f"Conv . 4x3x4x4 strides=[2,2] {SAME}", RELU, TO_LAST, FLAT], COLOUR),
    ],
)
def test_as_tf2onnx_writes_them(steps, images):
    wanted = network(["Mul . 0.00392", *steps], images)
    check(imported(images, pixel_max=255).run, images, wanted)


@pytest.mark.parametrize("opset", [7, 8])
def test_as_cntk_wrote_them(opset):
    steps = ["Div . 255.", f"Conv . 4x1x5x5 {SAME} group=1 dilations=[1,1]", "Add . 4x1x1", RELU]
    steps += [
        pool(more="auto_pad='NOTSET' pads=[0,0,0,0]"),
        f"Conv . 2x4x5x5 {SAME}",
        "Add . 2x1x1",
    ]
    wanted = network([*steps, RELU, pool(side=3), "Reshape . [1,4]"], first(GREY), opset, 1)
    check(imported(GREY, pixel_max=255).run, GREY, wanted)


LINE = ["Conv . 4x2x3 4 pads=[1,1]", LEAKY, "MaxPool . kernel_shape=[2] strides=[2]", FLAT]
KERAS_LINE = ["Unsqueeze . [1]", TO_FIRST, "Conv . 4x2x1x3 4", LEAKY, TO_LAST, "Squeeze . [1]"]
KERAS_LINE += [
    "Unsqueeze . [2]",
    TO_FIRST,
    "MaxPool . kernel_shape=[2,1] strides=[2,1]",
    TO_LAST,
    FLAT,
]


@pytest.mark.parametrize("layout", ["the file's", "keras", "--shape", "--series"])
def test_one_dimension(layout):
    signals, options = SIGNALS, {"target": "y"}
    if layout == "--series":
        signals = np.lib.stride_tricks.sliding_window_view(SIGNALS.reshape(-1, 2)[:37], (14, 2))[
            :, 0
        ]
    rows = signals if layout == "keras" else first(signals)
    wanted = network(["Mul . 0.02", *(KERAS_LINE if layout == "keras" else LINE)], rows)
    cells = rows.reshape(24, -1)
    if layout == "--shape":
        cells, options["shape"] = signals.reshape(24, -1), "14,1,2"
    elif layout == "--series":
        cells, options = SIGNALS.reshape(-1, 2)[:37], options | {"series": True, "window": 14}
    names = [*(f"v{place}" for place in range(cells.shape[1])), "y"]
    table = saved(joined([names, *([*row, at % 3] for at, row in enumerate(cells.tolist()))]))
    run = api.train(data=table, **QUICK | options).run
    assert run.network.shape == (14, 2)
    check(run, table, wanted)
    check(run, cells, wanted)
    with api.open_stream(run) as stream:
        np.testing.assert_allclose(stream.predict(cells, scores=True)[-24:], wanted, atol=1e-5)


@pytest.mark.parametrize(("first_step", "tolerance"), [(CONV, 1e-5), (PADDED, 1e-4)])
def test_a_mean_and_a_deviation_are_folded_in(first_step, tolerance):
    mean, deviation = (0.4, 0.2, 0.6), (0.3, 0.2, 0.25)
    wanted = network([first_step, RELU, pool(), FLAT], first((COLOUR / 255 - mean) / deviation))
    run = imported(COLOUR, pixel_mean=mean, pixel_std=deviation, store=True, out="r").run
    assert run.coding.pixels.fill == ((102, 51, 153) if first_step == PADDED else ())
    check("r", COLOUR, wanted, tolerance)
    session = onnxruntime.InferenceSession(api.export_onnx(run, "out.onnx"))
    check(run, COLOUR, session.run(None, {"inputs": 1.0 * COLOUR})[0], 1e-9)
    for start in "r", "out.onnx":
        assert imported(COLOUR, from_=start).run.weights_sha256 == run.weights_sha256


@pytest.mark.parametrize(
    ("pixels", "flags"),
    [(COLOUR, "--pixel-max 255"), (COLOUR / 127.5 - 1, "--pixel-mean 0.5 --pixel-std 0.5")],
)
def test_the_pixels_that_suit_a_file_are_found(pixels, flags):
    wanted = network([CONV, RELU, pool(), FLAT], first(pixels))
    model = onnx.load("net.onnx")
    # Its last layer is fitted to these images.
    session = onnxruntime.InferenceSession(
        onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
        .extract_model(["x"], ["t3"])
        .SerializeToString()
    )
    seen = session.run(None, {"x": first(pixels)})[0]
    weights = np.linalg.lstsq(seen, 9 * np.eye(3)[np.arange(len(wanted)) % 3], rcond=None)[0]
    model.graph.initializer[2].CopyFrom(numpy_helper.from_array(weights.astype("f"), "c2"))
    onnx.save(model, "net.onnx")
    found = imported(COLOUR).summary
    assert found["train_accuracy"] == 1
    assert flags in found["warnings"][0]


def test_a_folders_classes_are_in_the_order_that_exporters_sort_them():
    wanted = network([CONV, RELU, FLAT], first(COLOUR) / 255)
    names = np.array(["10", "9", "B"])
    save_pictures("d", COLOUR, names[np.arange(24) % 3])
    run = api.train(data="d", pixel_max=1, **QUICK).run
    found = [[row["scores"][name] for name in names] for row in api.predict(run, COLOUR)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_lopsided_channels_are_rescaled_into_fixed_point():
    up, down = "[[[1e3]],[[1.]],[[1e-3]],[[50.]]]", "[[[1e-3]],[[1.]],[[1e3]],[[.02]]]"
    steps = [
        CONV,
        f"Mul . {up}",
        RELU,
        f"Mul . {down}",
        pool(),
        "Conv . 3x4x2x2",
        "Mul . 900.",
        RELU,
    ]
    wanted = network([*steps, "Div . 300.", FLAT], first(COLOUR) / 255)
    found = imported(COLOUR, pixel_max=1, backend="fixed")
    assert found.summary["quantisation"]["clipped_weights"] == 0
    np.testing.assert_allclose(
        answers(found.run, COLOUR), wanted, atol=wanted.std(axis=0).min() / 3
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["Conv . 3x1x3x3 group=3", RELU], "has 3 groups"),
        ([f"{CONV} dilations=[2,2]", RELU], "a dilation of 2"),
        ([f"{CONV} pads=[0,0,1,1]", RELU], "uneven padding"),
        ([f"{CONV} pads=[1,0,1,0]", RELU], "uneven padding"),
        ([f"{CONV} strides=[2,2] {SAME}", RELU], "uneven padding"),
        (["Conv . 4x3x3x2", RELU], "a kernel of 3 × 2"),
        ([f"{CONV} strides=[1,2]", RELU], "strides of 1 × 2"),
        ([CONV, RELU, "MaxPool . kernel_shape=[3,3] strides=[2,2]"], "MaxPool overlaps"),
        ([CONV, RELU, pool(side=3, more="ceil_mode=1")], "ceil_mode"),
        ([CONV, RELU, pool(more="pads=[1,1,1,1]")], "MaxPool has padding"),
        ([CONV, RELU, pool(), pool("Average")], "one kind of pool"),
        ([pool(), CONV, RELU], "does not follow a convolution"),
        ([CONV, RELU, SIGNED_NORM, pool()], "negative scale"),
        ([CONV, pool(), SIGNED_NORM, RELU], "negative scale"),
        ([CONV, RELU, NORM, "Conv . 2x4x3x3 pads=[1,1,1,1]", RELU], "shifted after their curve"),
        ([CONV, "Add . 8x10", RELU], "by place"),
        (["Sub . 10x12", CONV, RELU], "by place"),
        ([CONV, RELU, "Conv . 4x4x1x1", "Add . t1", RELU], "branch"),
        ([CONV, RELU, "Transpose . perm=[0,1,3,2]", pool()], "another order"),
        (["Gather . [2,1,0] axis=1", CONV, RELU], "reorders its inputs"),
        (["Pad . [0,0,1,1,0,0,1,1]", CONV, RELU], "Pad is padding of its own"),
    ],
)
def test_what_cannot_be_taken_is_named(steps, message):
    network([*steps, FLAT], first(COLOUR))
    with pytest.raises(api.NlbpError, match=message):
        imported(COLOUR)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["conv:3:3", "conv:2:4:stride=2:pad=1", "conv:2:3:pad=2"]),
    st.sampled_from(["", ",maxpool:2", ",avgpool:3", ",avgpool:2,conv:2:2:pad=1,maxpool:2"]),
    st.sampled_from(["relu", "tanh", "leaky_relu"]),
    st.sampled_from(["fixed", "float"]),
    st.sampled_from([COLOUR, GREY / 255, GREY / 9 - 3, SIGNALS]),
    st.sampled_from([{}, {"task": "regression"}, {"skip": True}]),
)
def test_an_export_gives_predicts_results_and_comes_back(conv, rest, curve, backend, x, more):
    job = {"backend": backend, "shape": "14,1,2" if x is SIGNALS else None}
    fresh = {"from_": None, "layers": conv + rest, "activation": curve, "epochs": 2}
    run = imported(x, **job | fresh | more).run
    session = onnxruntime.InferenceSession(api.export_onnx(run, "net.onnx"))
    (found,) = session.run(
        None, {"inputs": (x.reshape(24, -1) if x is SIGNALS else x).astype(float)}
    )
    if not run.coding.regression:
        found = run.coding.class_scores(found)
    np.testing.assert_allclose(found, answers(run, x), atol=1e-9 if backend == "float" else 1e-12)
    assert imported(x, **job).run.weights_sha256 == run.weights_sha256
