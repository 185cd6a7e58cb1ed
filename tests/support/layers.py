"""One layer of a pipeline, and what its benches feed it."""

import numpy as np

from nlbp.boards.engines.tasks import layer_words
from nlbp_hdl.formats import Formats
from nlbp_hdl.layers import Dense
from nlbp_hdl.pipeline.beats import level_layout, sum_lane
from nlbp_hdl.pipeline.layer_config import Block, LayerConfig
from nlbp_hdl.protocol import LayerWord, Region
from nlbp_sim.generators import xorshift
from nlbp_sim.golden import Arithmetic
from support.scripts import Script, in_beats, packed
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


def sum_beats(layer, sums, forward, learns):
    width = sum_lane(layer).width
    flags = packed([forward, learns], 1) << width * layer.lanes
    return [beat | flags for beat in in_beats(sums, layer.lanes, layer.beats, width)]
