"""Counters, and the generator that gives each pattern its sign and its noise."""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from ..job import XORSHIFT
from ..protocol import REGISTERS, Region
from ..shared.bus import loads
from ..shared.registers import register
from .adders import count_tree
from .layer_config import LayerConfig


def count_flags(m: Module, flags: Sequence[Any], name: str) -> Value:
    """How many of `flags` were set, some cycles ago."""
    count = count_tree(m, [register(m, flag, f"{name}_flag") for flag in flags], name, group=4)
    return count[: len(flags).bit_length()]


def times(value: Value, constant: int) -> Value:
    """As shifts and additions, so that synthesis spends no multiplier on it."""
    bits = range(constant.bit_length())
    return sum((value.shift_left(bit) for bit in bits if constant >> bit & 1), Const(0, 0))


class Counter:
    """Goes round 0 to `count` − 1, a place on each `step`. With `restart`, a step goes to 0."""

    def __init__(self, m: Module, name: str, count: int, step: Any, restart: Any = 0) -> None:
        self.value = Signal(range(count), name=name)
        self.last: Any = Const(1)
        if count > 1:
            self.last = Signal(name=f"{name}_is_last")
            wraps = self.last | restart
            with m.If(step):
                m.d.sync += self.value.eq(Mux(wraps, 0, self.value + 1))
                m.d.sync += self.last.eq(~wraps & (self.value == count - 2))
        self.wraps = step & self.last


class Walk:
    """Nested `counters`, the fastest first."""

    def __init__(self, m: Module, name: str, counts: Sequence[int], step: Any) -> None:
        self._m, self._name, self._counts, self._step = m, name, counts, step
        self.counters = list[Counter]()
        for level, count in enumerate(counts):
            self.counters.append(Counter(m, f"{name}_{level}", count, step))
            step = self.counters[-1].wraps
        self.ends = step

    def sum(self, shape: ShapeLike, strides: Sequence[int], start: int = 0) -> Signal:
        """`start`, plus each counter times its stride. It takes one adder, and wraps."""
        shape = Shape.cast(shape)
        total, back = Signal(shape, name=f"{self._name}_sum", init=start), 0
        jumps = []
        for count, stride in zip(self._counts, strides, strict=True):
            jumps.append(stride - back)
            back += (count - 1) * stride
        jump: Value = Const(-back % (1 << shape.width), shape.width)
        for counter, own in zip(self.counters[::-1], jumps[::-1], strict=True):
            jump = Mux(counter.last, jump, own % (1 << shape.width))
        with self._m.If(self._step):
            self._m.d.sync += total.eq(total + jump)
        return total


class Tally:
    """How many more `up`s there have been than `down`s. Both flags are registers."""

    def __init__(self, m: Module, name: str, most: int, up: Any, down: Any) -> None:
        count = Signal(range(most + 1), name=name)
        self.any = Signal(name=f"{name}_any")
        self.full = Signal(name=f"{name}_full")
        with m.If(up & ~down):
            m.d.sync += [count.eq(count + 1), self.any.eq(1), self.full.eq(count == most - 1)]
        with m.Elif(down & ~up):
            m.d.sync += [count.eq(count - 1), self.any.eq(count != 1), self.full.eq(0)]


def draws(m: Module, load: data.View, layer: LayerConfig, step: Any) -> Signal:
    """A copy of the register `random`, which moves to its next state on each `step`.

    Every component that needs a pattern's draw keeps such a copy, so no queue carries one.
    """
    # With no host to seed them again, it is the reset that brings the copies back into step.
    seed = layer.contents.registers["random"] if layer.contents else 0
    state = Signal(32, name="draw", init=seed, reset_less=not layer.contents)
    mixed = (state ^ state << XORSHIFT[0])[:32]
    mixed ^= mixed >> XORSHIFT[1]
    with m.If(step):
        m.d.sync += state.eq(mixed ^ mixed << XORSHIFT[2])
    if layer.contents:
        return state
    word = register(m, load.word, "seed")
    for half in range(2):
        chosen = load.address[:4] == REGISTERS["random"].address + half
        with m.If(register(m, loads(load, Region.REGISTERS) & chosen, f"seeds_{half}")):
            m.d.sync += state.word_select(half, 16).eq(word)
    return state
