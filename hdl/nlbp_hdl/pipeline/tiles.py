"""Two rows of a synapse's block, with all that they need close by.

A tile has no reset and no control of its own. Each field of its `control` belongs to whichever
block has reached the stage that uses it, so that nothing wide has to wait in the tile.
"""

from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Integers
from ..shared.multiplier import Multiplier
from ..shared.registers import adder_tree, delayed, register, relayed, shape
from .beats import delta_lane, sum_lane
from .config import LayerConfig
from .counting import count_flags
from .products import delta_latency, error_term, multiply, product_change, weight_change
from .weights import Weights, read_latency

#: Two weights fill the widest word of a block RAM.
TILE_ROWS = 2


def tree_depth(terms: int) -> int:
    return (terms - 1).bit_length()


def starting_words(layer: LayerConfig, rows: range) -> list[Integers | None]:
    """For each column of the block, what its cells in these `rows` hold at each address."""
    (height, width), symbols = layer.block, max(1, layer.alphabet)
    if not layer.contents:
        return [None] * width
    weights = layer.contents.weights[:, 1:]
    whole = np.zeros((layer.row_folds * height, layer.column_folds * width * symbols), np.int64)
    whole[: weights.shape[0], : weights.shape[1]] = weights
    cells = whole.reshape(layer.row_folds, height, layer.column_folds, width, symbols)[:, rows]
    return list(cells.transpose(3, 0, 2, 4, 1).reshape(width, layer.depth, len(rows)))


class RowTile(wiring.Component):
    """What both kinds of tile share: each row's sum, and its link in the chain that takes it out.

    control: `closes` ends the rows' sums, `summed` cycles after their weights are read.
    chain_in, chain_out: a row's sum a cycle after `closes`, and at other times what came in.
    """

    def __init__(
        self, layer: LayerConfig, rows: int, control: dict[str, Any], ports: dict[str, Any]
    ) -> None:
        self._layer, self._rows = layer, rows
        sums = data.ArrayLayout(sum_lane(layer), rows)
        super().__init__(
            {
                "control": In(data.StructLayout(control | {"closes": 1})),
                "chain_in": In(sums),
                "chain_out": Out(sums),
                "saturations": Out(range(rows * layer.block.columns + 1)),
                **ports,
            }
        )

    def _arrivals(self, m: Module) -> tuple[Any, Any]:
        """The control and the δs."""
        if not self._layer.relays:
            return self.control, self.deltas
        return relayed(m, self.control), relayed(m, self.deltas, "relay_deltas")

    def _sum_rows(self, m: Module, terms: list[list[Value]], closes: Value, dropped: int) -> None:
        for row, (before, after) in enumerate(zip(self.chain_in, self.chain_out, strict=True)):
            total = adder_tree(m, terms[row], f"row_{row}")
            if self._layer.column_folds > 1:
                so_far = Signal(signed(len(after) + dropped), name=f"sum_{row}", reset_less=True)
                total = so_far + total
                m.d.sync += so_far.eq(Mux(closes, 0, total))
            link = Mux(closes, total.shift_right(dropped), before)
            m.d.comb += after.eq(register(m, link, f"link_{row}"))

    def _count(self, m: Module, cells: list[Weights]) -> None:
        flags = list(Cat(weights.saturated for weights in cells))
        m.d.comb += self.saturations.eq(count_flags(m, flags, "saturations"))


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
                if layer.index:
                    terms.append(error_term(m, layer, later[row], weight, f"backward_{name}"))
            if terms:
                total = register(m, sum(terms[1:], terms[0]), f"errors_{column}")
                m.d.comb += self.errors[column].eq(total)
        dropped = layer.formats.weight.fraction + layer.activity.fraction - layer.sum_fraction
        self._sum_rows(m, products, control.closes, dropped)
        self._count(m, cells)
        return m


class OneHotTile(RowTile):
    """A column is a bank of weights, of which a letter picks one for each row. Nothing multiplies.

    control: each bank's `looks` for the forward sum, and its `visits` for the update.
    deltas: each row's change, with the visited weights.
    """

    def __init__(self, layer: LayerConfig, rows: range) -> None:
        spacing = layer.period - layer.shared_port
        self._banks = [
            Weights(layer, len(rows), layer.depth, spacing, looks=True, init=init)
            for init in starting_words(layer, rows)
        ]
        bank = self._banks[0]
        self.read_latency, self.summed = bank.latency, tree_depth(layer.block.columns)
        control = {
            "looks": data.ArrayLayout(bank.look.shape(), layer.block.columns),
            "visits": data.ArrayLayout(bank.visit.shape(), layer.block.columns),
        }
        super().__init__(layer, len(rows), control, {"deltas": In(bank.changes.shape())})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control, changes = self._arrivals(m)
        for column, bank in enumerate(self._banks):
            m.submodules[f"column_{column}"] = bank
            m.d.comb += [
                bank.look.eq(control.looks[column]),
                bank.visit.eq(control.visits[column]),
                bank.changes.eq(changes),
            ]
        terms = [[bank.seen[row] for bank in self._banks] for row in range(self._rows)]
        self._sum_rows(m, terms, control.closes, dropped=0)
        self._count(m, self._banks)
        return m
