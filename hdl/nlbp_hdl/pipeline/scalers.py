"""The two coefficients on the way down: the gain on ε, and the rate on δ."""

from typing import Any

from amaranth import Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..job import Coefficient
from ..protocol import LayerWord
from ..shared.bus import Load
from ..shared.registers import delayed, register, rounded
from .beats import beats, change_lane, delta_lane, give, signals
from .counting import Counter, count_flags, draws
from .layer_config import LayerConfig
from .logic_products import Term, added, in_groups
from .products import SCALE_LATENCY, delta_latency, limited, scale, weight_change
from .rates import coefficient


def _with_coefficient(
    m: Module, load: Any, layer: LayerConfig, word: LayerWord, source: Any
) -> tuple[Any, Any]:
    """The lanes of `source` and their pattern's coefficient, both a cycle later."""
    ends = Counter(m, "beat", layer.beats, source.valid).wraps
    lanes = source.payload.shape()(register(m, source.payload, "lanes"))
    return lanes, coefficient(m, load, layer, word, ends)


class Gain(wiring.Component):
    """`o` is `i` times this layer's λ over that of the layer above (eq. 3)."""

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                "load": In(Load),
                "i": In(signals(layer)),
                "o": Out(signals(layer)),
                "saturations": Out(range(layer.lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, latency = self._layer, 1 + SCALE_LATENCY
        if layer.contents:
            scaled, latency = self._by_constant(m, layer.contents.rates.gain)
        else:
            errors, gain = _with_coefficient(m, self.load, layer, LayerWord.GAIN, self.i)
            scaled = [
                scale(m, layer, error, gain, layer.formats.signal, f"lane_{lane}")
                for lane, error in enumerate(errors)
            ]
        give(m, self.i, self.o, (value for value, _ in scaled), latency)
        flags = [self.o.valid & saturated for _, saturated in scaled]
        m.d.comb += self.saturations.eq(count_flags(m, flags, "saturations"))
        return m

    def _by_constant(self, m: Module, gain: Coefficient) -> tuple[list[Any], int]:
        """A gain that is built in takes an adder for each bit that is set, and no multiplier."""
        layer, formats = self._layer, self._layer.formats
        ends = Counter(m, "beat", layer.beats, self.i.valid).wraps
        turned = draws(m, self.load, layer, ends)[-1] & gain.alternates
        dropped, scaled = formats.step.fraction, []
        for lane, error in enumerate(self.i.payload):
            error = register(m, (error ^ Mux(turned, -1, 0)) + turned, f"signed_{lane}")
            terms = [Term(error, bit) for bit in range(formats.step.width) if gain.code >> bit & 1]
            terms, latency = [*terms, Term(Const(1), dropped - 1)], 2
            while len(terms) > 2:
                terms, latency = in_groups(m, terms, 3, f"part_{lane}_{latency}"), latency + 1
            total, shift = added(terms)
            nearest = total.shift_left(shift).shift_right(dropped)
            pair = limited(nearest, formats.signal.width)
            scaled.append([register(m, each, f"lane_{lane}") for each in pair])
        return scaled, latency


class Rate(wiring.Component):
    """`o` is αδ: the change of a weight whose input is 1, as a bias's or a letter's is (eq. 20)."""

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                "load": In(Load),
                "i": In(beats(delta_lane(layer), layer.lanes)),
                "o": Out(beats(change_lane(layer.formats), layer.lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer = self._layer
        deltas, rate = _with_coefficient(m, self.load, layer, LayerWord.RATE, self.i)
        changes = []
        for lane, delta in enumerate(deltas):
            change = weight_change(m, layer, delta, rate, f"lane_{lane}")
            nearest = delayed(m, rounded(change, 1), layer.relays, f"nearest_{lane}")
            change, _ = limited(nearest, change_lane(layer.formats).width)
            changes.append(register(m, change, f"change_{lane}"))
        give(m, self.i, self.o, changes, delta_latency(layer) + 2 + layer.relays)
        return m
