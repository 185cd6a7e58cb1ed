"""The variants of a lane's update, w + Δw (eq. 5, 20). `CoreConfig` chooses among them.

Each counts its cycles from the one in which it is given the multiplier's product, or the change.
"""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import BATCH_SHIFTS, NOISE_BITS, Formats
from ..job import NOISE_PER_UNIT
from ..shared.registers import add, delayed, register, saturate, shape


def _dropped(formats: Formats) -> int:
    """The bits of a product that lie below a weight's."""
    return formats.product.fraction - formats.weight.fraction


def _change(formats: Formats) -> data.StructLayout:
    """Δw is `floor` + `carry`. The carry goes into the adder that follows, and costs none."""
    floor = signed(formats.product.width - _dropped(formats))
    return data.StructLayout({"floor": floor, "carry": 1})


class NearestRounding(wiring.Component):
    """`change` is `product` in a weight's format, in the same cycle. Ties go upward."""

    def __init__(self, formats: Formats) -> None:
        self._dropped = _dropped(formats)
        super().__init__({"product": In(shape(formats.product)), "change": Out(_change(formats))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += [
            self.change.floor.eq(self.product.shift_right(self._dropped)),
            self.change.carry.eq(self.product[self._dropped - 1]),
        ]
        return m


class StochasticRounding(wiring.Component):
    """As `NearestRounding`, but if `stochastic`, by the `noise` of lane 0, moved on to `number`.

    Those two come a cycle before the product.
    """

    def __init__(self, formats: Formats, number: int) -> None:
        self._dropped, self._number = _dropped(formats), number
        super().__init__(
            {
                "stochastic": In(1),
                "noise": In(NOISE_BITS),
                "product": In(shape(formats.product)),
                "change": Out(_change(formats)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        dropped = self._dropped
        noise = (self.noise + self._number * NOISE_PER_UNIT % (1 << NOISE_BITS))[:NOISE_BITS]
        noise = register(m, Mux(self.stochastic, noise, 1 << NOISE_BITS - 1), "threshold")
        below = self.product[:dropped] + noise.shift_left(dropped).shift_right(NOISE_BITS)
        m.d.comb += [
            self.change.floor.eq(self.product.shift_right(dropped)),
            self.change.carry.eq(below[dropped]),
        ]
        return m


class _WeightUpdate(wiring.Component):
    """`new` is `old` + `change`, and `overflows` says that it had to be limited."""

    def __init__(self, formats: Formats, **ports: Any) -> None:
        weight = shape(formats.weight)
        super().__init__(
            {"old": In(weight), "change": In(_change(formats)), **ports}
            | {"new": Out(weight), "overflows": Out(1)}
        )

    def _give(self, m: Module, total: Value) -> None:
        limited, overflows = saturate(total, len(self.new))
        m.d.comb += [self.new.eq(limited), self.overflows.eq(overflows)]


class StreamedUpdate(_WeightUpdate):
    """For a lane with two multipliers: an update in every cycle.

    `old` comes `wait` cycles after the change, and `new` a cycle after that.
    """

    def __init__(self, formats: Formats, wait: int) -> None:
        self._wait = wait
        super().__init__(formats)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        floor = delayed(m, self.change.floor, self._wait, "floor")
        carry = delayed(m, self.change.carry, self._wait, "carry")
        self._give(m, register(m, add(self.old, floor, carry), "total"))
        return m


class PacedUpdate(_WeightUpdate):
    """For a lane with one multiplier: an update in every other cycle at most.

    `old` and `valid` come with the change. `new` follows a cycle later, and lasts for two.
    """

    def __init__(self, formats: Formats) -> None:
        super().__init__(formats, valid=In(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        total = add(self.old, self.change.floor, self.change.carry)
        self._give(m, register(m, total, "total", self.valid))
        return m


class PendingUpdate(wiring.Component):
    """For momentum and batches (the sum over μ in eq. 5): the change that is yet to be released.

    `new` is `old` + the `product`, shifted by BATCH_SHIFTS[`shift`], or if it `releases`, `old` −
    the `change` that the weight takes. `shift` and `releases` come a cycle before the product.
    `old` comes `wait` cycles after it, and `new` a cycle after that.
    """

    def __init__(self, formats: Formats, wait: int) -> None:
        self._formats, self._wait = formats, wait
        super().__init__(
            {
                "shift": In(range(len(BATCH_SHIFTS))),
                "releases": In(1),
                "product": In(shape(formats.product)),
                "change": In(_change(formats)),
                "old": In(shape(formats.pending)),
                "new": Out(shape(formats.pending)),
                "overflows": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        formats, change = self._formats, self.change
        # Each addend has its carry in as a lowest bit.
        aligned = self.product.shift_left(formats.pending.fraction - formats.product.fraction)
        with_carry = Cat(Const(0, 1), aligned).as_signed()
        deferred = [with_carry.shift_right(shift) for shift in BATCH_SHIFTS]
        # −(floor + carry) is ~floor + ~carry. That carry ripples up through the bits below.
        below = formats.pending.fraction - formats.weight.fraction
        released = Cat((~change.carry).replicate(below + 1), ~change.floor).as_signed()
        choice = register(m, Mux(self.releases, len(deferred), self.shift), "choice")
        addend = delayed(m, Array([*deferred, released])[choice].as_value(), self._wait, "addend")

        total = register(m, add(self.old, addend.shift_right(1), addend[0]), "total")
        # Only the velocity saturates, and not the long fraction below it.
        long = formats.pending.width - formats.step.width
        limited, overflows = saturate(total[long:], formats.step.width)
        m.d.comb += [self.new.eq(Cat(total[:long], limited)), self.overflows.eq(overflows)]
        return m
