"""How a neuron makes δ from h, ε and the table g. A rule of one's own is written against this."""

from collections.abc import Callable
from typing import Any, ClassVar

from amaranth import Module, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Formats
from .registers import delayed, register, saturate, shape

#: Cycles from a circuit's `nudges` to its `entries`, in both engines: the adder, the table, and
#: a register behind the table.
LOOK_UP_LATENCY = 3


class DeltaCircuit(wiring.Component):
    """The part of a neuron that a rule decides. A subclass sets `signs`, and has an `elaborate`.

    The neuron has the table and the adder before it. Look-up k is g(h + signs[k] × nudges[k]),
    where the sum saturates, and counts as a `nudge` saturation if it does. A sign of 0 looks up
    g(h), and its nudge is not used.

        cycle 0                                    in:  field (h), error (ε)
        cycle nudge_latency                        out: nudges, one for each look-up
        LOOK_UP_LATENCY cycles later               in:  entries, one for each look-up
        delta_latency cycles later, at `latency()` out: delta (δ)

    All are codes in `formats.signal`, and a value that does not fit wraps unless the circuit
    limits it. A new h and ε may come in every cycle, so δ must follow from those of its own cycle
    0 alone. `with_entries` keeps a value for the second half. Both latencies count the circuit's
    own registers: with none, they are 0.

    Half the slope across ±ε, with ε limited to ±¼:

        class Clipped(DeltaCircuit):
            signs = (-1, +1)
            nudge_latency = 1

            def elaborate(self, platform):
                m = Module()
                limited, _ = saturate(self.error, self.formats.signal.fraction - 1)
                m.d.sync += [nudge.eq(limited) for nudge in self.nudges]
                below, above = self.entries
                m.d.comb += self.delta.eq(halved(above - below))
                return m

    The programmable core has one table to a neuron, so each look-up costs it a cycle for each
    unit. A pipeline has a copy of the table for each.
    """

    signs: ClassVar[tuple[int, ...]]
    nudge_latency: ClassVar[int] = 0
    delta_latency: ClassVar[int] = 0

    def __init__(self, formats: Formats) -> None:
        self.formats = formats
        signal = shape(formats.signal)
        each = data.ArrayLayout(signal, len(self.signs))
        super().__init__(
            {
                "field": In(signal),
                "error": In(signal),
                "nudges": Out(each),
                "entries": In(each),
                "delta": Out(signal),
            }
        )

    @classmethod
    def latency(cls) -> int:
        """Cycles from `field` and `error` to `delta`."""
        return cls.nudge_latency + LOOK_UP_LATENCY + cls.delta_latency

    def with_entries(self, m: Module, value: Value) -> Value:
        """A value of cycle 0, such as `error`, in the cycle in which the `entries` come."""
        return delayed(m, value, self.nudge_latency + LOOK_UP_LATENCY, "waiting")


def halved(value: Value) -> Value:
    """Half of `value`. Ties go to the odd neighbour: no bias, and no adder."""
    return value.shift_right(1) | value[0]


class ForwardDifference(DeltaCircuit):
    """δ = g(h + ε) − g(h) (eq. 24)."""

    signs = (0, +1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        unnudged, nudged = self.entries
        m.d.comb += [self.nudges[1].eq(self.error), self.delta.eq(nudged - unnudged)]
        return m


class CentralDifference(DeltaCircuit):
    """δ = (g(h + ε) − g(h − ε)) / 2: the mean of eq. 24 for λ and for −λ."""

    signs = (-1, +1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        below, above = self.entries
        # The difference of two entries is always a signal.
        twice = (above - below)[: len(self.delta)].as_signed()
        m.d.comb += [nudge.eq(self.error) for nudge in self.nudges]
        m.d.comb += self.delta.eq(halved(twice))
        return m


def look_up_at_once(
    m: Module,
    circuit: DeltaCircuit,
    table: Callable[[Value, str], Value],
    activity: Value | None = None,
) -> list[Value]:
    """Serve all of `circuit`'s look-ups side by side, so that it makes a δ in every cycle.

    `table(field, name)` adds a copy of the table, and returns g(field) a cycle later. `activity`
    is g(h) in the circuit's cycle 0, if the caller has kept it: it spares a copy for each sign
    of 0. Returns a flag for each sum that can saturate, in the cycle of the nudges.
    """
    field, flags = delayed(m, circuit.field, circuit.nudge_latency, "field"), []
    for number, sign in enumerate(circuit.signs):
        name, nudge, place = f"look_up_{number}", circuit.nudges[number], field
        if sign:
            place, overflows = saturate(field + nudge if sign > 0 else field - nudge, len(field))
            flags.append(overflows)
        if sign or activity is None:
            entry = register(m, table(register(m, place, f"{name}_field"), name), name)
        else:
            entry = circuit.with_entries(m, activity)
        m.d.comb += circuit.entries[number].eq(entry)
    return flags
