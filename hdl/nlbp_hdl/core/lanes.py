"""All the lanes, the bias lane, and the tree that adds them up."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..protocol import Region
from ..shared.bus import Load, loads
from ..shared.multiplier import Multipliers
from ..shared.registers import Relay, Stages, adder_tree, delayed, relayed, shape
from .feeder import FeederTiming
from .image import Image
from .lane import SynapseTiming, sum_shape, synapse_operation
from .neuron import NeuronTiming
from .passes import Sum
from .slots import ISSUED, Slot, slot_layout
from .synapse import Synapse
from .tile import Tile, control_layout
from .turns import Turns


class LanesTiming:
    """The lanes' stages, in cycles after a slot is issued."""

    def __init__(self, config: CoreConfig) -> None:
        synapse, neuron = SynapseTiming(config), NeuronTiming(config)
        #: What the control takes from here to the tiles.
        self.relay = Relay.latency if config.is_large else 0
        #: The synapses are given the slot's operation.
        self.synapse = FeederTiming(config).operation + self.relay
        self.unit_read = self.synapse + synapse.operands - Tile.unit_latency
        #: A neuron starts on the sums that the slot closed.
        self.neuron = self.synapse + synapse.sum - neuron.sum
        #: The first look-up's result is written to its unit.
        self.unit_write = self.neuron + neuron.result
        #: And can be read. A large core reads a unit in the cycle in which it is written.
        self.unit_ready = self.unit_write + (not config.is_large)
        #: The tree adds the lanes and the bias lane in pairs.
        self.total = self.synapse + synapse.product + config.lanes.bit_length()


class Lanes(wiring.Component):
    """Takes a slot and the `Feeder`'s outputs for it.

    `total` is the sum of the lanes' products: one fold of a serial unit's h (eq. 1) or ε (eq. 23).
    """

    def __init__(self, config: CoreConfig, image: Image, multipliers: Multipliers) -> None:
        self._config, self.timing = config, LanesTiming(config)
        share = config.lanes_per_table
        self._tiles = [
            Tile(config, range(first, first + share), image, multipliers)
            for first in range(0, config.lanes, share)
        ]
        # The biases of the serial layers would cost a whole fold if they lay in the lanes.
        self._bias = Synapse(config, [-1], config.serial_units, image.weights[-1:], multipliers)
        super().__init__(
            {
                "load": In(Load),
                "slot": In(slot_layout(config)),
                "operation": In(synapse_operation(config, config.rows)),
                "broadcast": In(shape(config.formats.signal)),
                "step": In(shape(config.formats.step)),
                "total": Out(sum_shape(config, config.lanes + 1)),
                "sum_saturated": Out(config.lanes),
                "nudge_saturated": Out(len(self._tiles)),
                "weight_saturated": Out(config.lanes + 1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, at = self._config, self.timing
        stages: Stages[Slot] = Stages(m, self.slot, "slot")
        control = local = self._control(m, stages)
        for index, tile in enumerate(self._tiles):
            first = index * config.lanes_per_table
            if at.relay and first % config.lanes_per_relay == 0:
                local = relayed(m, control, f"relay_{first // config.lanes_per_relay}")
            m.submodules[f"tile_{index}"] = tile
            m.d.comb += tile.control.eq(local)

        m.submodules.bias = bias = self._bias
        now, near = stages[at.synapse], Stages(m, control, "near")[at.relay]
        operation = self.operation.shape()(near.synapse)
        m.d.comb += [
            *(bias.operation[n].eq(operation[n]) for n, _ in operation.shape() if n != "row"),
            bias.operation.row.eq(now.serial_unit),
            bias.active[0].eq(now.bias_lane & now.first_fold),
            bias.broadcast.eq(near.broadcast),
            bias.step.eq(near.step),
            bias.unit[0].eq(config.formats.signal.one),
        ]

        synapses = [tile.synapse for tile in self._tiles]
        products = [product for synapse in [*synapses, bias] for product in synapse.product]
        m.d.comb += [
            self.total.eq(adder_tree(m, products, "tree")),
            self.sum_saturated.eq(Cat(synapse.sum_saturated for synapse in synapses)),
            self.nudge_saturated.eq(Cat(tile.neuron.saturated for tile in self._tiles)),
            self.weight_saturated.eq(Cat(s.weight_saturated for s in [*synapses, bias])),
        ]
        return m

    def _control(self, m: Module, stages: Stages[Slot]) -> Any:
        config, at = self._config, self.timing
        control = Signal(control_layout(config))
        reading = stages[at.synapse - at.relay]
        m.submodules.turns = turns = Turns(config, config.lane_units, config.lanes_per_table)
        cycle, read = at.neuron - at.relay - turns.latency, at.unit_read - at.relay
        issued = stages[ISSUED]
        unit = delayed(m, (issued.first_lane_unit + issued.fold)[: len(control.unit)], read, "unit")
        table = loads(self.load, Region.HIDDEN_TABLE), self.load.address, self.load.word
        closing = stages[cycle]
        m.d.comb += [
            turns.request.valid.eq(closing.valid & closing.closes & (closing.sum == Sum.LANES)),
            turns.request.unit.eq(delayed(m, unit, cycle - read, "closed_unit")),
            *(turns.request[n].eq(getattr(closing, n)) for n in ("mode", "recall", "keep")),
            control.synapse.eq(self.operation),
            control.enabled.eq(reading.lanes),
            control.alone.eq(reading.by_lane),
            control.lane.eq(reading.lane),
            control.unit.eq(unit),
            control.broadcast.eq(self.broadcast),
            control.step.eq(self.step),
            control.neuron.eq(turns.operation),
            *(
                control.table[name].eq(delayed(m, value, at.relay, f"table_{name}"))
                for name, value in zip(("valid", "address", "entry"), table, strict=True)
            ),
        ]
        return control
