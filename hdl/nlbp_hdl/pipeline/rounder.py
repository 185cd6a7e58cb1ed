"""Rounds δ to a power of two, so that the products with it are shifts."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..formats import NOISE_BITS
from ..job import NOISE_PER_ITEM, NOISE_PER_UNIT
from ..protocol import LayerWord
from ..shared.bus import Load
from ..shared.registers import delayed, register
from .beats import beats, give, level_layout, signals
from .counting import Walk, draws
from .layer_config import LayerConfig
from .rates import layer_register

_WHOLE = 1 << NOISE_BITS


class Rounder(wiring.Component):
    """`o` is `i` in units of 2**top, as zero or one of the layer's levels. It is unbiased.

    A value between two levels goes up if its excess and the unit's noise together fill the gap.
    """

    def __init__(self, layer: LayerConfig, order: Sequence[tuple[int, int]] = ()) -> None:
        """If the beats do not come unit by unit, their `order` has counts and strides in units."""
        self._layer, self._order = layer, order
        super().__init__(
            {
                "load": In(Load),
                "i": In(signals(layer)),
                "o": Out(beats(level_layout(layer.levels), layer.lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer = self._layer
        top: Any = layer.contents.rates.top if layer.contents else layer.top
        # A top that is built in needs no shifter, and no cycle for one.
        if shifts := top is None:
            top = layer_register(m, self.load, layer, LayerWord.TOP)[:4]
        first = layer.index * NOISE_PER_ITEM % _WHOLE
        counts, strides = zip(*self._order or [(layer.beats, layer.lanes)], strict=True)
        walk = Walk(m, "unit", counts, self.i.valid)
        place = walk.sum(NOISE_BITS, [stride * NOISE_PER_UNIT for stride in strides], first)
        drawn = draws(m, self.load, layer, walk.ends) + (place if layer.beats > 1 else first)
        levels = []
        noise = delayed(m, drawn[:NOISE_BITS], shifts, "noise")
        for lane, delta in enumerate(self.i.payload):
            own = register(m, (noise + lane * NOISE_PER_UNIT)[:NOISE_BITS], f"noise_{lane}")
            magnitude = register(m, abs(delta)[: len(delta)], f"magnitude_{lane}")
            size = delayed(m, magnitude.shift_left(NOISE_BITS) >> top, shifts, f"size_{lane}")
            negative = delayed(m, delta[-1], 3 + shifts, f"sign_{lane}")
            levels.append(self._level(m, size, own, negative))
        give(m, self.i, self.o, levels, 4 + shifts)
        return m

    def _level(self, m: Module, size: Value, noise: Value, negative: Value) -> Value:
        """Three cycles after `size` and `noise`, and one after `negative`."""
        count = self._layer.levels
        reaches = [size[NOISE_BITS - level :].any() for level in range(count)]
        # The bits below the gap to the next level up. Beneath the least level, that level is it.
        gaps = [1] * (NOISE_BITS - count + 1) + reaches[:-1][::-1]
        below_gap = Cat(gaps) & ~reaches[0].replicate(NOISE_BITS)
        excess = register(m, size[:NOISE_BITS] | ~below_gap, "excess")
        rises = register(m, (excess + register(m, noise & below_gap, "share"))[-1], "rises")
        reached = delayed(m, Cat(reaches), 2, "reached")

        # Level k is chosen if the value reaches it, or reaches the next below and rises.
        at_least = Mux(rises, Cat(reached[1:], 1), reached)
        level = Signal(level_layout(count), reset_less=True)
        m.d.sync += [level.nonzero.eq(at_least[-1]), level.negative.eq(at_least[-1] & negative)]
        for shift in reversed(range(count)):
            with m.If(at_least[shift] if shift < count - 1 else 1):
                m.d.sync += level.shift.eq(shift)
        return level
