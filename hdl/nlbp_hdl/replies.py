"""Turns the core's results into bytes."""

from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .protocol import RESULTS_PER_GROUP


class ResultBytes(wiring.Component):
    """Two bytes a result, and for wider results a byte of top bits after each group.

    `flush` ends a group that is not full.
    """

    def __init__(self, width: int) -> None:
        super().__init__(
            {
                "results": In(stream.Signature(signed(width))),
                "flush": In(1),
                "o": Out(stream.Signature(8)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wide = len(self.results.payload) > 16
        word = Signal(signed(18), reset_less=True)
        tops = Signal(8)
        place = Signal(range(RESULTS_PER_GROUP))
        with m.FSM():
            with m.State("waiting"):
                m.d.comb += [
                    self.results.ready.eq(1),
                    self.idle.eq(~self.results.valid & (place == 0)),
                ]
                m.d.sync += word.eq(self.results.payload)
                with m.If(self.results.valid):
                    m.next = "low"
                with m.Elif(self.flush & (place != 0)):
                    m.next = "tops"
            with m.State("low"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(word[:8])]
                with m.If(self.o.ready):
                    m.next = "high"
            with m.State("high"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(word[8:16])]
                with m.If(self.o.ready):
                    m.next = "waiting"
                    if wide:
                        m.d.sync += [tops.word_select(place, 2).eq(word[16:]), place.eq(place + 1)]
                        with m.If(place == RESULTS_PER_GROUP - 1):
                            m.next = "tops"
            with m.State("tops"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(tops)]
                with m.If(self.o.ready):
                    m.d.sync += [tops.eq(0), place.eq(0)]
                    m.next = "waiting"
        return m
