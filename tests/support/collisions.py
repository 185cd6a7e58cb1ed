"""Makes a simulation go wrong wherever a block RAM could.

A memory with the attribute `no_rw_check` has no bypass logic. On the chip, a read of the address
that is being written gives undefined data, where a simulator would kindly give the old word.
Here such a read gives every bit wrong, so a design that uses it departs from the golden model.
"""

from typing import Any

from amaranth import Cat, Fragment, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory


class CollisionPlatform:
    """Elaborate for this to simulate. Never synthesise the result: it has added logic."""

    #: luna-usb asks every platform for this.
    device = "simulated"

    def get_memory(self, memory: Memory) -> Any:
        if not memory.attrs.get("no_rw_check"):
            return memory.elaborate(None)
        m = Module()
        plain = Memory(shape=memory.shape, depth=memory.depth, init=memory.init)
        for write in memory.write_ports:
            port = plain.write_port(domain=write.domain, granularity=write.signature.granularity)
            m.d.comb += [port.en.eq(write.en), port.addr.eq(write.addr), port.data.eq(write.data)]
        for read in memory.read_ports:
            port = plain.read_port(domain=read.domain)
            collided, word = Signal(reset_less=True), Value.cast(port.data)
            m.d.comb += [port.addr.eq(read.addr), read.data.eq(Mux(collided, ~word, word))]
            # A port with no clock gives the old word until the write's edge, on the chip too.
            if read.domain != "comb":
                meets = (write.en.any() & (write.addr == read.addr) for write in memory.write_ports)
                m.d.comb += port.en.eq(read.en)
                with m.If(read.en):
                    m.d[read.domain] += collided.eq(Cat(meets).any())
        m.submodules.plain = plain
        return m


class WithCollisions(wiring.Component):
    """`inner` with its own ports, but elaborated for `CollisionPlatform`."""

    def __init__(self, inner: wiring.Component) -> None:
        self._inner = inner
        super().__init__(inner.signature)
        for name in inner.signature.members:
            setattr(self, name, getattr(inner, name))

    def elaborate(self, platform: Any) -> Fragment:
        return Fragment.get(self._inner, CollisionPlatform())
