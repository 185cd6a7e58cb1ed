"""The part of a convolution's sweep that learns. It runs beside the forward sum."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .counting import Counter, Walk
from .geometry import Move
from .kernels import WEIGHED, serving_layout
from .layer_config import LayerConfig
from .scanner import found_layout
from .windows import chunk_layout, place_layout, walked_place

#: Cycles in which what was last begun has surely ended.
SETTLING = WEIGHED + 8


class Lesson(wiring.Component):
    """After `start`, it has a pattern's δs found and served, and then `concludes`: the weights
    are updated, and the errors leave. It is `busy` until all that has ended.

    scans: starts the scanner, which gives what it has `found`.
    serving, chunk: a δ with each chunk of its window in turn, and with its bias.
    occupied: the sums are being cleared or used up.
    """

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                **dict.fromkeys(("start", "occupied"), In(1)),
                **dict.fromkeys(("scans", "concludes", "busy"), Out(1)),
                "found": In(stream.Signature(found_layout(layer))),
                "serving": Out(serving_layout(layer)),
                "chunk": Out(chunk_layout(layer)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ends = self._serve(m)
        rest = Signal(range(SETTLING + 1))
        m.d.sync += [rest.eq(rest - (rest != 0)), self.scans.eq(0), self.concludes.eq(0)]
        with m.FSM() as fsm:
            with m.State("idle"), m.If(self.start):
                m.next = "wait"
            with m.State("wait"), m.If(~self.occupied):
                m.d.sync += self.scans.eq(1)
                m.next = "serve"
            with m.State("serve"), m.If(ends):
                m.d.sync += rest.eq(SETTLING)
                m.next = "settle"
            with m.State("settle"), m.If(rest == 0):
                m.d.sync += [self.concludes.eq(1), rest.eq(SETTLING)]
                m.next = "conclude"
            with m.State("conclude"):
                with m.If(self.occupied):
                    m.d.sync += rest.eq(SETTLING)
                with m.Elif(rest == 0):
                    m.next = "idle"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m

    def _serve(self, m: Module) -> Any:
        """Returns when a pattern's last δ has been served."""
        layer, found, serving, chunk = self._layer, self.found, self.serving, self.chunk
        slot = Counter(m, "slot", layer.serving_cycles, found.valid)
        in_window, is_bias = Signal(init=1), Signal()
        levels = layer.geometry.window
        walk = Walk(m, "chunk", [count for count, _ in levels], found.valid & in_window)
        m.d.sync += [in_window.eq(slot.wraps | in_window & ~walk.ends), is_bias.eq(walk.ends)]
        offset = walked_place(layer, walk, levels, Move())
        parts = (
            (found.payload.place[name] + offset[name])[: field.width]
            for name, field in place_layout(layer)
        )
        m.d.sync += [
            serving.valid.eq(found.valid & in_window | is_bias),
            chunk.valid.eq(found.valid & in_window),
        ]
        m.d.comb += found.ready.eq(slot.last)
        m.d.sync += [
            serving.channel.eq(found.payload.channel),
            serving.slot.eq(slot.value),
            serving.delta.eq(found.payload.delta),
            chunk.place.eq(Cat(parts)),
            chunk.ends_row.eq(walk.counters[0].last),
        ]
        return slot.wraps & found.payload.last
