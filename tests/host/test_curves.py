"""Measured curves, as devices and instruments give them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nlbp as api
from nlbp.common.notices import gathered_warnings
from nlbp.data.curves.choice import choose_curve, read_curve
from nlbp_sim.floating import FloatModel
from nlbp_sim.patterns import Patterns
from support.cli import refusal, train
from support.tables import joined, saved

H = np.linspace(-4, 4, 81).round(1)
G = np.tanh(H).round(5)
WORDS = "--words", 60, "--hidden", 20, "--epochs", 8


def chosen(content, **options):
    with gathered_warnings() as warnings:
        curve = choose_curve(api.Settings(activation=saved(content, "curve.csv"), **options))
    return curve, "\n".join(warnings)


def points(*columns, separator=","):
    return joined(np.column_stack(columns).tolist(), separator)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([1e-9, 1e-3, 0.2, -1, 50, -1e4]),
    st.floats(-5, 5),
    st.sampled_from([0.01, 0.4, 1, 300]),
    st.floats(-5, 5),
)
def test_any_units_give_the_same_curve(gain, offset, stretch, shift):
    xs, ys = (H + shift) * stretch, (G + offset) * gain
    curve, _ = chosen(points(xs, ys), activation_mapping="on")
    np.testing.assert_allclose(curve(H), G, atol=0.01)
    fields, activities = curve.mapping.to_network(np.array([xs, ys]))
    np.testing.assert_allclose(curve(fields), activities, atol=1e-9)
    assert "mapped" in chosen(points(xs, ys))[1]


@pytest.mark.parametrize(
    "activities",
    [
        G,
        0.5 + 0.5 * np.tanh(H / 2),
        np.clip(H, 0, 1),
        np.clip(H, 0, 3),
        np.arctan(H),
        np.sin(H),
        np.tanh(3 * H),
        2 * np.tanh(H - 1),
        0.3 + G * np.where(H > 0, 1.4, 0.6),
    ],
    ids=range(9),
)
def test_a_curve_that_works_as_it_is_stays_so(activities):
    curve, warnings = chosen(points(H, activities))
    assert (curve.points.tolist(), warnings) == ([H.tolist(), activities.tolist()], "")


def test_a_device_of_3v3_learns_as_its_shape_does_and_the_run_says_how():
    centred = train(*WORDS, "--activation", saved(points(H, G), "centred.csv"))
    device = saved("$in,out$\n" + points(1.65 + H * 1.65 / 4, 1.65 - 1.65 * G), "device.csv")
    found = train(*WORDS, "--activation", device, "--out", "r")
    assert found["train_accuracy"] == pytest.approx(centred["train_accuracy"], abs=0.03)
    network = json.loads(Path("r/config.json").read_text())["network"]
    stored = network["layers"][0]["curve"]["mapping"]
    assert stored.items() <= found["curve"].items()
    assert [*stored.values()] == pytest.approx([1.65, -4 / 1.65, 1.65, 1 / 1.65], rel=0.01)
    assert Path("r/activation.png").read_bytes().startswith(b"\x89PNG")
    assert train(*WORDS, "--activation", device, "--from", "r")["curve"]["input_scale"] < 0
    raw = train(*WORDS, "--activation", device, "--activation-mapping", "off")
    assert raw["train_accuracy"] < 0.4


@pytest.mark.parametrize("shape", [{"hidden": "4,3"}, {"hidden": 4, "recurrent": True}])
def test_the_weights_go_back_to_the_devices_units(flowers, shape):
    xs, ys = 2 + H / 5, 3e-6 - 1e-6 * G
    job = {"data": "flowers.csv", "target": "kind", "backend": "float", "out": "r"} | shape
    job |= {"tolerance": 0, "iterations": 200} if "recurrent" in shape else {}
    api.train(activation=saved(points(xs, ys), "device.csv"), epochs=1, **job)
    run = api.load_run("r")
    signals = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
    model = FloatModel(run.network, run.rule)
    model.load(run.state)
    wanted = model.outputs(Patterns(4, signals))

    for matrix, weights in zip(run.network.topology.matrices, run.device_weights, strict=True):
        if not matrix.recurrent:
            sums = signals @ weights[:, 1:].T + weights[:, 0]
            signals = np.interp(sums, xs, ys)
        for _ in range(200 * matrix.recurrent):
            signals = np.interp(sums + signals @ weights.T, xs, ys)
    mapping = run.network.output.mapping
    found = (signals - mapping.output_offset) * mapping.output_scale
    np.testing.assert_allclose(found, wanted, atol=1e-6)


UP, DOWN = np.arange(81), np.arange(81)[::-1]


@pytest.mark.parametrize("jitter", [0, 0.003])
@pytest.mark.parametrize(
    "sweeps",
    [[UP, DOWN], [DOWN, UP], [UP, DOWN] * 3, [UP[40:], DOWN, UP[:41]]],
    ids=["up and down", "down and up", "three loops", "from zero"],
)
def test_sweeps_up_and_down_are_averaged(sweeps, jitter):
    lags = np.concatenate([np.full(len(s), 0.2 * np.sign(s[1] - s[0])) for s in sweeps])
    xs = H[np.concatenate(sweeps)] + np.random.default_rng(0).normal(0, 1, len(lags)) * jitter
    curve, warnings = chosen(points(xs, np.tanh(xs - lags)))
    away = H[abs(H) > 0.25] if len(sweeps) == 3 else H  # the loop is open where it began
    mean = (np.tanh(away - 0.2) + np.tanh(away + 0.2)) / 2
    np.testing.assert_allclose(curve(away), mean, atol=0.01)
    assert curve.measurement.gap == pytest.approx(2 * np.tanh(0.2), abs=0.02)
    assert "hysteresis" in warnings


def test_noise_and_shuffled_rows_are_no_hysteresis():
    random, xs = np.random.default_rng(0), np.concatenate([H, H[::-1]])
    assert not chosen(points(xs, np.tanh(xs) + random.normal(0, 0.02, len(xs))))[1]
    order = random.permutation(81)
    assert chosen(points(H[order], G[order]))[0].points.tolist() == [H.tolist(), G.tolist()]


def test_sweeps_that_were_sorted_together_are_averaged():
    curve, warnings = chosen(points(H, np.tanh(H / 2 + 0.3 * (-1) ** np.arange(81))))
    mean = (np.tanh(H / 2 + 0.3) + np.tanh(H / 2 - 0.3)) / 2
    np.testing.assert_allclose(curve(H), mean, atol=0.01)
    assert "to and fro" in warnings


UNEVEN = np.sort(np.random.default_rng(0).uniform(-4, 4, 60)).round(4)
LEVELS = np.linspace(-0.98, 0.98, 50).round(2)


@pytest.mark.parametrize("header", ["", "a,b\n"])
@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        (H, G),
        (H, np.clip(H, 0, 4)),
        (H, np.sin(H)),
        (H[::-1] / 4 + 2, (3.3 / (1 + np.exp(2 * H))).round(2)),
        (UNEVEN, np.tanh(UNEVEN)),
    ],
    ids=["tanh", "rectifier", "sine", "inverter", "uneven steps"],
)
def test_columns_the_wrong_way_round_are_swapped(header, xs, ys):
    right, warnings = chosen(header + points(xs, ys))
    assert "swapped" not in warnings
    found, warnings = chosen(header + points(ys, xs))
    assert (found.points.tolist(), "swapped" in warnings) == (right.points.tolist(), True)
    kept, _ = chosen(header + points(ys, xs), activation_columns="1,2")
    assert kept.measurement.readings[0].tolist() == ys.tolist()


@pytest.mark.parametrize(
    ("header", "xs", "ys"),
    [
        ("", np.arctanh(LEVELS), LEVELS),
        ("V,I\n", H, np.sinh(H)),
        ("", np.exp(H), H),
        ("Gate,Source current\n", H, np.exp(H)),
        ("", UNEVEN, 2 * UNEVEN),
    ],
    ids=["even levels", "memristor", "logarithmic sweep", "transistor", "line"],
)
def test_columns_the_right_way_round_stay_so(header, xs, ys):
    curve, _ = chosen(header + points(xs, ys))
    assert curve.measurement.readings.tolist() == [xs.tolist(), ys.tolist()]


def test_a_comma_groups_thousands_only_beside_whole_hundreds():
    millivolts = joined(((f"{250 * h:,.0f}", g) for h, g in zip(H, G, strict=True)), "\t")
    assert chosen(millivolts)[0].measurement.readings[0, -1] == 1000
    volts = joined(((f"{h + 5:.3f}", g) for h, g in zip(H, G, strict=True)), "\t")
    assert chosen(volts.replace(".", ","))[0].measurement.readings[0, -1] == 9


def test_a_curve_may_have_any_format_of_a_table():
    np.save("curve.npy", np.column_stack([H, G]))
    assert chosen(Path("curve.npy").read_bytes())[0].points.tolist() == [H.tolist(), G.tolist()]


SETTINGS = "Model,SM-1\nStart,-4\nStop,4\nSteps,81\n"
TIME = np.arange(81) * 0.02 + 0.01


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (points(H, G, H, 1e-5 * H**2, separator="  "), None),
        (points(H, 1e-5 * H**2, H, G, separator=" "), "1,4"),
        (" v-sweep  v1#branch  v(out)\n" + points(H, H**2, G, separator="  "), "1,v(out)"),
        (SETTINGS + "\nV,I\n" + points(H, G), None),
        (SETTINGS + "V1,I1\n" + points(H, G), "V1,I1"),
        (SETTINGS * 15 + "\nV,I\nvolt,amp\n" + points(H, G) + "END\n", None),
        ("Index;Time;V;I;Range\n" + points(np.arange(81), TIME, H, G, 0 * H, separator=";"), None),
        ("x-axis,1,2\nsecond,Volt,Volt\n" + points(TIME, H, G), None),
        ("Index,Reading,Value\n" + points(np.arange(81), G, H), None),
        ("Length,81,," + points(H, G).replace("\n", "\n,,,"), None),
        ("Reading,Source\n" + points(G, H), None),
        (
            "DataName, V1, I1\n"
            + joined((("DataValue", *p) for p in zip(H, G, strict=True)), ", "),
            None,
        ),
        (
            ("Vin (µV)\tVout\n" + points(H, G, separator="\t").replace(".", ",")).encode("utf-16"),
            None,
        ),
    ],
    ids=range(13),
)
def test_instruments_exports(content, columns):
    curve, _ = chosen(content, activation_columns=columns)
    assert curve.points.tolist() == [H.tolist(), G.tolist()]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n" + points(H, G, H**2), "--activation-columns"),
        (points(H, np.where(H == 1, 9.9e37, G)), "line 51: a reading above 1e37"),
        ("h,g\n#DIV/0!,-1\n" + points(H, G), "line 2"),
        (points(H, 0 * H), "is flat"),
        (points(H), "two columns"),
    ],
    ids=range(5),
)
def test_a_faulty_curve_is_named(content, message):
    assert message in refusal("train", "--activation", saved(content))


@pytest.mark.parametrize(
    "text",
    [
        "-1,-0.5\n2,0.25",
        "g(h),h\n-0.5,-1\n0.25,2",
        "\ufeffMy device\r\nh;g\r\n2;0,25\r\n;\r\n-1;-0,5\r\n",
        "-1\t-,5\n\n2 ,25 # hot",
        '"-1","-0,5"\n"2","0,25"',
        "h,g\n1-,0.5-\n2,0.25",
    ],
)
def test_a_curve_as_people_save_it(text):
    assert read_curve(Path(saved(text))).points.tolist() == [[-1, 2], [-0.5, 0.25]]


@pytest.mark.parametrize("row", ["(1),(0.5)", "n/a,0.5", "1,0.5.1"])
def test_a_faulty_first_point_is_not_taken_for_a_title(row):
    with pytest.raises(api.NlbpError, match="line 2"):
        read_curve(Path(saved(f"h,g\n{row}\n2,0.25\n3,1\n")))


def test_a_column_has_one_decimal_mark():
    with pytest.raises(api.NlbpError, match="line 3"):
        read_curve(Path(saved("-1\t-,5\n\n2 .25 # hot")))
