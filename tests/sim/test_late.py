"""Late updates and rounded errors, in every model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nlbp as api
from nlbp.boards.backends import Hardware
from nlbp.settings.whole import Settings
from nlbp.studies import late_peer
from nlbp.studies.late_peer import LateC, instruction_sets
from nlbp.training import loop
from nlbp.training.measures import measure
from nlbp.training.plan import make_plan
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import NOISE_BITS, Formats
from nlbp_hdl.job import MOST_LEVELS
from nlbp_sim import TANH, Epoch, Network, Patterns, Rule, State
from nlbp_sim.backend import starting_weights
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import Analog, FloatModel, Reference
from nlbp_sim.floating.reference import RealArithmetic
from nlbp_sim.golden import Arithmetic, GoldenModel
from nlbp_sim.golden.probe import Probe
from support.cases import Case, random_config, random_late_case
from support.cli import nlbp, refusal, train
from support.jobs import nettalk_case

SIGNAL = Formats().signal
LATE = Rule(delays=(9, 5), error_levels=(0, 4))
EVERY_NOISE = np.arange(1 << NOISE_BITS)
SMALL = "--words", 20, "--hidden", 8, "--epochs", 2


def assert_twin_is_golden(case, formats):
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)


def learned(case, model):
    return np.concatenate([np.ravel(each) for each in case.run(model)["learned weights"]])


def dense_case(sizes, rule, patterns, eta):
    random = np.random.default_rng(0)
    values, targets = (
        random.uniform(-1, 1, (patterns, width)).astype(np.float32)
        for width in (sizes[0], sizes[-1])
    )
    epochs = (Epoch(0, 1, (eta,) * (len(sizes) - 1)),)
    data = Patterns(sizes[0], values, None, targets)
    return Case(Network(sizes), rule, data, epochs, 0, 0.5, None)


@pytest.mark.parametrize("seed", range(200))
def test_the_twin_equals_the_golden_model(seed):
    config = random_config(seed)
    case, formats = random_late_case(seed, config), config.formats
    if seed % 4 == 0 and case.bound <= 1:
        formats = Formats(4 + seed % 3, 64)
    assert_twin_is_golden(case, formats)


@pytest.mark.parametrize("weight_bits", [12, 18])
def test_the_twin_on_layers_of_many_vectors(weight_bits):
    case = nettalk_case(words=20, window=7, hidden=80, rule=LATE)
    assert_twin_is_golden(case, Formats(weight_bits))


@pytest.mark.parametrize("levels", [1, 4, 8, MOST_LEVELS])
@pytest.mark.parametrize("sizes", [(3, 511, 2), (3, 512, 2), (3, 17, 150), (40, 33, 70, 18, 20)])
def test_the_twin_where_a_sum_is_at_the_edge_of_32_bits(sizes, levels):
    layers = len(sizes) - 1
    rule = Rule(delays=tuple(range(layers, 0, -1)), error_levels=(levels,) * layers)
    case = dense_case(sizes, rule, 6, 0.05)
    lowest = replace(TANH, function=lambda h: np.full_like(h, -4.0))
    start = State([np.full(matrix.shape, -8.0) for matrix in case.network.topology.matrices])
    assert_twin_is_golden(case, Formats())
    assert_twin_is_golden(replace(case, network=Network(sizes, lowest), start=start), Formats())


@pytest.mark.parametrize("seed", range(60))
def test_the_float_twin_equals_the_reference(seed):
    case = random_late_case(seed, random_config(seed), patterns=6)
    # A jagged curve is chaotic: the last bit of a sum would decide the result.
    smooth = {
        n: TANH for n in ("activation", "output") if "jagged" in repr(getattr(case.network, n))
    }
    case = replace(case, network=replace(case.network, **smooth), bound=1.0, start=None)
    got, wanted = (
        learned(case, model(case.network, case.rule)) for model in (FloatModel, Reference)
    )
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("cost", ["entropic", "squared"])
def test_float_and_fixed_round_by_the_same_noise(cost):
    """Other noise, or other delays, would move the weights as far apart as rounding does."""
    rule = Rule(cost=cost, lambda_=0.4, delays=(4, 2), error_levels=(3, 2))
    case = dense_case((3, 5, 4), rule, 12, 0.1)
    golden = learned(case, GoldenModel(case.network, rule, Formats(18, 16384)))
    floating, unrounded = (
        learned(case, FloatModel(case.network, each))
        for each in (rule, replace(rule, error_levels=()))
    )
    assert abs(floating - golden).max() < 1e-3 < abs(unrounded - golden).max() / 20


def test_analog_neurons_learn_late_too():
    case = nettalk_case(words=5, rule=LATE)
    ideal, perfect, mismatched = (
        learned(case, FloatModel(case.network, LATE, analog))
        for analog in (None, Analog(), Analog(gain=0.05))
    )
    np.testing.assert_allclose(perfect, ideal, atol=1e-9)
    assert abs(mismatched - ideal).max() > 1e-3


@given(st.integers(SIGNAL.lowest, SIGNAL.highest), st.integers(0, 15), st.integers(1, MOST_LEVELS))
def test_the_rounder_is_unbiased_and_picks_a_neighbouring_level(code, top, levels):
    # Most codes would lie beyond the largest level.
    code >>= max(0, 14 - top)
    deltas, exact = np.full_like(EVERY_NOISE, code), np.clip(code / 2**top, -1, 1)
    rounded = SIGNAL.decode(Arithmetic(Formats()).rounder(deltas, top, levels, EVERY_NOISE))
    allowed = np.array([0, *(sign / 2**level for level in range(levels) for sign in (1, -1))])
    assert set(rounded) == {allowed[allowed <= exact].max(), allowed[allowed >= exact].min()}
    assert rounded.mean() == exact
    assert (
        RealArithmetic().rounder(SIGNAL.decode(deltas), top, levels, EVERY_NOISE) == rounded
    ).all()


@given(st.integers(1, 9), st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_a_sweep_uses_the_weights_at_its_start_and_the_patterns_own_inputs(patterns, gaps):
    delays = tuple(np.cumsum(gaps)[::-1].tolist())
    # Every sum can be told by its matrix's shape.
    sizes = tuple(range(2, 2 + 2 * len(delays) + 1, 2))
    case = dense_case(sizes, Rule(delays=delays), patterns, 0.3)
    model, sums, updates = GoldenModel(case.network, case.rule, Formats()), [], []
    synapse_sum, update = model.core.synapse_sum, model._update

    def watched_sum(weights, signals, *to):
        sums.append((weights.copy(), signals))
        return synapse_sum(weights, signals, *to)

    def watched_update(matrix, columns, below, delta, step):
        update(matrix, columns, below, delta, step)
        updates.append((matrix, below, delta, model.weights[matrix].copy()))

    model.draw(0, [0.5] * len(delays))
    drawn = {matrix: weights.copy() for matrix, weights in model.weights.items()}
    model.core.synapse_sum, model._update = watched_sum, watched_update
    list(model.train(case.data, case.epochs))

    for matrix, delay in zip(model.matrices, delays, strict=True):
        _, belows, deltas, after = zip(*(u for u in updates if u[0] == matrix), strict=True)
        forward = [each for each in sums if each[0].shape == matrix.shape]
        backward = [each for each in sums if each[0].shape == (matrix.columns - 1, matrix.units)]
        assert (len(forward), len(after)) == (patterns, patterns)
        assert len(backward) == (patterns if matrix.layer else 0)
        # `known[n]` has learned the first n patterns.
        known = [drawn[matrix], *after]
        for pattern, (weights, inputs) in enumerate(forward):
            assert np.array_equal(weights, known[max(0, pattern - delay)])
            assert np.array_equal(inputs, belows[pattern])
        for pattern, (weights, delta) in enumerate(backward):
            assert np.array_equal(weights, known[pattern][:, 1:].T)
            assert np.array_equal(delta, deltas[pattern])


def test_an_epoch_within_the_delay_is_judged_by_the_starting_weights():
    case = dense_case((3, 4, 2), Rule(delays=(9, 5)), 6, 0.3)
    seen = case.run(FixedModel(case.network, case.rule, Formats()))
    errors = SIGNAL.decode(SIGNAL.encode(case.data.targets)) - seen["first outputs"]
    assert seen["reports"][0].squared_error == (errors**2).sum() / 2
    assert seen["learned weights"] != seen["drawn weights"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--delay", "4,4"), "fall strictly"),
        (("--delay", "2,5"), "fall strictly"),
        (("--delay", "3,0"), "end at 1"),
        (("--delay", "2000,1"), "at most 1,024"),
        (("--delay", "3"), "2 layers"),
        (("--delay", "3,-1"), "--delay cannot be"),
        (("--error-levels", "0,13"), "0 to 12"),
        (("--error-levels", "4,4,4"), "2 layers"),
        (("--delay", "2,1", "--momentum", 0.5), "no momentum"),
        (("--error-levels", 4, "--batch", 2), "online"),
        (("--delay", "2,1", "--recurrent"), "not recurrent"),
    ],
)
@pytest.mark.parametrize("backend", ["fixed", "float"])
def test_bad_delays_and_levels_are_refused(backend, flags, reason):
    assert reason in refusal("train", "--backend", backend, *SMALL, *flags)


@pytest.mark.parametrize("backend", ["fixed", "float"])
def test_a_late_run_resumes_to_the_same_bits(backend, monkeypatch):
    plain = {"words": 20, "epochs": 4, "hidden": 8, "backend": backend}
    job = plain | {"delay": "9,5", "error_levels": "0,4"}
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def interrupt(record):
        if record.epoch == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train(**job, on_epoch=interrupt)
    seen = []
    resumed = api.train(**job, resume=True, on_epoch=seen.append).run.weights_sha256
    assert 0 < len(seen) <= 2
    assert resumed == api.train(**job).run.weights_sha256 != api.train(**plain).run.weights_sha256


def test_a_late_run_can_be_profiled():
    train(*SMALL, "--delay", "9,5", "--error-levels", "0,4", "--out", "late")
    layers = nlbp("profile", "late")["layers"]
    assert [layer["saturated"]["δ"] for layer in layers] == [0, 0]


def test_the_probe_gives_a_rounded_delta_as_a_signal():
    case = nettalk_case(words=5, rule=LATE)
    probe = Probe(case.network, LATE, Formats())
    assert case.run(probe) == case.run(GoldenModel(case.network, LATE, Formats()))
    sizes = set(abs(SIGNAL.decode(probe.layers[1].values["δ"])).ravel())
    assert sizes == {0, 0.25, 0.5, 1, 2}


def test_the_late_c_peer_learns_the_same_weights_with_every_instruction_set():
    plan = make_plan(Settings(backend="float", words=1000, epochs=50), Hardware("float"))
    run, text = plan.run, plan.data.train
    peers = [LateC(run.network, text, name) for name in {*instruction_sets(), "portable"}]
    for peer in peers:
        for number in range(1, 51):
            peer.train(plan.epoch(number))
        assert all(map(np.array_equal, peer.state().weights, peers[0].state().weights))
    judge = FloatModel(run.network, LateC.rule)
    judge.load(peers[0].state())
    assert measure(run, judge, text).accuracy >= 0.985


@pytest.mark.parametrize("cpu", ["skylake_avx512", "znver4"])
def test_the_late_c_peer_compiles_for_avx_512_with_and_without_vnni(cpu, monkeypatch):
    monkeypatch.setattr(late_peer, "vector_target", lambda name: (64, cpu))
    case = nettalk_case(hidden=16)
    start = LateC(case.network, case.data, "AVX-512").state().weights
    drawn = starting_weights(case.network.topology, 0, case.network.per_layer(0.5)).weights
    assert np.abs(start[1] - drawn[1]).max() < 0.021


def test_the_late_c_peer_refuses_a_shape_that_it_cannot_take():
    case = nettalk_case(hidden=20)
    with pytest.raises(NlbpError, match="sixteens"):
        LateC(case.network, case.data, "portable")
