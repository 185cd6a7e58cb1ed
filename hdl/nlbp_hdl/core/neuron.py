"""The paper's neuron module, and the ordinary one that it can be exchanged for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..shared.delta import LOOK_UP_LATENCY, CentralDifference, DeltaCircuit, ForwardDifference
from ..shared.memories import memory
from ..shared.multiplier import Multiplier, Multipliers
from ..shared.registers import Stages, add, among, delayed, register, rounded, saturate, shape
from ..shared.table import Table, table_write
from .passes import DELTA_MODES, Field, Mode, pass_widths


class NeuronOperation(NamedTuple):
    """One look-up. A δ takes `CoreConfig.look_ups` of them in a row, all with the same sum."""

    valid: Value
    #: Marks all of a δ's look-ups but the last. They give no result.
    first: Value
    #: Counts the look-ups that are `first`.
    look_up: Value
    unit: Value
    curve: Value
    mode: Value
    recall: Value
    keep: Value


def neuron_operation(config: CoreConfig, units: int, curves: int = 1) -> data.StructLayout:
    widths = pass_widths(config)
    shapes = NeuronOperation(
        valid=1,
        first=1,
        look_up=range(max(1, config.look_ups - 1)),
        unit=range(units),
        curve=range(curves),
        mode=widths["mode"],
        recall=widths["recall"],
        keep=widths["keep"],
    )
    return data.StructLayout(shapes._asdict())


class NeuronTiming:
    """A neuron's stages, in cycles after it is given an operation."""

    def __init__(self, config: CoreConfig) -> None:
        rule = config.rule or ForwardDifference
        self.given = 0
        #: The remembered field leaves its memory.
        self.recalled = self.given + 1
        #: It takes the operation's sum.
        self.sum = self.recalled + 1
        #: The adder makes h + ε.
        self.nudged = self.sum + rule.nudge_latency
        #: That goes to the table, and may be remembered.
        self.keep = self.nudged + 1
        self.looked_up = self.nudged + LOOK_UP_LATENCY
        #: The ordinary neuron multiplies and rounds in place of the rule's circuit.
        self.result = self.looked_up + (
            Multiplier.latency + 1 if config.backprop else rule.delta_latency
        )


def look_ups(config: CoreConfig, mode: Mode) -> int:
    """The cycles that one unit takes of its neuron."""
    return config.look_ups if mode in DELTA_MODES else 1


class _TableNeuron(wiring.Component):
    """What both neurons share: the remembered fields, an adder and the table."""

    #: Pages of the table that each curve takes.
    pages = 1

    def __init__(
        self, config: CoreConfig, units: int, curves: int = 1, init: Sequence[int] = ()
    ) -> None:
        self._config, self._units, self._curves, self._init = config, units, curves, init
        self.timing = NeuronTiming(config)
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

    def _remember(self, m: Module, stages: Stages[NeuronOperation]) -> tuple[Value, Signal]:
        """The field that an operation recalls, beside its sum, and the one that it may keep."""
        config, at = self._config, self.timing
        depth = 1 << len(self.operation.unit) + config.recurrent
        fields = memory(m, "fields", self.sum.shape(), depth)
        recall, keep = fields.read_port(), fields.write_port()
        given, keeping = stages[at.given], stages[at.keep]
        m.d.comb += [
            recall.addr.eq(Cat(given.unit, given.recall == Field.BASE)),
            keep.en.eq(keeping.valid & (keeping.keep != Field.NONE)),
            keep.addr.eq(Cat(keeping.unit, keeping.keep == Field.BASE)),
        ]
        recalled = Mux(stages[at.recalled].recall == Field.NONE, 0, recall.data)
        return register(m, recalled, "recalled"), keep.data

    def _add(
        self, m: Module, recalled: Value, amount: Value, omit: Any, negate: Any
    ) -> tuple[Signal, Value]:
        """`recalled` ± `amount` a cycle later, and whether it saturates now.

        `omit` and `negate` say what to do with the amount, a cycle before it arrives.
        """
        width = len(self.sum)
        omit, negate = register(m, omit, "omit"), register(m, negate, "negate")
        addend = (Mux(omit, 0, amount) ^ negate.replicate(width))[:width]
        total, overflows = saturate(add(recalled, addend, negate), width)
        return register(m, total, "field"), overflows

    def _look_up(self, m: Module, keeping: NeuronOperation, field: Value, page: Value) -> Value:
        """g(`field`), or for a linear unit the field itself."""
        formats, at = self._config.formats, self.timing
        m.submodules.table = table = Table(formats, self._curves * self.pages, self._init)
        m.d.comb += [table.field.eq(field), table.page.eq(page), table.write.eq(self.write)]
        linear = delayed(m, keeping.mode == Mode.LINEAR, table.latency, "linear")
        entry = Mux(linear, delayed(m, field, table.latency, "bypass"), table.entry)
        return delayed(m, entry, at.looked_up - at.keep - table.latency, "looked_up")


class Neuron(_TableNeuron):
    """V = g(h) (eq. 1) and δ = g(h + ε) − g(h) (eq. 24), through one table and no multiplier.

    It serves `units` units in turn, and remembers each one's h. It takes an `operation` every
    cycle, and that operation's `sum` (h, or ε) two cycles later. `result` follows five cycles
    after the operation, and `saturated` pulses once for each h + ε that did not fit.
    `write` loads the table, which holds `curves` curves.

    A `DeltaCircuit` makes δ. That of `config.rule` takes the place of both built-in ones, and its
    latencies add to the five cycles: see `timing`.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        at = self.timing
        stages: Stages[NeuronOperation] = Stages(m, self.operation, "operation", resets=False)
        recalled, kept = self._remember(m, stages)
        circuits = self._circuits()
        for number, circuit in enumerate(circuits.values()):
            m.submodules[f"circuit_{number}"] = circuit
            m.d.comb += [circuit.field.eq(recalled), circuit.error.eq(self.sum)]

        field, overflows = self._add(
            m,
            delayed(m, recalled, at.nudged - at.sum, "unnudged"),
            *self._choose_nudge(m, stages[at.nudged - 1], circuits),
        )
        m.d.comb += kept.eq(field)
        m.d.comb += self.saturated.eq(
            register(m, overflows & stages[at.nudged].valid, "field_saturated")
        )
        looked_up = self._look_up(m, stages[at.keep], field, stages[at.keep].curve)

        # The entries come one by one, and the earlier ones wait for the last.
        now = stages[at.looked_up]
        entries = [looked_up, register(m, Mux(now.first & now.valid, looked_up, 0), "earlier")]
        while len(entries) < self._config.look_ups:
            entries.append(register(m, entries[-1], f"earlier_{len(entries)}"))
        for circuit in circuits.values():
            m.d.comb += circuit.entries.eq(Cat(reversed(entries[: len(circuit.signs)])))

        if self._config.rule:
            result = delayed(m, looked_up, at.result - at.looked_up, "activity")
        else:
            # With no earlier entry, eq. 24's subtractor gives V too. That spares a multiplexer.
            result = circuits.pop((Mode.DELTA,)).delta
        for modes, circuit in circuits.items():
            result = Mux(among(stages[at.result].mode, modes), circuit.delta, result)
        m.d.comb += self.result.eq(result)
        return m

    def _circuits(self) -> dict[tuple[Mode, ...], DeltaCircuit]:
        """Each circuit, under the modes that it serves."""
        rule, formats = self._config.rule, self._config.formats
        if rule:
            return {DELTA_MODES: rule.buildable(formats)}
        return {
            (Mode.DELTA,): ForwardDifference(formats),
            (Mode.CENTRAL,): CentralDifference(formats),
        }

    def _choose_nudge(
        self, m: Module, before: NeuronOperation, circuits: dict[tuple[Mode, ...], DeltaCircuit]
    ) -> tuple[Value, Value, Value]:
        """What `_add` needs. Synthesis drops the choice between nudges that are all ε itself."""
        amount = delayed(m, self.sum, self.timing.nudged - self.timing.sum, "sum")
        by_sign: dict[int, list[Value]] = {-1: [], 0: [], +1: []}
        for modes, circuit in circuits.items():
            for number, sign in enumerate(circuit.signs):
                is_last = number == len(circuit.signs) - 1
                its_turn = ~before.first if is_last else before.first & (before.look_up == number)
                chosen = among(before.mode, modes) & its_turn
                by_sign[sign].append(chosen)
                if sign:
                    amount = Mux(register(m, chosen, "chosen"), circuit.nudges[number], amount)
        return amount, Cat(by_sign[0]).any(), Cat(by_sign[-1]).any()


class BackpropNeuron(_TableNeuron):
    """V = g(h) (eq. 1) and δ = g′(h) ε (eq. 12). Each curve's page is followed by its slopes'.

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
        super().__init__(replace(config, backprop=True), units, curves, init)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        signal, at = self._config.formats.signal, self.timing
        stages: Stages[NeuronOperation] = Stages(m, self.operation, "operation", resets=False)
        recalled, kept = self._remember(m, stages)
        omit = among(stages[at.nudged - 1].mode, DELTA_MODES)
        field, field_overflows = self._add(m, recalled, self.sum, omit, negate=0)
        keeping = stages[at.keep]
        page = Cat(among(keeping.mode, DELTA_MODES), keeping.curve)
        looked_up = self._look_up(m, keeping, field, page)

        m.submodules.multiplier = multiplier = self._multiplier
        m.d.comb += [
            kept.eq(field),
            multiplier.a.eq(looked_up),
            multiplier.b.eq(delayed(m, self.sum, at.looked_up - at.sum, "error")),
        ]
        product = register(m, rounded(multiplier.product, signal.fraction), "product")
        delta, overflows = saturate(product, signal.width)
        now = stages[at.result]
        is_delta = among(now.mode, DELTA_MODES)
        activity = delayed(m, looked_up, at.result - at.looked_up, "activity")
        m.d.comb += self.result.eq(Mux(is_delta, delta, activity))
        # One pulse per operation at most, at a time that is the same for both causes.
        field_saturated = field_overflows & stages[at.nudged].valid
        m.d.sync += self.saturated.eq(
            delayed(m, field_saturated, at.result - at.nudged, "field_saturated")
            | (now.valid & is_delta & ~now.first & overflows)
        )
        return m


def make_neuron(
    config: CoreConfig, units: int, curves: int, init: Sequence[int], multipliers: Multipliers
) -> Neuron | BackpropNeuron:
    if config.backprop:
        return BackpropNeuron(config, units, curves, init, multipliers)
    return Neuron(config, units, curves, init)
