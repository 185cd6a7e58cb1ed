"""When each part of the core handles a slot. The gateware and the scheduler both follow this."""

from dataclasses import dataclass

from ..config import CoreConfig
from .passes import Mode

MULTIPLIER_LATENCY = 2

#: Cycles after a synapse is given an operation.
SYNAPSE_OPERANDS = 2
SYNAPSE_PRODUCT = SYNAPSE_OPERANDS + MULTIPLIER_LATENCY
SYNAPSE_SUM = SYNAPSE_PRODUCT + 2
SYNAPSE_PENDING_READ = 3

#: Cycles after a neuron is given an operation.
NEURON_INPUT = 2
NEURON_KEEP = 3

#: A pass lasts this long at least, so that the next can be fetched.
SHORTEST_PASS = 3


def lookups(mode: Mode) -> int:
    """The cycles that one unit takes of its neuron."""
    return 2 if mode >= Mode.DELTA else 1


@dataclass(frozen=True)
class Timing:
    """Cycles after a slot is issued, unless the name is that of a module with its own count."""

    config: CoreConfig

    @property
    def relay(self) -> int:
        return int(self.config.lanes_per_relay > 0)

    @property
    def unit_bypass(self) -> int:
        """A large core reads a lane's unit while it is written. That takes LUT RAM, and logic."""
        return self.relay

    @property
    def lanes_read(self) -> int:
        """The feeder takes a cycle more if it can look up a momentum's decay."""
        return 4 + (self.config.pending_rows > 0) + self.relay

    @property
    def lanes_multiply(self) -> int:
        return self.lanes_read + SYNAPSE_OPERANDS

    @property
    def update_lag(self) -> int:
        """A lane with one multiplier takes the update's product a cycle after the sum's."""
        return 2 - self.config.multipliers

    @property
    def synapse_write(self) -> int:
        """Odd with one multiplier, so a single port's writes fall between its reads."""
        return SYNAPSE_PRODUCT + 2 + self.update_lag

    @property
    def neuron_result(self) -> int:
        return NEURON_KEEP + 2 + (MULTIPLIER_LATENCY + 1) * self.config.backprop

    @property
    def lane_neuron(self) -> int:
        """When a lane's neuron starts on the sum that a slot closed."""
        return self.lanes_read + SYNAPSE_SUM - NEURON_INPUT

    @property
    def tree_total(self) -> int:
        """The tree adds the lanes and the bias lane in pairs."""
        return self.lanes_read + SYNAPSE_PRODUCT + self.config.lanes.bit_length()

    @property
    def serial_neuron(self) -> int:
        return self.tree_total + 2 - NEURON_INPUT

    @property
    def serial_result(self) -> int:
        """When the error stage has the result of a unit's last look-up in a register."""
        return self.serial_neuron + self.neuron_result + 1

    @property
    def serial_write(self) -> int:
        return self.serial_result + 1

    @property
    def drain(self) -> int:
        """After this, a slot has no further effect on the program."""
        turns = 2 * self.config.lanes_per_table
        return max(self.serial_write + 4, self.lane_neuron + self.neuron_result + turns)
