"""Patterns that are given as a window of letters and two classes."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..protocol import BOOK_SIZE, LETTER, Region
from ..shared.bus import Load, host_register
from ..shared.memories import host_memory
from ..shared.registers import Stages, register
from .patterns import element_layout

_SYMBOL_BITS = LETTER["letter"]
#: Cycles after a look-up in the code book: its word is in a register, and then its bit is.
_CODE, _BIT = 2, 3


class _Lookup(NamedTuple):
    valid: Value
    last: Value
    output: Value


class LetterWindows(wiring.Component):
    """A pattern is `inputs` letters, then a phoneme and a stress unless there are no `targets`.

    Each letter becomes a one-hot input, and the classes become targets through the code book.
    """

    def __init__(self, config: CoreConfig) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(Load),
                "symbols": In(stream.Signature(_SYMBOL_BITS)),
                "elements": Out(stream.Signature(element_layout(config))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        inputs, targets, alphabet, split, low, high = (
            host_register(m, self.load, name)
            for name in ("inputs", "targets", "alphabet", "split", "low", "high")
        )
        symbols, elements, element = self.symbols, self.elements, self.elements.payload
        place = Signal(8, init=1)
        offset = Signal.like(element.column, init=1)
        phoneme = Signal(_SYMBOL_BITS)
        stress = Signal(_SYMBOL_BITS)
        lookup = Signal(data.StructLayout(_Lookup(1, 1, range(BOOK_SIZE))._asdict()))
        no_targets = register(m, targets == 0, "no_targets")
        last_output = register(m, (targets - 1)[: len(lookup.output)], "last_output")

        with m.FSM():
            with m.State("letters"):
                ends = place == inputs[: len(place)]
                m.d.comb += [
                    elements.valid.eq(symbols.valid),
                    symbols.ready.eq(elements.ready),
                    element.column.eq(offset + symbols.payload),
                    element.value.eq(self._config.formats.signal.one),
                    element.last.eq(ends & no_targets),
                ]
                with m.If(symbols.valid & elements.ready):
                    m.d.sync += [place.eq(place + 1), offset.eq(offset + alphabet)]
                    with m.If(ends):
                        m.d.sync += [place.eq(1), offset.eq(1)]
                        with m.If(~no_targets):
                            m.next = "phoneme"
            for name, held, then in ("phoneme", phoneme, "stress"), ("stress", stress, "targets"):
                with m.State(name):
                    m.d.comb += symbols.ready.eq(1)
                    m.d.sync += [held.eq(symbols.payload), lookup.output.eq(0)]
                    with m.If(symbols.valid):
                        m.next = then
            with m.State("targets"):
                m.d.comb += [lookup.valid.eq(1), lookup.last.eq(lookup.output == last_output)]
                m.d.sync += lookup.output.eq(lookup.output + 1)
                with m.If(lookup.last):
                    m.next = "last targets"
            with m.State("last targets"), m.If(elements.valid & element.last):
                m.next = "letters"

        # The buffer is ready until a pattern ends, so this pipeline never has to wait.
        book = host_memory(m, self.load, Region.BOOK, 16, BOOK_SIZE * BOOK_SIZE // 16)
        m.d.comb += book.addr.eq(
            Cat(lookup.output[4:], Mux(lookup.output < split, phoneme, stress))
        )
        stages: Stages[_Lookup] = Stages(m, lookup, "lookup")
        bit = register(m, book.data, "code").bit_select(stages[_CODE].output[:4], 1)
        is_high = register(m, bit, "is_high")
        with m.If(stages[_BIT].valid):
            m.d.comb += [
                elements.valid.eq(1),
                element.target.eq(1),
                element.value.eq(Mux(is_high, high, low)),
                element.last.eq(stages[_BIT].last),
            ]
        return m
