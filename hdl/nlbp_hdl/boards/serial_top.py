"""A device as the outside sees it: two serial lines and three lights."""

import math
from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..link.uart import Receiver, Transmitter


class SerialTop(wiring.Component):
    """Puts a UART around `device`. It holds no primitive, so any simulator can drive its pins.

    rx, tx: the serial lines.
    life: blinks about once a second.
    activity: flickers for a moment after a byte arrives, and while the core works.
    fault: lit until reset by a core fault, a framing error or an overrun.
    """

    rx: In(1, init=1)  # type: ignore[valid-type]
    tx: Out(1, init=1)  # type: ignore[valid-type]
    life: Out(1)  # type: ignore[valid-type]
    activity: Out(1)  # type: ignore[valid-type]
    fault: Out(1)  # type: ignore[valid-type]

    def __init__(self, device: wiring.Component, clock_hz: float, baud: int) -> None:
        self._device: Any = device
        self._clock_hz = clock_hz
        self._baud = baud
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.device = device = self._device
        m.submodules.receiver = receiver = Receiver(self._clock_hz, self._baud)
        m.submodules.transmitter = transmitter = Transmitter(self._clock_hz, self._baud)
        wiring.connect(m, receiver.o, device.i)
        wiring.connect(m, device.o, transmitter.i)
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]

        with m.If(device.fault | receiver.framing_error | receiver.overrun):
            m.d.sync += self.fault.eq(1)

        cycles = Signal(round(math.log2(self._clock_hz)))
        m.d.sync += cycles.eq(cycles + 1)
        m.d.comb += self.life.eq(cycles[-1])

        # Activity is gathered, then shown as one whole flash, however brief it was.
        flash = cycles[-4]
        flash_before = Signal()
        seen = Signal()
        m.d.sync += flash_before.eq(flash)
        with m.If(flash & ~flash_before):
            m.d.sync += [self.activity.eq(seen), seen.eq(0)]
        with m.Elif(~flash):
            m.d.sync += self.activity.eq(0)
        with m.If(device.busy | receiver.o.valid):
            m.d.sync += seen.eq(1)
        return m
