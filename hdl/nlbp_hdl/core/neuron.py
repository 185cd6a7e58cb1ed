"""The paper's neuron module, and the ordinary one that it can be exchanged for."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..program.passes import Field, Mode, field_widths
from ..program.timing import MULTIPLIER_LATENCY, NEURON_INPUT, NEURON_KEEP
from .bus import memory
from .multiplier import Multipliers
from .registers import Stages, add, delayed, register, rounded, saturate, shape
from .table import Table, table_write


def neuron_operation(config: CoreConfig, units: int, curves: int = 1) -> data.StructLayout:
    """One look-up. A δ takes two in a row, and `first` marks the earlier."""
    widths = field_widths(config)
    return data.StructLayout(
        {
            "valid": 1,
            "first": 1,
            "unit": range(units),
            "curve": range(curves),
            **{name: widths[name] for name in ("mode", "recall", "keep")},
        }
    )


class _TableNeuron(wiring.Component):
    """What both neurons share: the remembered fields, an adder and the table."""

    #: Pages of the table that each curve takes.
    pages = 1

    def __init__(
        self, config: CoreConfig, units: int, curves: int = 1, init: Sequence[int] = ()
    ) -> None:
        self._config, self._units, self._curves, self._init = config, units, curves, init
        signal = shape(config.formats.signal)
        super().__init__(
            {
                "operation": In(neuron_operation(config, units, curves)),
                "sum": In(signal),
                "result": Out(signal),
                "saturated": Out(1),
                "write": In(table_write(config.formats, curves * self.pages)),
            }
        )

    def _look_up(
        self, m: Module, stages: Stages, omit: Any, negate: Any, page: Any
    ) -> tuple[Signal, Signal]:
        """g(remembered field ± sum), and whether that field saturated a cycle before.

        `omit` and `negate` say what to do with the sum, a cycle before it arrives.
        """
        config, signal = self._config, self._config.formats.signal
        depth = 1 << len(self.operation.unit) + config.recurrent
        fields = memory(m, "fields", shape(signal), depth)
        recall, keep = fields.read_port(), fields.write_port()
        m.d.comb += recall.addr.eq(Cat(stages[0].unit, stages[0].recall == Field.BASE))
        recalled = register(m, Mux(stages[1].recall == Field.NONE, 0, recall.data), "recalled")

        omit, negate = register(m, omit, "omit"), register(m, negate, "negate")
        addend = (Mux(omit, 0, self.sum) ^ negate.replicate(signal.width))[: signal.width]
        total, overflows = saturate(add(recalled, addend, negate), signal.width)
        field = register(m, total, "field")
        saturated = register(m, overflows & stages[NEURON_INPUT].valid, "field_saturated")

        now = stages[NEURON_KEEP]
        m.submodules.table = table = Table(config.formats, self._curves * self.pages, self._init)
        m.d.comb += [
            keep.en.eq(now.valid & (now.keep != Field.NONE)),
            keep.addr.eq(Cat(now.unit, now.keep == Field.BASE)),
            keep.data.eq(field),
            table.field.eq(field),
            table.page.eq(page),
            table.write.eq(self.write),
        ]
        linear = register(m, now.mode == Mode.LINEAR, "linear")
        entry = Mux(linear, register(m, field, "bypass"), table.entry)
        return register(m, entry, "looked_up"), saturated


class Neuron(_TableNeuron):
    """V = g(h) and δ = g(h + ε) − g(h), through one table and with no multiplier.

    It serves `units` units in turn, and remembers each one's h. It takes an `operation` every
    cycle, and that operation's `sum` (h, or ε) two cycles later. `result` follows five cycles
    after the operation, and `saturated` pulses once for each h + ε that did not fit.
    `write` loads the table, which holds `curves` curves.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stages = Stages(m, self.operation, "operation", resets=False)
        central = stages[1].mode == Mode.CENTRAL
        looked_up, saturated = self._look_up(
            m,
            stages,
            omit=stages[1].first & ~central,
            negate=stages[1].first & central,
            page=stages[NEURON_KEEP].curve,
        )
        now = stages[NEURON_KEEP + 2]
        unnudged = register(m, Mux(now.first & now.valid, looked_up, 0), "unnudged")
        difference = Signal.like(self.result)
        # Halving sends ties to the odd neighbour: no bias, and no adder.
        halved = difference.shift_right(1) | difference[0]
        m.d.comb += [
            difference.eq(looked_up - unnudged),
            self.result.eq(Mux(now.mode == Mode.CENTRAL, halved, difference)),
            self.saturated.eq(saturated),
        ]
        return m


class BackpropNeuron(_TableNeuron):
    """V = g(h) and δ = g′(h) ε. Each curve's page is followed by one of its slopes.

    It has `Neuron`'s ports, and its `result` comes three cycles later.
    """

    pages = 2

    def __init__(
        self,
        config: CoreConfig,
        units: int,
        curves: int = 1,
        init: Sequence[int] = (),
        multipliers: Multipliers | None = None,
    ) -> None:
        width = config.formats.signal.width
        self._multiplier = (multipliers or Multipliers()).take(width, width)
        super().__init__(config, units, curves, init)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        signal = self._config.formats.signal
        stages = Stages(m, self.operation, "operation", resets=False)
        looked_up, saturated = self._look_up(
            m,
            stages,
            omit=stages[1].mode >= Mode.DELTA,
            negate=0,
            page=Cat(stages[NEURON_KEEP].mode >= Mode.DELTA, stages[NEURON_KEEP].curve),
        )
        m.submodules.multiplier = multiplier = self._multiplier
        m.d.comb += [
            multiplier.a.eq(looked_up),
            multiplier.b.eq(delayed(m, self.sum, NEURON_KEEP + 2 - NEURON_INPUT, "error")),
        ]
        product = register(m, rounded(multiplier.product, signal.fraction), "product")
        delta, overflows = saturate(product, signal.width)
        now = stages[NEURON_KEEP + 3 + MULTIPLIER_LATENCY]
        is_delta = now.mode >= Mode.DELTA
        activity = delayed(m, looked_up, MULTIPLIER_LATENCY + 1, "activity")
        m.d.comb += self.result.eq(Mux(is_delta, delta, activity))
        # One pulse per operation at most, at a time that is the same for both causes.
        field_saturated = delayed(m, saturated, 3 + MULTIPLIER_LATENCY, "late")
        m.d.sync += self.saturated.eq(
            field_saturated | (now.valid & is_delta & ~now.first & overflows)
        )
        return m


def make_neuron(
    config: CoreConfig, units: int, curves: int, init: Sequence[int], multipliers: Multipliers
) -> Neuron | BackpropNeuron:
    if config.backprop:
        return BackpropNeuron(config, units, curves, init, multipliers)
    return Neuron(config, units, curves, init)
