"""Keeps the changes of a one-hot layer that skips updates."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.memories import ResultQueue
from ..shared.registers import delayed, echo, register
from .access import access_signature
from .beats import beats, change_lane
from .counting import Counter
from .layer_config import LayerConfig
from .queues import BACKLOG_LATENCY, backlog
from .sweeper import block_layout


def gathering_latency(layer: LayerConfig) -> int:
    return layer.beats_per_fold + BACKLOG_LATENCY


class ChangeQueue(wiring.Component):
    """They wait as beats, since a whole row fold's would take a wide and nearly empty memory.

    i: the changes of up to `waiting_deltas` patterns.
    o: for each pattern, whether any is not zero. It is valid a cycle after `filled`.
    word: a row fold's changes, `latency` cycles after the first `block` that learns from them.
        As long after a host's `request`, every row has its weight instead.
    """

    def __init__(self, layer: LayerConfig, latency: int) -> None:
        self._layer, self._latency = layer, latency
        lane = change_lane(layer.formats)
        super().__init__(
            {
                "i": In(beats(lane, layer.lanes)),
                "o": Out(stream.Signature(1)),
                "filled": Out(1),
                "block": In(block_layout(layer)),
                "request": In(access_signature(layer.formats).members["request"].shape),
                "word": Out(data.ArrayLayout(lane, layer.block.rows)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, i, block, bits = self._layer, self.i, self.block, self._layer.lut_ram_bits
        m.submodules.flags = flags = ResultQueue(1, layer.waiting_deltas.bit_length(), bool(bits))
        wiring.connect(m, flags.o, wiring.flipped(self.o))
        comes, so_far = echo(m, i.valid, 1, "comes"), Signal()
        found = so_far | register(m, i.payload.as_value().any(), "changes")
        ends = Counter(m, "beat", layer.beats, comes).wraps
        with m.If(comes):
            m.d.sync += so_far.eq(found & ~ends)
        m.d.comb += [flags.push.eq(ends), flags.word.eq(found)]
        m.d.sync += self.filled.eq(ends)

        opens, pops = block.valid & block.learns & (block.column_fold == 0), Signal()
        popped = Counter(m, "popped", layer.beats_per_fold, pops)
        early = self._latency - gathering_latency(layer)
        m.d.sync += pops.eq(echo(m, opens, early, "opens") | pops & ~popped.last)
        depth = layer.waiting_deltas * layer.beats
        waiting = backlog(m, "waiting", i.payload, i.valid, pops, depth, bits)
        written = Signal(change_lane(layer.formats), reset_less=True)
        with m.If(self.request.valid):
            m.d.sync += written.eq(self.request.weight)
        gathered = [
            Mux(echo(m, pops, BACKLOG_LATENCY, "popped"), waiting, written.replicate(layer.lanes))
        ]
        while len(gathered) < layer.beats_per_fold:
            gathered.insert(0, delayed(m, gathered[0], 1, "earlier"))
        m.d.comb += self.word.eq(Cat(gathered))
        return m
