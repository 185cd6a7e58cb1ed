"""The order of a replay: found by a small circuit, or by one that tries a place in every cycle."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..job import SHUFFLE_ROTATION, SHUFFLE_ROUNDS
from .bus import Load, host_register
from .registers import delayed, echo, lately, register

_LATENCY = 2 * SHUFFLE_ROUNDS + 1
#: Longer than a place takes to become a pattern.
_LINGER = _LATENCY + 16


def _covering_mask(m: Module, last: Value) -> Signal:
    """Ones from `last`'s highest one down, two cycles later. One stage would be a long chain."""
    near = register(m, Cat(last[bit : bit + 4].any() for bit in range(len(last))), "near")
    return register(m, Cat(near[bit::4].any() for bit in range(len(last))), "mask")


class Shuffle(wiring.Component):
    """After `start`, gives each of 0 to `last` once, `in_order` or as `key` decides.

    A counter goes through a bijection on the next power of two, and what falls outside is dropped.
    """

    def __init__(self, bits: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "last": In(bits),
                "key": In(32),
                "in_order": In(1),
                "places": Out(stream.Signature(bits)),
                "searching": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, place = len(self.last), self.places.payload
        mask = _covering_mask(m, self.last)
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
                with m.If(echo(m, self.start, 1, "started")):
                    m.next = "begin"
            with m.State("begin"):
                m.d.sync += [place.eq(counter), key.eq(self.key), rounds.eq(0)]
                with m.If(self.in_order):
                    m.next = "judge"
                with m.Else():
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


class Places(wiring.Component):
    """After `start`, each `place` below `count` is `found` once, `in_order` or shuffled.

    room: for the places on their way, of which there are fewer than 16.
    working: it is at work, and not held up.
    """

    def __init__(self, most: int) -> None:
        bits = max(1, (most - 1).bit_length())
        inputs = {"load": Load, "start": 1, "count": range(most + 1), "in_order": 1, "room": 1}
        outputs = {"place": bits, "last": bits, "found": 1, "working": 1}
        super().__init__(
            {name: In(shape) for name, shape in inputs.items()}
            | {name: Out(shape) for name, shape in outputs.items()}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits = len(self.place)
        last = register(m, (self.count - 1)[:bits], "last", self.start)
        mask = _covering_mask(m, last)

        counter, running = Signal(bits), Signal()
        tries = running & self.room
        with m.If(echo(m, self.start, 3, "started")):
            m.d.sync += [running.eq(1), counter.eq(0)]
        with m.Elif(tries):
            m.d.sync += [running.eq(counter != mask), counter.eq(counter + 1)]
        plain = delayed(m, counter, _LATENCY - 1, "plain")
        place = register(m, Mux(self.in_order, plain, self._shuffle(m, counter, mask)), "place")
        m.d.comb += [
            self.place.eq(place),
            self.last.eq(last),
            self.found.eq(echo(m, tries, _LATENCY, "tried") & (place <= last)),
        ]
        m.d.sync += self.working.eq(self.start | lately(m, self.start | tries, _LINGER))
        return m

    def _shuffle(self, m: Module, place: Value, mask: Value) -> Value:
        key, bits = host_register(m, self.load, "order"), len(mask)
        for number in range(SHUFFLE_ROUNDS):
            turned = key.rotate_right(number * SHUFFLE_ROTATION)[:bits]
            thrice = register(m, (place + (place << 1))[:bits], f"thrice_{number}")
            keyed = register(m, ((place << 6) + turned)[:bits], f"keyed_{number}")
            sums = (thrice + keyed)[:bits] & mask
            place = register(m, sums ^ sums >> 1 ^ sums >> 6, f"place_{number}")
        return place
