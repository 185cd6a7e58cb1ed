"""Keeps a layer's rounded δs, and gives only those that are not zero."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.memories import ResultQueue
from ..shared.registers import echo, register
from .beats import beats, level_layout
from .counting import Counter
from .layer_config import LayerConfig
from .queues import in_lut_ram


def error_layout(layer: LayerConfig) -> data.StructLayout:
    """A δ, its `row` in its row fold, and whether it is that fold's `last`."""
    return data.StructLayout(
        {"level": level_layout(layer.levels), "row": range(layer.block.rows), "last": 1}
    )


def waiting_folds(layer: LayerConfig) -> tuple[int, int]:
    """The width of the queue's memory, and the bits of its address."""
    width = level_layout(layer.levels).size * layer.block.rows
    return width, (layer.waiting_deltas * layer.row_folds).bit_length()


class ErrorQueue(wiring.Component):
    """i: the δs of up to `waiting_deltas` patterns. Whole row folds wait, so none is dropped.

    o: for each row fold in turn, its δs that are not zero, or one zero if it has none.
    filled: pulses for each pattern. From two cycles later, `o` can give its δs with no gap.
    """

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                "i": In(beats(level_layout(layer.levels), layer.lanes)),
                "o": Out(stream.Signature(error_layout(layer))),
                "filled": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, i, o = self._layer, self.i, self.o
        fold_layout = data.ArrayLayout(level_layout(layer.levels), layer.block.rows)
        width, depth_bits = waiting_folds(layer)
        bits = layer.lut_ram_bits
        in_luts = bool(bits) and in_lut_ram(width, 1 << depth_bits, bits or 0)
        m.submodules.folds = folds = ResultQueue(fold_layout, depth_bits, in_luts)

        gathered = [i.payload.as_value()]
        while len(gathered) < layer.beats_per_fold:
            gathered.insert(0, register(m, gathered[0], "earlier", i.valid))
        whole = Counter(m, "beat", layer.beats_per_fold, i.valid).wraps
        m.d.comb += [
            folds.push.eq(whole),
            folds.word.eq(Cat(gathered)),
            self.filled.eq(echo(m, Counter(m, "fold", layer.row_folds, whole).wraps, 2, "filled")),
        ]

        held, is_last = Signal(), Signal(reset_less=True)
        fold = Signal(fold_layout, reset_less=True)
        lowest, rest = (
            Signal(layer.block.rows, name=it, reset_less=True) for it in ("lowest", "rest")
        )
        moves = ~o.valid | o.ready
        takes = ~held | moves & is_last
        left = Mux(~held | is_last, Cat(delta.nonzero for delta in folds.o.payload), rest)
        above = left & (left - 1)[: len(left)]
        m.d.comb += folds.o.ready.eq(takes)
        with m.If(takes):
            m.d.sync += [held.eq(folds.o.valid), fold.eq(folds.o.payload)]
        with m.If(takes | moves):
            m.d.sync += [lowest.eq(left ^ above), rest.eq(above), is_last.eq(~above.any())]

        error = Signal(error_layout(layer))
        chosen = (
            Mux(flag, Cat(fold[row], Const(row, len(error.row))), 0)
            for row, flag in enumerate(lowest)
        )
        m.d.comb += [Cat(error.level, error.row).eq(reduce(or_, chosen)), error.last.eq(is_last)]
        with m.If(moves):
            m.d.sync += o.valid.eq(held)
        m.d.comb += o.payload.eq(register(m, error, "error", moves))
        return m
