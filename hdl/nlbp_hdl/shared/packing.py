"""Rows whose values take only the bits that they need. The protocol's page has the format."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import (
    DICTIONARY_WORDS,
    FIELD,
    MODE,
    MOST_FIELDS,
    PACKED_BITS,
    WORDS_PER_GROUP,
    Packing,
    Region,
)
from .bus import Load, loads
from .memories import ResultQueue, memory
from .registers import Stages, echo, lately, register

PackingMode = data.StructLayout(MODE)
_Field = data.StructLayout(FIELD)
#: Cycles after a field is begun: its words are paired, shifted, cut, and looked up in the
#: dictionary, whose word is then held and chosen.
_PAIRED, _SHIFTED, _CUT, _READ, _HELD, _CHOSEN = range(1, 7)
#: Longer than a value takes from its field to a pipeline's store, with its beat's padding.
_LINGER = 63


def packing_register(m: Module, load: data.View, address: Packing, bits: int) -> Signal:
    chosen = loads(load, Region.PACKING) & (load.address == address)
    return register(m, load.word[:bits], address.name.lower(), chosen)


class Widener(wiring.Component):
    """A group of the link's words is one with top bits, and then the low parts of those words."""

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(16)), "o": Out(stream.Signature(PACKED_BITS))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tops = Signal(16, reset_less=True)
        # A bit for each word of the group that is still to come.
        left = Signal(WORDS_PER_GROUP)
        m.d.comb += self.i.ready.eq(~self.o.valid)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                self.o.valid.eq(left[0]),
                self.o.payload.eq(Cat(self.i.payload, tops)),
                tops.eq(Mux(left[0], tops[PACKED_BITS - 16 :], self.i.payload)),
                left.eq(Mux(left[0], left >> 1, -1)),
            ]
        return m


class Unpacker(wiring.Component):
    """Cuts the fields of one row after another from the packed words `i`, a field a cycle.

    Reset it once the fields are loaded, as it reads them ahead.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "load": In(Load),
                "i": In(stream.Signature(PACKED_BITS)),
                "o": Out(stream.Signature(16)),
                "cuts": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fields = self._fields(m)
        m.submodules.values = values = ResultQueue(16, depth_bits=5)
        wiring.connect(m, values.o, wiring.flipped(self.o))
        field, may_go = fields.payload, fields.valid & values.room
        m.d.comb += [
            self.i.ready.eq(may_go & field.takes),
            fields.ready.eq(values.room & (self.i.valid | ~field.takes)),
            self.cuts.eq(fields.valid & fields.ready),
        ]
        pair = Signal(2 * PACKED_BITS, reset_less=True)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += pair.eq(Cat(self.i.payload, pair))

        stages: Any = Stages(m, field, "field")
        shifted = register(m, (pair >> stages[_PAIRED].shift)[:16], "shifted")
        mask = register(m, ~(Const(0xFFFF) << stages[_PAIRED].width)[:16], "mask")
        number = register(m, ((shifted & mask) + stages[_SHIFTED].base)[:16], "number")
        dictionary = self._table(m, "dictionary", Packing.DICTIONARY, self.load.word)
        m.d.comb += dictionary.addr.eq(number)
        plain = register(m, register(m, number, "plain_early"), "plain")
        chosen = Mux(stages[_HELD].coded, register(m, dictionary.data, "entry"), plain)
        m.d.comb += [
            values.word.eq(register(m, chosen, "value")),
            values.push.eq(echo(m, self.cuts & ~field.silent, _CHOSEN, "cut")),
        ]
        return m

    def _fields(self, m: Module) -> Any:
        """The stream of a row's fields, over and over."""
        m.submodules.ahead = ahead = ResultQueue(_Field, depth_bits=4)
        load, number = self.load, Signal(range(MOST_FIELDS))
        last = packing_register(m, load, Packing.LAST_FIELD, len(number))
        base = register(m, load.word, "base", load.valid)
        fields = self._table(m, "fields", Packing.FIELDS, Cat(base, load.word)[: _Field.size])
        with m.If(ahead.room):
            m.d.sync += number.eq(Mux(number == last, 0, number + 1))
        m.d.comb += [
            fields.addr.eq(number),
            ahead.word.eq(register(m, fields.data, "field")),
            ahead.push.eq(echo(m, ahead.room, 2, "fetched")),
        ]
        return ahead.o

    def _table(self, m: Module, name: str, start: Packing, entry: Any) -> Any:
        """The read port of a table that fills DICTIONARY_WORDS addresses from `start` on.

        An entry of two words is written with each, and is right after the second.
        """
        load, bits, extra = self.load, (DICTIONARY_WORDS - 1).bit_length(), len(entry) > 16
        table = memory(m, name, len(entry), DICTIONARY_WORDS >> extra)
        write = table.write_port()
        m.d.comb += [
            write.en.eq(loads(load, Region.PACKING) & (load.address[bits:] == start >> bits)),
            write.addr.eq(load.address[extra:]),
            write.data.eq(entry),
        ]
        return table.read_port()


class PackedFront(wiring.Component):
    """Stands between VALUES and a front end for numbers. The host's `mode` sets its ways.

    words: from the link. They go on as `values`, or if the mode `keeps`, as the packed `kept`.
    packed: rows to unpack into `values`, which then come every other cycle at most.
    restart: the mode has been written, and what was on its way is dropped.
    working: it has lately unpacked something.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "load": In(Load),
                "words": In(stream.Signature(16)),
                "kept": Out(stream.Signature(PACKED_BITS)),
                "packed": In(stream.Signature(PACKED_BITS)),
                "values": Out(stream.Signature(16)),
                "mode": Out(PackingMode),
                "restart": Out(1),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        widener, unpacker = Widener(), Unpacker()
        m.submodules.widener = ResetInserter(self.restart)(widener)
        # Until a mode needs them, the fields may be anything.
        rests = Signal(init=1)
        m.submodules.unpacker = ResetInserter(rests)(unpacker)
        wiring.connect(m, widener.o, wiring.flipped(self.kept))
        wiring.connect(m, wiring.flipped(self.packed), unpacker.i)

        load, mode, words = Signal(Load), self.mode, self.words
        sets_mode = loads(load, Region.PACKING) & (load.address == Packing.MODE)
        m.d.sync += [load.eq(self.load), self.restart.eq(sets_mode)]
        m.d.sync += rests.eq(sets_mode | ~mode.keeps & ~mode.rows)
        with m.If(sets_mode):
            m.d.sync += mode.eq(load.word)

        waits = Signal()
        value = register(m, unpacker.o.payload, "value", ~waits)
        m.d.sync += waits.eq(Mux(waits, ~self.values.ready, unpacker.o.valid) & ~self.restart)
        m.d.comb += [
            unpacker.load.eq(load),
            unpacker.o.ready.eq(~waits),
            widener.i.valid.eq(words.valid & mode.keeps),
            widener.i.payload.eq(words.payload),
            words.ready.eq(Mux(mode.keeps, widener.i.ready, self.values.ready)),
            self.values.valid.eq(waits | words.valid & ~mode.keeps),
            self.values.payload.eq(Mux(waits, value, words.payload)),
        ]

        stirred = echo(m, unpacker.cuts | unpacker.o.valid & ~waits | waits & mode.keeps, 1, "stir")
        m.d.sync += self.working.eq(lately(m, stirred, _LINGER))
        return m
