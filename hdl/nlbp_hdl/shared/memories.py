"""Memories with no bypass logic, and a queue that is made of one."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..protocol import Region
from .bus import loads


def memory(
    m: Module, name: str, shape: Any, depth: int, init: Sequence[int] = (), in_luts: bool = False
) -> Memory:
    """A memory with no bypass logic: what is read where it is being written must not be used.

    `nlbp_hdl.collisions` holds a simulation to that.
    """
    style = {"ram_style": "distributed"} if in_luts else {}
    made = Memory(shape=shape, depth=depth, init=init, attrs={"no_rw_check": 1, **style})
    m.submodules[name] = made
    return made


def host_memory(
    m: Module, load: data.View, region: Region, shape: Any, depth: int, init: Sequence[int] = ()
) -> Any:
    """The read port of a memory that the host fills."""
    made = memory(m, region.name.lower(), shape, depth, init)
    write = made.write_port()
    m.d.comb += [
        write.en.eq(loads(load, region)),
        write.addr.eq(load.address),
        write.data.eq(load.word),
    ]
    return made.read_port()


class ResultQueue(wiring.Component):
    """`room` falls at half full, so that the words under way always fit.

    They do if each `push` comes within half the depth, less two cycles, of a high `room`.
    """

    def __init__(self, shape: ShapeLike, depth_bits: int = 7, in_luts: bool = False) -> None:
        self._depth_bits, self._in_luts = depth_bits, in_luts
        super().__init__(
            {"push": In(1), "word": In(shape), "room": Out(1), "o": Out(stream.Signature(shape))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = memory(m, "words", self.word.shape(), 1 << self._depth_bits, (), self._in_luts)
        read, write = words.read_port(), words.write_port()
        head = Signal(self._depth_bits)
        tail = Signal(self._depth_bits)
        moves_on = ~self.o.valid | self.o.ready
        m.d.comb += [
            write.en.eq(self.push),
            write.addr.eq(tail),
            write.data.eq(self.word),
            read.addr.eq(head),
            read.en.eq(moves_on),
            self.o.payload.eq(read.data),
        ]
        m.d.sync += [tail.eq(tail + self.push), self.room.eq(~(tail - head)[self._depth_bits - 1])]
        with m.If(moves_on):
            m.d.sync += [self.o.valid.eq(head != tail), head.eq(head + (head != tail))]
        return m
