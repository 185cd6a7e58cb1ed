"""Replays stored text in a shuffled order, so that the link need not carry it again."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..core.bus import Load, host_memory, host_register
from ..core.registers import register
from ..job import SHUFFLE_ROTATION, SHUFFLE_ROUNDS
from ..program.passes import address_bits
from ..protocol import LETTER, Region


class Shuffle(wiring.Component):
    """After `start`, gives each of 0 to `last` once, in an order that `key` decides.

    A counter goes through a bijection on the next power of two, and what falls outside is dropped.
    """

    def __init__(self, bits: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "last": In(bits),
                "key": In(32),
                "places": Out(stream.Signature(bits)),
                "searching": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, place = len(self.last), self.places.payload
        mask = register(m, Cat(self.last[bit:].any() for bit in range(bits)), "mask")
        counter = Signal(bits)
        key = Signal.like(self.key, reset_less=True)
        rounds = Signal(range(SHUFFLE_ROUNDS))

        def move_on() -> None:
            m.d.sync += counter.eq(counter + 1)
            with m.If(counter == mask):
                m.next = "idle"
            with m.Else():
                m.next = "begin"

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.sync += counter.eq(0)
                with m.If(self.start):
                    m.next = "begin"
            with m.State("begin"):
                m.d.sync += [place.eq(counter), key.eq(self.key), rounds.eq(0)]
                m.next = "mix"
            with m.State("mix"):
                sums = ((place + (place << 1)) + ((place << 6) + key[:bits])) & mask
                m.d.sync += [
                    place.eq(sums ^ sums >> 1 ^ sums >> 6),
                    key.eq(key.rotate_right(SHUFFLE_ROTATION)),
                    rounds.eq(rounds + 1),
                ]
                with m.If(rounds == SHUFFLE_ROUNDS - 1):
                    m.next = "judge"
            with m.State("judge"):
                with m.If(place <= self.last):
                    m.next = "offer"
                with m.Else():
                    move_on()
            with m.State("offer"):
                m.d.comb += self.places.valid.eq(1)
                with m.If(self.places.ready):
                    move_on()
        m.d.comb += self.searching.eq(~fsm.ongoing("idle") & ~self.places.valid)
        return m


class Replay(wiring.Component):
    """After `start`, gives `Windows` the symbols of each of the first `count` stored letters."""

    def __init__(self, config: CoreConfig) -> None:
        self._letters = config.letters
        super().__init__(
            {
                "load": In(Load),
                "start": In(1),
                "count": In(range(config.letters + 1)),
                "symbols": Out(stream.Signature(LETTER["letter"])),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.shuffle = shuffle = Shuffle(max(1, address_bits(self._letters)))
        m.d.comb += [
            shuffle.start.eq(self.start),
            shuffle.last.eq(register(m, self.count - 1, "last", self.start)),
            shuffle.key.eq(host_register(m, self.load, "order")),
        ]
        window = host_register(m, self.load, "inputs")[:8]
        text = host_memory(m, self.load, Region.TEXT, 16, self._letters)
        letter = data.StructLayout(LETTER)(register(m, text.data, "letter"))
        centre = Signal.like(letter)
        place = Signal.like(shuffle.last)
        blanks = Signal.like(window)
        left = Signal.like(window)
        first = Signal()
        beyond = Signal()
        m.d.comb += text.addr.eq(place)

        # A letter is in its register two cycles after its place is.
        fetching = Signal(2)
        fetched = ~fetching[0]
        m.d.sync += fetching.eq(fetching >> 1)

        def go_to(value: Any) -> None:
            m.d.sync += [place.eq(value), fetching.eq(0b11)]

        symbols = self.symbols
        with m.If(symbols.ready):
            m.d.sync += symbols.valid.eq(0)

        def give(symbol: Any) -> None:
            m.d.sync += [symbols.valid.eq(1), symbols.payload.eq(symbol)]

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += shuffle.places.ready.eq(1)
                m.d.sync += [blanks.eq(window >> 1), left.eq(window), first.eq(1), beyond.eq(0)]
                go_to(shuffle.places.payload)
                with m.If(shuffle.places.valid):
                    m.next = "look back"
            with m.State("look back"), m.If(fetched):
                m.d.sync += first.eq(0)
                with m.If(first):
                    m.d.sync += centre.eq(letter)
                with m.If(letter.starts_word | (blanks == 0)):
                    m.d.sync += first.eq(1)
                    m.next = "letters"
                with m.Else():
                    m.d.sync += blanks.eq(blanks - 1)
                    go_to(place - 1)
            with m.State("letters"), m.If(fetched & ~symbols.valid):
                m.d.sync += left.eq(left - 1)
                with m.If(blanks != 0):
                    m.d.sync += blanks.eq(blanks - 1)
                    give(0)
                with m.Else():
                    outside = beyond | (letter.starts_word & ~first)
                    m.d.sync += [first.eq(0), beyond.eq(outside | (place == shuffle.last))]
                    give(Mux(outside, 0, letter.letter))
                    go_to(place + 1)
                with m.If(left == 1):
                    m.next = "phoneme"
            for name, then in ("phoneme", "stress"), ("stress", "idle"):
                with m.State(name), m.If(~symbols.valid):
                    give(centre[name])
                    m.next = then
        stalled = symbols.valid & ~symbols.ready
        m.d.sync += self.working.eq(
            self.start
            | shuffle.searching
            | shuffle.places.valid & ~stalled
            | ~fsm.ongoing("idle") & ~stalled
        )
        return m
