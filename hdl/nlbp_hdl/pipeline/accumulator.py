"""A memory of exact sums."""

from typing import Any

from amaranth import Module, Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import Stages, add, register
from .queues import store


class Accumulator(wiring.Component):
    """visit: reads a sum. If it is `valid`, the sum takes the `term` and `carry`, or it `clears`.

    held, term, carry: follow the visit by `latency` cycles.
    Visits to one address are at least four cycles apart.
    """

    latency = 2

    def __init__(self, width: int, depth: int, lut_ram_bits: int | None) -> None:
        self._depth, self._lut_ram_bits = depth, lut_ram_bits
        visit = data.StructLayout({"address": range(depth), "valid": 1, "clears": 1})
        total = signed(width)
        super().__init__(
            {"visit": In(visit), "held": Out(total), "term": In(total), "carry": In(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width, visits = len(self.held), Stages(m, self.visit, "visit", resets=False)
        write, read = store(m, "sums", width, self._depth, self._lut_ram_bits)
        total = add(self.held, self.term, self.carry)[:width]
        m.d.comb += [
            read.addr.eq(self.visit.address),
            self.held.eq(register(m, read.data, "held")),
            write.en.eq(visits[self.latency + 1].valid),
            write.addr.eq(visits[self.latency + 1].address),
            write.data.eq(register(m, Mux(visits[self.latency].clears, 0, total), "total")),
        ]
        return m
