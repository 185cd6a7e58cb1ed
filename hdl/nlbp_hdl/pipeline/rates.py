"""Each layer's coefficients, which the host writes into the PROGRAM region."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data

from ..core.bus import loads
from ..core.registers import register, shape
from ..protocol import LAYER_WORDS, LayerWord, Region
from .config import LayerConfig
from .counting import draws


def layer_register(m: Module, load: data.View, layer: LayerConfig, word: LayerWord) -> Signal:
    """A value as wide as a step. It takes two words, the low one first."""
    value = Signal(shape(layer.formats.step), name=word.name.lower(), reset_less=True)
    for half in range(-(-len(value) // 16)):
        address = layer.index * LAYER_WORDS + word + half
        with m.If(loads(load, Region.PROGRAM) & (load.address[:8] == address)):
            m.d.sync += value[16 * half : 16 * half + 16].eq(load.word)
    return value


def coefficient(
    m: Module, load: data.View, layer: LayerConfig, word: LayerWord, pattern_ends: Any
) -> Value:
    """The gain or the rate, for the sign of λ of the pattern that was passing a cycle ago."""
    plain, turned = (layer_register(m, load, layer, LayerWord(word + each)) for each in (0, 2))
    return register(m, Mux(draws(m, load, pattern_ends)[-1], turned, plain), "coefficient")
