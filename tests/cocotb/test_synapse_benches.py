"""Each kind of the pipeline's synapses against the golden model, under every mix of stalls."""

from dataclasses import replace

import numpy as np
import pytest

from nlbp_hdl.formats import Formats
from nlbp_hdl.layers import Dense
from nlbp_hdl.pipeline.error_queue import ErrorQueue
from nlbp_hdl.pipeline.kinds import synapse_of
from nlbp_hdl.pipeline.layer_config import Block, Room, Skipped
from nlbp_hdl.pipeline.sweeper import Intake
from nlbp_sim.golden import Arithmetic
from support.layers import (
    FORMATS,
    LAYER,
    PATTERNS,
    SIGNAL,
    SIGNS,
    codes,
    level_codes,
    some_deltas,
    started,
    sum_beats,
)
from support.scripts import Beat, Script, packed
from support.streams import bits

ONE_HOT = replace(LAYER, index=0, alphabet=4)
TALL = {"described": Dense(13)}
#: Three row folds, of which the last has a spare row, and a column that is spare.
QUEUED = replace(LAYER, inputs=3, block=Block(2, 4), column_folds=1, gather=2, levels=2)
SYNAPSES = {
    "shifts": replace(LAYER, levels=4, block=Block(6, 2)),
    "products": LAYER,
    "registers": replace(LAYER, levels=8, block=Block(5, 5), column_folds=1, lanes=5, delay=9),
    "deep": replace(
        LAYER, levels=3, described=Dense(12), inputs=33, block=Block(12, 1), column_folds=33
    ),
    "one_hot": replace(ONE_HOT, block=Block(4, 2)),
    "shared_port": replace(ONE_HOT, block=Block(6, 2), shared_port=True),
    # Each of a layer and its skip path waits for the other, in its row folds or for its sums.
    "long_skip": replace(LAYER, block=Block(2, 5), column_folds=1, skip=Skipped(7, 2)),
    "wide_skip": replace(LAYER, levels=4, block=Block(4, 2), skip=Skipped(5, 5)),
    "one_hot_skip": replace(
        LAYER, levels=4, formats=Formats(16), skip=Skipped(3, 2, alphabet=4, shared_port=True)
    ),
    "narrow": replace(LAYER, levels=2, forward_bits=5, input_bits=2),
    "narrow_products": replace(LAYER, forward_bits=6, input_bits=3),
    "signs": replace(LAYER, input_bits=1),
    "narrow_one_hot": replace(ONE_HOT, forward_bits=6, block=Block(4, 3), column_folds=2),
    "skipping": replace(
        ONE_HOT, forward_bits=7, block=Block(8, 2), shared_port=True, skips_updates=True, **TALL
    ),
    "queued": replace(QUEUED, forward_bits=5, input_bits=2),
    "queued_folds": replace(QUEUED, inputs=11, column_folds=3, forward_bits=4, input_bits=1),
    "one_fold": replace(
        QUEUED, block=Block(5, 2), lanes=5, column_folds=2, gather=1, input_bits=2, delay=1
    ),
    "queued_wide": replace(QUEUED, inputs=7, column_folds=2, levels=4, lut_ram_bits=1),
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
        if layer.input_bits:
            entries, dropped = codes(FORMATS.entry, count, layer.inputs), 13 - layer.input_bits
            self.inputs = Arithmetic(FORMATS).narrow_activities(entries, layer.input_bits)
            self.given = (abs(self.inputs) >> dropped) - 1 + layer.activity.one * (entries < 0)
        if layer.skips_updates:
            self.deltas[np.arange(count) % 5 > 1, 1:] = self.deltas[::2, 0] = 0
        if layer.gather:
            # Runs of sweeps in which no error is zero take the most passes, and fill the queue.
            self.deltas[8:16] = np.where(self.deltas[8:16] < 0, -1, 1) * SIGNAL.one
            self.delta_codes = level_codes(self.deltas, layer.levels)
        self.weights = np.zeros((layer.units, self.inputs.shape[1]), dtype=np.int64)

    def seen(self, golden, rows):
        """Also in the spare rows, where a narrow copy is not zero."""
        weights = np.pad(self.weights, ((0, rows - self.layer.units), (0, 0)))
        bits = self.layer.forward_bits
        return golden.narrow_weights(weights, bits) if bits else weights

    def learn(self, golden, pattern, rate):
        steps, deltas = self.inputs[pattern], self.deltas[pattern]
        signs = np.sign(steps) if self.layer.input_bits else 1
        if not self.layer.alphabet:
            steps = golden.feeder(steps * signs, rate, golden.formats.step)
        if self.layer.levels and not self.layer.alphabet:
            self.weights = golden.synapse_shift(self.weights, deltas, steps, None, signs)
        else:
            products = np.outer(deltas, steps)
            self.weights = golden.synapse_update(self.weights, products, None, signs)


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
    held_back, gather = beats * bool(layer.index), max(1, layer.gather)
    for prefix, it in matrices.items():
        inputs, deltas, across = (
            f"{prefix}inputs",
            f"{prefix}deltas",
            it.layer.column_folds * gather,
        )
        script.feed(synapse, inputs, it.given, across, lambda s: {"sums": (s - 1) * held_back})
        script.feed(synapse, deltas, it.delta_codes, beats, lambda s: {"sums": (s + 1) * beats})
    script.sources["intake"] = [Beat(bits(Intake, admitted=1), {})] * count
    script.sources["intake"].append(Beat(bits(Intake, closed=1), {}, stays=True))
    for number, beat in enumerate(script.sources["inputs"]):
        beat.after["intake"] = patterns = number // (layer.column_folds * gather) + 1
        if layer.skip:
            beat.after["skip_inputs"] = patterns * layer.skip_path.column_folds
    for number, beat in enumerate(script.sources.get("skip_deltas", ())):
        # They come as late as they can, so a sweep must wait for them and not for its own.
        beat.after["deltas"] = min(number + 1 + (delay - 1) * beats, count * beats)

    script.sinks["sums"], errors, rows = [], [], beats * layer.lanes
    for sweep in range(count + delay):
        total = sum(it.seen(golden, rows) @ it.inputs[sweep % count] for it in matrices.values())
        total >>= layer.formats.weight.fraction + SIGNAL.fraction - layer.sum_fraction
        forward = sweep < count
        sums = sum_beats(layer, total * forward, forward, sweep >= delay)
        script.sinks["sums"] += sums if forward or not layer.gather else [None] * beats
        if (old := sweep - delay) >= 0:
            if not layer.alphabet:
                errors.append(golden.synapse_sum(own.seen(golden, layer.units).T, own.deltas[old]))
            for it in matrices.values():
                it.learn(golden, old, rates[SIGNS[old]])
    if not layer.alphabet:
        script.expect(synapse, "errors", errors, layer.column_folds * gather)
    kinds = ["weight"] if layer.alphabet else ["weight", "sum", "scale"]
    script.totals = {f"{kind}_saturations": golden.saturations[kind] for kind in kinds}
    assert all(script.totals.values()) or (layer.input_bits and golden.saturations["weight"])
    script.play(synapse, tmp_path)


def test_error_queue(tmp_path):
    """Of every density, with two beats to a row fold and a reader that stalls."""
    layer = replace(QUEUED, described=Dense(11), block=Block(6, 4), lanes=3, column_folds=2)
    queue, random = ErrorQueue(layer), np.random.default_rng(0)
    levels = random.choice([-SIGNAL.one, -SIGNAL.one // 2, SIGNAL.one], (PATTERNS, layer.units))
    deltas = levels * (random.random(levels.shape) < random.choice([0, 0.2, 1], (PATTERNS, 1)))
    wanted, given = [], [0] * (layer.delay + 1)
    for pattern in np.pad(deltas, ((0, 0), (0, 1))):
        for fold in pattern.reshape(2, -1):
            rows = np.flatnonzero(fold).tolist()
            for row in rows or [0]:
                level = int(level_codes(fold[row], layer.levels)) if rows else 0
                last = not rows or row == rows[-1]
                wanted.append(level | packed([row, last], 3) << 3)
        given.append(len(wanted))
    script = Script.of(queue)
    script.feed(queue, "i", level_codes(deltas, 2), layer.beats, lambda s: {"o": given[s + 1]})
    script.sinks["o"], script.totals = wanted, {"filled": PATTERNS}
    script.play(queue, tmp_path)
