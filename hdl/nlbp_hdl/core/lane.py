"""One lane of a synapse: its multipliers, its sum and its weight's update."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..formats import BATCH_SHIFTS, NOISE_BITS
from ..job import NOISE_PER_UNIT
from ..program.passes import Operand, Update, Weights, field_widths
from ..program.timing import SYNAPSE_OPERANDS, SYNAPSE_PRODUCT, Timing
from .multiplier import Multipliers
from .registers import Stages, add, delayed, register, saturate, shape


def synapse_operation(config: CoreConfig, rows: int) -> data.StructLayout:
    """What every lane does with one row. With all fields zero, nothing changes."""
    widths = field_widths(config)
    return data.StructLayout(
        {
            "row": range(rows),
            "accumulate": 1,
            # `close` ends a sum with this row. The next row that accumulates is two cycles away.
            "close": 1,
            "noise": NOISE_BITS * config.stochastic,
            **{
                name: widths[name]
                for name in ("weights", "operand", "update", "shift", "stochastic")
            },
        }
    )


def paced(config: CoreConfig, stage: Any) -> Any:
    """Whether the operation at `stage` is followed by an empty one, for a lone multiplier."""
    return stage.update != Update.NONE if config.multipliers == 1 else Const(0)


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
        self._config, self._number = config, number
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
        config, formats = self._config, self._config.formats
        stages = Stages(m, self.operation, "operation")
        active = register(m, self.active, "active_held")

        uses_stored = register(m, self.active & (stages[0].weights == Weights.STORED), "stored")
        weight = register(
            m, Mux(uses_stored, self.stored, 0), "weight", ~paced(config, stages[SYNAPSE_OPERANDS])
        )
        is_one = register(m, active & (stages[1].weights == Weights.ONE), "is_one")
        finer = formats.step.fraction - formats.weight.fraction
        factor = weight.shift_left(finer) | is_one.shift_left(formats.step.fraction)

        own, now = self.unit, stages[SYNAPSE_OPERANDS]
        pending = self._read_pending(m, stages) if config.pending_rows else None
        if pending is not None:
            velocity = pending[-formats.step.width :].as_signed()
            own = Mux(now.operand[1], velocity, self.unit)
        uses_own = register(m, stages[1].operand != Operand.BROADCAST, "uses_own")

        summing, updating = self._multipliers[0], self._multipliers[-1]
        m.submodules.summing = summing
        m.d.comb += [summing.a.eq(factor), summing.b.eq(Mux(uses_own, own, self.broadcast))]
        if updating is summing:
            with m.If(stages[SYNAPSE_OPERANDS + 1].update != Update.NONE):
                m.d.comb += [updating.a.eq(self.step), updating.b.eq(own)]
        else:
            m.submodules.updating = updating
            m.d.comb += [updating.a.eq(self.step), updating.b.eq(own)]
        m.d.comb += self.product.eq(summing.product)

        self._accumulate(m, stages)
        self._update(
            m,
            stages,
            updating.product[: formats.product.width].as_signed(),
            weight,
            active,
            pending,
        )
        return m

    def _accumulate(self, m: Module, stages: Stages) -> None:
        config, formats = self._config, self._config.formats
        total = Signal(
            sum_shape(config, max(config.active_inputs, config.serial_units + 1)), reset_less=True
        )
        with m.If(stages[SYNAPSE_PRODUCT + 1].close):
            # Starting from one half makes dropping the fraction round to nearest.
            m.d.sync += total.eq(formats.step.one // 2)
        with m.Elif(stages[SYNAPSE_PRODUCT].accumulate):
            m.d.sync += total.eq(total + self.product)
        closed = stages[SYNAPSE_PRODUCT + 1].close
        limited, overflows = saturate(total[formats.step.fraction :], formats.signal.width)
        m.d.comb += [
            self.sum.eq(register(m, limited, "closed_sum", closed)),
            self.sum_saturated.eq(
                register(m, overflows & closed & stages[SYNAPSE_PRODUCT + 1].accumulate, "clipped")
            ),
        ]

    def _read_pending(self, m: Module, stages: Stages) -> Signal:
        """Its long fraction restarts at one half, so that dropping it rounds to nearest."""
        formats = self._config.formats
        fraction = formats.pending.width - formats.step.width
        before = stages[SYNAPSE_PRODUCT - 1]
        is_blank = (before.update == Update.DEFER) & (before.weights == Weights.ZERO)
        blank = register(m, is_blank, "blank")
        restarts = register(m, is_blank | (before.update == Update.RELEASE), "restarts")
        low = Mux(restarts, 1 << fraction - 1, self.pending[:fraction])
        high = Mux(blank, 0, self.pending[fraction:])
        return register(m, Cat(low, high).as_signed(), "pending_held")

    def _update(
        self, m: Module, stages: Stages, product: Value, weight: Value, active: Value, pending: Any
    ) -> None:
        config, formats = self._config, self._config.formats
        write = Timing(config).synapse_write
        late = self._multipliers[-1].late
        made = SYNAPSE_PRODUCT + Timing(config).update_lag + late

        def held(value: Value, name: str) -> Value:
            """A late multiplier has had this register before its operands."""
            return value if late else register(m, value, name)

        dropped = formats.product.fraction - formats.weight.fraction
        change, carry = product.shift_right(dropped), product[dropped - 1]
        if config.stochastic:
            before = stages[made - 1]
            noise = (before.noise + self._number * NOISE_PER_UNIT % (1 << NOISE_BITS))[:NOISE_BITS]
            noise = register(m, Mux(before.stochastic, noise, 1 << NOISE_BITS - 1), "noise")
            carry = (product[:dropped] + noise.shift_left(dropped).shift_right(NOISE_BITS))[dropped]

        if config.multipliers == 1:
            # Updates come every other cycle, so a register can serve two stages.
            old = register(m, weight, "old", paced(config, stages[made - 2]))
            new = register(m, add(old, change, carry), "new", paced(config, stages[made]))
        else:
            old = delayed(m, weight, write - 1 - SYNAPSE_OPERANDS, "old")
            total = add(old, held(change, "change"), held(carry, "carry"))
            new = register(m, total, "new")
        limited, overflows = saturate(new, formats.weight.width)
        active, update = delayed(m, active, write - 2, "still_active"), stages[write - 1].update
        changes = (update == Update.ONLINE) | (update == Update.RELEASE)
        m.d.comb += [
            self.new_weight.eq(limited),
            self.write_weight.eq(register(m, active & changes, "writes")),
        ]
        saturated = overflows & self.write_weight
        if pending is not None:
            addend, carry = self._pending_addend(m, stages[made - 1], product, change, carry)
            total = add(pending, held(addend, "addend"), held(carry, "addend_carry"))
            total, long = register(m, total, "deferred"), len(pending) - formats.step.width
            limited, overflows = saturate(total[long:], formats.step.width)
            m.d.comb += [
                self.new_pending.eq(Cat(total[:long], limited)),
                self.write_pending.eq(register(m, active & (update >= Update.DEFER), "defers")),
            ]
            saturated |= overflows & self.write_pending
        m.d.comb += self.weight_saturated.eq(register(m, saturated, "weight_clipped"))

    def _pending_addend(
        self, m: Module, before: Any, product: Value, change: Value, carry: Value
    ) -> tuple[Value, Value]:
        """A deferred step, or minus what a release moves. Each comes with a carry in."""
        formats = self._config.formats
        aligned = product.shift_left(formats.pending.fraction - formats.product.fraction)
        with_carry = Cat(Const(0, 1), aligned).as_signed()
        shifted = [with_carry.shift_right(shift) for shift in BATCH_SHIFTS]
        # −(change + carry) is ~change + ~carry. That carry ripples up through the bits below.
        below = formats.pending.fraction - formats.weight.fraction
        released = Cat((~carry).replicate(below + 1), ~change).as_signed()
        choice = register(m, Mux(before.update == Update.RELEASE, 3, before.shift), "choice")
        either = Array([*shifted, released])[choice].as_value()
        return either.shift_right(1), either[0]
