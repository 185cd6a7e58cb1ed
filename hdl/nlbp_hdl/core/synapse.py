"""The paper's synapse module."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..shared.memories import memory
from ..shared.multiplier import Multipliers
from ..shared.registers import Stages, among, register, shape
from .lane import Lane, SynapseOperation, SynapseTiming, carry_paced, synapse_operation
from .passes import PENDING_UPDATES, Update

_LANE_INPUTS = ("active", "unit")
_LANE_OUTPUTS = ("product", "sum", "sum_saturated", "weight_saturated")


class Synapse(wiring.Component):
    """Holds `rows` weights for each lane in `numbers`, and does the three sums with them.

    They are the field h (eq. 1), the error ε (eq. 23) and the update (eq. 20).

    It takes an `operation` on one row every cycle, with the lanes that are `active` in it; the
    others count as zero and are left alone. Ports that are arrays have an element per lane.
    Counting cycles from the operation, as `timing` does:

    - 2: it takes `broadcast`, `unit` and `step`. With one multiplier it takes `step` and `unit`
      for the update at 3, and the next operation must be an empty one.
    - 4: `product` is w × `broadcast` or w × `unit`, for an adder tree.
    - 6: after a closing operation, `sum` is Σ w × `broadcast`, rounded and saturated once.
    - 7: w + `step` × `unit` can be read (8 with one multiplier).

    `sum_saturated` and `weight_saturated` pulse once for each result that did not fit.
    """

    def __init__(
        self,
        config: CoreConfig,
        numbers: Sequence[int] = (0,),
        rows: int | None = None,
        init: Sequence[Sequence[int]] = (),
        multipliers: Multipliers | None = None,
    ) -> None:
        self._config, self._init, self.timing = config, init, SynapseTiming(config)
        self._rows = rows or config.rows
        self._pending_rows = config.pending_rows and (rows or config.pending_rows)
        self._single_port = config.single_port and rows is None
        multipliers = multipliers or Multipliers()
        self._lanes = [Lane(config, self._rows, number, multipliers) for number in numbers]

        def each(name: str) -> data.ArrayLayout:
            return data.ArrayLayout(getattr(self._lanes[0], name).shape(), len(numbers))

        super().__init__(
            {
                "operation": In(synapse_operation(config, self._rows)),
                "broadcast": In(shape(config.formats.signal)),
                "step": In(shape(config.formats.step)),
                **{name: In(each(name)) for name in _LANE_INPUTS},
                **{name: Out(each(name)) for name in _LANE_OUTPUTS},
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for index, lane in enumerate(self._lanes):
            m.submodules[f"lane_{index}"] = lane
            for name in "operation", "broadcast", "step":
                m.d.comb += getattr(lane, name).eq(getattr(self, name))
            m.d.comb += [getattr(lane, n).eq(getattr(self, n)[index]) for n in _LANE_INPUTS]
            m.d.comb += [getattr(self, n)[index].eq(getattr(lane, n)) for n in _LANE_OUTPUTS]

        stages: Stages[SynapseOperation] = Stages(m, self.operation, "operation")
        at = self.timing
        read_row = stages[at.given].row
        if self._config.multipliers == 2:
            write_row = stages[at.write].row
        else:
            write_row = carry_paced(m, stages, read_row, range(at.given, at.write), "row")
        if self._single_port:
            writes = stages[at.write].update != Update.NONE
            self._single_port_weights(m, Mux(writes, write_row, read_row))
        else:
            self._weights(m, read_row, write_row)
        if self._pending_rows:
            # A release needs the velocity twice: for its multiplier, and later for its adder.
            before = stages[at.pending_read - 1]
            late = register(m, among(before.update, PENDING_UPDATES), "reads_late")
            row = Mux(late, stages[at.pending_read].row, read_row)
            self._pending(m, row, write_row)
        return m

    def _weights(self, m: Module, read_row: Any, write_row: Any) -> None:
        """The lanes share one memory, which fills a block RAM's width."""
        width, lanes = self._config.formats.weight.width, self._lanes
        init = [
            sum((weight % (1 << width)) << width * index for index, weight in enumerate(row))
            for row in zip(*self._init, strict=True)
        ]
        weights = memory(m, "weights", unsigned(width * len(lanes)), self._rows, init)
        read, write = weights.read_port(), weights.write_port(granularity=width)
        m.d.comb += [
            read.addr.eq(read_row),
            Cat(lane.stored for lane in lanes).eq(read.data),
            write.addr.eq(write_row),
            write.data.eq(Cat(lane.new_weight for lane in lanes)),
            write.en.eq(Cat(lane.write_weight for lane in lanes)),
        ]

    def _single_port_weights(self, m: Module, row: Any) -> None:
        for index, lane in enumerate(self._lanes):
            m.submodules[f"weights_{index}"] = weights = Memory(
                shape=lane.stored.shape(),
                depth=self._rows,
                init=self._init[index] if self._init else [],
                attrs={"nlbp_single_port": 1},
            )
            read, write = weights.read_port(), weights.write_port()
            m.d.comb += [
                read.addr.eq(row),
                read.en.eq(~lane.write_weight),
                lane.stored.eq(read.data),
                write.addr.eq(row),
                write.data.eq(lane.new_weight),
                write.en.eq(lane.write_weight),
            ]

    def _pending(self, m: Module, read_row: Any, write_row: Any) -> None:
        for index, lane in enumerate(self._lanes):
            pending = memory(m, f"pending_{index}", lane.pending.shape(), self._pending_rows)
            read, write = pending.read_port(), pending.write_port()
            m.d.comb += [
                read.addr.eq(read_row),
                lane.pending.eq(read.data),
                write.addr.eq(write_row),
                write.data.eq(lane.new_pending),
                write.en.eq(lane.write_pending),
            ]
