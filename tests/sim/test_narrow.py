"""Narrow weights and activities, in every model."""

from dataclasses import replace

import numpy as np
import pytest

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import MOST_ACTIVITY_BITS, Formats
from nlbp_sim import TANH, Epoch, Network, Patterns, Rule, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel, Reference
from nlbp_sim.floating.reference import RealArithmetic
from nlbp_sim.golden import Arithmetic, GoldenModel
from support.cases import narrowed, random_config, random_late_case, with_additions

FORMATS = Formats()
SIGNAL, WEIGHT = FORMATS.signal, FORMATS.weight
GOLDEN, REAL = Arithmetic(FORMATS), RealArithmetic()


def assert_twin_is_golden(case, formats=FORMATS):
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)


@pytest.mark.parametrize("seed", range(200))
def test_the_twin_equals_the_golden_model(seed):
    config = random_config(seed)
    case = random_late_case(seed, config, widest=40 if seed % 5 == 0 else 11)
    case = with_additions(case) if seed % 3 == 0 else case
    if seed % 7 == 0:
        case = replace(case, rule=replace(case.rule, delays=(), error_levels=()))
    assert_twin_is_golden(narrowed(case, config.formats), config.formats)


@pytest.mark.parametrize("seed", range(60))
def test_the_float_twin_equals_the_reference(seed):
    case = random_late_case(seed, random_config(seed), patterns=6)
    network = replace(case.network, activation=TANH, output=case.network.output and TANH)
    # Drawn weights would lie on the very edges of their copies' steps.
    random = np.random.default_rng(seed)
    start = State([random.uniform(-1, 1, each.shape) for each in network.topology.matrices])
    case = narrowed(replace(case, network=network, start=start), FORMATS)
    twin, plain = (case.run(model(network, case.rule)) for model in (FloatModel, Reference))
    for got, wanted in zip(twin["learned weights"], plain["learned weights"], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)


def test_two_bits_of_activity_are_a_half_and_one():
    codes = np.array([-16384, -3073, -3072, -1, 0, 3071, 3072, 16383])
    seen = SIGNAL.decode(GOLDEN.narrow_activities(codes, 2))
    assert seen.tolist() == [-1, -1, -0.5, -0.5, 0.5, 0.5, 1, 1]


def test_five_bits_of_weight_are_the_middles_of_eighths():
    codes = WEIGHT.encode([-8, -2, -0.126, -0.125, -0.001, 0, 0.124, 0.125, 1.99, 7])
    seen = WEIGHT.decode(GOLDEN.narrow_weights(codes, 5)) * 16
    assert seen.tolist() == [-31, -31, -3, -1, -1, 1, 1, 3, 31, 31]


@pytest.mark.parametrize("bits", range(1, MOST_ACTIVITY_BITS + 1))
def test_reals_and_codes_have_the_same_narrow_activities(bits):
    codes = np.arange(FORMATS.entry.lowest, FORMATS.entry.highest + 1)
    seen = SIGNAL.decode(GOLDEN.narrow_activities(codes, bits))
    assert np.array_equal(seen, REAL.narrow_activities(SIGNAL.decode(codes), bits))
    assert len(set(seen)) == 1 << bits


@pytest.mark.parametrize("bits", range(1, WEIGHT.width))
def test_reals_and_codes_have_the_same_narrow_weights(bits):
    codes = np.arange(WEIGHT.lowest, WEIGHT.highest + 1)
    seen = WEIGHT.decode(GOLDEN.narrow_weights(codes, bits))
    assert np.array_equal(seen, REAL.narrow_weights(WEIGHT.decode(codes), bits))
    assert len(np.unique(seen)) == 1 << bits


@pytest.mark.parametrize("model", [lambda *job: GoldenModel(*job, FORMATS), Reference])
def test_a_sum_sees_narrow_operands_and_a_whole_bias(model):
    network = Network((1, 2, 1), output=None, skip=True)
    backend = model(network, Rule(forward_bits=(0, 5), activity_bits=(2,)))
    first, last = np.array([[0, 3.0], [0, -0.1]]), np.array([[3 / 1024, 0.3, 5.0]])
    backend.load(State([first, last, np.array([[1 / 256]])]))
    outputs = backend.outputs(Patterns(1, np.ones((1, 1), np.float32)))
    assert outputs.item() == 3 / 1024 + 5 / 16 * 1 + 31 / 16 * -0.5 + 1 / 256


@pytest.mark.parametrize("levels", [0, 2])
def test_an_update_is_rounded_before_it_takes_the_sign_of_a_narrow_activity(levels):
    """Half of an odd rate code is a tie, which would round upward for either sign."""
    rule = Rule(error_levels=(0, levels), activity_bits=(2,))
    model = GoldenModel(Network((1, 2, 1), output=None), rule, FORMATS)
    model.load(State([np.array([[0.1, 0], [-0.1, 0]]), np.zeros((1, 3))]))
    data = Patterns(1, np.zeros((1, 1), np.float32), None, np.full((1, 1), 2, np.float32))
    list(model.train(data, [Epoch(0, 1, (0, 101 / WEIGHT.one / (2 if levels else 1)))]))
    _, up, down = WEIGHT.encode(model.state().weights[1])[0]
    assert up == -down == (51 if levels else 102)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"forward_bits": (7, 18)}, "forward bits must be 0 to 17, not 7,18"),
        ({"activity_bits": (9,)}, "activity bits must be 0 to 8"),
        ({"activity_bits": (-1,)}, "activity bits must be 0 to 8"),
        ({"forward_bits": (7, 5, 5)}, "give the forward bits of each"),
        ({"activity_bits": (2, 2)}, "each hidden layer, and 3-4-2 has 1"),
        ({"forward_bits": (7, 12)}, "weights of 12 bits have no copy of 12 bits"),
        ({"activity_bits": (2,), "momentum": 0.5}, "narrow .* no momentum"),
        ({"activity_bits": (2,), "batch": 2}, "narrow .* online"),
        ({"forward_bits": (7, 5), "weight_decay": 0.1}, "narrow .* no weight decay"),
    ],
)
def test_what_cannot_be_narrow_is_refused(fields, message):
    with pytest.raises(NlbpError, match=message):
        GoldenModel(Network((3, 4, 2)), Rule(**fields), Formats(12))


def test_a_recurrent_network_cannot_be_narrow():
    with pytest.raises(NlbpError, match=r"narrow .* not recurrent"):
        Rule(activity_bits=(2,)).layers(Network((3, 4, 2), recurrent=True))


def test_zeros_are_no_narrowing():
    assert Rule(forward_bits=(0, 0), activity_bits=(0,)) == Rule()
