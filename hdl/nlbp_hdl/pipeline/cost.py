"""What a pipeline takes of an FPGA, without synthesis."""

from dataclasses import dataclass
from functools import lru_cache

from amaranth import Shape

from ..protocol import LETTER
from ..shared.store import BANK_WORDS
from .beats import change_lane, delta_lane, input_lane, sum_lane, target_lane
from .config import LayerConfig, PipelineConfig, folds
from .queues import in_lut_ram, memories
from .replay import text_banks
from .tiles import TILE_ROWS, tree_depth
from .weights import read_latency

#: The widths of an 18-kbit block RAM, and its depth at each.
_BLOCK_RAM_SHAPES = {36: 512, 18: 1024, 9: 2048, 4: 4096, 2: 8192, 1: 16384}
#: The same for the 4-kbit RAMs of the iCE40, which is the one family with no LUT RAM.
_SMALL_RAM_SHAPES = {16: 256, 8: 512, 4: 1024, 2: 2048}
#: What a LUT RAM of 16 × 4 bits takes.
_LUT_RAM_CELLS = 6
#: The link, the commands, the counters and the steward.
_FIXED_CELLS = 2300
#: The streams, the control registers, the counters and the steward of an export.
_EXPORT_CELLS = 900
#: The unpacker and the shuffle, for kept rows.
_UNPACKER_CELLS = 1400
#: A multiplier that is made in logic.
_PRODUCT_CELLS = 400
#: A guess at a stage of a user's own circuit, for each look-up: a register, and an adder before it.
_RULE_STAGE_CELLS = 32
#: The two bits by which a weight may be too wide for an iCE40's multiplier.
_WIDENING_CELLS = 70


@dataclass(frozen=True)
class Cost:
    """The multipliers are exact. The logic cells are an estimate, within about a tenth."""

    multipliers: int = 0
    block_rams: int = 0
    logic_cells: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.multipliers + other.multipliers,
            self.block_rams + other.block_rams,
            self.logic_cells + other.logic_cells,
        )

    def __mul__(self, count: int) -> "Cost":
        return Cost(self.multipliers * count, self.block_rams * count, self.logic_cells * count)

    def shares(self, budget: "Cost") -> dict[str, float]:
        """By resource, how much of `budget` this is."""
        return {name: used / max(1, getattr(budget, name)) for name, used in vars(self).items()}


def _block_ram(width: int, depth: int, small: bool = False) -> Cost:
    shapes = (_SMALL_RAM_SHAPES if small else _BLOCK_RAM_SHAPES).items()
    count, high = min((folds(width, w) * folds(depth, d), folds(depth, d)) for w, d in shapes)
    return Cost(block_rams=count, logic_cells=width * (high - 1))


def _lut_ram(width: int, depth: int, lut_ram_bits: int | None) -> Cost:
    if lut_ram_bits == 0:
        return Cost(logic_cells=width * (2 * depth - 1))
    if depth == 1:
        return Cost()
    high = folds(depth, 16)
    return Cost(logic_cells=folds(width, 4) * high * _LUT_RAM_CELLS + width * (high - 1))


@lru_cache(maxsize=4096)
def _store(width: int, depth: int, lut_ram_bits: int | None) -> Cost:
    if in_lut_ram(width, depth, 1 if lut_ram_bits is None else lut_ram_bits):
        held = _lut_ram(width, depth, lut_ram_bits)
    else:
        held = _block_ram(width, depth, small=lut_ram_bits == 0)
    return held + Cost(logic_cells=depth.bit_length())


def _backlog(layer: LayerConfig, lane: int, depth: int) -> Cost:
    width = lane * layer.lanes
    if memories(width, depth, layer.lut_ram_bits, layer.lanes) > 1:
        return _block_ram(lane, depth) * layer.lanes
    return _store(width, depth, layer.lut_ram_bits)


def _scaler(layer: LayerConfig) -> Cost:
    return Cost(logic_cells=_PRODUCT_CELLS) if layer.logic_scalers else Cost(1)


def _weights(layer: LayerConfig, lanes: int, depth: int, spacing: int, copies: int = 1) -> Cost:
    width = lanes * layer.formats.weight.width
    if read_latency(layer, depth, spacing) == 2:
        held = _store(width, depth, layer.lut_ram_bits)
    else:
        held = _lut_ram(width, depth, layer.lut_ram_bits)
    return held * copies + Cost(logic_cells=width + lanes * (layer.formats.weight.width + 10))


def _shifter(layer: LayerConfig, width: int) -> Cost:
    """A product with δ."""
    return Cost(logic_cells=width * max(1, tree_depth(layer.levels))) if layer.levels else Cost(1)


def _synapse(layer: LayerConfig) -> Cost:
    rows, columns = layer.block
    copies = 2 if layer.alphabet and not layer.shared_port else 1
    spacing = layer.period - layer.shared_port
    column = _weights(layer, TILE_ROWS, layer.depth, spacing, copies) * (rows // TILE_ROWS)
    column += _weights(layer, 1, layer.depth, spacing, copies) * (rows % TILE_ROWS)
    weight, total = layer.formats.weight.width, sum_lane(layer).width
    row = Cost(logic_cells=total * (1 + (layer.column_folds > 1)) + 10)
    if layer.alphabet:
        return (column + Cost(logic_cells=rows * (weight + 2) + 50)) * columns + row * rows
    cell = Cost(1, logic_cells=weight + layer.activity.width) + _shifter(layer, weight + 1)
    column += _scaler(layer) + Cost(logic_cells=100)
    if layer.index:
        term = weight + (layer.levels or layer.formats.signal.width)
        cell += _shifter(layer, term) + Cost(logic_cells=term)
        column += _lut_ram(term + 6, layer.column_folds, layer.lut_ram_bits) * (layer.row_folds > 1)
    return (column + cell * rows) * columns + row * rows


def layer_cost(layer: LayerConfig, capacity: int, look_ups: int, exported: bool) -> Cost:
    """With `capacity` patterns of inputs, and `look_ups` of the table for each unit."""
    formats, lanes, bits = layer.formats, layer.lanes, layer.lut_ram_bits
    change = change_lane(formats).width
    delta = change if layer.alphabet else Shape.cast(delta_lane(layer)).width
    inputs = input_lane(layer).width * layer.block.columns
    cost = _synapse(layer) + Cost(logic_cells=600)
    cost += _store(inputs, capacity * layer.column_folds, bits) * 2
    cost += (
        _store(delta * lanes, layer.waiting_deltas * layer.row_folds, bits) * layer.beats_per_fold
    )
    cost += _weights(layer, lanes, layer.beats, layer.period)
    cost += _backlog(layer, change, layer.waiting_deltas * layer.beats)
    lane = Cost(logic_cells=100 + 220 * bool(layer.levels)) + _shifter(layer, change)
    lane += _store(formats.entry.width, formats.table_size, 0 if bits == 0 else None) * look_ups
    if look_ups > 1:
        kept = formats.signal.width + formats.entry.width * (look_ups == 2)
        cost += _backlog(layer, kept, layer.delay * layer.beats)
        # An export's gains are constants.
        lane += _scaler(layer) * (not exported) + Cost(logic_cells=100)
    return cost + lane * lanes


def look_ups(config: PipelineConfig, index: int) -> int:
    """A unit's copies of the table. Where a rule wants g(h), the activity is kept instead."""
    if index < config.topology.layers - 1 or config.nudged_output:
        return 1 + max(1, sum(map(abs, config.circuit.signs)))
    return int(not config.topology.linear_output)


def pipeline_cost(config: PipelineConfig, buffer_bytes: int) -> Cost:
    """Of all that is on a board, with a link buffer of `buffer_bytes` each way.

    With none, it is of an export.
    """
    first, last, bits = config.layers[0], config.layers[-1], config.lut_ram_bits
    if buffer_bytes:
        cost = _scaler(first) + Cost(logic_cells=_FIXED_CELLS) + _block_ram(8, buffer_bytes) * 2
        cost += _block_ram(config.formats.step.width, 128)
    else:
        cost = Cost(logic_cells=_EXPORT_CELLS + 24 * (first.inputs + 3 * last.units))
        for width in 2, 2, 16 * last.units:
            cost += _store(width, config.input_capacity(0), bits)
    for layer in config.layers:
        capacity = config.input_capacity(layer.index)
        tables = look_ups(config, layer.index)
        cost += layer_cost(layer, capacity, tables, not buffer_bytes)
        stages = config.rule_latency * max(0, tables - 1) * layer.lanes
        cost += Cost(logic_cells=_RULE_STAGE_CELLS * stages)
    cost += (_scaler(last) + Cost(logic_cells=120)) * last.lanes
    target = target_lane(config.formats, bool(config.alphabet)).width
    for width, capacity in (
        (config.formats.signal.width, last.delay),
        (target, config.input_capacity(0)),
    ):
        cost += _store(width * last.lanes, capacity * last.beats, bits)
    if config.alphabet and buffer_bytes:
        for name in "phoneme", "stress":
            cost += _store(16, 1 << LETTER[name], bits) * folds(last.units, 16)
    if bits == 0 and config.formats.step.width > 16:
        cost += Cost(logic_cells=_WIDENING_CELLS * cost.multipliers)
    if config.letters:
        banks = text_banks(first.inputs)
        cost += _store(16, folds(config.letters, banks), bits) * banks
        cost += _block_ram(6 * (first.inputs + 2), 128) + Cost(logic_cells=600 + 8 * banks**2)
    if config.kept_rows:
        cost += Cost(block_rams=2, logic_cells=_UNPACKER_CELLS)
        widths = first.block.columns, last.lanes
        for lanes, beats in zip(widths, config.row_beats.values(), strict=True):
            width, banks = 16 * lanes, folds(config.kept_rows * beats, BANK_WORDS)
            cost += _block_ram(width, BANK_WORDS) * banks + _lut_ram(width, 32, bits)
            cost += Cost(logic_cells=width * (1 + banks // 3) + 4 * banks)
    return cost
