"""Streams on the models."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.protocol import COUNT_BITS
from nlbp_sim import Epoch, Network, Patterns, Rule, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.compiled import model as compiled
from nlbp_sim.floating import Analog, FloatModel
from nlbp_sim.generators import key, xorshift
from nlbp_sim.golden import GoldenModel
from nlbp_sim.stretches import LONGEST_LAZY, MOST_SHARE, Endless
from support.cases import random_case, random_config, random_late_case
from support.jobs import nettalk_case
from support.streaming import decaying, streamed


def any_case(seed):
    config = replace(random_config(seed), multipliers=2, single_port=False, pending_rows=8)
    case = (random_late_case if seed % 3 == 0 else random_case)(seed, config)
    return decaying(case, seed), config.formats


SEEDS = st.integers(0, 10_000)


@settings(max_examples=60)
@given(SEEDS, SEEDS, SEEDS)
def test_any_division_gives_the_golden_models_bits(seed, one, another):
    case, formats = any_case(seed)
    whole, *divided = (
        streamed(case, model(case.network, case.rule, formats), division)
        for model, division in ((GoldenModel, None), (GoldenModel, one), (FixedModel, another))
    )
    assert divided == [whole, whole]


@settings(max_examples=30)
@given(SEEDS, st.sampled_from([GoldenModel, FixedModel, FloatModel]), st.integers(1, 40))
def test_pixels_in_pieces_learn_as_their_values_do(seed, model, at_once):
    case, formats = any_case(seed)
    targets = case.data.patterns.targets
    pixels = np.random.default_rng(seed).integers(0, 256, (len(targets), case.data.inputs), "u1")

    def seen(values):
        job = replace(case, data=Patterns(case.data.inputs, values, None, targets))
        backend = model(case.network, case.rule, *[formats] * (model is not FloatModel))
        return repr([job.run(backend), streamed(job, backend, None)])

    with mock.patch.object(compiled, "_PIXELS_AT_ONCE", at_once):
        assert seen(pixels) == seen(pixels.astype(np.float32) / 256)


@settings(max_examples=60)
@given(SEEDS, SEEDS, st.sampled_from([None, Analog(gain=0.01, noise=0.01)]))
def test_any_division_gives_the_same_floats(seed, division, analog):
    case, _ = any_case(seed)
    whole, divided = (
        streamed(case, FloatModel(case.network, case.rule, analog), each)
        for each in (None, division)
    )
    # As text, NaN equals itself.
    assert repr(divided) == repr(whole)


@pytest.mark.parametrize(
    "rule",
    [
        Rule(),
        Rule(delays=(9, 3)),
        Rule(momentum=0.5, weight_decay=0.01),
        Rule(batch=4, cost="squared"),
    ],
)
def test_float_follows_fixed(rule):
    case = replace(nettalk_case(words=8, hidden=6, rule=rule), seed=1)
    case = replace(case, epochs=(case.epochs[0], Epoch(0, 2, case.network.per_layer(0.05))))
    exact, rounded = (
        np.array(streamed(case, model, 0, passes=1)["predictions"])
        for model in (FloatModel(case.network, rule), FixedModel(case.network, rule, Formats()))
    )
    assert np.abs(exact - rounded).mean() < 0.01 < np.abs(exact[-1] - exact[0]).mean() / 5


@pytest.mark.parametrize("model", [partial(FixedModel, formats=Formats()), FloatModel])
@pytest.mark.parametrize("size", [1, 3, 20])
def test_sparse_and_dense_patterns_can_be_in_flight_together(model, size):
    case = nettalk_case(words=10, rule=Rule(delays=(7, 2), error_levels=(0, 4)))
    sparse = case.data.patterns
    dense = Patterns(sparse.inputs, sparse.dense().astype("f"), None, sparse.targets)
    weights = []
    for forms in [sparse], [sparse, dense]:
        backend = model(case.network, case.rule)
        backend.draw(0, (0.2, 0.2))
        stream = backend.stream(case.epochs[0].etas)
        for start, form in zip(range(0, len(sparse), size), cycle(forms)):
            stream.train(form.take(slice(start, start + size)))
        weights.append(backend.state().weights[0])
    np.testing.assert_allclose(*weights, atol=1e-12)


def test_momentum_is_brought_up_to_date_before_the_cores_clock_wraps():
    stretches = Endless(Rule(momentum=0.5))
    stretches.set_rates([0.1], 0)
    assert stretches.at(5).patterns + 5 == stretches.at(LONGEST_LAZY).patterns < 1 << COUNT_BITS


@pytest.mark.parametrize("delays", [(), (5, 2)])
def test_a_pattern_that_is_not_learned_from_is_one_with_no_error(delays):
    network, rule, etas = Network((3, 4, 2), output=None), Rule(delays=delays), (0.1, 0.1)
    random = np.random.default_rng(0)
    values = random.uniform(-1, 1, (30, 5)).astype("f")
    data, learns = Patterns(3, values[:, :3], None, values[:, 3:]), random.random(30) < 0.6
    masked, by_hand = (GoldenModel(network, rule, Formats()) for _ in range(2))
    for model in masked, by_hand:
        model.draw(0, (0.5, 0.5))
    predictions = masked.stream(etas).learn(data, learns)

    data.targets[~learns] = predictions[~learns]
    for row, draw in enumerate(xorshift(key(0, "field"), 30)):
        outputs = by_hand.learn(data, row, by_hand.quantiser.learning(etas, 1), int(draw))
        assert (outputs == predictions[row] * 4096).all()
    by_hand.finish()
    assert all(map(np.array_equal, masked.state().weights, by_hand.state().weights))


@pytest.mark.parametrize(("batch", "every"), [(1, 1), (1, 7), (1, 400), (4, 1), (4, 6)])
def test_weight_decay_follows_the_rates_however_often_they_change(batch, every):
    rule = Rule(batch=batch, weight_decay=0.01)
    model = GoldenModel(Network((1, 1), output=None), rule, Formats())
    model.load(State([np.array([[0.0, 1.0]])]))
    stream, zeros, kept = model.stream([0.0]), np.zeros((1, 1), "f"), 1.0
    for place in range(800):
        if place % every == 0:
            eta = 0.1 + 0.2 * (place // every % 2)
            stream.set_rates([eta])
        stream.train(Patterns(1, zeros, None, zeros))
        kept *= 1 - 0.01 * eta * ((place + 1) % batch == 0)
    assert 0.999 * kept < model.state().weights[0][0, 1] < kept / (1 - 1.2 * MOST_SHARE)


def test_what_a_stream_refuses_changes_nothing():
    model = GoldenModel(Network((1, 1)), Rule(), Formats())
    stream, ones = model.stream([0.1], length=3), np.ones((2, 1), "f")
    data = Patterns(1, ones, None, ones)
    stream.train(data)
    one = data.head(1)
    for cause, call in {
        "opened for 3": lambda: stream.learn(data),
        "need targets": lambda: stream.learn(replace(one, targets=None)),
        "shape": lambda: stream.learn(one, [True, False]),
        "1 inputs": lambda: stream.learn(Patterns(2, ones.T, None, ones[:1])),
        "outside": lambda: stream.train(one, np.array([1])),
        "2 rates": lambda: stream.set_rates([0.1, 0.1]),
        "rate of layer 0": lambda: stream.set_rates([100.0]),
    }.items():
        with pytest.raises(NlbpError, match=cause):
            call()
    assert (stream.position, stream.etas) == (2, (0.1,))
