"""Convolutions and pools: their description, and the models."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import correlate

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.layers import parse_layers
from nlbp_sim import RELU, SOFTMAX, TANH, Conv, Dense, Epoch, Network, Patterns, Rule, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel
from nlbp_sim.floating.reference import Reference
from nlbp_sim.golden import GoldenModel
from nlbp_sim.neuron_rule import CENTRAL
from support.cases import Case, narrowed, random_config
from support.convolutions import random_conv_case, random_conv_network

LENET = "conv:8:5,maxpool:2,conv:16:5,maxpool:2,dense:64,dense:10"


def network_of(shape, text):
    return Network.of(shape, parse_layers(text))


def test_a_pool_is_part_of_its_convolution():
    network = network_of((28, 28, 1), LENET)
    assert ",".join(map(str, network.layers)) == LENET
    assert [layer.gives for layer in network.layers] == [(12, 12, 8), (4, 4, 16), (64,), (10,)]
    assert [each.shape for each in network.topology.matrices][:2] == [(8, 26), (16, 201)]
    assert (network.shape, network.sizes) == ((28, 28, 1), (784, 1152, 256, 64, 10))
    assert Network.of(network.shape, network.layers) == network
    (merged,) = parse_layers("conv:3:5: pad = 2:stride=2,avgpool:2,maxpool:1,avgpool:3")
    assert str(merged) == "conv:3:5:stride=2:pad=2,avgpool:6"
    assert network_of(20, "conv:2:3,maxpool:4,dense:1").layers[0].gives == (4, 2)


@pytest.mark.parametrize(
    ("shape", "text", "cause"),
    [
        (9, "conv:8", "conv:8:5"),
        (9, "conv:8:3:2", "stride=2"),
        (9, "conv:8:3:pad=1:pad=2", "stride=2"),
        (9, "conv:8:3:stride=0", "1 or more"),
        (9, "conv:8:3:pad=3", "less than its kernel"),
        (9, "maxpool:2", "follows the inputs"),
        (9, "dense:4,avgpool:2", "follows dense:4"),
        (9, "conv:1:1,maxpool:2,avgpool:2", "one kind of pool"),
        (9, "conv:1:1,maxpool:0", "1 or more"),
        (4, "conv:8:5", "kernel of conv:8:5 is larger than its input, which is 4 long"),
        ((9, 5, 1), "conv:8:5,maxpool:2", "pool of .* is larger .* 5 × 1"),
        ((4000, 4000, 1), "conv:1:1:stride=99", "16,000,000 inputs; the limit"),
        ((999, 999, 1), "conv:9:1", "fields; the limit"),
        ((999, 999, 1), "conv:1:99", "products; the limit"),
        ((40, 40, 1), "conv:1:1,avgpool:40", "1,600 places in a pool"),
    ],
)
def test_what_cannot_be_a_convolution_is_refused(shape, text, cause):
    with pytest.raises(NlbpError, match=cause):
        network_of(shape, f"{text},dense:2")


def by_scipy(layer, weights, row):
    """Written another way, which fixes the order of the weights and of the activities."""
    sides = len(layer.takes) - 1
    if not isinstance(layer, Conv):
        return layer.curve(weights[:, 0] + weights[:, 1:] @ row)
    padded = np.pad(row.reshape(layer.takes), [(layer.pad,) * 2] * sides + [(0, 0)])
    fields = [w[0] + correlate(padded, w[1:].reshape(layer.window), "valid") for w in weights]
    image = layer.curve(np.concatenate(fields, -1)[(slice(None, None, layer.stride),) * sides])
    for axis in range(sides):
        starts = range(0, image.shape[axis] - layer.pool + 1, layer.pool)
        pools = np.array([image.take(range(at, at + layer.pool), axis) for at in starts])
        pooled = pools.mean(axis + 1) if layer.averages else pools.max(axis + 1)
        image = np.moveaxis(pooled, 0, axis)
    return image.ravel()


@pytest.mark.parametrize("seed", range(30))
def test_the_reference_follows_the_gradient(seed):
    random, network = np.random.default_rng(seed), random_conv_network(seed, Dense(3, SOFTMAX))
    row = random.uniform(-1, 1, (1, network.sizes[0])).astype(np.float32)
    data = Patterns(row.size, row, None, np.eye(1, 3, dtype=np.float32))
    weights = [random.normal(0, m.columns**-0.5, m.shape) for m in network.topology.matrices]

    def scores(weights):
        values = row[0].astype(float)
        for layer, matrix in zip(network.layers, weights, strict=True):
            values = by_scipy(layer, matrix, values)
        return values

    model = Reference(network, Rule(nudge="central", lambda_=1e-4))
    model.load(State(weights))
    assert model.outputs(data)[0] == pytest.approx(scores(weights))
    list(model.train(data, [Epoch(0, 0, (1.0,) * len(weights))]))
    for index, learned in enumerate(model.state().weights):
        way = random.normal(size=learned.shape)
        above, below = (
            np.log(scores([w + step * way if at == index else w for at, w in enumerate(weights)]))
            for step in (1e-7, -1e-7)
        )
        slope = (above[0] - below[0]) / 2e-7
        assert ((learned - weights[index]) * way).sum() == pytest.approx(slope, 1e-4, 1e-7)


def one_step(layer, row, kernel, rate=1.0):
    """The golden model's output, and its kernel's change in codes, when ε is 1 − that output."""
    network = Network.of(len(row), [replace(layer, curve=RELU), Dense(1, None)])
    model = GoldenModel(network, Rule(nudge="forward", lambda_=1), Formats())
    model.load(State([np.array([kernel]), np.array([[0.0] + [1.0] * network.sizes[1]])]))
    data = Patterns(len(row), np.float32([row]), None, np.float32([[1]]))
    output = model.outputs(data).item()
    (report,) = model.train(data, [Epoch(0, 0, (rate, 0.0))])
    return output, ((model.state().weights[0][0] - kernel) * 2**14).tolist(), report


def test_the_first_of_equal_fields_wins_its_pool():
    output, change, _ = one_step(Conv(1, 2, stride=2, pool=2), [0.5, 0, 0, 0.5], [0, 1.0, 1.0])
    assert (output, change) == (0.5 + 1 / 128, [7936, 3968, 0])


def test_an_average_takes_a_rounded_share():
    output, _, _ = one_step(Conv(1, 1, pool=1000, averages=True), [1.0] * 1000, [0, 1.0])
    assert output * 4096 == (1000 * 4096 * 66 + 2**15) >> 16


def test_a_summed_update_saturates_at_18_bits():
    _, change, report = one_step(Conv(1, 1), [0.0] * 100, [-1 / 128, 0], rate=1 / 16)
    assert (change, report.saturations["scale"]) == ([2**15, 0], 1)


def any_case(seed, **sizes):
    """Online, late, and late with narrow operands, in turn."""
    config = random_config(seed)
    case = random_conv_case(seed, config, late=seed % 3 > 0, **sizes)
    return narrowed(case, config.formats) if seed % 3 == 2 else case, config.formats


def assert_twin_is_golden(case, formats):
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)


@pytest.mark.parametrize("seed", range(240))
def test_the_twin_equals_the_golden_model(seed):
    assert_twin_is_golden(*any_case(seed, most_channels=20 if seed % 4 == 0 else 4))


@pytest.mark.parametrize("seed", range(12))
def test_the_twin_has_weight_decay_and_own_rules(seed):
    case, formats = any_case(3 * seed)
    own = {"own": CENTRAL, "kind": "nlbp", "nudge": "forward"} if seed % 2 else {}
    assert_twin_is_golden(replace(case, rule=replace(case.rule, weight_decay=0.05, **own)), formats)


@pytest.mark.parametrize("weight", [-8, -2, -0.157, -0.156, 0.156, 0.157, 2 - 2**-14, 2, 8])
@pytest.mark.parametrize(("inputs", "value"), [(3, 0.01), (205, 1), (600, -8)])
def test_the_twin_is_exact_where_32_bits_end(weight, inputs, value):
    network = Network.of(inputs, [Conv(1, inputs), Dense(1, None)])
    data = Patterns(inputs, np.full((1, inputs), value, np.float32), None, np.float32([[1]]))
    start = State([np.array([[0] + [weight] * inputs]), np.ones((1, 2))])
    case = Case(network, Rule(), data, (Epoch(0, 0, (0.01, 0.01)),), 0, 1.0, start)
    assert_twin_is_golden(case, Formats())


@pytest.mark.parametrize("seed", range(60))
def test_the_float_twin_equals_the_reference(seed):
    (case, _), random = any_case(seed, patterns=3, most_channels=10), np.random.default_rng(seed)
    # Ties, in a pool or at the edge of a narrow weight's step, would hang on the last bit.
    layers = [replace(each, curve=TANH) if each.has_table else each for each in case.network.layers]
    network = Network.of(case.network.shape, layers)
    start = State([random.normal(0, m.columns**-0.5, m.shape) for m in network.topology.matrices])
    data = replace(case.data, values=random.uniform(-1, 1, case.data.values.shape).astype("f"))
    epochs = [replace(each, etas=tuple(eta / 20 for eta in each.etas)) for each in case.epochs]
    rule = replace(case.rule, activity_bits=())
    case = replace(case, network=network, rule=rule, start=start, data=data, epochs=epochs)
    twin, plain = (case.run(model(network, rule)) for model in (FloatModel, Reference))
    for got, wanted in zip(twin["learned weights"], plain["learned weights"], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)
