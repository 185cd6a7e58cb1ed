"""What is fixed when a core is built. Everything else is loaded at run time."""

from dataclasses import dataclass, field
from typing import ClassVar

from .errors import NlbpError
from .formats import Formats
from .own_rule import OwnRule


@dataclass(frozen=True)
class CoreConfig:
    """One core's sizes and features. A feature that is off costs no logic."""

    formats: Formats = field(default_factory=Formats)

    lanes: int = 16
    #: Lanes that take turns at one neuron and its copy of the table.
    lanes_per_table: int = 1
    #: With two per lane, a row's backward sum and its update share a cycle.
    multipliers: int = 2

    #: Weights per lane.
    rows: int = 4096
    #: Reads and writes of the weights alternate, as the iCE40's SPRAM demands.
    single_port: bool = False
    #: Units per lane, over all the layers that live in the lanes.
    lane_units: int = 32
    #: Units over all the layers that pass the serial neuron, the outputs included.
    serial_units: int = 256
    #: Non-zero inputs of one pattern, and the bias.
    active_inputs: int = 256
    #: Passes in the sequencer's program.
    passes: int = 64
    #: Letters of text that the chip can keep and replay. With none, text is streamed.
    letters: int = 8192

    #: Rows that have room for momentum and batch sums. With none, learning is plain online.
    pending_rows: int = 0
    recurrent: bool = False
    stochastic: bool = False
    #: Exchange the neuron for the ordinary one, with a derivative and a multiplier.
    backprop: bool = False

    #: Lanes that share one copy of the control registers. With none, there are no copies.
    lanes_per_relay: int = 0
    #: Multipliers that the device offers; the rest are built from logic. None means no limit.
    hard_multipliers: int | None = None

    #: A user's own way to make δ, in place of the built-in forward and central differences.
    rule: OwnRule | None = None

    #: The memory for `letters` can keep as many packed words of a table instead. To leave it the
    #: block RAM, the program and the results go into LUT RAM.
    keeps_rows: bool = False

    #: Whether its link takes a frame's CRC in few cycles.
    quick_crc: ClassVar[bool] = False

    @property
    def room_for_rows(self) -> int:
        """In packed words."""
        return self.letters * self.keeps_rows

    @property
    def look_ups(self) -> int:
        """The turns at the table that one δ takes."""
        return self.rule.look_ups if self.rule else 2

    @property
    def is_large(self) -> bool:
        """Wires set such a core's clock, so it spends registers and LUT RAM to shorten them."""
        return self.lanes_per_relay > 0

    def __post_init__(self) -> None:
        limits = {
            "lanes": (1, 255),
            "lanes_per_table": (1, 8),
            "multipliers": (1, 2),
            "rows": (2, 1 << 20),
            "lane_units": (2, 4096),
            "serial_units": (2, 4096),
            "active_inputs": (2, 16384),
            "passes": (8, 256),
            "letters": (0, 65536),
            "pending_rows": (0, self.rows),
        }
        for name, (lowest, highest) in limits.items():
            if not lowest <= getattr(self, name) <= highest:
                raise NlbpError(
                    f"a core's {name} must be {lowest} to {highest}, not {getattr(self, name)}"
                )
        if self.lanes % self.lanes_per_table or self.lanes_per_relay % self.lanes_per_table:
            raise NlbpError(
                "a core's lanes and lanes_per_relay must be multiples of lanes_per_table"
            )
        if self.serial_units.bit_count() != 1:
            # A pass's first unit may lie before unit 0, and counts on the address to wrap.
            raise NlbpError("a core's serial_units must be a power of two")
        if self.keeps_rows and not self.letters:
            raise NlbpError("a core that keeps rows keeps them in its memory for letters")
        if self.single_port and self.multipliers != 1:
            raise NlbpError("a single-port core has one multiplier per lane")
        if self.pending_rows and self.multipliers != 2:
            raise NlbpError("a core with pending_rows has two multipliers per lane")
        if self.rule and self.backprop:
            raise NlbpError(
                f"a core has the ordinary neuron or the rule {self.rule.name}, not both"
            )
        if self.formats.weight_bits < 8:
            raise NlbpError(
                f"the gateware's weights have 8 to 18 bits, not {self.formats.weight_bits}; "
                "the fixed back end goes down to 4"
            )
