"""Sets the outputs against their targets."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..shared.bus import Load, host_register
from ..shared.registers import adder_tree, delayed, echo, register, saturate
from .beats import beats, is_spare, signals, target_lane
from .counting import Counter, Tally, count_flags
from .layer_config import LayerConfig
from .products import square
from .queues import BACKLOG_LATENCY, backlog

#: ignored: the target is none. frozen: the error is counted, but nothing is learned from it.
Mark = data.StructLayout({"ignored": 1, "frozen": 1})


class Judge(wiring.Component):
    """`errors` are ζ − V (eq. 6). It holds `capacity` patterns' targets, which may be `coded`.

    labelled: the patterns have `targets`. Otherwise every error is zero, and nothing is learned.
    mark: goes with each beat of `targets`, if the layer has `contents`.
    compared: pulses for each pattern that had targets.
    predictions: V. A beat leaves only if there was `room` for it BACKLOG_LATENCY cycles before.
    judged: a beat is being taken, so `room` may have to fall.
    squared_error: a beat's sum of squares, or zero.
    all_right: pulses for a pattern whose outputs are all on their targets' side of the midpoint.
    """

    def __init__(self, layer: LayerConfig, capacity: int, coded: bool = False) -> None:
        self._layer, self._capacity, self._coded = layer, capacity, coded
        signal, target = layer.formats.signal, target_lane(layer.formats, coded)
        super().__init__(
            {
                "load": In(Load),
                "labelled": In(1),
                "outputs": In(signals(layer)),
                "targets": In(beats(target, layer.lanes, always_ready=False)),
                "mark": In(Mark),
                "compared": Out(1),
                "room": In(1),
                "judged": Out(1),
                "predictions": Out(signals(layer)),
                "errors": Out(signals(layer)),
                "squared_error": Out(range((layer.lanes << 2 * signal.width - 2) + 1)),
                "all_right": Out(1),
                "saturations": Out(range(layer.lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, judged = self._layer, self.judged
        outputs, has_output = self._wait(m, "outputs", self.outputs, layer.delay, judged)
        compares = judged & self.labelled
        targets, has_target = self._wait(m, "targets", self.targets, self._capacity, compares)
        m.d.comb += [
            judged.eq(has_output.any & self.room & (has_target.any | ~self.labelled)),
            self.targets.ready.eq(~has_target.full),
            self.predictions.valid.eq(echo(m, judged, BACKLOG_LATENCY, "judging")),
            self.predictions.payload.eq(outputs),
        ]
        m.d.sync += self.errors.valid.eq(self.predictions.valid)

        comparing = echo(m, compares, BACKLOG_LATENCY, "comparing")
        if self._coded:
            targets = self._decode(m, targets, comparing)
        teaching = comparing
        if layer.contents:
            push, depth = self.targets.valid & self.targets.ready, self._capacity * layer.beats
            mark = Mark(backlog(m, "marks", self.mark, push, compares, depth, layer.lut_ram_bits))
            comparing &= ~mark.ignored
            teaching = comparing & ~mark.frozen
        midpoint = self._register(m, "midpoint")
        flags, squares, wrong = [], [], []
        for lane, (output, target) in enumerate(zip(outputs, targets, strict=True)):
            error, overflows = saturate(target - output, len(output))
            taught = register(m, Mux(teaching, error, 0), f"error_{lane}")
            m.d.comb += self.errors.payload[lane].eq(taught)
            counted = register(m, Mux(comparing, error, 0), f"counted_{lane}")
            flags.append(comparing & overflows)
            squares.append(square(m, layer, counted, f"square_{lane}"))
            wrong.append(register(m, (output >= midpoint) ^ (target >= midpoint), f"wrong_{lane}"))
        total = adder_tree(m, squares, "squares")
        m.d.comb += [
            self.saturations.eq(count_flags(m, flags, "saturations")),
            self.squared_error.eq(delayed(m, total, layer.relays, "total")),
        ]

        compared = echo(m, comparing, 1, "compared")
        beat, erred = Counter(m, "beat", layer.beats, compared), Signal()
        with m.If(compared):
            m.d.sync += erred.eq((erred | Cat(wrong).any()) & ~beat.last)
        m.d.sync += self.all_right.eq(beat.wraps & ~erred & ~Cat(wrong).any())
        m.d.sync += self.compared.eq(beat.wraps)
        return m

    def _register(self, m: Module, name: str) -> Any:
        contents = self._layer.contents
        return contents.registers[name] if contents else host_register(m, self.load, name)

    def _decode(self, m: Module, bits: Any, comparing: Any) -> list[Any]:
        layer = self._layer
        low, high = (self._register(m, name) for name in ("low", "high"))
        beat = Counter(m, "coded_beat", layer.beats, comparing).value
        return [Mux(is_spare(layer, beat, n), 0, Mux(bit, high, low)) for n, bit in enumerate(bits)]

    def _wait(
        self, m: Module, name: str, source: Any, capacity: int, pop: Any
    ) -> tuple[Any, Tally]:
        depth, push = capacity * self._layer.beats, source.valid & source.ready
        entry = backlog(m, name, source.payload, push, pop, depth, self._layer.lut_ram_bits)
        return source.payload.shape()(entry), Tally(m, f"{name}_held", depth, push, pop)
