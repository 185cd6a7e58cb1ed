"""The lanes that share a neuron, and the control that all such tiles obey."""

from collections.abc import Sequence
from typing import Any

from amaranth import Array, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In

from ..config import CoreConfig
from ..protocol import Region
from ..shared.memories import memory
from ..shared.multiplier import Multipliers
from ..shared.registers import Stages, register, shape
from ..shared.table import table_write
from .image import Image
from .lane import synapse_operation
from .neuron import NeuronOperation, make_neuron, neuron_operation
from .passes import address_bits
from .synapse import Synapse


def control_layout(config: CoreConfig) -> data.StructLayout:
    """Each field belongs to whichever slot has reached the stage that uses it."""
    formats = config.formats
    units = config.lane_units << address_bits(config.lanes_per_table)
    return data.StructLayout(
        {
            "synapse": synapse_operation(config, config.rows),
            # If `enabled`, the active lanes are `lane` alone, or all up to it.
            "enabled": 1,
            "alone": 1,
            "lane": range(config.lanes),
            "unit": range(config.lane_units),
            "broadcast": shape(formats.signal),
            "step": shape(formats.step),
            "neuron": neuron_operation(config, units),
            "table": table_write(formats, 1 + config.backprop),
        }
    )


class Tile(wiring.Component):
    """A synapse, a neuron, and each lane's units: V on the way up, then δ in its place."""

    #: Cycles from the control's `unit` to its value at the synapse.
    unit_latency = 1

    def __init__(
        self, config: CoreConfig, numbers: Sequence[int], image: Image, multipliers: Multipliers
    ) -> None:
        self._config, self._numbers = config, numbers
        weights = [image.weights[number] for number in numbers if image.weights]
        self.synapse = Synapse(config, numbers, init=weights, multipliers=multipliers)
        self.neuron = make_neuron(
            config,
            config.lane_units << address_bits(len(numbers)),
            1,
            image.words(Region.HIDDEN_TABLE),
            multipliers,
        )
        super().__init__({"control": In(control_layout(config))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control = self.control
        m.submodules.synapse = synapse = self.synapse
        m.submodules.neuron = neuron = self.neuron
        stages: Stages[NeuronOperation] = Stages(m, control.neuron, "neuron", resets=False)
        turn_bits = address_bits(len(self._numbers))
        m.d.comb += [
            synapse.operation.eq(control.synapse),
            synapse.broadcast.eq(control.broadcast),
            synapse.step.eq(control.step),
            neuron.operation.eq(control.neuron),
            neuron.sum.eq(Array(synapse.sum)[stages[neuron.timing.sum].unit[:turn_bits]]),
            neuron.write.eq(control.table),
        ]

        result = neuron.timing.result
        before = stages[result - 1]
        for turn, number in enumerate(self._numbers):
            unit, write = self._units(m, turn)
            mine = before.valid & ~before.first & (before.unit[:turn_bits] == turn)
            in_range = Mux(control.alone, control.lane == number, control.lane >= number)
            m.d.comb += [
                synapse.active[turn].eq(control.enabled & in_range),
                synapse.unit[turn].eq(unit),
                write.en.eq(register(m, mine, f"writes_{turn}")),
                write.addr.eq(stages[result].unit[turn_bits:]),
                write.data.eq(neuron.result),
            ]
        return m

    def _units(self, m: Module, turn: int) -> tuple[Value, Any]:
        """A lane's unit, a cycle after the control names it, and the port that writes one."""
        config, name = self._config, f"units_{turn}"
        signal = shape(config.formats.signal)
        if not config.is_large:
            units = memory(m, name, signal, config.lane_units)
            read, write = units.read_port(), units.write_port()
            m.d.comb += read.addr.eq(self.control.unit)
            return read.data, write
        # A large core can read a unit while it is written. That takes LUT RAM, and logic.
        m.submodules[name] = units = Memory(shape=signal, depth=config.lane_units, init=[])
        read, write = units.read_port(domain="comb"), units.write_port()
        m.d.comb += read.addr.eq(self.control.unit)
        arrives = write.en & (write.addr == read.addr)
        return register(m, Mux(arrives, write.data, read.data), f"unit_{turn}"), write
