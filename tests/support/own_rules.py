"""Rules that a researcher might write, each as a circuit and as the integers that it must give."""

from dataclasses import replace

import numpy as np
from amaranth import Module, Mux

from nlbp_hdl.core import DeltaCircuit, halved, saturate
from nlbp_hdl.formats import Formats
from nlbp_hdl.shared.registers import delayed
from nlbp_sim import NeuronRule
from nlbp_sim.neuron_rule import FORWARD


class Clipped(DeltaCircuit):
    """A central difference, with ε limited to ±¼."""

    signs = (-1, +1)
    nudge_latency = 1

    def elaborate(self, platform):
        m = Module()
        limited, _ = saturate(self.error, self.formats.signal.fraction - 1)
        m.d.sync += [nudge.eq(limited) for nudge in self.nudges]
        below, above = self.entries
        m.d.comb += self.delta.eq(halved(above - below))
        return m

    @staticmethod
    def integers(g, field, error):
        limited = np.clip(error, -1024, 1023)
        twice = g(field + limited) - g(field - limited)
        return twice >> 1 | twice & 1


class ThreePoint(DeltaCircuit):
    """Three look-ups, with nudges that differ, and registers in both halves."""

    signs = (+1, 0, -1)
    nudge_latency = 2
    delta_latency = 3

    def elaborate(self, platform):
        m = Module()
        error = delayed(m, self.error, self.nudge_latency, "error")
        m.d.comb += [self.nudges[0].eq(error), self.nudges[2].eq(error >> 1)]
        above, middle, below = self.entries
        total = (3 * (above - middle) + middle - below) >> 3
        m.d.comb += self.delta.eq(delayed(m, total, self.delta_latency, "total"))
        return m

    @staticmethod
    def integers(g, field, error):
        above, middle, below = g(field + error), g(field), g(field - (error >> 1))
        return (3 * (above - middle) + middle - below) >> 3


class SignOnly(DeltaCircuit):
    """One look-up, and δ from that, from h and from ε's sign."""

    signs = (0,)
    delta_latency = 1

    def elaborate(self, platform):
        m = Module()
        size = (self.entries[0] >> 3) + (self.with_entries(m, self.field) >> 8)
        signed = Mux(self.with_entries(m, self.error < 0), -size, size)
        m.d.sync += self.delta.eq(Mux(self._rests(m), 0, signed))
        return m

    def _rests(self, m):
        return self.with_entries(m, self.error == 0)

    @staticmethod
    def integers(g, field, error):
        return np.sign(error) * ((g(field) >> 3) + (field >> 8))


class Restless(SignOnly):
    """It takes an ε of zero for a positive one."""

    def _rests(self, m):
        return 0


NEURONS = {
    circuit.__name__: NeuronRule(integers=circuit.integers, circuit=circuit, name=circuit.__name__)
    for circuit in (Clipped, ThreePoint, SignOnly)
}
RULES = {name: neuron.gateware(Formats()) for name, neuron in NEURONS.items()}


def neuron_of(config):
    """The whole rule whose circuit an engine is built with, or the built-in one."""
    return NEURONS[config.rule.name] if config.rule else FORWARD


def by_rule(case, name):
    """`case`, learned by one of NEURONS."""
    nudge = case.rule.nudge.replace("central", "forward")
    return replace(case, rule=replace(case.rule, kind="nlbp", nudge=nudge, own=NEURONS[name]))
