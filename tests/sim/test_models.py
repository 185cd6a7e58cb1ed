"""The models against each other, and against the mathematics."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_sim import TANH, Epoch, Network, Patterns, Rule, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import Analog, Circuit, FloatModel, Reference
from nlbp_sim.generators import key, shuffle, xorshift
from nlbp_sim.golden import GoldenModel
from support.cases import random_case, random_config
from support.jobs import nettalk_case

RANDOM = np.random.default_rng


@pytest.mark.parametrize("seed", range(120))
def test_the_twin_equals_the_golden_model(seed):
    config = replace(random_config(seed), multipliers=2, single_port=False, pending_rows=8)
    case, formats = random_case(seed, config), config.formats
    if seed % 4 == 0 and case.bound <= 1:
        formats = Formats(4 + seed % 3, 64)
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)


def test_the_twin_on_layers_of_many_vectors():
    case = nettalk_case(words=20, window=7, hidden=80)
    golden, twin = (
        model(case.network, case.rule, Formats()) for model in (GoldenModel, FixedModel)
    )
    assert case.run(twin) == case.run(golden)


@pytest.mark.parametrize("seed", range(60))
def test_the_float_twin_equals_the_reference(seed):
    case = random_case(seed, random_config(seed), patterns=5)
    # A jagged curve is chaotic: the last bit of a sum would decide the result.
    smooth = {
        n: TANH for n in ("activation", "output") if "jagged" in repr(getattr(case.network, n))
    }
    case = replace(case, network=replace(case.network, **smooth), bound=1.0, start=None)
    got, wanted = (case.run(model(case.network, case.rule)) for model in (FloatModel, Reference))
    for ours, theirs in zip(got["learned weights"], wanted["learned weights"], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def gradient(cost, weights):
    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    return (
        np.array([cost(weights + s) - cost(weights - s) for s in steps]).reshape(weights.shape)
        / 2e-6
    )


def cost_of(name, outputs, targets):
    if name == "squared":
        return ((targets - outputs) ** 2).sum() / 2
    return -((1 + targets) * np.log(1 + outputs) + (1 - targets) * np.log(1 - outputs)).sum() / 2


@pytest.mark.parametrize("cost", ["squared", "entropic"])
@pytest.mark.parametrize("kind", ["nlbp", "backprop"])
@pytest.mark.parametrize("recurrent", [False, True])
def test_a_step_follows_the_gradient_as_lambda_vanishes(cost, kind, recurrent):
    network = Network((3, 4, 3, 2), recurrent=recurrent, iterations=200, tolerance=0)
    values = RANDOM(0).uniform(-0.9, 0.9, (1, 5)).astype(np.float32)
    data, model = (
        Patterns(3, values[:, :3], None, values[:, 3:]),
        Reference(network, Rule(kind, cost, lambda_=1e-6)),
    )
    model.draw(0, [0.4] * 3)
    before = model.state().weights
    list(model.train(data, [Epoch(0, 0, (1.0,) * 3)]))
    for place, after in enumerate(model.state().weights):

        def total(weights, place=place):
            model.load(State([*before[:place], weights, *before[place + 1 :]]))
            return cost_of(cost, model.outputs(data), data.targets.astype(float))

        np.testing.assert_allclose(
            after - before[place], -gradient(total, before[place]), atol=1e-5
        )


@pytest.mark.parametrize("cost", ["squared", "entropic"])
@pytest.mark.parametrize("kind", ["nlbp", "backprop"])
def test_any_circuit_follows_the_gradient_with_rates_per_unit(cost, kind):
    weights = RANDOM(1).uniform(-0.4, 0.4, (5, 8)) * (RANDOM(2).random((5, 8)) < 0.8)
    circuit, inputs, targets = (
        Circuit(weights, np.arange(5) % 2 == 1),
        [1, 0.5, -0.3],
        np.array([0.7, -0.2]),
    )
    etas = np.linspace(0.1, 0.5, 5)
    change, settled = circuit.change(inputs, targets, etas, np.linspace(1e4, 3e4, 5), kind, cost)

    def total(weights):
        return cost_of(
            cost, replace(circuit, weights=weights).relax(inputs)[1][circuit.outputs], targets
        )

    assert settled
    np.testing.assert_allclose(
        change, -etas[:, None] * gradient(total, weights) * (weights != 0), atol=1e-5
    )


def test_a_circuit_that_oscillates_says_so():
    assert not Circuit(np.array([[1.0, -3.0]]), np.array([True])).relax([1])[2]


@pytest.mark.parametrize("batch", [1, 3])
def test_the_pending_change_gives_textbook_momentum(batch):
    """Each pattern has one input of four, so under momentum alone most rows are released late."""
    places = RANDOM(0).integers(4, size=(12, 1)).astype(np.int32)
    data = Patterns(4, np.ones((12, 1), "f"), places, RANDOM(1).uniform(-1, 1, (12, 1)).astype("f"))
    model = Reference(Network((4, 1), output=None), Rule(momentum=0.7, batch=batch))
    model.stream([0.1]).train(data)

    rows, weights, change = np.column_stack([np.ones(12), data.dense()]), np.zeros(5), 0
    for some in np.arange(12).reshape(-1, batch):
        errors = data.targets[some, 0] - rows[some] @ weights
        change = 0.7 * change + 0.1 * errors @ rows[some] / batch
        weights += change
    np.testing.assert_allclose(model.state().weights[0][0], weights, atol=1e-12)


def test_weights_of_another_shape_are_refused():
    with pytest.raises(NlbpError, match="shapes"):
        FixedModel(Network((2, 2)), Rule(), Formats()).load(State([np.zeros((1, 3))]))


def test_an_idle_rows_velocity_dies():
    network, rule = Network((2, 1)), Rule(momentum=0.9)
    model = FixedModel(network, rule, Formats())
    model.load(State([np.zeros((1, 3))], [np.array([[0, 0, 3 / 2**14]])]))
    ones = np.ones((200, 1), np.float32)
    list(
        model.train(
            Patterns(2, ones, np.zeros((200, 1), np.int32), ones),
            [Epoch(0, n, (0.01,)) for n in range(5)],
        )
    )
    assert (model.state().weights[0][0, 2], model.state().velocities[0][0, 2]) == (3 / 2**14, 0)


@given(st.integers(1, 2**32 - 1), st.integers(1, 3000))
def test_a_shuffle_is_a_permutation(order_key, count):
    assert sorted(shuffle(order_key, count)) == list(range(count))


def test_a_patterns_sign_does_not_lock_to_it():
    signs = np.zeros((200, 64))
    for epoch in range(200):
        signs[epoch, shuffle(key(0, "order", epoch), 64)] = (
            xorshift(key(0, "noise", epoch), 64) >> 31
        )
    assert (abs(signs.mean(axis=0) - 0.5) < 0.15).all()


def test_patterns_that_do_not_fit_never_reach_compiled_code():
    model, ones = FixedModel(Network((2, 1)), Rule(), Formats()), np.ones((1, 1), np.float32)
    with pytest.raises(NlbpError, match="index"):
        model.outputs(Patterns(2, ones, np.array([[2]], np.int32)))
    with pytest.raises(NlbpError, match="2 inputs"):
        model.outputs(Patterns(2, ones))


def drift(analog, kind="nlbp"):
    """How far an epoch moves the first layer when the outputs have next to no error."""
    network, inputs = Network((2, 8, 1), output=None), np.ones((1, 2), np.float32)
    model = FloatModel(network, Rule(kind, nudge="forward"), analog)
    model.draw(0, [1, 1])
    before = model.state().weights[0]
    data = Patterns(2, inputs, None, model.outputs(Patterns(2, inputs)).astype(np.float32))
    list(model.train(data, [Epoch(0, 0, (0.1, 0.0))]))
    return abs(model.state().weights[0] - before).max()


@pytest.mark.parametrize(
    ("analog", "kind"),
    [
        (Analog("pairs", gain=0.01, offset=0.01), "nlbp"),
        (Analog("sampled", sampling=0.001), "nlbp"),
        (Analog("pairs", gain=0.01, offset=0.01), "backprop"),
    ],
)
def test_mismatch_makes_a_false_delta_that_compensation_removes(analog, kind):
    assert drift(analog, kind) > 1e-4
    assert drift(replace(analog, compensated=True), kind) < 1e-7


def test_a_shared_block_needs_no_matching():
    assert drift(Analog("sampled", gain=0.1, offset=0.1)) < 1e-7
    assert drift(Analog("sampled", noise=0.01)) > 1e-4


def differential_pair(volts, tail, area_ratio=1.0, thermal_volts=0.025865):
    """The difference of a bipolar pair's collector currents.

    It is `tail` × tanh(h + offset), with h in units of twice the thermal voltage. So a mismatch of
    the tail current is `Analog.gain`, and one of the transistors' areas is twice `Analog.offset`.
    """
    return tail * np.tanh(np.asarray(volts) / (2 * thermal_volts) + np.log(area_ratio) / 2)


def test_the_pair_model_follows_transistors_in_ngspice(tmp_path):
    """Figure 3: one pair sees h and the other h + ε. The second is 1% off in both ways."""
    (tmp_path / "neuron.cir").write_text(
        """two differential pairs
        .model npn npn (is=1e-16 bf=1e4)
        vcc supply 0 3
        vh h 0 0
        ve nudged h 0.01
        .subckt pair in out supply tail=1u area=1
        vp supply p 0
        vn supply n 0
        q1 p in e npn {area}
        q2 n 0 e npn
        itail e 0 {tail}
        bout out 0 v=1e6*(i(vp)-i(vn))
        .ends
        xplain h plain supply pair
        xnudged nudged other supply pair tail=1.01u area=1.01
        .dc vh -0.15 0.15 0.01
        .print dc v(plain) v(other)
        .end
        """.replace("        ", "")
    )
    text = subprocess.run(
        ["ngspice", "-b", "neuron.cir"], capture_output=True, text=True, check=True
    ).stdout
    _, volts, plain, other = np.array(
        [row.split() for row in re.findall(r"(?m)^\d+\t.*", text)], float
    ).T
    assert len(volts) == 31
    np.testing.assert_allclose(plain, differential_pair(volts, 1), atol=1e-3)
    modelled = differential_pair(volts + 0.01, 1.01, 1.01) - differential_pair(volts, 1)
    np.testing.assert_allclose(other - plain, modelled, atol=1e-3)
    ideal = differential_pair(volts + 0.01, 1) - differential_pair(volts, 1)
    assert abs(other - plain - ideal).max() > 5e-3
