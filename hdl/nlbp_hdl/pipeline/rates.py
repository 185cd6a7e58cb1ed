"""Each layer's coefficients, which the host writes into the PROGRAM region."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from ..protocol import LAYER_WORDS, LayerWord, Region
from ..shared.bus import loads
from ..shared.registers import register, shape
from .counting import draws
from .layer_config import LayerConfig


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
    if layer.contents:
        plain = turned = _live_rate(m, load, layer, layer.contents.rates.rate.code)
        if layer.contents.rates.rate.alternates:
            turned = Signal.like(plain, init=-plain.init)
            m.d.sync += turned.eq(-plain)
    elif layer.top is not None:
        # Where δ is the error itself, λ has no sign.
        return register(m, layer_register(m, load, layer, word), "coefficient")
    else:
        plain, turned = (layer_register(m, load, layer, LayerWord(word + n)) for n in (0, 2))
    return register(m, Mux(draws(m, load, layer, pattern_ends)[-1], turned, plain), "coefficient")


def rate_words(layer: LayerConfig, code: Value) -> list[tuple[int, Value]]:
    """The addresses and words, in order, that set the rate of a layer with `contents`."""
    address = layer.index * LAYER_WORDS + LayerWord.RATE
    return [(address + 1, code[16:]), (address, code[:16])][len(code) <= 16 :]


def _live_rate(m: Module, load: data.View, layer: LayerConfig, init: int) -> Signal:
    """It changes all at once, with its last word, since patterns may be passing."""
    rate = Signal(shape(layer.formats.step), init=init, reset_less=True)
    high = Signal(len(rate[16:]), reset_less=True)
    address = layer.index * LAYER_WORDS + LayerWord.RATE
    for half, (held, word) in enumerate([(rate, Cat(load.word, high)), (high, load.word)]):
        with m.If(loads(load, Region.PROGRAM) & (load.address[:8] == address + half)):
            m.d.sync += held.eq(word)
    return rate
