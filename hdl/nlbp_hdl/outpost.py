"""Lets a large core lie far from the link's pins."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Signal
from amaranth.lib import stream, wiring

from .interpreter import PORTS, Interpreter
from .shared.registers import register


class Outpost(wiring.Component):
    """`trainer`, with a register at both ends of every wire to it, its reset included.

    A byte passes every other cycle at most.
    """

    def __init__(self, trainer: Interpreter) -> None:
        self._trainer = trainer
        super().__init__(PORTS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The far end is reset two cycles late. What it says until then is from the old session.
        stale = Signal(3, init=0b111)
        m.d.sync += stale.eq(stale >> 1)
        m.domains.far = far = ClockDomain()
        m.d.comb += [far.clk.eq(ClockSignal()), far.rst.eq(register(m, stale[-1], "far_reset"))]
        m.submodules.trainer = DomainRenamer("far")(trainer := self._trainer)

        sent = _stage(m, "sync", self.i, "sent", ~stale[0])
        wiring.connect(m, _stage(m, "far", sent, "arrived"), trainer.i)
        answered = _stage(m, "far", trainer.o, "answered")
        wiring.connect(m, _stage(m, "sync", answered, "back", ~stale[0]), wiring.flipped(self.o))
        for name in "busy", "fault":
            m.d.sync += getattr(self, name).eq(
                register(m, getattr(trainer, name), f"far_{name}") & ~stale[0]
            )
        return m


def _stage(m: Module, domain: str, source: Any, name: str, is_open: Any = 1) -> Any:
    held = stream.Signature(8).create(path=(name,))
    m.d.comb += source.ready.eq(~held.valid & is_open)
    with m.If(source.ready):
        m.d[domain] += [held.valid.eq(source.valid), held.payload.eq(source.payload)]
    with m.Elif(held.ready):
        m.d[domain] += held.valid.eq(0)
    return held
