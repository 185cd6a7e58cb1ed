"""A curve for each layer, the softmax and the skip path."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlbp_hdl.curves import LOGIT
from nlbp_hdl.formats import Formats
from nlbp_sim import LEAKY_RELU, LOGISTIC, SOFTMAX, Dense, Epoch, Network, Patterns, Rule, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel, Reference
from nlbp_sim.golden import Arithmetic, GoldenModel
from support.cases import random_case, random_config, random_late_case, with_additions
from support.streaming import decaying, streamed

SIGNAL = Formats().signal
MIXED = Network.of(3, [Dense(5, LEAKY_RELU), Dense(4, LOGISTIC), Dense(3, SOFTMAX)], skip=True)


def classes(count):
    values = np.random.default_rng(0).uniform(-1, 1, (count, 3)).astype(np.float32)
    return Patterns(3, values, None, np.eye(3, dtype=np.float32)[values.argmax(axis=1)])


@pytest.mark.parametrize("kind", ["nlbp", "backprop"])
@pytest.mark.parametrize("output", [SOFTMAX, None])
def test_a_step_follows_the_gradient(kind, output):
    data, model = classes(1), Reference(replace(MIXED, output=output), Rule(kind, lambda_=1e-6))
    model.draw(0, [0.8] * 3)
    before = model.state().weights
    list(model.train(data, [Epoch(0, 0, (1.0,) * 3)]))

    def cost(place, index, step):
        weights = [each.copy() for each in before]
        weights[place][index] += step
        model.load(State(weights))
        outputs = model.outputs(data)
        costs = -data.targets * np.log(outputs) if output else (data.targets - outputs) ** 2 / 2
        return costs.sum()

    for place, after in enumerate(model.state().weights):
        slopes = [cost(place, at, 1e-6) - cost(place, at, -1e-6) for at in np.ndindex(after.shape)]
        assert np.abs(slopes).max() > 1e-9
        np.testing.assert_allclose((before[place] - after).ravel() * 2e-6, slopes, atol=1e-11)


@given(
    st.lists(st.integers(LOGIT.lowest, LOGIT.highest), min_size=2, max_size=64), st.integers(0, 8)
)
def test_a_fixed_softmax_is_close_and_sums_to_one(codes, shift):
    fields = np.array(codes) >> shift
    scores = Arithmetic(Formats()).softmax(fields)
    assert np.abs(SIGNAL.decode(scores) - SOFTMAX(LOGIT.decode(fields))).max() < 0.006
    # Half a last bit for each score, and the reciprocal's step.
    assert abs(scores.sum() - SIGNAL.one) <= len(scores) / 2 + 4


def test_a_softmax_tells_fields_apart_beyond_a_signals_range():
    model = GoldenModel(Network((1, 3), output=SOFTMAX), Rule(), Formats())
    model.load(State([np.array([[0, 7.0], [0, 4.0], [0, -7.0]])]))
    assert model.outputs(Patterns(1, np.array([[4.0]], np.float32))).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("late", [{}, {"delays": (5, 3, 2)}])
def test_fixed_point_follows_the_reals(late):
    rule, data = Rule(lambda_=0.5, **late), classes(60)
    learned = []
    for model in Reference(MIXED, rule), GoldenModel(MIXED, rule, Formats(18, 16384)):
        model.draw(0, [0.5] * 3)
        drawn = model.state().weights
        list(model.train(data, [Epoch(0, 0, (0.2,) * 3)]))
        learned.append(model.state().weights)
    for start, real, fixed in zip(drawn, *learned, strict=True):
        assert np.abs(real - fixed).max() < np.abs(real - start).max() / 10


def any_case(seed, patterns=12):
    config = replace(random_config(seed), multipliers=2, single_port=False, pending_rows=8)
    case = (random_late_case if seed % 3 == 0 else random_case)(seed, config, patterns)
    return decaying(with_additions(case), seed), config.formats


@pytest.mark.parametrize("seed", range(90))
def test_the_compiled_model_learns_the_golden_bits(seed):
    case, formats = any_case(seed)
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)
    assert streamed(case, twin, seed, passes=1) == streamed(case, golden, None, passes=1)


@pytest.mark.parametrize("seed", range(45))
def test_the_compiled_model_follows_the_reference(seed):
    case, _ = any_case(seed, patterns=5)
    # A jagged curve is chaotic: the last bit of a sum would decide the result.
    layers = [
        replace(layer, curve=LOGISTIC) if "jagged" in repr(layer) else layer
        for layer in case.network.layers
    ]
    network = Network.of(case.network.sizes[0], layers, case.network.iterations)
    case = replace(case, network=network, bound=1.0, start=None)
    got, wanted = (case.run(model(network, case.rule)) for model in (FloatModel, Reference))
    for ours, theirs in zip(got["learned weights"], wanted["learned weights"], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
