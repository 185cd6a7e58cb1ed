"""The activation table."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Formats
from .memories import memory
from .registers import delayed, shape


def table_write(formats: Formats, pages: int) -> data.StructLayout:
    """An entry's address is its page × the table's size + its place from the lowest h."""
    return data.StructLayout(
        {
            "valid": 1,
            "address": range(pages * formats.table_size),
            "entry": shape(formats.entry),
        }
    )


class Table(wiring.Component):
    """`entry` is g(`field`) on the curve `page`, one cycle later. There is no interpolation.

    If it `serves_two`, the port that writes gives `second_entry` for `second_field` at other times.
    """

    latency = 1

    def __init__(
        self, formats: Formats, pages: int = 1, init: Sequence[int] = (), serves_two: bool = False
    ) -> None:
        self._formats, self._pages, self._init = formats, pages, init
        self._serves_two = serves_two
        second = {
            "second_field": In(shape(formats.signal)),
            "second_entry": Out(shape(formats.entry)),
        }
        super().__init__(
            {
                "field": In(shape(formats.signal)),
                "page": In(range(pages)),
                "entry": Out(shape(formats.entry)),
                "write": In(table_write(formats, pages)),
                **(second if serves_two else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        formats = self._formats
        entries = memory(
            m, "entries", shape(formats.entry), self._pages * formats.table_size, self._init
        )
        write, read = entries.write_port(), entries.read_port()
        m.d.comb += [
            write.en.eq(self.write.valid),
            write.addr.eq(self.write.address),
            write.data.eq(self.write.entry),
            read.addr.eq(self._address(self.field)),
            self.entry.eq(delayed(m, read.data, self.latency - 1, "entry")),
        ]
        if self._serves_two:
            second = entries.read_port()
            with m.If(~self.write.valid):
                m.d.comb += write.addr.eq(self._address(self.second_field))
            m.d.comb += [second.addr.eq(write.addr), self.second_entry.eq(second.data)]
        return m

    def _address(self, field: Value) -> Value:
        top = field[-self._formats.index_bits :]
        return Cat(top[:-1], ~top[-1], self.page)
