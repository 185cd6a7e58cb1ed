"""Stimulus, and the answers that the golden model expects for it."""

from typing import NamedTuple

import numpy as np

from nlbp.boards.driver import Commands, Driver
from nlbp.data.words.coding import Coding
from nlbp.data.words.lexicon import embedded_lexicon
from nlbp.runs.run import Run
from nlbp.training.rates.choices import rates_of
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.formats import Integers
from nlbp_hdl.own_rule import rule_identity
from nlbp_hdl.protocol import RESULTS_PER_GROUP, identity
from nlbp_sim.backend import Epoch
from nlbp_sim.generators import FIELD_KEY, to_stream, xorshift
from nlbp_sim.golden import GoldenModel
from nlbp_sim.network import Network
from nlbp_sim.neuron_rule import NeuronRule
from nlbp_sim.patterns import Patterns
from nlbp_sim.rule import Rule

from .presets import field_rule
from .scenario import framed

_SAMPLES = 6


class BenchVectors(NamedTuple):
    """Words in and out. Where a stream has a `last`, it is the bit above the data."""

    stimulus: list[int]
    expected: list[int]


class _Recorder:
    """A channel that only takes notes. It answers IDENTIFY, and everything else with zeros."""

    def __init__(self, config: CoreConfig) -> None:
        self.written, self._replies = bytearray(), bytearray(_identity(config))

    def write(self, data: bytes) -> None:
        self.written += data

    def read(self, count: int) -> bytes:
        reply, self._replies = self._replies[:count], self._replies[count:]
        return bytes(reply).ljust(count, b"\0")

    def close(self) -> None:
        pass


def _identity(config: CoreConfig) -> bytes:
    return rule_identity(config.rule) + identity(config)


def core_vectors(config: CoreConfig, own: NeuronRule | None = None) -> BenchVectors:
    """Identify the core, draw a small network, train it on a word, and read its weights."""
    text = Coding(window=1).encode(embedded_lexicon()[:1])
    network = Network((text.inputs, 3, text.book.shape[1]))
    rule = Rule("backprop" if config.backprop else "nlbp", own=own)
    bounds, epoch = network.per_layer(0.5), Epoch(0, 1, network.per_layer(0.25))
    recorder, golden = _Recorder(config), GoldenModel(network, rule, config.formats)
    driver = Driver(Commands(recorder), network, rule)
    driver.draw(0, bounds)
    driver.queue(text, epoch)
    driver.state()
    golden.draw(0, bounds)
    list(golden.train(text, [epoch]))
    finer = config.formats.step.fraction - config.formats.weight.fraction
    codes = np.concatenate([to_stream(*pair) for pair in golden.weights.items()]) << finer
    return BenchVectors([*recorder.written], [*_identity(config), *_result_bytes(codes, config)])


def _result_bytes(codes: Integers, config: CoreConfig) -> list[int]:
    reply: list[int] = []
    for start in range(0, len(codes), RESULTS_PER_GROUP):
        group = codes[start : start + RESULTS_PER_GROUP]
        reply += group.astype("<u2").tobytes()
        if config.formats.step.width > 16:
            reply.append(int(((group >> 16 & 3) << 2 * np.arange(len(group))).sum()))
    return reply


def network_vectors(run: Run) -> BenchVectors:
    """Random samples, every other one with a label."""
    network, signal, random = run.network, run.formats.signal, np.random.default_rng(0)
    golden = GoldenModel(network, field_rule(run), run.formats)
    golden.load(run.state)
    learning = golden.quantiser.learning(rates_of(run), 1)
    low, high = (network.output.low, network.output.high) if network.output else (-1.0, 1.0)
    vectors = BenchVectors([], [])
    for number, draw in enumerate(xorshift(FIELD_KEY, _SAMPLES)):
        inputs = random.uniform(-1, 1, (1, network.sizes[0])).astype(np.float32)
        targets = random.choice([low, high], (1, network.sizes[-1])).astype(np.float32)
        sample = Patterns(network.sizes[0], inputs, None, targets)
        vectors.expected.extend(framed(signal.encode(golden.outputs(sample)[0])))
        if labelled := number % 2:
            golden.learn(sample, 0, learning, int(draw))
        vectors.stimulus.extend(
            framed(signal.encode([*inputs[0], *targets[0][: labelled and None]]))
        )
    return vectors
