"""A pass: one sweep of the sequencer over a block of weights, one slot a cycle.

A slot pairs an *item*, on the serial side of a matrix, with a *fold*, a lane-wide slice of its
other side. Its weights are in row `row + fold × stride + column`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..config import CoreConfig

WORD_BITS = 16
#: Addresses that each pass takes in the program's region.
PASS_WORDS = 16


class Order(IntEnum):
    BY_FOLD = 0  # every item of a fold, then the next fold
    BY_ITEM = 1  # every fold of an item, then the next item
    BY_LANE = 2  # as BY_ITEM, one lane at a time


class Source(IntEnum):
    """Where the items' values come from."""

    ONE = 0
    SERIAL = 1
    INPUTS = 2
    PAIRS = 3  # inputs that name their own columns
    HOST = 4  # ones, with a word from the host as each one's rate
    RANDOM = 5


class WeightSource(IntEnum):
    STORED = 0
    ONE = 1
    ZERO = 2


class Operand(IntEnum):
    """What a lane multiplies its weight by."""

    BROADCAST = 0
    UNIT = 1
    VELOCITY = 2


class Sum(IntEnum):
    NONE = 0
    LANES = 1  # each lane accumulates, for its own neuron
    TREE = 2  # the lanes are added up, for the serial neuron


class Update(IntEnum):
    NONE = 0
    ONLINE = 1
    DEFER = 2
    RELEASE = 3


#: Those that change a weight, and those that change what is pending for it.
WEIGHT_UPDATES = Update.ONLINE, Update.RELEASE
PENDING_UPDATES = Update.DEFER, Update.RELEASE


class Mode(IntEnum):
    """What a neuron gives."""

    LINEAR = 0
    ACTIVATE = 1  # eq. 1
    DELTA = 2  # eq. 24
    CENTRAL = 3


DELTA_MODES = Mode.DELTA, Mode.CENTRAL


class Field(IntEnum):
    """The fields that a neuron remembers. BASE is what a relaxation adds its sums to."""

    NONE = 0
    LAST = 1
    BASE = 2


class Destination(IntEnum):
    """Where the serial neuron's result goes."""

    STORE = 0
    JUDGE = 1  # store its target minus it (eq. 2)
    EMIT = 2
    EMIT_SUM = 3  # emit the neuron's input, in the step format


class Stamp(IntEnum):
    """What a lazy release notes as the time that a row was last used."""

    NONE = 0
    NOW = 1
    ZERO = 2


class Then(IntEnum):
    NEXT = 0
    FINISH = 1
    FINISH_UNLESS_BATCH_ENDS = 2
    REPEAT_UNTIL_SETTLED = 3


@dataclass(frozen=True)
class Pass:
    order: Order = Order.BY_FOLD
    last_item: int = 0
    last_fold: int = 0
    #: The last lane that the last fold uses.
    last_lane: int = 0
    row: int = 0
    stride: int = 0
    #: The address of the pass's first unit in the lanes, and in the serial stage.
    first_lane_unit: int = 0
    first_serial_unit: int = 0

    source: Source = Source.ONE
    #: Item 0 is the bias: its value is 1, and it has no ε.
    bias_item: bool = False
    #: Lanes sum with `gain` × the item's value, and update with `rate` × it.
    gain: int = 0
    rate: int = 0
    gain_alternates: bool = False
    rate_alternates: bool = False

    lanes: bool = True
    bias_lane: bool = False
    weights: WeightSource = WeightSource.STORED
    operand: Operand = Operand.BROADCAST
    sum: Sum = Sum.NONE
    update: Update = Update.NONE
    #: An index into BATCH_SHIFTS.
    shift: int = 0
    stamp: Stamp = Stamp.NONE
    stochastic: bool = False

    mode: Mode = Mode.LINEAR
    output_table: bool = False
    #: The field that the neuron adds its input to, and the one that it keeps the total as.
    recall: Field = Field.NONE
    keep: Field = Field.NONE
    result: Destination = Destination.STORE
    #: Note whether any result has moved since it was last watched.
    watch: bool = False

    #: The pass waits for a pattern. The pattern is given up when the program finishes.
    takes_pattern: bool = False
    opens_loop: bool = False
    then: Then = Then.NEXT
    #: Idle cycles after each slot, after each sum, and after the pass. Only the last that
    #: applies counts.
    paced: bool = False
    gap: int = 0
    delay: int = 0

    @property
    def hints(self) -> dict[str, bool]:
        """What follows from the fields, but would take the sequencer too long to work out."""
        gaps, each_closes = self.gap > 0, self.order == Order.BY_LANE and self.sum == Sum.TREE
        return {
            "one_item": self.last_item == 0,
            "one_fold": self.last_fold == 0,
            "starts_at_tail": self.order != Order.BY_LANE or self.last_lane == 0,
            "takes_words": self.source == Source.HOST,
            "delays": self.delay > 0,
            "rests_always": self.paced or (gaps and each_closes),
            "rests_after_items": gaps and self.order == Order.BY_FOLD,
            "rests_after_folds": gaps and self.order == Order.BY_ITEM,
            "rests_after_lanes": gaps and self.order == Order.BY_LANE,
        }


def address_bits(depth: int) -> int:
    return (depth - 1).bit_length()


def pass_widths(config: CoreConfig) -> dict[str, int]:
    """The bits of each of `Pass`'s fields, lowest first. A feature that is off takes none."""
    rows, folds = address_bits(config.rows), address_bits(config.lane_units)
    serial, step = address_bits(config.serial_units), config.formats.step.width
    pending, recurrent = int(config.pending_rows > 0), int(config.recurrent)
    return {
        # Rates change with each epoch, so they lie together.
        "rate": step,
        "gain": step,
        "shift": 2 * pending,
        "gain_alternates": 1,
        "rate_alternates": 1,
        "order": 2,
        "last_item": max(rows, serial),
        "last_fold": folds,
        "last_lane": address_bits(config.lanes),
        "row": rows,
        "stride": rows,
        "first_lane_unit": folds,
        "first_serial_unit": serial,
        "source": 3,
        "bias_item": 1,
        "lanes": 1,
        "bias_lane": 1,
        "weights": 2,
        "operand": 1 + pending,
        "sum": 2,
        "update": 1 + pending,
        "stamp": 2 * pending,
        "stochastic": int(config.stochastic),
        "mode": 2,
        "output_table": 1,
        "recall": 1 + recurrent,
        "keep": 1 + recurrent,
        "result": 2,
        "watch": recurrent,
        "takes_pattern": 1,
        "opens_loop": recurrent,
        "then": 1 + max(pending, recurrent),
        "gap": (max(2, config.look_ups) * config.lanes_per_table).bit_length(),
        # An own rule may take more look-ups and more cycles.
        "delay": 8 if config.rule else 6,
        **dict.fromkeys(Pass().hints, 1),
    }


def words_per_pass(config: CoreConfig) -> int:
    return -(-sum(pass_widths(config).values()) // WORD_BITS)


def encode(config: CoreConfig, passes: list[Pass]) -> dict[int, int]:
    """The program's region, as address → word."""
    words = {}
    for number, one in enumerate(passes):
        bits, offset, values = 0, 0, vars(one) | one.hints
        for name, width in pass_widths(config).items():
            value = int(values[name])
            if not 0 <= value < 1 << width:
                raise ValueError(f"{name} = {value} does not fit this core's {width} bits")
            bits |= value << offset
            offset += width
        for word in range(words_per_pass(config)):
            words[number * PASS_WORDS + word] = bits >> word * WORD_BITS & (1 << WORD_BITS) - 1
    return words


def decode(config: CoreConfig, words: Sequence[int]) -> Pass:
    """A pass that does what the one does that `encode` gave these words for."""
    bits = sum(word << number * WORD_BITS for number, word in enumerate(words))
    values = {}
    for name, width in pass_widths(config).items():
        bits, values[name] = divmod(bits, 1 << width)
    # The two differ only where every slot ends a sum, and `paced` then does nothing.
    values["paced"] = values["rests_always"]
    return Pass(**{name: type(plain)(values[name]) for name, plain in vars(Pass()).items()})
