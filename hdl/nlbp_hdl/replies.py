"""The bytes of a trainer's replies."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .protocol import REPORT_BYTES, RESULTS_PER_GROUP
from .shared.registers import register


class StatusBytes(wiring.Component):
    """After `start`, gives the `counters` if `report`, and else the `identity`.

    `done` pulses as the last byte is taken. With `more`, the first byte has the `flags` too.
    `in_two_steps` spends a cycle on each byte, for counters that lie far apart.
    """

    def __init__(self, identity: bytes, flags: int = 0, in_two_steps: bool = False) -> None:
        self._identity, self._flags, self._in_two_steps = identity, flags, in_two_steps
        super().__init__(
            {
                "start": In(1),
                "report": In(1),
                **({"more": In(1)} if flags else {}),
                "counters": In(8 * REPORT_BYTES),
                "o": Out(stream.Signature(8)),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        place = Signal(range(max(REPORT_BYTES, len(self._identity))))
        known = [Const(byte, 8) for byte in self._identity]
        if self._flags:
            known[0] |= Mux(self.more, self._flags, 0)
        about, counted = Array(known)[place], self.counters.word_select(place, 8)
        if self._in_two_steps:
            words = (self.counters[low : low + 32] for low in range(0, len(self.counters), 32))
            chosen = Cat(register(m, word.word_select(place[:2], 8), "chosen") for word in words)
            about, counted = register(m, about, "about"), chosen.word_select(place[2:], 8)
        byte = Mux(self.report, counted, about)
        last_place = Mux(self.report, REPORT_BYTES - 1, len(self._identity) - 1)
        is_last = register(m, place == last_place, "is_last")
        choosing = Signal()
        taken = self.o.valid & self.o.ready
        m.d.comb += [
            self.o.payload.eq(register(m, byte, "byte", choosing)),
            self.done.eq(taken & is_last),
        ]
        asked = self.start | taken & ~is_last
        if self._in_two_steps:
            m.d.sync += (first_step := Signal()).eq(asked)
            asked = first_step
        m.d.sync += [
            choosing.eq(asked),
            self.o.valid.eq(choosing | self.o.valid & ~taken),
        ]
        with m.If(taken):
            m.d.sync += place.eq(Mux(is_last, 0, place + 1))
        return m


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
