"""Turns a slot into what the lanes need: a row, and the item's value times each coefficient."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..formats import NOISE_BITS, Fixed
from ..job import DECAY_ENTRIES, NOISE_PER_ITEM, NOISE_PER_UNIT
from ..protocol import COUNT_BITS, Region
from ..shared.bus import Load
from ..shared.memories import host_memory, memory
from ..shared.multiplier import Multiplier, Multipliers
from ..shared.registers import Stages, delayed, register, rounded, saturate, shape
from .image import Image
from .lane import SynapseTiming, synapse_operation
from .passes import Source, Stamp, Sum, Update, address_bits
from .slots import ISSUED, Slot, slot_layout


class FeederTiming:
    """The feeder's stages, in cycles after a slot is issued."""

    def __init__(self, config: CoreConfig) -> None:
        #: The item's value and column leave their memories.
        self.fetched = ISSUED + 1
        #: They are in registers.
        self.held = self.fetched + 1
        #: So is the time at which a lazy row was last released.
        self.stamped = self.held + 2
        #: And what has decayed since then leaves its table.
        self.decayed = self.stamped + 2
        self.rounded = self.held + Multiplier.latency + 1
        self.scaled = self.rounded + 1
        #: `broadcast` and `step` leave, a cycle later if the step can be a momentum's decay.
        self.operands = self.scaled + (config.pending_rows > 0)
        #: `operation` leaves as far ahead of them as a synapse needs it.
        self.operation = self.operands - SynapseTiming(config).operands


class Feeder(wiring.Component):
    """Takes `unit`, `input` and `column` a cycle after the slot. `unit` is its serial unit's value.

    `broadcast` is the item times the gain: V on the way up (eq. 1), and on the way down δ times
    the ratio of two layers' λ (eq. 3). `step` is the item times the rate α (eq. 5, 20).
    The outputs are timed for the relays, or for the lanes if there are none: see `timing`.
    """

    def __init__(self, config: CoreConfig, image: Image, multipliers: Multipliers) -> None:
        self._config, self._image, self.timing = config, image, FeederTiming(config)
        signal, step = config.formats.signal, config.formats.step
        self._multipliers = {
            name: multipliers.take(step.width, signal.width, first=True)
            for name in ("gain", "rate")
        }
        super().__init__(
            {
                "load": In(Load),
                "slot": In(slot_layout(config)),
                "unit": In(shape(signal)),
                "input": In(shape(signal)),
                "column": In(address_bits(config.rows)),
                "operation": Out(synapse_operation(config, config.rows)),
                "broadcast": Out(shape(signal)),
                "step": Out(shape(step)),
                "saturated": Out(2),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        formats, at = self._config.formats, self.timing
        stages: Stages[Slot] = Stages(m, self.slot, "slot")
        issued = stages[ISSUED]
        value, column, present = self._fetch(m, stages)

        rate = Mux(issued.source == Source.HOST, issued.word, issued.rate)
        broadcast = self._scale(m, stages, "gain", issued.gain, value, formats.signal)
        step = self._scale(m, stages, "rate", rate, value, formats.step)
        if self._config.pending_rows:
            now = stages[at.scaled]
            lazy = (now.update == Update.RELEASE) & (now.stamp != Stamp.NONE)
            step = register(m, Mux(lazy, self._decay(m, stages, column, present), step), "decayed")
            broadcast = register(m, broadcast, "broadcast_out")
        m.d.comb += [self.broadcast.eq(broadcast), self.step.eq(step)]

        # The accumulators are cleared once after a reset, by a close that ends no sum.
        fresh = Signal(init=1)
        m.d.sync += fresh.eq(0)
        wait = at.operation - 1 - at.held
        operation = Signal.like(self.operation)
        now = stages[at.held + wait]
        row = (stages[at.held].fold_row + column)[: len(operation.row)]
        m.d.comb += [
            operation.row.eq(delayed(m, row, wait, "row")),
            operation.accumulate.eq(now.valid & (now.sum == Sum.LANES)),
            operation.close.eq(operation.accumulate & now.closes | fresh),
            operation.update.eq(Mux(delayed(m, present, wait, "present"), now.update, Update.NONE)),
            operation.noise.eq(self._noise(m, stages, column, wait)),
            *(
                operation[n].eq(getattr(now, n))
                for n in ("weights", "operand", "shift", "stochastic")
            ),
            self.operation.eq(register(m, operation, "operation_out")),
        ]
        return m

    def _fetch(self, m: Module, stages: Stages[Slot]) -> tuple[Value, Value, Value]:
        signal, now = self._config.formats.signal, stages[self.timing.fetched]
        is_bias = now.bias_item & now.first_item
        value = Signal(shape(signal), init=signal.one)
        with m.If(~is_bias), m.Switch(now.source):
            with m.Case(Source.SERIAL):
                m.d.comb += value.eq(self.unit)
            with m.Case(Source.INPUTS, Source.PAIRS):
                m.d.comb += value.eq(self.input)
            with m.Case(Source.RANDOM):
                m.d.comb += value.eq(stages[ISSUED].random[: signal.fraction + 1].as_signed())
        is_pair = (now.source == Source.PAIRS) & ~is_bias
        column = register(m, Mux(is_pair, self.column, now.item)[: len(self.column)], "column_held")
        absent = register(m, is_pair, "is_pair") & (column == 0)
        return register(m, value, "value_held"), column, stages[self.timing.held].valid & ~absent

    def _scale(
        self, m: Module, stages: Stages[Slot], name: str, code: Value, value: Value, to: Fixed
    ) -> Value:
        negated = stages[ISSUED].negative & getattr(
            stages[self.timing.fetched], f"{name}_alternates"
        )
        code = register(m, code, f"{name}_code").as_signed()
        m.submodules[name] = multiplier = self._multipliers[name]
        m.d.comb += [
            multiplier.a.eq(register(m, Mux(negated, -code, code), f"{name}_signed")),
            multiplier.b.eq(value),
        ]
        dropped = self._config.formats.product.fraction - to.fraction
        scaled = register(m, rounded(multiplier.product, dropped), f"{name}_rounded")
        limited, overflows = saturate(scaled, to.width)
        # Each item counts once, however many folds there are.
        now = stages[self.timing.rounded]
        counts = now.valid & (now.first_fold | now.by_lane)
        m.d.sync += self.saturated[int(name == "rate")].eq(overflows & counts)
        return register(m, limited, f"{name}_limited")

    def _decay(self, m: Module, stages: Stages[Slot], column: Value, present: Value) -> Value:
        """1 − μᵏ, for a row that was last released k patterns ago."""
        stamps = memory(m, "stamps", COUNT_BITS, self._config.pending_rows)
        read, write = stamps.read_port(), stamps.write_port()
        clock = Signal(COUNT_BITS)
        at = self.timing
        now, wait = stages[at.stamped], at.stamped - at.held
        with m.If(now.valid & now.ends & (now.stamp != Stamp.NONE)):
            m.d.sync += clock.eq(Mux(now.stamp == Stamp.NOW, clock + 1, 0))
        idle = register(m, (clock - register(m, read.data, "stamp"))[:COUNT_BITS], "idle")
        decay = host_memory(
            m,
            self.load,
            Region.DECAY,
            shape(self._config.formats.signal),
            DECAY_ENTRIES,
            self._image.words(Region.DECAY),
        )
        stamping = now.in_last_fold & (now.stamp != Stamp.NONE)
        m.d.comb += [
            read.addr.eq(column),
            write.addr.eq(delayed(m, column, wait, "stamped")),
            write.data.eq(Mux(now.stamp == Stamp.NOW, clock, 0)),
            write.en.eq(delayed(m, present, wait, "stamps_row") & stamping),
            decay.addr.eq(Mux(idle[len(decay.addr) :].any(), DECAY_ENTRIES - 1, idle)),
        ]
        return delayed(m, decay.data, at.scaled - at.decayed, "decay")

    def _noise(self, m: Module, stages: Stages[Slot], column: Value, wait: int) -> Any:
        """The rounding noise of the fold's first lane."""
        if not self._config.stochastic:
            return 0
        per_fold = self._config.lanes * NOISE_PER_UNIT % (1 << NOISE_BITS)
        now = stages[self.timing.held]
        places = column * NOISE_PER_ITEM, now.fold * per_fold
        noise = now.random + sum(register(m, place[:NOISE_BITS], "noise_place") for place in places)
        return delayed(m, noise[:NOISE_BITS], wait - 1, "noise")
