"""What is compiled into a pipeline. Weights, rates and tables are loaded at run time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from math import prod, sqrt
from typing import ClassVar, NamedTuple

from ..errors import NlbpError
from ..formats import Fixed, Formats, Integers
from ..job import MOST_DELAY, MOST_LEVELS, LayerRates
from ..layers import Conv, Dense, Layer, in_lanes
from ..protocol import BOOK_SIZE, LETTER
from ..shared.delta import CentralDifference, DeltaCircuit, ForwardDifference
from .geometry import Geometry
from .job import PipelineJob

#: A beat of predictions must fit the half of the result queue that is kept free.
MOST_OUTPUT_LANES = 32
MOST_LAYERS = 16
#: The registers that a rule of one's own may add. With more, the cascade's `patience` could run
#: out while a δ is on its way.
MOST_RULE_LATENCY = 12
#: The cycles in which a weight's update is surely back in its memory, if its port is shared.
LEAST_SKIPPING = 6
#: So many lanes lie close enough together to share their control, and block RAMs.
NEAR_LANES = 8
#: With more, a narrow layer's control comes through a relay for each so many.
GROUP_LANES = 4
#: Where errors are sparse, about this share of patterns has any, and so many have a second.
#: Both are NetTalk's, over a run.
_ERRING, _FURTHER_ERRORS = 0.4, 0.42
#: Where δ is the error itself, its λ is 1 and its largest level is 2: this bit of a signal.
_ERROR_TOP = Formats().signal.fraction + 1
#: The share of a convolution's δs that are usually not zero, once they are rounded.
_ERRING_NEURONS = 0.2
#: The most cycles that a convolution's sweep spends in filling and emptying.
_SUMMING_MARGIN, _LEARNING_MARGIN = 24, 60
#: The words of the region in which the hidden layers' tables lie, one after the other.
_TABLE_WORDS = 1 << 16


def folds(count: int, block: int) -> int:
    """How many blocks cover `count`."""
    return -(-count // block)


def _groups(lanes: int, spreads: bool) -> list[range]:
    size = GROUP_LANES if spreads and lanes > NEAR_LANES else lanes
    return [range(lanes)[first : first + size] for first in range(0, lanes, size)]


class Block(NamedTuple):
    """The part of a layer's matrix that is handled in one cycle."""

    rows: int
    columns: int


class Room(NamedTuple):
    """The patterns that a synapse must be ready for."""

    #: In its ring of inputs, and in that of its skip path.
    inputs: int
    skipped: int
    #: That have been admitted, and are yet to be swept.
    ahead: int


class Fed(NamedTuple):
    """How a convolution's inputs come. Its block is free of that."""

    lanes: int
    beats: int


class Skipped(NamedTuple):
    """The network's inputs, as they come to a skip path. The fields are as in the first layer."""

    inputs: int
    columns: int
    alphabet: int = 0
    shared_port: bool = False


@dataclass(frozen=True, eq=False)
class Contents:
    """What a layer holds at start-up, where no host will load it. Only its rate and weights can
    change later."""

    #: Codes, with a row for each unit: its bias, its weights, and those of any skip path.
    weights: Integers
    table: Integers
    rates: LayerRates
    #: The registers `random`, `midpoint`, `low` and `high`.
    registers: Mapping[str, int]


@dataclass(frozen=True)
class LayerConfig:
    """One layer's share of a `PipelineConfig`."""

    index: int
    described: Layer
    #: Values in a pattern, or places in the window if the inputs are one-hot.
    inputs: int
    block: Block
    column_folds: int
    #: Units in one beat of this layer's h, V, ε and δ.
    lanes: int
    delay: int
    levels: int
    formats: Formats = field(default_factory=Formats)
    #: Symbols to a place, if the inputs are one-hot.
    alphabet: int = 0
    shared_port: bool = False
    lut_ram_bits: int | None = None
    #: The delay of the layer above, and of the layer below. Zero where there is none.
    delay_above: int = 0
    delay_below: int = 0
    logic_scalers: bool = False
    contents: Contents | None = None
    #: Other layers' tables lie in the same region, so its own begins at `index` × their size.
    paged: bool = False
    skip: Skipped | None = None
    #: If this is a layer's `skip_path`, that layer's `fold_cycles`.
    in_step: int = 0
    #: As in `Layer`, and the `activity_bits` of the layer below.
    forward_bits: int = 0
    activity_bits: int = 0
    input_bits: int = 0
    #: If its errors are queued, the beats of the layer below that make a block's columns.
    gather: int = 0
    #: It shares its port, and takes no turn for the update of a pattern whose δs are all zero.
    skips_updates: bool = False
    #: A table serves two look-ups.
    shares_tables: bool = False
    #: As in `LayerRates`, if no run can have another.
    top: int | None = None
    #: Only a convolution has this.
    fed: Fed | None = None
    #: Its `period` is to hold however many δs are not zero.
    steady: bool = False

    @property
    def units(self) -> int:
        return self.described.units

    @property
    def geometry(self) -> Geometry:
        assert isinstance(self.described, Conv)
        return Geometry(self.described, self.block.columns)

    @property
    def fan_in(self) -> int:
        """The terms of one sum."""
        return prod(self.geometry.conv.window) if self.fed else self.inputs

    @property
    def neurons(self) -> "LayerConfig":
        """The layer as its neurons see it. Under an average pool, they are more than its units."""
        if not self.fed:
            return self
        described = Dense(self.described.neurons, self.described.curve)
        return replace(self, described=described, block=Block(self.lanes, 1), fed=None)

    @property
    def skip_path(self) -> "LayerConfig":
        """The skip path's synapse, as if it were a layer. It has this layer's rows and δ."""
        assert self.skip
        inputs, columns, alphabet, shared_port = self.skip
        return replace(
            self,
            inputs=inputs,
            block=Block(self.block.rows, columns),
            column_folds=folds(inputs, columns),
            alphabet=alphabet,
            shared_port=shared_port,
            skip=None,
            in_step=self.fold_cycles,
            forward_bits=0,
            activity_bits=0,
            input_bits=0,
        )

    @property
    def backward(self) -> bool:
        """Whether its inputs are a layer's activities, to which it gives errors."""
        return bool(self.index) and not self.in_step

    @property
    def broadcast(self) -> bool:
        """As in `Matrix`."""
        return bool(self.in_step) or in_lanes(self.index)

    @property
    def relays(self) -> bool:
        """Whether each tile registers its control. A part with no LUT RAM is small: its wires are
        short, and every register takes a logic cell."""
        return self.lut_ram_bits != 0

    @property
    def groups(self) -> list[range]:
        """Its lanes, by the relay that they share."""
        narrow = bool(self.forward_bits or self.activity_bits)
        return _groups(self.lanes, self.relays and narrow)

    @property
    def input_lanes(self) -> int:
        return self.fed.lanes if self.fed else self.block.columns // max(1, self.gather)

    @property
    def input_beats(self) -> int:
        return self.fed.beats if self.fed else self.column_folds * max(1, self.gather)

    @property
    def input_groups(self) -> list[range]:
        return _groups(self.input_lanes, self.relays and bool(self.gather))

    @property
    def keeps_copy(self) -> bool:
        """Whether a one-hot layer's forward sum reads a memory of its own."""
        return bool(self.alphabet) and not self.shared_port

    @property
    def tile_rows(self) -> int:
        """Two weights fill the widest word of a block RAM, and so do four narrow copies."""
        return 4 if self.keeps_copy and 0 < self.forward_bits <= 9 else 2

    @property
    def passes_changes(self) -> bool:
        """Whether the biases take their changes from the synapse, and so need no long queue."""
        return self.keeps_copy and len(self.groups) > 1 and self.beats_per_fold == 1

    @property
    def multiplies(self) -> bool:
        """Whether a product with V takes a multiplier."""
        return not 0 < self.input_bits <= 2

    @property
    def lead(self) -> int:
        """Cycles by which a beat of sums is announced before its values, which then need not
        wait in registers while their biases are fetched."""
        return 0 if self.relays else 2

    @property
    def waiting_deltas(self) -> int:
        """Patterns whose δ can be waiting. The others in flight are still in the layers above."""
        return self.delay - self.delay_above

    @property
    def row_folds(self) -> int:
        return folds(self.geometry.conv.channels if self.fed else self.units, self.block.rows)

    @property
    def beats_per_fold(self) -> int:
        return self.block.rows // self.lanes

    @property
    def beats(self) -> int:
        """Beats in a pattern. Lanes past the last unit carry zeros."""
        return self.units // self.lanes if self.fed else self.row_folds * self.beats_per_fold

    @property
    def pace(self) -> int:
        """Cycles to a block that is updated."""
        return 1 + self.shared_port

    @property
    def fold_cycles(self) -> int:
        """The least cycles to a row fold. Of a layer and its skip path, the quicker waits."""
        if self.skips_updates:
            return max(self.column_folds, self.beats_per_fold)
        other, skip = self.in_step, self.skip
        if skip:
            other = folds(skip.inputs, skip.columns) * (1 + skip.shared_port)
        return max(self.column_folds * self.pace, other)

    @property
    def summing_cycles(self) -> int:
        places = prod(self.geometry.conv.places) if self.fed else 1
        return places * self.row_folds * self.fold_cycles

    @property
    def serving_cycles(self) -> int:
        """For one δ of a convolution: its window and its bias. With a rest, if the next δ could
        else visit a sum that is not yet back in its memory."""
        return self.column_folds + 4 if self.backward else max(self.column_folds + 1, 4)

    def learning_cycles(self, erring: float) -> float:
        """A convolution's, if that share of its δs are not zero: it finds them and serves them,
        and then updates its weights while its errors leave."""
        conv = self.geometry.conv
        serving = conv.neurons * max(1, erring * self.serving_cycles) + self.serving_cycles
        concluding = max(conv.channels * (self.column_folds + 1), self.input_beats * self.backward)
        return serving + concluding + _LEARNING_MARGIN

    @property
    def least_period(self) -> int:
        if not self.fed:
            return self.summing_cycles
        margin = _SUMMING_MARGIN + self.beats_per_fold
        return max(self.summing_cycles + margin, self.input_beats, round(self.learning_cycles(0)))

    @property
    def usual_period(self) -> float:
        """With the cycles that errors add, if they are queued or their lack is made use of."""
        if self.fed:
            erring = 1 if self.steady or not self.levels else _ERRING_NEURONS
            return max(self.least_period, self.learning_cycles(erring))
        more = 0.0
        if self.gather and self.block.rows > 1:
            # The more row folds there are, the fewer errors meet in one.
            more = _FURTHER_ERRORS / sqrt(self.row_folds) * self.column_folds
        elif self.skips_updates:
            more = _ERRING * self.row_folds * self.column_folds
        return self.least_period + more

    @property
    def period(self) -> int:
        """Cycles to a sweep."""
        return round(self.usual_period)

    @property
    def depth(self) -> int:
        """Weights to a cell."""
        return self.row_folds * self.column_folds * max(1, self.alphabet)

    @property
    def activity(self) -> Fixed:
        """The format of the inputs, if they are dense."""
        return self.formats.activity(self.input_bits) if self.backward else self.formats.signal

    @property
    def seen(self) -> Fixed:
        """The format of a weight in the sums."""
        return self.formats.forward(self.forward_bits)

    @property
    def sum_fraction(self) -> int:
        """Fraction bits of a sum on its way to the bias: all that can change the rounded h."""
        weight, signal = self.formats.weight.fraction, self.formats.signal.fraction
        if self.alphabet:
            return weight
        # Two sums of products are yet to be added, and their last bits may carry.
        exact = self.in_step or (self.skip and not self.skip.alphabet)
        return weight + signal if exact else max(weight, signal + 1)


@dataclass(frozen=True)
class PipelineConfig(PipelineJob):
    """Only `topology`, `formats`, `delays`, `levels` and the job's fields decide the bits."""

    blocks: tuple[Block, ...]
    delays: tuple[int, ...]
    levels: tuple[int, ...]
    output_lanes: int = 1
    #: One-hot weights are held once and read in turns, and not twice and read together.
    shared_port: bool = False
    #: Letters of text that the chip can keep and replay. With none, text is streamed.
    letters: int = 0
    #: The same for patterns of numbers.
    kept_rows: int = 0
    #: A memory of up to so many bits goes into LUT RAM. None leaves the choice to synthesis,
    #: and 0 says that the part has none.
    lut_ram_bits: int | None = None
    #: Only the cells have hard multipliers. Steps, gains and squares are made in logic.
    logic_scalers: bool = field(default=False, compare=False)
    #: Each layer's `gather`. Empty means that none queues its errors.
    gathers: tuple[int, ...] = ()
    #: For each convolution, the lanes in which its inputs come, and 0 for any other layer.
    fed_lanes: tuple[int, ...] = ()
    #: As in `LayerConfig`.
    steady: bool = field(default=False, compare=False)
    #: As in the first `LayerConfig`.
    skips_updates: bool = False
    #: A block RAM can be read at two addresses at once. A narrow layer's tables make use of that.
    dual_ports: bool = field(default=False, compare=False)
    #: For each layer, if the pipeline is to run with no host.
    contents: tuple[Contents, ...] = ()

    #: Its neurons are always the non-linear ones.
    backprop: ClassVar[bool] = False
    #: It learns so fast that a slow CRC would hold it up.
    quick_crc: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "gathers", self.gathers if any(self.gathers) else ())
        fed = self.fed_lanes or [layer.shares_weights for layer in self.topology]
        object.__setattr__(self, "fed_lanes", tuple(map(int, fed)) if any(fed) else ())
        for holds, demand in self._demands():
            if not holds:
                raise NlbpError(f"a pipeline needs {demand}")

    def _demands(self) -> Iterator[tuple[bool, str]]:
        topology, count = self.topology, len(self.topology)
        yield not topology.recurrent, "a network that is not recurrent"
        yield 1 <= count <= MOST_LAYERS, f"1 to {MOST_LAYERS} layers of weights"
        yield self.formats.weight_bits >= 8, "weights of 8 to 18 bits"
        lengths = {len(self.blocks), len(self.delays), len(self.levels)}
        yield lengths == {count}, "a block, a delay and error levels for each layer"
        falling = all(below > above for below, above in pairwise((MOST_DELAY + 1, *self.delays, 0)))
        yield falling, "delays that fall strictly towards the output, and end at 1 or more"
        yield all(0 <= each <= MOST_LEVELS for each in self.levels), f"0 to {MOST_LEVELS} levels"
        yield len(self.forward_bits) in (0, count), "forward bits for each layer"
        yield len(self.activity_bits) in (0, count - 1), "activity bits for each hidden layer"
        yield min(map(min, self.blocks)) >= 1, "blocks of at least one cell"
        yield 1 <= self.output_lanes <= MOST_OUTPUT_LANES, f"1 to {MOST_OUTPUT_LANES} output lanes"
        yield topology[-1].has_table or not self.nudged_output, "a curve to nudge its outputs"
        yield topology[-1].units > 1 or not topology.softmax, "two outputs or more for a softmax"
        yield count > 1 or not topology.skip, "a hidden layer for a skip path"
        room = _TABLE_WORDS // self.formats.table_size
        yield count - 1 <= room, f"at most {room} hidden layers with tables of this size"
        yield not (self.rule and self.central), "the central nudge or a rule of one's own, not both"
        quick = self.rule_latency <= MOST_RULE_LATENCY
        yield quick, f"a rule whose two latencies add up to at most {MOST_RULE_LATENCY}"
        yield not topology[-1].shares_weights, "a dense last layer"
        if self.alphabet:
            yield not topology[0].shares_weights, "a dense first layer for text"
            most = 1 << LETTER["letter"]
            yield self.alphabet <= most, f"an alphabet of at most {most} symbols"
            yield topology[0].inputs % self.alphabet == 0, "a whole number of places in its window"
            yield topology[-1].units <= BOOK_SIZE, f"at most {BOOK_SIZE} outputs for text"
            yield not self.kept_rows, "inputs that are numbers to keep rows"
        else:
            yield not (self.shared_port or self.letters), "one-hot inputs to keep text"
        if self.skips_updates:
            able = self.shared_port and not (topology.skip or self.contents)
            yield able, "a host, a shared port and no skip path to skip updates"
            yield self.layers[0].least_period >= LEAST_SKIPPING, "a long sweep to skip updates"
        for layer in self.layers:
            yield layer.block.rows % layer.lanes == 0, "rows that fill whole beats"
            in_time = layer.beats_per_fold <= layer.fold_cycles
            yield in_time, "each block's sums to leave before the next block's are ready"
            if layer.fed:
                powers = layer.lanes.bit_count() == layer.input_lanes.bit_count() == 1
                whole = powers and layer.geometry.conv.channels % layer.lanes == 0
                yield whole, "a convolution's lanes to be a power of two that divides its channels"
            if layer.gather:
                able = (
                    layer.index and layer.levels and not (layer.skip or layer.fed or self.contents)
                )
                yield bool(able), "a host, rounded errors and a layer below to queue errors"
                beats = self.layers[layer.index - 1].beats
                whole = layer.block.columns % layer.gather == beats % layer.gather == 0
                yield whole, "columns that are whole beats of the layer below"
                in_time = layer.least_period >= max(2, beats)
                yield in_time, "queued errors to leave within a sweep"

    @property
    def circuit(self) -> type[DeltaCircuit]:
        """What makes δ."""
        if self.rule:
            return self.rule.buildable
        return CentralDifference if self.central else ForwardDifference

    @property
    def rule_latency(self) -> int:
        """The cycles that a δ takes beyond those of the built-in rules."""
        return self.rule.nudge_latency + self.rule.delta_latency if self.rule else 0

    @property
    def room_for_rows(self) -> int:
        """In patterns."""
        return self.kept_rows

    @property
    def job(self) -> PipelineJob:
        return PipelineJob(**{each.name: getattr(self, each.name) for each in fields(PipelineJob)})

    @cached_property
    def layers(self) -> tuple[LayerConfig, ...]:
        layers, count = list[LayerConfig](), len(self.topology)
        zeros = (0,) * count
        gathers, forward_bits = self.gathers or zeros, self.forward_bits or zeros
        input_bits = 0, *(self.activity_bits or zeros[1:]), 0
        taken = zip(self.blocks, gathers, self.fed_lanes or zeros, strict=True)
        widths = [fed or block.columns // max(1, gather) for block, gather, fed in taken]
        widths.append(self.output_lanes)
        places = self.topology[0].inputs // max(1, self.alphabet)
        skipped = Skipped(places, widths[0], self.alphabet, self.shared_port)
        for index, (described, block) in enumerate(zip(self.topology, self.blocks, strict=True)):
            beats = layers[-1].beats if index else folds(places, widths[0])
            fed, column_folds = None, folds(beats, gathers[index] or 1)
            if isinstance(described, Conv):
                geometry = Geometry(described, block.columns)
                fed, column_folds = (
                    Fed(widths[index], beats),
                    geometry.chunks * geometry.window_rows,
                )
            layers.append(
                LayerConfig(
                    index,
                    described,
                    described.inputs if index else places,
                    block,
                    column_folds,
                    widths[index + 1],
                    self.delays[index],
                    self.levels[index],
                    self.formats,
                    0 if index else self.alphabet,
                    self.shared_port and not index,
                    self.lut_ram_bits,
                    (*self.delays, 0)[index + 1],
                    (0, *self.delays)[index],
                    self.logic_scalers,
                    self.contents[index] if self.contents else None,
                    paged=count > 2 and index < count - 1,
                    skip=skipped if described.skip else None,
                    forward_bits=forward_bits[index],
                    activity_bits=input_bits[index + 1],
                    input_bits=input_bits[index],
                    gather=gathers[index],
                    top=_ERROR_TOP if index == count - 1 and not self.nudged_output else None,
                    fed=fed,
                    steady=self.steady,
                    skips_updates=self.skips_updates and not index,
                    shares_tables=self.dual_ports and self.is_narrow and not self.contents,
                )
            )
        return tuple(layers)

    @property
    def period(self) -> int:
        """Cycles to a pattern, if the delays are long enough to hide the latencies."""
        return max(layer.period for layer in self.layers)

    @property
    def row_beats(self) -> dict[str, int]:
        """The beats in which a pattern comes."""
        return {"inputs": self.layers[0].input_beats, "targets": self.layers[-1].beats}

    def input_capacity(self, index: int) -> int:
        """Patterns of inputs that a layer must have room for."""
        if index:
            # The layer below cannot run further ahead than its delay.
            return self.delays[index - 1]
        # Those that wait for their δ, the one being summed, and the next ones on their way in.
        return self.delays[0] + 2 + folds(8, self.period)

    def room(self, index: int) -> Room:
        first = self.input_capacity(0)
        return Room(self.input_capacity(index), first, first + self.delays[0])
