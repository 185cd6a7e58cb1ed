"""Patterns that are given as numbers."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..shared.bus import Load, host_register
from ..shared.registers import register
from .patterns import element_layout


class Values(wiring.Component):
    """A pattern is `inputs` values, each after its column if `indexed`, then `targets` values.

    `words` may come every other cycle at most.
    """

    def __init__(self, config: CoreConfig) -> None:
        super().__init__(
            {
                "load": In(Load),
                "words": In(stream.Signature(16)),
                "elements": Out(stream.Signature(element_layout(config))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        inputs, targets, indexed = (
            host_register(m, self.load, name) for name in ("inputs", "targets", "indexed")
        )
        element = self.elements.payload
        place = Signal(len(inputs), init=1)
        has_column = Signal()
        is_column = indexed & ~element.target & ~has_column
        part_ends = register(m, place == inputs, "last_input") & ~element.target
        part_ends |= register(m, place == targets, "last_target") & element.target
        m.d.comb += [
            self.elements.valid.eq(self.words.valid & ~is_column),
            self.words.ready.eq(is_column | self.elements.ready),
            element.value.eq(self.words.payload),
            element.last.eq(part_ends & (element.target | register(m, targets == 0, "no_targets"))),
        ]
        with m.If(self.words.valid & is_column):
            m.d.sync += [element.column.eq(self.words.payload), has_column.eq(1)]
        with m.If(self.elements.valid & self.elements.ready):
            m.d.sync += [place.eq(place + 1), has_column.eq(0)]
            with m.If(part_ends):
                m.d.sync += [place.eq(1), element.target.eq(~element.last)]
        return m
