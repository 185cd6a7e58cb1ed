"""The tree's root: the serial neuron, the error stage, and the serial units."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..program.passes import Order, Result, Sum, address_bits
from ..program.timing import MULTIPLIER_LATENCY, Timing
from ..protocol import Region
from .bus import Image, Load, host_register, loads, memory
from .lane import sum_shape
from .multiplier import Multipliers
from .neuron import make_neuron
from .registers import Stages, register, saturate, shape
from .slots import slot_layout
from .turns import Turns


class SerialStage(wiring.Component):
    """Takes a slot, and in due course the lanes' `total` for it.

    `value` is the slot's serial unit, a cycle after the slot. `target` is asked for by `output`.
    """

    def __init__(self, config: CoreConfig, image: Image, multipliers: Multipliers) -> None:
        self._config, self._image = config, image
        signal = config.formats.signal
        tables = [*image.words(Region.HIDDEN_TABLE), *image.words(Region.OUTPUT_TABLE)]
        self._neuron = make_neuron(config, config.serial_units, 2, tables, multipliers)
        self._squarer = multipliers.take(signal.width, signal.width)
        super().__init__(
            {
                "load": In(Load),
                "slot": In(slot_layout(config)),
                "total": In(sum_shape(config, config.lanes + 1)),
                "value": Out(shape(signal)),
                "output": Out(address_bits(config.serial_units)),
                "target": In(shape(signal)),
                "emits": Out(1),
                "emitted": Out(shape(config.formats.step)),
                "moved": Out(1),
                "judged": Out(1),
                "squared_error": Out(2 * signal.width - 1),
                "all_right": Out(1),
                "sum_saturated": Out(2),
                "nudge_saturated": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, timing, stages = self._config, Timing(self._config), Stages(m, self.slot, "slot")
        first = stages[0]
        discarded = first.bias_item & first.first_item
        closes = [first.valid & first.closes & (first.sum == Sum.TREE) & ~discarded]
        while len(closes) < timing.drain:
            closes.append(Signal(name=f"closes_{len(closes)}"))
            m.d.sync += closes[-1].eq(closes[-2])

        m.submodules.turns = turns = Turns(config, config.serial_units, curves=2)
        m.submodules.neuron = neuron = self._neuron
        closing, load = stages[timing.serial_neuron - 1], self.load
        is_output = loads(load, Region.OUTPUT_TABLE)
        field, whole_sum = self._root(m, stages, closes[timing.tree_total + 1])
        m.d.comb += [
            turns.request.valid.eq(closes[timing.serial_neuron - 1]),
            turns.request.unit.eq(closing.serial),
            turns.request.curve.eq(closing.output_table),
            *(turns.request[n].eq(getattr(closing, n)) for n in ("mode", "recall", "keep")),
            neuron.operation.eq(turns.operation),
            neuron.sum.eq(field),
            neuron.write.valid.eq(is_output | loads(load, Region.HIDDEN_TABLE)),
            neuron.write.address.eq(Cat(load.address[: len(neuron.write.address) - 1], is_output)),
            neuron.write.entry.eq(load.word),
            self.nudge_saturated.eq(neuron.saturated),
        ]

        result = register(m, neuron.result, "result")
        operations = Stages(m, turns.operation, "operation")
        done = operations[timing.serial_write - timing.serial_neuron]
        units = memory(m, "units", shape(config.formats.signal), config.serial_units)
        read, write = units.read_port(), units.write_port()
        m.d.comb += [
            read.addr.eq(first.serial),
            self.value.eq(read.data),
            write.en.eq(done.valid & ~done.first),
            write.addr.eq(done.unit),
            write.data.eq(self._error_stage(m, stages, closes, result)),
        ]

        def asks(cycle: int, what: Result) -> Value:
            return closes[cycle] & (stages[cycle].result == what)

        emits_sum = asks(timing.tree_total + 1, Result.EMIT_SUM)
        m.d.sync += self.emits.eq(emits_sum | asks(timing.serial_result, Result.EMIT))
        m.d.comb += self.emitted.eq(register(m, Mux(emits_sum, whole_sum, result), "emitted_word"))
        if config.recurrent:
            self._watch(m, stages, closes, result, operations)
        return m

    def _root(self, m: Module, stages: Stages, closed: Value) -> tuple[Value, Value]:
        """Adds up a unit's folds. Returns its field, and the same a cycle earlier and unlimited."""
        config, formats = self._config, self._config.formats
        cycle = Timing(config).tree_total
        before = stages[cycle - 1]
        opens = register(m, before.first_fold | (before.order == Order.BY_LANE), "opens")
        total = Signal(sum_shape(config, config.lanes * config.lane_units + 1), reset_less=True)
        with m.If(stages[cycle].valid):
            m.d.sync += total.eq(Mux(opens, formats.step.one // 2, total) + self.total)
        whole = total.shift_right(formats.step.fraction)
        limited, overflows = saturate(whole, formats.signal.width)
        is_field = stages[cycle + 1].result != Result.EMIT_SUM
        m.d.sync += self.sum_saturated[0].eq(overflows & closed & is_field)
        return register(m, limited, "field", closed), whole[: formats.step.width].as_signed()

    def _error_stage(self, m: Module, stages: Stages, closes: list[Value], result: Value) -> Value:
        """ζ − V for an output that is judged, and else the result itself, a cycle later."""
        cycle = Timing(self._config).serial_result

        def judged(at: int) -> Value:
            return closes[at] & (stages[at].result == Result.JUDGE)

        with m.If(judged(cycle - 2)):
            m.d.sync += self.output.eq(Mux(stages[cycle - 2].ends, 0, self.output + 1))
        target = register(m, self.target, "target_held")
        error, overflows = saturate(target - result, len(result))
        is_judged = register(m, judged(cycle - 1), "is_judged")
        stored = register(m, Mux(is_judged, error, result), "stored")
        m.d.sync += self.sum_saturated[1].eq(overflows & is_judged)

        midpoint = host_register(m, self.load, "midpoint", self._image)
        wrong = register(m, (result >= midpoint) != (target >= midpoint), "wrong")
        any_wrong = Signal()
        ends = stages[cycle + 1].ends
        with m.If(judged(cycle + 1)):
            m.d.sync += any_wrong.eq((any_wrong | wrong) & ~ends)
        m.d.sync += self.all_right.eq(judged(cycle + 1) & ends & ~any_wrong & ~wrong)

        m.submodules.squarer = squarer = self._squarer
        m.d.comb += [squarer.a.eq(stored), squarer.b.eq(stored)]
        m.d.comb += self.squared_error.eq(squarer.product)
        m.d.sync += self.judged.eq(judged(cycle + MULTIPLIER_LATENCY))
        return stored

    def _watch(
        self, m: Module, stages: Stages, closes: list[Value], result: Value, operations: Stages
    ) -> None:
        """`moved` says whether a watched result has changed much since a loop last opened."""
        timing = Timing(self._config)
        cycle, offset = timing.serial_result, timing.serial_result - timing.serial_neuron
        watched = memory(m, "watched", result.shape(), self._config.serial_units)
        read, write = watched.read_port(), watched.write_port()
        m.d.comb += [
            read.addr.eq(operations[offset - 2].unit),
            write.en.eq(closes[cycle] & stages[cycle].watch),
            write.addr.eq(operations[offset].unit),
            write.data.eq(result),
        ]
        change = register(m, result - register(m, read.data, "before"), "change")
        tolerance = host_register(m, self.load, "tolerance", self._image)
        moves = (change > tolerance) | (change < register(m, -tolerance, "least"))
        now = stages[cycle + 1]
        restarts = now.valid & now.opens_loop & now.opening
        m.d.sync += self.moved.eq(self.moved & ~restarts | moves & closes[cycle + 1] & now.watch)
