"""A buffer of bytes whose ends its owner moves."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.memories import memory
from ..shared.registers import register
from .frames import MARGIN, position_bits


def is_nearly_full(m: Module, end: Value, start: Value) -> Signal:
    """Two cycles late, whether the bytes between two positions leave no more than the margin."""
    held = register(m, (end - start)[: len(end)], "held")
    return register(m, held[-2:].any() | held[MARGIN.bit_length() - 1 : -2].all(), "nearly_full")


class Ring(wiring.Component):
    """`o` gives the bytes from `position` up to `end`. `seek` moves `position` to `to`."""

    def __init__(self, size: int) -> None:
        self._size, bits = size, position_bits(size)
        super().__init__(
            {
                "write": In(1),
                "address": In(bits),
                "byte": In(8),
                "end": In(bits),
                "seek": In(1),
                "to": In(bits),
                "position": Out(bits),
                "empty": Out(1),
                "o": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        held = memory(m, "bytes", 8, self._size)
        read, write = held.read_port(), held.write_port()
        m.d.comb += [
            write.en.eq(self.write),
            write.addr.eq(self.address),
            write.data.eq(self.byte),
            read.addr.eq(self.position),
            self.empty.eq(self.position == self.end),
        ]
        fetching = Signal()
        m.d.sync += fetching.eq(~self.empty & ~fetching & ~self.o.valid)
        with m.If(fetching):
            m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(read.data)]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), self.position.eq(self.position + 1)]
        with m.If(self.seek):
            m.d.sync += [self.o.valid.eq(0), fetching.eq(0), self.position.eq(self.to)]
        return m
