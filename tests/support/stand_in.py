"""Small designs that build quickly."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from nlbp_hdl.shared.multiplier import Multiplier
from nlbp_hdl.shared.registers import delayed, register


class Echo(wiring.Component):
    """Sends back what it gets. The byte 0xFF is a fault."""

    i: In(stream.Signature(8))
    o: Out(stream.Signature(8))
    busy: Out(1)
    fault: Out(1)

    def __init__(self, fault_domain="comb"):
        self._fault_domain = fault_domain
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        fault = self.i.valid & self.i.payload.all()
        if self._fault_domain == "comb":
            m.d.comb += self.fault.eq(fault)
        else:
            m.submodules.crossing = FFSynchronizer(fault, self.fault, o_domain=self._fault_domain)
        return m


class MultiplyAdd(wiring.Component):
    """Has logic right behind a hard multiplier."""

    a: In(16)
    b: In(16)
    total: Out(16)

    def elaborate(self, platform):
        m = Module()
        m.submodules.multiplier = multiplier = Multiplier(16, 16)
        m.d.comb += [multiplier.a.eq(self.a), multiplier.b.eq(self.b)]
        m.d.comb += self.total.eq(multiplier.product[8:] + self.a)
        return m


class TwiceRegistered(wiring.Component):
    """A product with two registers after it, which `synth_ice40 -dsp` deletes."""

    a: In(16)
    b: In(16)
    product: Out(32)

    def elaborate(self, platform):
        m = Module()
        a, b = register(m, self.a, "a"), register(m, self.b, "b")
        m.d.comb += self.product.eq(delayed(m, a * b, 2, "product"))
        return m
