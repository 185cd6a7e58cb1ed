"""Holds one pattern for the core while the next arrives."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..shared.memories import memory
from ..shared.registers import shape
from .passes import address_bits


def element_layout(config: CoreConfig) -> data.StructLayout:
    """An input or a `target`. A pattern is its inputs, then any targets, the `last` one marked.

    `column` counts only for sparse inputs: it is the input's index + 1, or 0 for none.
    """
    return data.StructLayout(
        {
            "value": shape(config.formats.signal),
            "column": address_bits(config.rows),
            "target": 1,
            "last": 1,
        }
    )


class PatternBuffer(wiring.Component):
    """Two banks. Once `elements` has taken a pattern's first element, it stays ready to the last.

    `value` and `column` follow `item` (from 1), and `target` follows `output`, by a cycle.
    """

    def __init__(self, config: CoreConfig) -> None:
        self._config = config
        signal = shape(config.formats.signal)
        super().__init__(
            {
                "elements": In(stream.Signature(element_layout(config))),
                "available": Out(1),
                "full": Out(1),
                "done": In(1),
                "item": In(address_bits(config.active_inputs)),
                "value": Out(signal),
                "column": Out(address_bits(config.rows)),
                "output": In(address_bits(config.serial_units)),
                "target": Out(signal),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        taken = Signal()
        element = Signal.like(self.elements.payload, reset_less=True)
        m.d.sync += [
            taken.eq(self.elements.valid & self.elements.ready),
            element.eq(self.elements.payload),
        ]

        filling = Signal()
        reading = Signal()
        filled = taken & element.last
        m.d.comb += self.elements.ready.eq(~self.full & ~filled)
        m.d.sync += [filling.eq(filling ^ filled), reading.eq(reading ^ self.done)]
        with m.If(filled & ~self.done):
            m.d.sync += [self.available.eq(1), self.full.eq(self.available)]
        with m.Elif(self.done & ~filled):
            m.d.sync += [self.available.eq(self.full), self.full.eq(0)]

        for name, is_mine, first, address, stored, fetched in (
            (
                "inputs",
                ~element.target,
                1,
                self.item,
                Cat(element.value, element.column),
                Cat(self.value, self.column),
            ),
            ("targets", element.target, 0, self.output, element.value, self.target),
        ):
            banks = memory(m, name, len(stored), 2 << len(address))
            read, write = banks.read_port(), banks.write_port()
            place = Signal(len(address), init=first, name=f"{name}_place")
            with m.If(filled):
                m.d.sync += place.eq(first)
            with m.Elif(write.en):
                m.d.sync += place.eq(place + 1)
            m.d.comb += [
                write.en.eq(taken & is_mine),
                write.addr.eq(Cat(place, filling)),
                write.data.eq(stored),
                read.addr.eq(Cat(address, reading)),
                fetched.eq(read.data),
            ]
        return m
