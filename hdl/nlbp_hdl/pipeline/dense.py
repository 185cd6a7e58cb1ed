"""The synapse of a layer whose inputs are numbers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ..protocol import LayerWord
from ..shared.multiplier import Multiplier
from ..shared.registers import Stages, adder_tree, delayed, register, shape
from . import prices
from .beats import beats, delta_lane, level_layout
from .config import LayerConfig, Room, folds
from .counting import count_flags
from .prices import Cost
from .products import (
    SCALE_LATENCY,
    delta_latency,
    error_fraction,
    error_term,
    finer,
    multiply,
    narrowed,
    product_change,
    scale,
    weight_change,
)
from .queues import RING_LATENCY, store
from .rates import coefficient
from .synapse import SweepAllowance, SweptSynapse
from .tiles import TILE_ROWS, RowTile, starting_words, tree_depth
from .weights import Weights, read_latency

#: The stage at which a block's steps αV are made. They leave for the tiles a cycle later.
_STEPPED = RING_LATENCY + SCALE_LATENCY


class DenseTile(RowTile):
    """One read of a weight serves the forward sum, the backward sum and the update.

    control: the `visit`; the `activities`, with the weights; the `steps`, in time to make changes.
    deltas: with the steps.
    errors: each column's sum of w δ, `errors_latency` cycles after the weights.
    """

    def __init__(self, layer: LayerConfig, rows: range) -> None:
        formats, columns = layer.formats, layer.block.columns
        self._starting = starting_words(layer, rows)
        self.read_latency = read_latency(layer, layer.depth, layer.period)
        self.summed = Multiplier.latency + tree_depth(columns)
        self.errors_latency = delta_latency(layer) + 1
        term = formats.weight.width + (layer.levels - 1 if layer.levels else formats.signal.width)
        control = {
            "visit": data.StructLayout({"address": range(layer.depth), "writes": 1, "clears": 1}),
            "activities": data.ArrayLayout(shape(layer.activity), columns),
            "steps": data.ArrayLayout(shape(formats.step), columns),
        }
        ports = {
            "deltas": In(data.ArrayLayout(delta_lane(layer), len(rows))),
            "errors": Out(data.ArrayLayout(signed(term + 1), columns)),
        }
        super().__init__(layer, len(rows), control, ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, (control, deltas) = self._layer, self._arrivals(m)
        later = deltas.shape()(delayed(m, deltas, delta_latency(layer), "deltas"))
        cells, products = [], list[list[Value]]([] for _ in deltas)
        for column, (activity, step) in enumerate(
            zip(control.activities, control.steps, strict=True)
        ):
            change, init = product_change(layer), self._starting[column]
            cell = Weights(layer, self._rows, layer.depth, layer.period, change, init=init)
            m.submodules[f"column_{column}"] = cell
            m.d.comb += cell.visit.eq(control.visit)
            cells.append(cell)
            terms = []
            for row, weight in enumerate(cell.weights):
                name = f"{column}_{row}"
                products[row].append(multiply(m, weight, activity, f"forward_{name}"))
                made = weight_change(m, layer, deltas[row], step, f"change_{name}")
                m.d.comb += cell.changes[row].eq(made)
                if layer.backward:
                    terms.append(error_term(m, layer, later[row], weight, f"backward_{name}"))
            if terms:
                total = register(m, sum(terms[1:], terms[0]), f"errors_{column}")
                m.d.comb += self.errors[column].eq(total)
        dropped = layer.formats.weight.fraction + layer.activity.fraction - layer.sum_fraction
        self._sum_rows(m, products, control.closes, dropped)
        self._count(m, cells)
        return m


class DenseSynapse(SweptSynapse):
    """Above the first layer, it also gives `errors`: Σ w δ (eq. 4), for the layer below."""

    TILE = DenseTile
    _TILE_NAME = "tile"

    def __init__(self, layer: LayerConfig, room: Room) -> None:
        columns = layer.block.columns
        errors, count = Out(beats(shape(layer.formats.signal), columns)), Out(range(columns + 1))
        super().__init__(layer, room, errors=errors, scale_saturations=count, sum_saturations=count)

    delta_lane = staticmethod(delta_lane)

    @staticmethod
    def allowances(layer: LayerConfig) -> SweepAllowance:
        # A product by a δ that is not rounded takes a cycle more than a shift.
        (rows, columns), product = layer.block, not layer.levels
        forward = layer.beats_per_fold + tree_depth(columns) + 23 + product
        return SweepAllowance(forward, tree_depth(folds(rows, TILE_ROWS)) + 17 + 2 * product)

    @classmethod
    def cost(cls, layer: LayerConfig, room: Room) -> Cost:
        (rows, columns), weight = layer.block, layer.formats.weight.width
        cell = Cost(1, 0, weight + layer.activity.width) + prices.shifter(layer, weight + 1)
        column = prices.column(layer) + prices.scaler(layer) + Cost(logic_cells=100)
        if layer.backward:
            term = weight + (layer.levels or layer.formats.signal.width)
            cell += prices.shifter(layer, term) + Cost(logic_cells=term)
            if layer.row_folds > 1:
                column += prices.lut_ram(term + 6, layer.column_folds, layer.lut_ram_bits)
        return super().cost(layer, room) + (column + cell * rows) * columns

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
        if layer.backward:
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
            error, overflows = narrowed(layer.formats.signal, total, error_fraction(layer))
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
            if layer.fold_cycles > 1:
                name, depth = f"partial_{column}", layer.column_folds
                write, read = store(m, name, width, depth, layer.lut_ram_bits, clocked=False)
                m.d.comb += [write.en.eq(block.valid), write.addr.eq(block.column_fold)]
                m.d.comb += [write.data.eq(both), read.addr.eq(before.column_fold)]
                earlier = read.data
            m.d.sync += so_far.eq(Mux(before.row_fold == 0, 0, earlier))
            sums.append(register(m, both.as_signed(), f"both_{column}"))
        return sums


SYNAPSE = DenseSynapse
