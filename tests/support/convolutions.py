"""Random small jobs with convolutions, for comparing back ends."""

from dataclasses import replace

import numpy as np

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_sim import LEAKY_RELU, RELU, SOFTMAX, TANH, Conv, Dense, Epoch, Network, Patterns, State

from .cases import Case, random_case, random_late_case


def random_conv_network(seed, outputs, curves=(TANH,), longest=12, most_channels=4, mixed=True):
    """One to three convolutions, in one or two dimensions, and then perhaps a dense hidden layer.

    If it is `mixed`, a dense layer may also come first.
    """
    random = np.random.default_rng([seed, 6])

    def upto(most):
        return int(random.integers(1, most + 1))

    def curve():
        return curves[random.integers(len(curves))]

    def conv():
        kernel, stride, pool = upto(5), upto(upto(3)), upto(3)
        pad, averages = (upto(kernel) - 1) * (upto(2) - 1), random.random() < 0.35
        return Conv(upto(most_channels), kernel, stride, pad, pool, averages, curve=curve())

    sides, count = 1 + (random.random() < 0.7), int(random.choice([1, 1, 2, 2, 2, 3]))
    before = [Dense(upto(longest), curve())] * (mixed and random.random() < 0.1)
    after = [Dense(upto(longest), curve())] * (random.random() < 0.5)
    while True:
        shape = *(upto(longest) for _ in range(sides)), upto(most_channels)
        try:
            return Network.of(shape, [*before, *(conv() for _ in range(count)), *after, outputs])
        except NlbpError:
            continue  # a kernel or a pool did not fit


def random_conv_case(seed, config: CoreConfig, late=False, patterns=6, mixed=True, **sizes) -> Case:
    """With `random_case`'s rules, or if `late` with delays, error levels or both.

    If it is `mixed`, it may also have sparse inputs or a skip path.
    """
    random, config = np.random.default_rng([seed, 7]), replace(config, recurrent=False)
    dense = (random_late_case if late else random_case)(seed, config, patterns)
    rule, last = dense.rule, Dense(dense.network.sizes[-1], dense.network.output)
    if last.units > 1 and random.random() < 0.5:
        last, rule = replace(last, curve=SOFTMAX), replace(rule, cost="entropic")
    curves = RELU, LEAKY_RELU, TANH, dense.network.activation
    network = random_conv_network(seed, last, curves, mixed=mixed, **sizes)
    network = replace(network, skip=bool(mixed and random.random() < 0.15))
    layers, inputs = len(network.layers), network.sizes[0]
    if late:
        delays = np.cumsum(random.integers(1, 4, layers))[::-1] * bool(rule.delays)
        levels = random.choice(rule.error_levels or [0], layers)
        rule = replace(rule, delays=tuple(delays.tolist()), error_levels=tuple(levels.tolist()))
        rule = replace(rule, lambda_=min(rule.lambda_, 1.5), alpha=rule.alpha and 1.0)
    epochs = tuple(
        Epoch(seed, each.number, tuple(random.choice(each.etas, layers).tolist()))
        for each in dense.epochs
    )

    count, reach = len(dense.data), 9.0 if dense.bound > 1 else 1.0
    values = random.uniform(-reach, reach, (count, inputs)).astype(np.float32)
    # Blank stretches, as images have, make ties in a pool.
    values *= random.random((count, inputs)) < random.choice([0.1, 0.7, 1])
    indices = None
    if mixed and random.random() < 0.2:
        indices = np.array([random.permutation(inputs) for _ in range(count)], np.int32)
    data = Patterns(inputs, values, indices, dense.data.patterns.targets)

    def arrays():
        shapes = [matrix.shape for matrix in network.topology.matrices]
        return [random.uniform(-1.2, 1.2, shape) * dense.bound for shape in shapes]

    start = dense.start and State(arrays(), arrays() if rule.momentum else None)
    return Case(network, rule, data, epochs, seed, dense.bound, start)
