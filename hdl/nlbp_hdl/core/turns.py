"""Gives the units that share a neuron their turns at it."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..shared.registers import among
from .neuron import neuron_operation
from .passes import DELTA_MODES, address_bits


class Turns(wiring.Component):
    """A valid `request` becomes an `operation` per look-up and sharer, from the next cycle on.

    The sharer's number makes the low bits of the operation's unit.
    """

    latency = 1

    def __init__(self, config: CoreConfig, units: int, sharers: int = 1, curves: int = 1) -> None:
        self._sharers, self._look_ups = sharers, config.look_ups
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
        look_up = Signal.like(self.operation.look_up)

        def begin(mode: Value) -> None:
            m.d.sync += [first.eq(among(mode, DELTA_MODES) & (self._look_ups > 1)), look_up.eq(0)]

        with m.If(self.request.valid):
            m.d.sync += [held.eq(self.request), valid.eq(1), turn.eq(0)]
            begin(self.request.mode)
        with m.Elif(first):
            m.d.sync += [first.eq(look_up != self._look_ups - 2), look_up.eq(look_up + 1)]
        with m.Elif(turn == self._sharers - 1):
            m.d.sync += valid.eq(0)
        with m.Elif(valid):
            m.d.sync += turn.eq(turn + 1)
            begin(held.mode)
        m.d.comb += [
            *(self.operation[name].eq(held[name]) for name in ("curve", "mode", "recall", "keep")),
            self.operation.valid.eq(valid),
            self.operation.first.eq(first),
            self.operation.look_up.eq(look_up),
            self.operation.unit.eq(Cat(turn, held.unit)),
        ]
        return m
