"""Holds any component on three pins, so that it can be placed, routed and timed."""

from typing import Any

from amaranth import Cat, ClockDomain, Const, Elaboratable, Module, Signal, Value
from amaranth.lib import io, wiring

from ..errors import NlbpError
from ..shared.registers import register

#: The held component's name in the design.
HELD = "held"
#: With the bit that shifts in, these fill one LUT.
_BITS_PER_STAGE = 3


class Harness(Elaboratable):
    """Drives each input of `component` and its reset from a register, and registers each output.

    The inputs shift in from `rx`. The outputs are folded into a signature that shifts out at `tx`,
    so that synthesis can drop none. The clock comes straight from the oscillator's pin.
    """

    def __init__(self, component: wiring.Component) -> None:
        self._component = component
        self._inputs, self._outputs = list[Value](), list[Value]()
        for _, member, port in component.signature.flatten(component):
            if not isinstance(value := Value.cast(port), Const):
                (self._inputs if member.flow == wiring.In else self._outputs).append(value)
        if not len(Cat(self._outputs)):
            raise NlbpError("the component has no outputs, so synthesis would leave nothing of it")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pins = {}
        for role, direction in ("oscillator", "i"), ("rx", "i"), ("tx", "o"):
            pins[role] = io.Buffer(direction, platform.request(role, dir="-"))
            m.submodules[role] = pins[role]
        m.domains.sync = sync = ClockDomain()
        m.d.comb += sync.clk.eq(pins["oscillator"].i)
        m.submodules[HELD] = self._component

        inputs = Cat(sync.rst, *self._inputs)
        shifted = Signal(len(inputs), reset_less=True)
        m.d.sync += shifted.eq(Cat(pins["rx"].i, shifted))
        m.d.comb += inputs.eq(shifted)

        outputs = register(m, Cat(self._outputs), "outputs")
        starts = range(0, len(outputs), _BITS_PER_STAGE)
        folded = Cat(outputs[start : start + _BITS_PER_STAGE].xor() for start in starts)
        signature = Signal(len(folded), reset_less=True)
        m.d.sync += signature.eq(signature.shift_left(1) ^ folded)
        m.d.comb += pins["tx"].o.eq(signature[-1])
        return m
