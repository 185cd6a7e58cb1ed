"""A deep memory for patterns, whose block RAMs may lie all over the chip."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .memories import ResultQueue, memory
from .registers import delayed, echo, register

#: At this depth a block RAM is 18 bits wide, and so uses every bit that it has.
BANK_WORDS = 1024
#: So many words are joined in one LUT.
_JOINED = 4
#: The queue's free half holds more words than the deepest store has on their way.
_QUEUE_BITS = 5


class Store(wiring.Component):
    """Reads ahead of its reader. While there is `room`, it takes an `ask` in every cycle.

    o: for each `ask`, the word at its `address`, and the `tag` that came with it.
    """

    def __init__(self, width: int, depth: int, tag_bits: int = 0) -> None:
        self._width, self._depth = width, depth
        write = data.StructLayout({"valid": 1, "address": range(depth), "word": width})
        self._fetched = data.StructLayout({"word": width, "tag": tag_bits})
        super().__init__(
            {
                "write": In(write),
                "room": Out(1),
                "ask": In(1),
                "address": In(range(depth)),
                "tag": In(tag_bits),
                "o": Out(stream.Signature(self._fetched)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words, latency = self._banks(m), 3
        while len(words) > 1:
            groups = (words[at : at + _JOINED] for at in range(0, len(words), _JOINED))
            words = [register(m, _either(group), "joined") for group in groups]
            latency += 1
        m.submodules.queue = queue = ResultQueue(self._fetched, _QUEUE_BITS)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += [
            self.room.eq(queue.room),
            queue.push.eq(echo(m, self.ask, latency, "asked")),
            queue.word.eq(Cat(words[0], delayed(m, self.tag, latency, "tag"))),
        ]
        return m

    def _banks(self, m: Module) -> list[Value]:
        """Three cycles after the `address`: its bank's word, and zeros from the others."""
        low = (BANK_WORDS - 1).bit_length()
        address = register(m, self.address, "address")
        written = self.write.shape()(register(m, self.write, "written"))
        place, word = register(m, written.address, "place"), register(m, written.word, "word")
        words: list[Value] = []
        for bank, first in enumerate(range(0, self._depth, BANK_WORDS)):
            held = memory(m, f"bank_{bank}", self._width, min(BANK_WORDS, self._depth - first))
            read, write = held.read_port(), held.write_port()
            writes = written.valid & (written.address[low:] == bank)
            m.d.comb += [
                write.en.eq(register(m, writes, f"writes_{bank}")),
                write.addr.eq(place),
                write.data.eq(word),
                read.addr.eq(address),
            ]
            # A register's own reset makes the zeros, so no LUT follows the slow RAM.
            silent = register(m, address[low:] != bank, f"silent_{bank}")
            words.append(register(m, Mux(silent, 0, read.data), f"held_{bank}"))
        return words

    def append(self, m: Module, word: Any, valid: Any, restart: Any) -> None:
        """Write each `word` after the last. `restart` goes back to address 0."""
        end = Signal.like(self.address)
        m.d.comb += self.write.eq(Cat(valid, end, word))
        with m.If(restart | valid):
            m.d.sync += end.eq(Mux(restart, 0, end + 1))


def _either(words: Sequence[Value]) -> Value:
    return words[0] if len(words) == 1 else words[0] | _either(words[1:])
