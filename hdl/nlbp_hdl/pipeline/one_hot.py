"""The synapse of a first layer whose inputs are a window of letters."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from ..shared.registers import Stages, delayed, register
from .beats import change_lane
from .config import LayerConfig
from .counting import times
from .queues import RING_LATENCY
from .synapse import SweptSynapse
from .tiles import OneHotTile


class OneHotSynapse(SweptSynapse):
    """`inputs` are symbols, one for each place. Every V is 1, so `deltas` are whole changes αδ."""

    def __init__(self, layer: LayerConfig, capacity: int, ahead: int) -> None:
        super().__init__(layer, capacity, ahead, OneHotTile, change_lane(layer.formats), {})

    @property
    def _read(self) -> int:
        return RING_LATENCY + 1 + self._hops + self._tiles[0].read_latency

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, tile = self._layer, self._tiles[0]
        blocks, new, old, deltas = self._begin(m)
        control, block = Signal(tile.control.shape()), blocks[RING_LATENCY]
        index = self._word_index(m, blocks[RING_LATENCY - 2])
        base = register(m, times(index, layer.alphabet), "base")

        def address(symbol: Value) -> Value:
            chosen = Mux(block.reads | block.writes, block.symbol, symbol)
            return (base + chosen)[: len(control.looks[0].address)]

        for column, (summed, learned) in enumerate(
            zip(
                self._fetch(m, new, blocks, RING_LATENCY, "column_fold", "forward"),
                self._fetch(m, old, blocks, RING_LATENCY, "column_fold", "learns"),
                strict=True,
            )
        ):
            # The last fold may have fewer places than there are banks.
            in_last = (layer.column_folds - 1) * layer.block.columns + column < layer.inputs
            used, picked = ~block.last_column | in_last, block.column == column
            looks = block.valid & (block.forward & used | block.reads & picked)
            writes = block.valid & (block.learns & used | block.writes & picked)
            look = Cat(address(summed), looks)
            visit = Cat(address(learned), writes, block.writes & (block.row == 0))
            m.d.comb += [
                control.looks[column].eq(register(m, look, f"look_{column}")),
                control.visits[column].eq(delayed(m, visit, layer.pace, f"visit_{column}")),
            ]

        changes = self._row_changes(m, blocks, deltas, tile.read_latency + layer.shared_port)
        self._finish(m, blocks, control, changes)
        return m

    def _row_changes(self, m: Module, blocks: Stages, reader: Any, later: int) -> Any:
        block = blocks[RING_LATENCY + later]
        word = self._fetch(m, reader, blocks, RING_LATENCY + later, "row_fold", "learns")
        sent = Signal(word.shape(), reset_less=True)
        for row, change in enumerate(word):
            m.d.sync += sent[row].eq(
                Mux(block.writes, Mux(block.row == row, self._written(block), 0), change)
            )
        return sent
