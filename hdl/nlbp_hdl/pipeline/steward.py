"""Draws, writes and reads all the weights, while no pattern is in flight."""

from typing import Any, NamedTuple

from amaranth import Array, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import LayerWord, Task
from ..shared.bus import Load
from ..shared.registers import delayed, echo, register, rounded, shape
from .access import STEADY_CYCLES, access_signature
from .config import PipelineConfig
from .counting import Counter, draws
from .products import SCALE_LATENCY, finer, limited, scale
from .rates import layer_register
from .weights import WIDEST_SPACING

#: Cycles after a holder's last access, beyond its pace, by which it has surely replied.
_HANDOVER = 40


class Holder(NamedTuple):
    layer: int
    #: Its port, within a `PipelineLayer`.
    port: str
    weights: int
    #: Cycles from one read to the next.
    pace: int


def holders(config: PipelineConfig) -> list[Holder]:
    """In the order of the programmable core's stream, so that a seed draws the same weights."""
    found = []
    for layer in config.layers:
        described, pace = layer.described, max(WIDEST_SPACING, layer.beats_per_fold)
        # The weight that is written must first fill the layer's chain of changes.
        pace += 3 * layer.skips_updates
        units, columns = described.matrices(layer.index)[0].shape
        biases = "synapse.bias_access" if layer.fed else "biases.access"
        pair = [
            Holder(layer.index, biases, units, WIDEST_SPACING),
            Holder(layer.index, "synapse.access", units * (columns - 1), pace),
        ]
        found += pair if layer.broadcast else pair[::-1]
        if layer.skip:
            found += [
                Holder(layer.index, "synapse.skip_access", layer.units * described.skip, pace)
            ]
    return found


class Steward(wiring.Component):
    """After `start`, does the `task` for every weight of every one of the `holders`.

    words: the weights to write. read: those that were read, if there was `room` for 32 more.
    A word stays on `read` until the next.
    """

    def __init__(self, config: PipelineConfig) -> None:
        self._config, self._holders = config, holders(config)
        step = shape(config.formats.step)
        super().__init__(
            {
                "load": In(Load),
                "start": In(1),
                "task": In(Task),
                "words": In(stream.Signature(step)),
                "room": In(1),
                "read": Out(stream.Signature(step, always_ready=True)),
                "holders": Out(access_signature(config.formats)).array(len(self._holders)),
                "working": Out(1),
                "moved": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        formats, moved = self._config.formats, self.moved
        reads, writes = (register(m, self.task == each, "is") for each in (Task.READ, Task.WRITE))
        hands_over, has_host = Signal(), not self._config.contents
        spacing = WIDEST_SPACING if has_host else STEADY_CYCLES
        slow = 1 if self._config.skips_updates else reads
        holder = Counter(m, "holder", len(self._holders), hands_over)

        def of_holder(values: Any, name: str) -> Signal:
            return register(m, Array(values)[holder.value], name)

        last = of_holder((Const(each.weights - 1) for each in self._holders), "last")
        pace = of_holder((Const(each.pace) for each in self._holders), "pace")
        done = Signal(len(last))
        is_last = register(m, done == last, "is_last")
        rest = Signal(range(_HANDOVER + max(each.pace for each in self._holders) + 1))
        with m.FSM() as fsm:
            with m.State("idle"), m.If(self.start):
                m.d.sync += rest.eq(WIDEST_SPACING)
                m.next = "rest"
            with m.State("rest"):
                m.d.sync += rest.eq(rest - 1)
                with m.If(rest == 2):
                    m.next = "access"
            with m.State("access"), m.If(Mux(writes, self.words.valid, self.room)):
                m.d.comb += [moved.eq(1), self.words.ready.eq(writes)]
                m.d.sync += [done.eq(done + 1), rest.eq(Mux(slow, pace, spacing))]
                m.next = "rest"
                with m.If(is_last):
                    m.d.sync += [done.eq(0), rest.eq(pace + _HANDOVER)]
                    m.next = "finish"
            with m.State("finish"):
                m.d.sync += rest.eq(rest - 1)
                with m.If(rest == WIDEST_SPACING + 1):
                    m.d.comb += hands_over.eq(1)
                    m.next = "rest"
                    with m.If(holder.last):
                        m.next = "idle"
        m.d.sync += self.working.eq(~fsm.ongoing("idle"))

        step, latency = self.words.payload, 0
        if has_host:
            step, latency = self._draw(m, of_holder, writes), 1 + SCALE_LATENCY

        due, replied, word = echo(m, moved, latency, "due"), Const(0), Const(0)
        nearest = rounded(step, finer(formats)) if finer(formats) else step
        sent = register(m, limited(nearest, formats.weight.width)[0], "sent", has_host | moved)
        for number, access in enumerate(self.holders):
            asks = echo(m, due & (holder.value == number), 1, f"asks_{number}")
            m.d.comb += [access.request.valid.eq(asks), access.request.writes.eq(~reads)]
            m.d.comb += access.request.weight.eq(sent)
            replied |= echo(m, access.reply.valid, has_host, f"replied_{number}")
            word |= delayed(m, access.reply.weight, has_host, f"reply_{number}")
        m.d.sync += self.read.valid.eq(replied)
        m.d.comb += self.read.payload.eq(
            register(m, word, "read", replied).shift_left(finer(formats))
        )
        return m

    def _draw(self, m: Module, of_holder: Any, writes: Value) -> Value:
        """Uniform in [-1, 1), times the layer's bound. A word passes as 1 times itself."""
        formats, layers = self._config.formats, self._config.layers
        bounds = [layer_register(m, self.load, each, LayerWord.BOUND) for each in layers]
        bound = of_holder((bounds[each.layer] for each in self._holders), "bound")
        state = draws(m, self.load, layers[0], echo(m, self.moved, 1, "drew"))
        drawn = state[: formats.signal.fraction + 1].as_signed()
        signal = register(m, Mux(writes, formats.signal.one, drawn), "signal")
        factor = register(m, Mux(writes, self.words.payload, bound), "factor")
        return scale(m, layers[0], signal, factor, formats.step, "weight")[0]
