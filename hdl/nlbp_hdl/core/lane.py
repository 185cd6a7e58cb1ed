"""One lane of a synapse: its multipliers, its sum and its weight's update."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..formats import NOISE_BITS
from ..shared.multiplier import Multiplier, Multipliers
from ..shared.registers import Stages, among, delayed, register, saturate, shape
from .passes import PENDING_UPDATES, WEIGHT_UPDATES, Operand, Update, WeightSource, pass_widths
from .updates import NearestRounding, PacedUpdate, PendingUpdate, StochasticRounding, StreamedUpdate


class SynapseOperation(NamedTuple):
    """What every lane does with one row. With all fields zero, nothing changes."""

    row: Value
    accumulate: Value
    #: Ends a sum with this row. The next row that accumulates is two cycles away.
    close: Value
    noise: Value
    weights: Value
    operand: Value
    update: Value
    shift: Value
    stochastic: Value


def synapse_operation(config: CoreConfig, rows: int) -> data.StructLayout:
    widths = pass_widths(config)
    shapes = SynapseOperation(
        row=range(rows),
        accumulate=1,
        close=1,
        noise=NOISE_BITS * config.stochastic,
        **{name: widths[name] for name in ("weights", "operand", "update", "shift", "stochastic")},
    )
    return data.StructLayout(shapes._asdict())


class SynapseTiming:
    """The stages of a synapse and its lanes, in cycles after it is given an operation."""

    def __init__(self, config: CoreConfig) -> None:
        self.given = 0
        #: The weight leaves its memory.
        self.fetched = self.given + 1
        #: The multiplier takes its operands.
        self.operands = self.fetched + 1
        self.product = self.operands + Multiplier.latency
        #: The accumulator holds the product.
        self.accumulated = self.product + 1
        self.sum = self.accumulated + 1
        #: A lane with one multiplier takes the update's product a cycle after the sum's.
        self.update_lag = 2 - config.multipliers
        self.update_product = self.product + self.update_lag
        #: The pending change is read for its adder. This is odd, so it falls between the reads
        #: that releases make for the multiplier.
        self.pending_read = self.operands + 1
        #: The new weight is written. With one multiplier this is odd, so a single port's writes
        #: fall between its reads.
        self.write = (self.update_product + 1) | 1 if self.update_lag else self.product + 2


def paced(config: CoreConfig, stage: SynapseOperation) -> Value:
    """Whether the operation at `stage` is followed by an empty one, for a lone multiplier."""
    return stage.update != Update.NONE if config.multipliers == 1 else Const(0)


def carry_paced(
    m: Module, stages: Stages[SynapseOperation], value: Value, cycles: range, name: str
) -> Value:
    """Delay a paced update's `value`. They come every other cycle, so a register serves two."""
    for cycle in cycles[::2]:
        value = register(m, value, f"{name}_{cycle}", stages[cycle].update != Update.NONE)
    return value


def sum_shape(config: CoreConfig, terms: int) -> Any:
    """Too wide to overflow, so that the order of the terms cannot matter."""
    return signed(config.formats.product.width - 1 + terms.bit_length())


class Lane(wiring.Component):
    """The arithmetic behind one of a `Synapse`'s lanes. `number` places it in the rounding noise.

    `stored` and `pending` are the memories' outputs, and the `new_` ports their inputs.
    """

    def __init__(
        self, config: CoreConfig, rows: int, number: int, multipliers: Multipliers
    ) -> None:
        self._config, self._number, self._at = config, number, SynapseTiming(config)
        formats = config.formats
        operand_bits = formats.step.width if config.pending_rows else formats.signal.width
        # The sum's operands come through more multiplexers, so it has the least time to spare.
        self._multipliers = [
            multipliers.take(formats.step.width, operand_bits, first=which == 0, patient=which == 1)
            for which in range(config.multipliers)
        ]
        super().__init__(
            {
                "operation": In(synapse_operation(config, rows)),
                "active": In(1),
                "broadcast": In(shape(formats.signal)),
                "step": In(shape(formats.step)),
                "unit": In(shape(formats.signal)),
                "stored": In(shape(formats.weight)),
                "pending": In(shape(formats.pending)),
                "product": Out(shape(formats.product)),
                "sum": Out(shape(formats.signal)),
                "sum_saturated": Out(1),
                "new_weight": Out(shape(formats.weight)),
                "write_weight": Out(1),
                "new_pending": Out(shape(formats.pending)),
                "write_pending": Out(1),
                "weight_saturated": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, formats, at = self._config, self._config.formats, self._at
        stages: Stages[SynapseOperation] = Stages(m, self.operation, "operation")
        given, fetched = stages[at.given], stages[at.fetched]
        active = register(m, self.active, "active_held")

        uses_stored = register(m, self.active & (given.weights == WeightSource.STORED), "stored")
        weight = register(
            m, Mux(uses_stored, self.stored, 0), "weight", ~paced(config, stages[at.operands])
        )
        is_one = register(m, active & (fetched.weights == WeightSource.ONE), "is_one")
        finer = formats.step.fraction - formats.weight.fraction
        factor = weight.shift_left(finer) | is_one.shift_left(formats.step.fraction)

        own = self.unit
        pending = self._read_pending(m, stages) if config.pending_rows else None
        if pending is not None:
            uses_velocity = register(m, fetched.operand == Operand.VELOCITY, "uses_velocity")
            own = Mux(uses_velocity, pending[-formats.step.width :].as_signed(), self.unit)
        uses_own = register(m, fetched.operand != Operand.BROADCAST, "uses_own")

        # One multiplier makes w × V (eq. 1) or w × δ (eq. 23), and the other α δ × V (eq. 20).
        summing, updating = self._multipliers[0], self._multipliers[-1]
        m.submodules.summing = summing
        m.d.comb += [summing.a.eq(factor), summing.b.eq(Mux(uses_own, own, self.broadcast))]
        if updating is summing:
            with m.If(paced(config, stages[at.operands + at.update_lag])):
                m.d.comb += [updating.a.eq(self.step), updating.b.eq(own)]
        else:
            m.submodules.updating = updating
            m.d.comb += [updating.a.eq(self.step), updating.b.eq(own)]
        m.d.comb += self.product.eq(summing.product)
        self._accumulate(m, stages)

        # The cycle of the update's product. A late multiplier uses up the adders' wait for it.
        made = at.update_product + updating.late
        change = self._round(m, stages[made - 1], updating.product)
        writing = stages[at.write - 1]
        active = delayed(m, active, at.write - 1 - at.fetched, "still_active")
        changes = among(writing.update, WEIGHT_UPDATES)
        m.d.comb += self.write_weight.eq(register(m, active & changes, "writes"))
        saturated = self._update_weight(m, stages, made, weight, change) & self.write_weight
        if pending is not None:
            defers = among(writing.update, PENDING_UPDATES)
            m.d.comb += self.write_pending.eq(register(m, active & defers, "defers"))
            saturated |= self._update_pending(m, stages, made, pending, change) & self.write_pending
        m.d.comb += self.weight_saturated.eq(register(m, saturated, "weight_clipped"))
        return m

    def _accumulate(self, m: Module, stages: Stages[SynapseOperation]) -> None:
        """h = Σ w V (eq. 1), or ε = Σ δ w (eq. 23)."""
        config, formats = self._config, self._config.formats
        total = Signal(
            sum_shape(config, max(config.active_inputs, config.serial_units + 1)), reset_less=True
        )
        now = stages[self._at.accumulated]
        with m.If(now.close):
            # Starting from one half makes dropping the fraction round to nearest.
            m.d.sync += total.eq(formats.step.one // 2)
        with m.Elif(stages[self._at.product].accumulate):
            m.d.sync += total.eq(total + self.product)
        limited, overflows = saturate(total[formats.step.fraction :], formats.signal.width)
        m.d.comb += [
            self.sum.eq(register(m, limited, "closed_sum", now.close)),
            self.sum_saturated.eq(register(m, overflows & now.close & now.accumulate, "clipped")),
        ]

    def _read_pending(self, m: Module, stages: Stages[SynapseOperation]) -> Signal:
        """Its long fraction restarts at one half, so that dropping it rounds to nearest."""
        formats = self._config.formats
        fraction = formats.pending.width - formats.step.width
        reading = stages[self._at.pending_read]
        is_blank = (reading.update == Update.DEFER) & (reading.weights == WeightSource.ZERO)
        blank = register(m, is_blank, "blank")
        restarts = register(m, is_blank | (reading.update == Update.RELEASE), "restarts")
        low = Mux(restarts, 1 << fraction - 1, self.pending[:fraction])
        high = Mux(blank, 0, self.pending[fraction:])
        return register(m, Cat(low, high).as_signed(), "pending_held")

    def _round(self, m: Module, before: SynapseOperation, product: Value) -> data.View:
        rounding: NearestRounding | StochasticRounding
        if self._config.stochastic:
            rounding = StochasticRounding(self._config.formats, self._number)
            m.d.comb += [rounding.stochastic.eq(before.stochastic), rounding.noise.eq(before.noise)]
        else:
            rounding = NearestRounding(self._config.formats)
        m.submodules.rounding = rounding
        m.d.comb += rounding.product.eq(product)
        return rounding.change

    def _update_weight(
        self, m: Module, stages: Stages[SynapseOperation], made: int, old: Value, change: data.View
    ) -> Value:
        """Returns whether the new weight had to be limited."""
        config, at = self._config, self._at
        update: PacedUpdate | StreamedUpdate
        if config.multipliers == 1:
            update = PacedUpdate(config.formats)
            m.d.comb += update.valid.eq(paced(config, stages[made]))
            old = carry_paced(m, stages, old, range(at.operands + at.update_lag, made), "old")
        else:
            update = StreamedUpdate(config.formats, wait=at.write - 1 - made)
            old = delayed(m, old, at.write - 1 - at.operands, "old")
        m.submodules.update = update
        m.d.comb += [update.old.eq(old), update.change.eq(change), self.new_weight.eq(update.new)]
        return update.overflows

    def _update_pending(
        self, m: Module, stages: Stages[SynapseOperation], made: int, old: Value, change: data.View
    ) -> Value:
        """Returns whether the new velocity had to be limited."""
        at, before = self._at, stages[made - 1]
        # A pending change takes as long from its memory as a weight does.
        arrives = at.pending_read + at.operands
        update = PendingUpdate(self._config.formats, wait=at.write - 1 - made)
        m.submodules.pending_update = update
        m.d.comb += [
            update.shift.eq(before.shift),
            update.releases.eq(before.update == Update.RELEASE),
            update.product.eq(self._multipliers[-1].product),
            update.change.eq(change),
            update.old.eq(delayed(m, old, at.write - 1 - arrives, "old_pending")),
            self.new_pending.eq(update.new),
        ]
        return update.overflows
