"""The synapse of a layer whose inputs are numbers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import Out

from ..protocol import LayerWord
from ..shared.registers import Stages, adder_tree, delayed, register, shape
from .beats import beats, delta_lane, level_layout
from .config import LayerConfig
from .counting import count_flags
from .products import SCALE_LATENCY, delta_latency, error_fraction, finer, scale, to_signal
from .queues import RING_LATENCY, store
from .rates import coefficient
from .synapse import SweptSynapse
from .tiles import DenseTile, tree_depth

#: The stage at which a block's steps αV are made. They leave for the tiles a cycle later.
_STEPPED = RING_LATENCY + SCALE_LATENCY


class DenseSynapse(SweptSynapse):
    """Above the first layer, it also gives `errors`: Σ w δ (eq. 4), for the layer below."""

    _TILE_NAME = "tile"

    def __init__(self, layer: LayerConfig, capacity: int, ahead: int) -> None:
        columns = layer.block.columns
        ports = {
            "errors": Out(beats(shape(layer.formats.signal), columns)),
            "scale_saturations": Out(range(columns + 1)),
            "sum_saturations": Out(range(columns + 1)),
        }
        super().__init__(layer, capacity, ahead, DenseTile, delta_lane(layer), ports)

    @property
    def _read(self) -> int:
        return _STEPPED + delta_latency(self._layer) + 1 + self._hops

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, tile = self._layer, self._tiles[0]
        blocks, new, old, deltas = self._begin(m)
        control = Signal(tile.control.shape())
        # The stage at which what the tiles need together with their weights is chosen.
        chosen = _STEPPED + delta_latency(layer)

        block = blocks[chosen - tile.read_latency]
        address = self._word_index(m, blocks[chosen - tile.read_latency - 1])
        writes = block.valid & (block.learns | block.writes)
        clears = block.writes & (block.row == 0) & (block.column == 0)
        visit = Cat(address[: len(control.visit.address)], writes, clears)
        m.d.comb += control.visit.eq(register(m, visit, "visit"))

        block = blocks[chosen]
        for column, value in enumerate(
            self._fetch(m, new, blocks, chosen, "column_fold", "forward")
        ):
            probe = Mux(block.reads & (block.column == column), layer.activity.one, 0)
            activity = Mux(block.valid, Mux(block.forward, value, probe), 0)
            m.d.comb += control.activities[column].eq(register(m, activity, f"activity_{column}"))

        self._steps(m, blocks, old, control.steps)
        row_deltas = self._row_deltas(m, blocks, deltas)
        self._finish(m, blocks, control, row_deltas)
        if layer.index:
            self._errors(m, blocks, row_deltas, self._read + tile.errors_latency)
        return m

    def _steps(self, m: Module, blocks: Stages, old: Any, steps: Any) -> None:
        formats, early, block = self._layer.formats, blocks[RING_LATENCY - 1], blocks[_STEPPED]
        ends = early.valid & early.learns & early.last_row & early.last_column
        rate = coefficient(m, self.load, self._layer, LayerWord.RATE, ends)
        written = self._written(block).shift_left(finer(formats))
        # Every row fold makes the same steps again.
        counts, flags = block.valid & block.learns & block.last_row, []
        for column, value in enumerate(
            self._fetch(m, old, blocks, RING_LATENCY, "column_fold", "learns")
        ):
            step, saturated = scale(m, self._layer, value, rate, formats.step, f"step_{column}")
            step = Mux(block.writes, Mux(block.column == column, written, 0), step)
            m.d.comb += steps[column].eq(register(m, step, f"sent_step_{column}"))
            flags.append(counts & saturated)
        m.d.comb += self.scale_saturations.eq(count_flags(m, flags, "scale_saturations"))

    def _row_deltas(self, m: Module, blocks: Stages, reader: Any) -> Any:
        layer, block = self._layer, blocks[_STEPPED]
        one: Any = layer.formats.signal.one
        if layer.levels:
            one = level_layout(layer.levels).const({"nonzero": 1}).as_value()
        word = self._fetch(m, reader, blocks, _STEPPED, "row_fold", "learns")
        sent = Signal(word.shape(), reset_less=True)
        for row, delta in enumerate(word):
            m.d.sync += sent[row].eq(Mux(block.writes, Mux(block.row == row, one, 0), delta))
        return sent

    def _errors(self, m: Module, blocks: Stages, deltas: Any, from_tiles: int) -> None:
        layer, tiles = self._layer, self._tiles
        summed = from_tiles + tree_depth(len(tiles))
        totals = [
            adder_tree(m, [tile.errors[column] for tile in tiles], f"error_{column}")
            for column in range(layer.block.columns)
        ]
        if layer.levels:
            # A tile only inverts the term of a negative δ, which leaves the sum 1 short for each.
            short = adder_tree(m, [delta.negative for delta in deltas], "negatives")
            age = _STEPPED + 1 + tree_depth(len(deltas))
            short = delayed(m, short, summed - age, "short")
            totals = [register(m, total + short, "mended") for total in totals]
            summed += 1
        if layer.row_folds > 1:
            totals = self._add_row_folds(m, blocks, totals, summed)
            summed += 1

        block, flags = blocks[summed], []
        gives = block.valid & block.learns & block.last_row
        m.d.sync += self.errors.valid.eq(gives)
        for column, total in enumerate(totals):
            error, overflows = to_signal(layer.formats, total, error_fraction(layer))
            m.d.comb += self.errors.payload[column].eq(register(m, error, f"error_{column}"))
            flags.append(gives & overflows)
        m.d.comb += self.sum_saturations.eq(count_flags(m, flags, "sum_saturations"))

    def _add_row_folds(
        self, m: Module, blocks: Stages, totals: list[Value], stage: int
    ) -> list[Value]:
        """Each column's sum over this row fold and those before it, a cycle later."""
        layer, block, before = self._layer, blocks[stage], blocks[stage - 1]
        width = len(totals[0]) + tree_depth(layer.row_folds)
        sums = []
        for column, total in enumerate(totals):
            so_far = Signal(signed(width), name=f"so_far_{column}", reset_less=True)
            earlier = both = (so_far + total)[:width]
            if layer.column_folds > 1:
                name, depth = f"partial_{column}", layer.column_folds
                write, read = store(m, name, width, depth, layer.lut_ram_bits, clocked=False)
                m.d.comb += [write.en.eq(block.valid), write.addr.eq(block.column_fold)]
                m.d.comb += [write.data.eq(both), read.addr.eq(before.column_fold)]
                earlier = read.data
            m.d.sync += so_far.eq(Mux(before.row_fold == 0, 0, earlier))
            sums.append(register(m, both.as_signed(), f"both_{column}"))
        return sums
