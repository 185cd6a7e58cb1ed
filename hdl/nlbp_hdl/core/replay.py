"""Replays kept patterns on the programmable core, so that the link need not carry them again."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..protocol import LETTER, MOST_FIELDS, PACKED_BITS, Packing, Region
from ..shared.bus import Load, host_register, loads
from ..shared.packing import PackingMode, packing_register
from ..shared.registers import lately, register
from ..shared.shuffle import Shuffle
from ..shared.store import Store

_Letter = data.StructLayout(LETTER)
#: With each word: whether it ends a walk through the store, and whether it ends the text.
_Tag = data.StructLayout({"ends_walk": 1, "ends_text": 1})
#: Longer than a place takes to become a word.
_LINGER = 31


class Replay(wiring.Component):
    """After `start`, gives `count` kept patterns. One store holds either text or packed rows.

    symbols: a letter's window and classes, as `LetterWindows` takes them.
    rows: instead, if the `mode` has `rows`, a pattern's packed words.
    kept: packed words to keep, from the store's start after each `restart`.
    working: it is at work, and not held up.
    """

    def __init__(self, config: CoreConfig) -> None:
        self._store = Store(PACKED_BITS if config.keeps_rows else 16, config.letters, _Tag.size)
        super().__init__(
            {
                "load": In(Load),
                "mode": In(PackingMode),
                "restart": In(1),
                "kept": In(stream.Signature(PACKED_BITS)),
                "start": In(1),
                "count": In(range(config.letters + 1)),
                "symbols": Out(stream.Signature(LETTER["letter"])),
                "rows": Out(stream.Signature(PACKED_BITS)),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.store = store = self._store
        m.submodules.shuffle = shuffle = Shuffle(max(1, len(store.address)))
        load = Load(register(m, self.load, "load"))
        m.d.comb += [
            shuffle.start.eq(self.start),
            shuffle.last.eq(register(m, self.count - 1, "last", self.start)),
            shuffle.key.eq(host_register(m, load, "order")),
            shuffle.in_order.eq(self.mode.in_order),
            self.kept.ready.eq(1),
        ]
        store.append(m, self.kept.payload, self.kept.valid, self.restart)
        with m.If(loads(load, Region.TEXT)):
            m.d.comb += store.write.eq(Cat(1, load.address[: len(store.address)], load.word))

        window = host_register(m, load, "inputs")[:8]
        self._walk(m, load, shuffle, window)
        spells = self._spell(m, window >> 1)
        m.d.comb += [
            self.rows.valid.eq(store.o.valid & self.mode.rows),
            self.rows.payload.eq(store.o.payload.word),
            store.o.ready.eq(Mux(self.mode.rows, self.rows.ready, spells)),
        ]

        stirs = self.start | shuffle.searching | store.ask
        m.d.sync += self.working.eq(self.start | lately(m, stirs, _LINGER))
        return m

    def _walk(self, m: Module, load: data.View, shuffle: Shuffle, window: Value) -> None:
        """Asks for a row's words. Of a text, for the letters back from a place, then its window."""
        store, bits, places = self._store, (MOST_FIELDS - 1).bit_length(), shuffle.places
        stride = packing_register(m, load, Packing.STRIDE, bits + 1)
        last_word = packing_register(m, load, Packing.LAST_WORD, bits)
        place, addend = (Signal.like(store.address, name=name) for name in ("place", "addend"))
        left, factor = Signal(bits), Signal.like(stride)
        ends = left == 0
        m.d.comb += [store.address.eq(place), store.tag.eq(Cat(ends, place == shuffle.last))]

        with m.FSM():
            with m.State("idle"):
                m.d.comb += places.ready.eq(1)
                m.d.sync += [addend.eq(places.payload), factor.eq(stride)]
                with m.If(self.mode.rows):
                    m.d.sync += [place.eq(0), left.eq(last_word)]
                    with m.If(places.valid):
                        m.next = "multiply"
                with m.Else():
                    m.d.sync += [place.eq(places.payload), left.eq(window >> 1)]
                    with m.If(places.valid):
                        m.next = "back"
            with m.State("multiply"):
                m.d.sync += [addend.eq(addend << 1), factor.eq(factor >> 1)]
                with m.If(factor[0]):
                    m.d.sync += place.eq(place + addend)
                with m.If(factor[1:] == 0):
                    m.next = "forward"
            with m.State("back"), m.If(store.room):
                m.d.comb += store.ask.eq(1)
                with m.If(ends):
                    m.d.sync += left.eq(window - 1)
                    m.next = "forward"
                with m.Else():
                    m.d.sync += [place.eq(place - 1), left.eq(left - 1)]
            with m.State("forward"), m.If(store.room):
                m.d.comb += store.ask.eq(1)
                m.d.sync += [place.eq(place + 1), left.eq(left - 1)]
                with m.If(ends):
                    m.next = "idle"

    def _spell(self, m: Module, half: Value) -> Signal:
        """Gives the symbols, with blanks beyond the word's ends. Returns when it takes a letter."""
        fetched, symbols, takes = self._store.o, self.symbols, Signal()
        letter, tag = _Letter(fetched.payload.word[:16]), _Tag(fetched.payload.tag)
        offered = fetched.valid & ~self.mode.rows
        centre, blanks = Signal(_Letter), Signal.like(half)
        first, beyond = Signal(), Signal()
        with m.If(symbols.ready):
            m.d.sync += symbols.valid.eq(0)

        def give(symbol: Any) -> None:
            m.d.sync += [symbols.valid.eq(1), symbols.payload.eq(symbol)]

        with m.FSM():
            with m.State("centre"):
                m.d.sync += [centre.eq(letter), blanks.eq(half), beyond.eq(0), first.eq(1)]
                with m.If(offered):
                    m.next = "look back"
            with m.State("look back"), m.If(offered):
                m.d.comb += takes.eq(1)
                with m.If(tag.ends_walk):
                    m.d.sync += beyond.eq(0)
                    m.next = "letters"
                with m.Elif(letter.starts_word | beyond):
                    m.d.sync += beyond.eq(1)
                with m.Else():
                    m.d.sync += blanks.eq(blanks - 1)
            with m.State("letters"), m.If(offered & ~symbols.valid):
                m.d.comb += takes.eq(1)
                with m.If(blanks != 0):
                    m.d.sync += blanks.eq(blanks - 1)
                    give(0)
                with m.Else():
                    outside = beyond | (letter.starts_word & ~first)
                    m.d.sync += [first.eq(0), beyond.eq(outside | tag.ends_text)]
                    give(Mux(outside, 0, letter.letter))
                with m.If(tag.ends_walk):
                    m.next = "phoneme"
            for name, then in ("phoneme", "stress"), ("stress", "centre"):
                with m.State(name), m.If(~symbols.valid):
                    give(centre[name])
                    m.next = then
        return takes
