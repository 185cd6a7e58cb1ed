"""Each of the pipeline's components against the golden model, under every mix of stalls."""

from dataclasses import replace

import numpy as np
import pytest

from nlbp.boards.driver.feeds import letter_words
from nlbp.boards.engines.tasks import layer_words
from nlbp_hdl.curves import LOGIT, SOFTMAX
from nlbp_hdl.formats import Formats
from nlbp_hdl.job import NOISE_PER_ITEM, NOISE_PER_UNIT, Topology
from nlbp_hdl.layers import Dense
from nlbp_hdl.pipeline.beats import change_lane, level_layout, sum_lane
from nlbp_hdl.pipeline.biases import Biases
from nlbp_hdl.pipeline.config import Block, LayerConfig, PipelineConfig, Room, Skipped, folds
from nlbp_hdl.pipeline.fronts import TextFront, ValueFront
from nlbp_hdl.pipeline.judge import Judge
from nlbp_hdl.pipeline.kinds import synapse_of
from nlbp_hdl.pipeline.neuron import Neurons
from nlbp_hdl.pipeline.replay import WindowReplay
from nlbp_hdl.pipeline.rounder import Rounder
from nlbp_hdl.pipeline.scalers import Gain, Rate
from nlbp_hdl.pipeline.softmax import Softmax
from nlbp_hdl.pipeline.sweeper import Intake
from nlbp_hdl.pipeline.trainer import PipelineTrainer
from nlbp_hdl.protocol import LayerWord, Region
from nlbp_sim.generators import shuffle, xorshift
from nlbp_sim.golden import Arithmetic
from nlbp_sim.golden.modules import rounded
from nlbp_sim.neuron_rule import CENTRAL, FORWARD, NeuronRule
from support.icarus import run_bench
from support.jobs import nettalk_case
from support.own_rules import NEURONS, Restless
from support.pipelines import random_pipeline
from support.scripts import Beat, Script, in_beats, packed
from support.streams import bits

PATTERNS = 40
FORMATS = Formats(18, 16)
SIGNAL = FORMATS.signal
#: Five units in three beats, so that one lane is spare.
LAYER = LayerConfig(1, Dense(5), 5, Block(2, 2), 3, lanes=2, delay=3, levels=0, formats=FORMATS)
DRAWS = xorshift(1, PATTERNS)
SIGNS = DRAWS >> 31


def codes(number, *shape, seed=0):
    """Of every size, with both limits among them."""
    random = np.random.default_rng([seed, *shape])
    values = random.integers(number.lowest, number.highest + 1, shape)
    values >>= random.choice([0, 0, 2, 4, 8], shape)
    values.flat[:2] = number.lowest, number.highest
    return values


def started(component, layer, **words):
    script = Script.of(component)
    script.set(random=int(DRAWS[0]))
    values = {LayerWord[name.upper()]: value for name, value in words.items()}
    script.write(Region.PROGRAM, layer_words([{}] * layer.index + [values]))
    return script


def level_codes(deltas, levels):
    """Rounded δs, from signals to the gateware's fields."""

    def code(delta):
        shift = SIGNAL.fraction + 1 - abs(delta).bit_length() if delta else levels - 1
        return bits(level_layout(levels), nonzero=delta != 0, negative=delta < 0, shift=shift)

    return np.vectorize(lambda delta: code(int(delta)))(deltas)


def some_deltas(layer):
    """As signals, and as the gateware takes them."""
    deltas = codes(SIGNAL, PATTERNS, layer.units, seed=1)
    if not layer.levels:
        return deltas, deltas
    deltas = Arithmetic(FORMATS).rounder(deltas, 13, layer.levels, deltas * 77)
    return deltas, level_codes(deltas, layer.levels)


def test_gain(tmp_path):
    gain, golden, gains = Gain(LAYER), Arithmetic(FORMATS), (40001, -23456)
    errors = codes(SIGNAL, PATTERNS, LAYER.units)
    script = started(gain, LAYER, gain=gains[0], turned_gain=gains[1])
    script.feed(gain, "i", errors, LAYER.beats)
    scaled = golden.feeder(errors, np.take(gains, SIGNS)[:, None], SIGNAL)
    script.expect(gain, "o", scaled, LAYER.beats)
    script.totals = {"saturations": golden.saturations["scale"]}
    assert golden.saturations["scale"]
    script.play(gain, tmp_path)


@pytest.mark.parametrize("levels", [0, 5])
def test_rate(levels, tmp_path):
    layer, rates = replace(LAYER, levels=levels), (100001, -100001)
    rate, (deltas, given) = Rate(layer), some_deltas(layer)
    script = started(rate, layer, rate=rates[0], turned_rate=rates[1])
    script.feed(rate, "i", given, layer.beats)
    products, turn = deltas * np.take(rates, SIGNS)[:, None], np.sign(deltas) if levels else 1
    limit = 1 << change_lane(FORMATS).width - 1
    changes = np.clip(turn * rounded(turn * products, SIGNAL.fraction), -limit, limit - 1)
    script.expect(rate, "o", changes, layer.beats)
    script.play(rate, tmp_path)


@pytest.mark.parametrize(("levels", "top"), [(1, 0), (4, 13), (12, 15)])
def test_rounder(levels, top, tmp_path):
    layer = replace(LAYER, levels=levels, described=Dense(6))
    rounder, deltas = Rounder(layer), codes(SIGNAL, PATTERNS, layer.units)
    script = started(rounder, layer, top=top)
    script.feed(rounder, "i", deltas, layer.beats)
    noise = DRAWS[:, None] + NOISE_PER_ITEM + np.arange(layer.units) * NOISE_PER_UNIT
    wanted = Arithmetic(FORMATS).rounder(deltas, top, levels, noise)
    script.expect(rounder, "o", level_codes(wanted, levels), layer.beats)
    script.play(rounder, tmp_path)


#: The last one's circuit gives a δ for an ε of zero, which the neuron must hold back.
NEURON_RULES = {
    "forward": FORWARD,
    "central": CENTRAL,
    "three_point": NEURONS["ThreePoint"],
    "restless": NeuronRule(integers=NEURONS["SignOnly"].integers, circuit=Restless),
}


@pytest.mark.parametrize("name", NEURON_RULES)
def test_neuron(name, tmp_path):
    rule, golden, beats = NEURON_RULES[name], Arithmetic(FORMATS), 3
    neuron = Neurons(LAYER, Region.HIDDEN_TABLE, rule.circuit)
    table = codes(FORMATS.entry, FORMATS.table_size)
    fields, errors = (codes(SIGNAL, PATTERNS, LAYER.units, seed=seed) for seed in (1, 2))
    errors[::3, 1] = 0
    script = Script.of(neuron)
    script.write(Region.HIDDEN_TABLE, table)
    script.write(Region.OUTPUT_TABLE, ~table)
    script.feed(
        neuron, "fields", fields, beats, lambda s: {"deltas": (s - LAYER.delay + 1) * beats}
    )
    script.feed(neuron, "errors", errors, beats, lambda s: {"activities": (s + 1) * beats})
    script.expect(neuron, "activities", golden.table(table, fields), beats)
    script.expect(neuron, "deltas", golden.neuron_delta(table, fields, errors, rule=rule), beats)
    script.totals = {"saturations": golden.saturations["nudge"]}
    script.play(neuron, tmp_path)


def test_paged_table(tmp_path):
    """Of three layers' tables, it takes the second."""
    layer = replace(LAYER, paged=True)
    neuron, fields = Neurons(layer, Region.HIDDEN_TABLE, None), codes(SIGNAL, PATTERNS, layer.units)
    script, tables = Script.of(neuron), codes(FORMATS.entry, 3, FORMATS.table_size)
    script.write(Region.HIDDEN_TABLE, tables.ravel())
    script.feed(neuron, "fields", fields, layer.beats)
    script.expect(neuron, "activities", Arithmetic(FORMATS).table(tables[1], fields), layer.beats)
    script.play(neuron, tmp_path)


SOFTMAXES = {
    "spare_lane": replace(LAYER, described=Dense(5, SOFTMAX)),
    "one_beat": replace(LAYER, described=Dense(8, SOFTMAX), block=Block(8, 2), lanes=8),
    "small_part": replace(
        LAYER,
        described=Dense(9, SOFTMAX),
        block=Block(4, 2),
        lanes=1,
        lut_ram_bits=0,
        logic_scalers=True,
    ),
}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax(name, tmp_path):
    layer = SOFTMAXES[name]
    softmax, spread = Softmax(layer), codes(LOGIT, PATTERNS, layer.units)
    # Fields that are near each other share the sum, also where a spare lane's zero is above all.
    fields = np.vstack([spread, spread >> 5, (spread >> 6) - 90_000])
    fields[-2:] = [[LOGIT.lowest], [LOGIT.highest]]
    script = Script.of(softmax)
    script.feed(softmax, "fields", fields, layer.beats)
    script.expect(softmax, "activities", map(Arithmetic(FORMATS).softmax, fields), layer.beats)
    script.play(softmax, tmp_path)


@pytest.mark.parametrize("coded", [False, True])
def test_judge(coded, tmp_path):
    judge, golden, beats = Judge(LAYER, 2, coded), Arithmetic(FORMATS), LAYER.beats
    outputs, given = (codes(SIGNAL, PATTERNS, LAYER.units, seed=seed) for seed in (1, 2))
    given[::3] = outputs[::3]
    targets = np.where(given >= 100, 4096, -4000) if coded else given
    script = Script.of(judge)
    script.set(midpoint=100, low=-4000, high=4096)
    script.levels = {"labelled": 1, "room": 1}
    script.feed(
        judge, "outputs", outputs, beats, lambda s: {"errors": (s - LAYER.delay + 1) * beats}
    )
    script.feed(judge, "targets", given >= 100 if coded else given, beats)
    errors = golden.error_stage(targets, outputs)
    script.expect(judge, "errors", errors, beats)
    script.expect(judge, "predictions", outputs, beats)
    script.totals = {
        "squared_error": (errors**2).sum(),
        "all_right": ((outputs >= 100) == (targets >= 100)).all(axis=1).sum(),
        "saturations": golden.saturations["sum"],
    }
    script.play(judge, tmp_path)


def sum_beats(layer, sums, forward, learns):
    width = sum_lane(layer).width
    flags = packed([forward, learns], 1) << width * layer.lanes
    return [beat | flags for beat in in_beats(sums, layer.lanes, layer.beats, width)]


@pytest.mark.parametrize("curve", [None, SOFTMAX], ids=["signals", "logits"])
def test_biases(curve, tmp_path):
    # With one column fold, sweeps may follow each other as closely as their beats can.
    biases = Biases(replace(LAYER, described=Dense(5, curve), column_folds=1))
    field, reach = (LOGIT, 24) if curve else (SIGNAL, 2)
    golden, delay, beats = Arithmetic(FORMATS), LAYER.delay, LAYER.beats
    sums = codes(FORMATS.weight, PATTERNS + delay, LAYER.units) * reach
    changes = codes(FORMATS.weight, PATTERNS, LAYER.units, seed=1)
    script, held, fields = Script.of(biases), np.zeros(LAYER.units, dtype=np.int64), []
    script.feed(biases, "changes", changes, beats, lambda s: {"fields": (s + 1) * beats})
    script.sources["sums"] = []
    for sweep, row in enumerate(sums):
        after = {"changes": (sweep - delay + 1) * beats}
        flagged = sum_beats(LAYER, row, sweep < PATTERNS, sweep >= delay)
        script.sources["sums"] += [Beat(beat, after) for beat in flagged]
        if sweep < PATTERNS:
            terms = np.column_stack([row, held])
            fields.append(golden.synapse_sum(terms, [SIGNAL.one] * 2, field))
        if sweep >= delay:
            held = golden.synapse_update(held, changes[sweep - delay] * SIGNAL.one)
    script.expect(biases, "fields", fields, beats)
    script.totals = {f"{kind}_saturations": golden.saturations[kind] for kind in ("sum", "weight")}
    assert all(script.totals.values())
    script.totals["learned"] = PATTERNS
    script.play(biases, tmp_path)


SYNAPSES = {
    "shifts": replace(LAYER, levels=4, block=Block(6, 2)),
    "products": LAYER,
    "registers": replace(LAYER, levels=8, block=Block(5, 5), column_folds=1, lanes=5, delay=9),
    "deep": replace(
        LAYER, levels=3, described=Dense(12), inputs=33, block=Block(12, 1), column_folds=33
    ),
    "one_hot": replace(LAYER, index=0, alphabet=4, block=Block(4, 2)),
    "shared_port": replace(LAYER, index=0, alphabet=4, block=Block(6, 2), shared_port=True),
    # Each of a layer and its skip path waits for the other, in its row folds or for its sums.
    "long_skip": replace(LAYER, block=Block(2, 5), column_folds=1, skip=Skipped(7, 2)),
    "wide_skip": replace(LAYER, levels=4, block=Block(4, 2), skip=Skipped(5, 5)),
    "one_hot_skip": replace(
        LAYER, levels=4, formats=Formats(16), skip=Skipped(3, 2, alphabet=4, shared_port=True)
    ),
}


class Swept:
    """A matrix in the golden model, with the inputs and δs that the gateware is given for it."""

    def __init__(self, layer, count):
        self.layer = layer
        if layer.alphabet:
            self.given = np.random.default_rng(0).integers(
                layer.alphabet, size=(count, layer.inputs)
            )
            ones = np.eye(layer.alphabet, dtype=np.int64)[self.given]
            self.inputs = ones.reshape(count, -1) * SIGNAL.one
            self.deltas = self.delta_codes = codes(layer.formats.weight, count, layer.units) * 2
        else:
            self.given = self.inputs = codes(layer.activity, count, layer.inputs)
            self.deltas, self.delta_codes = (each[:count] for each in some_deltas(layer))
        self.weights = np.zeros((layer.units, self.inputs.shape[1]), dtype=np.int64)

    def learn(self, golden, pattern, rate):
        steps, deltas = self.inputs[pattern], self.deltas[pattern]
        if not self.layer.alphabet:
            steps = golden.feeder(steps, rate, golden.formats.step)
        if self.layer.levels and not self.layer.alphabet:
            self.weights = golden.synapse_shift(self.weights, deltas, steps)
        else:
            self.weights = golden.synapse_update(self.weights, np.outer(deltas, steps))


@pytest.mark.parametrize("name", SYNAPSES)
def test_synapse(name, tmp_path):
    layer = SYNAPSES[name]
    golden, rate = Arithmetic(layer.formats), 60001 >> 18 - layer.formats.step.width
    rates = rate, -rate
    delay, count, beats = layer.delay, 12 if name == "deep" else PATTERNS, layer.beats
    synapse = synapse_of(layer)(layer, Room(delay + 2, delay + 2, count))
    script = started(synapse, layer, rate=rates[0], turned_rate=rates[1])
    own = Swept(layer, count)
    matrices = {"": own} | ({"skip_": Swept(layer.skip_path, count)} if layer.skip else {})
    # The first layer's ring holds its inputs back. Any other relies on the layer below.
    held_back = beats * bool(layer.index)
    for prefix, it in matrices.items():
        inputs, deltas, across = f"{prefix}inputs", f"{prefix}deltas", it.layer.column_folds
        script.feed(synapse, inputs, it.given, across, lambda s: {"sums": (s - 1) * held_back})
        script.feed(synapse, deltas, it.delta_codes, beats, lambda s: {"sums": (s + 1) * beats})
    script.sources["intake"] = [Beat(bits(Intake, admitted=1), {})] * count
    script.sources["intake"].append(Beat(bits(Intake, closed=1), {}, stays=True))
    for number, beat in enumerate(script.sources["inputs"]):
        beat.after["intake"] = patterns = number // layer.column_folds + 1
        if layer.skip:
            beat.after["skip_inputs"] = patterns * layer.skip_path.column_folds
    for number, beat in enumerate(script.sources.get("skip_deltas", ())):
        # They come as late as they can, so a sweep must wait for them and not for its own.
        beat.after["deltas"] = min(number + 1 + (delay - 1) * beats, count * beats)

    script.sinks["sums"], errors = [], []
    for sweep in range(count + delay):
        total = sum(it.weights @ it.inputs[sweep % count] for it in matrices.values())
        total >>= layer.formats.weight.fraction + SIGNAL.fraction - layer.sum_fraction
        forward = sweep < count
        script.sinks["sums"] += sum_beats(layer, total * forward, forward, sweep >= delay)
        if (old := sweep - delay) >= 0:
            if not layer.alphabet:
                errors.append(golden.synapse_sum(own.weights.T, own.deltas[old]))
            for it in matrices.values():
                it.learn(golden, old, rates[SIGNS[old]])
    if not layer.alphabet:
        script.expect(synapse, "errors", errors, layer.column_folds)
    kinds = ["weight"] if layer.alphabet else ["weight", "sum", "scale"]
    script.totals = {f"{kind}_saturations": golden.saturations[kind] for kind in kinds}
    assert all(script.totals.values())
    script.play(synapse, tmp_path)


def text_pipeline(text, columns, lanes):
    blocks = (Block(lanes, columns),)
    return PipelineConfig(
        Topology((text.inputs, 26)), blocks, (1,), (0,), lanes, alphabet=29, letters=64
    )


def window_beats(text):
    rows = np.column_stack([text.windows, text.phonemes, text.stresses])
    return rows, [packed(row, 6) for row in rows]


@pytest.mark.parametrize(("source", "columns", "lanes"), [("symbols", 2, 3), ("replayed", 5, 26)])
def test_text_front(source, columns, lanes, tmp_path):
    text = nettalk_case(words=12, window=5).data
    front = TextFront(text_pipeline(text, columns, lanes))
    script, (rows, windows) = Script.of(front), window_beats(text)
    script.set(targets=26, split=text.split)
    book = np.pad(text.book, ((0, 0), (0, 64 - 26)))
    script.write(Region.BOOK, np.packbits(book, axis=1, bitorder="little").view("<u2").ravel())
    given = windows if source == "replayed" else rows.ravel().tolist()
    script.sources[source] = [Beat(value, {}) for value in given]
    script.expect(front, "inputs", text.windows, folds(5, columns))
    script.expect(front, "targets", text.patterns.targets > 0, folds(26, lanes))
    script.play(front, tmp_path)


def test_value_front(tmp_path):
    front = ValueFront(PipelineConfig(Topology((5, 4)), (Block(3, 2),), (1,), (0,), 3))
    script, words = Script.of(front), codes(SIGNAL, PATTERNS, 5 + 4)
    script.set(targets=4)
    script.sources["words"] = [Beat(int(word) & 0xFFFF, {}) for word in words.flat]
    script.expect(front, "inputs", words[:, :5], 3)
    script.expect(front, "targets", words[:, 5:], 2)
    script.play(front, tmp_path)


@pytest.mark.parametrize("window", [1, 7])
def test_replay(window, tmp_path):
    text = nettalk_case(words=90, window=window).data.head(200)
    replay = WindowReplay(replace(text_pipeline(text, 1, 1), letters=256))
    script = Script.of(replay)
    script.set(order=0xC0FFEE42)
    script.write(Region.TEXT, [*letter_words(text), 1, 2, 3])
    script.levels = {"count": len(text)}
    script.sources["start"] = [Beat(1, {})]
    script.sinks["windows"] = [window_beats(text)[1][at] for at in shuffle(0xC0FFEE42, len(text))]
    script.play(replay, tmp_path)


@pytest.mark.parametrize(("seed", "stalls"), [(1, (0, 0.4)), (3, (0.4, 0))])
def test_engine(seed, stalls, tmp_path):
    """The steward, the cascade and the commands, after a reset in mid-reply."""
    config, case = random_pipeline(seed, patterns=8, widest=3)
    run_bench("core", PipelineTrainer(config), tmp_path, cases=[case], stalls=stalls)
