"""The description of a network."""

import pickle
from dataclasses import replace

import pytest

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.job import Topology
from nlbp_hdl.layers import parse_layers
from nlbp_sim import LEAKY_RELU, RELU, SOFTMAX, TANH, Dense, Network, Rule

MIXED = Network.of(5, [Dense(4, RELU), Dense(3, LEAKY_RELU), Dense(2, SOFTMAX)], skip=True)


def test_a_network_is_the_same_however_it_is_written():
    layers = [Dense(4, RELU, recurrent=True), Dense(2, None)]
    assert Network.of(5, layers) == Network((5, 4, 2), RELU, None, recurrent=True)
    assert Network.of(5, parse_layers(" Dense:4, dense : 2,")) == Network((5, 4, 2))
    assert Network.of(5, MIXED.layers) == MIXED == pickle.loads(pickle.dumps(MIXED))


def test_gateware_sees_the_layers_without_their_curves():
    assert MIXED.curves == [RELU, LEAKY_RELU, SOFTMAX]
    assert MIXED.topology == Topology((5, 4, 3, 2), softmax=True, skip=True)
    assert [layer.has_table for layer in MIXED.topology] == [True, True, False]
    assert [(each.name, each.shape) for each in MIXED.topology.matrices[2:]] == [
        ("layer2", (2, 4)),
        ("layer2.skip", (2, 5)),
    ]


def test_only_online_learning_rounds_as_the_core_does():
    online, late = (rule.layers(MIXED) for rule in (Rule(), Rule(delays=(3, 2, 1))))
    assert [layer.scales_delta for layer in online] == [False, True, False]
    assert [(each.delay, each.scales_delta) for each in late] == [(n, False) for n in (3, 2, 1)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Network((3, 2), skip=True), "hidden layer"),
        (lambda: Network((3, 1), output=SOFTMAX), "two outputs"),
        (lambda: Network((3, 2, 2), SOFTMAX), "only the outputs"),
        (lambda: Network.of(3, [Dense(2, None), Dense(2)]), "only the outputs"),
        (lambda: Network.of(3, []), "must end"),
        (lambda: replace(MIXED, activation=TANH), "Network.of"),
        (lambda: Rule(cost="squared").layers(MIXED), "entropic"),
        (lambda: parse_layers("80"), "dense:80"),
        (lambda: parse_layers("dense:0"), "1 or more"),
    ],
)
def test_what_cannot_be_a_network_is_refused(call, cause):
    with pytest.raises(NlbpError, match=cause):
        call()
