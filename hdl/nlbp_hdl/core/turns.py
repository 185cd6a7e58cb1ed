"""Gives the units that share a neuron their turns at it."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..program.passes import Mode, address_bits
from .neuron import neuron_operation


class Turns(wiring.Component):
    """A valid `request` becomes an `operation` per look-up and sharer, from the next cycle on.

    The sharer's number makes the low bits of the operation's unit.
    """

    def __init__(self, config: CoreConfig, units: int, sharers: int = 1, curves: int = 1) -> None:
        self._sharers = sharers
        super().__init__(
            {
                "request": In(neuron_operation(config, units, curves)),
                "operation": Out(neuron_operation(config, units << address_bits(sharers), curves)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        held = Signal.like(self.request, reset_less=True)
        valid = Signal()
        first = Signal()
        turn = Signal(address_bits(self._sharers))
        with m.If(self.request.valid):
            m.d.sync += [
                held.eq(self.request),
                valid.eq(1),
                first.eq(self.request.mode >= Mode.DELTA),
                turn.eq(0),
            ]
        with m.Elif(first):
            m.d.sync += first.eq(0)
        with m.Elif(turn == self._sharers - 1):
            m.d.sync += valid.eq(0)
        with m.Elif(valid):
            m.d.sync += [first.eq(held.mode >= Mode.DELTA), turn.eq(turn + 1)]
        m.d.comb += [
            *(self.operation[name].eq(held[name]) for name in ("curve", "mode", "recall", "keep")),
            self.operation.valid.eq(valid),
            self.operation.first.eq(first),
            self.operation.unit.eq(Cat(turn, held.unit)),
        ]
        return m
