"""Finds the δs of a convolution that are not zero. Under ReLU and a pool, few are."""

from itertools import product
from typing import Any

from amaranth import Array, Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.memories import ResultQueue
from ..shared.registers import delayed, echo, register
from .beats import beats, delta_lane, level_layout
from .counting import Counter, Walk
from .geometry import Move
from .layer_config import LayerConfig
from .queues import BACKLOG_LATENCY, backlog
from .windows import place_layout, walked_place

#: The queue of those that were found has room for this many, as a power of two.
FOUND_BITS = 4


def found_layout(layer: LayerConfig) -> data.StructLayout:
    """A δ, its channel and its window's corner. A pattern's `last` is given even if it is zero."""
    channel = range(layer.geometry.conv.channels)
    return data.StructLayout(
        {"delta": delta_lane(layer), "channel": channel, "place": place_layout(layer), "last": 1}
    )


def winner_lane(layer: LayerConfig) -> range:
    """A place in a max pool."""
    conv = layer.geometry.conv
    return range(1 if conv.averages else conv.pooled)


def waiting_beats(layer: LayerConfig) -> tuple[int, int]:
    """The most δs and winners that wait. A forward sum may end before its sweep's scan does."""
    beats = layer.neurons.beats
    return (layer.waiting_deltas + 1) * beats, (layer.delay + 1) * beats


class DeltaScanner(wiring.Component):
    """After `start`, it goes through the oldest pattern's δs, one in each cycle.

    deltas, winners: of the patterns in order. `filled` pulses when a pattern's δs are whole.
    o: those that it has found.
    """

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                "deltas": In(beats(delta_lane(layer), layer.lanes)),
                "winners": In(beats(winner_lane(layer), layer.lanes)),
                "filled": Out(1),
                "start": In(1),
                "o": Out(stream.Signature(found_layout(layer))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, geometry = self._layer, self._layer.geometry
        in_luts = bool(layer.lut_ram_bits)
        m.submodules.found = queue = ResultQueue(found_layout(layer), FOUND_BITS, in_luts)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.sync += self.filled.eq(Counter(m, "beat", layer.neurons.beats, self.deltas.valid).wraps)

        scanning, steps = Signal(), Signal()
        pool = geometry.pool if geometry.conv.averages else []
        levels = [(geometry.conv.channels, Move()), *pool, *geometry.pools]
        walk = Walk(m, "scan", [count for count, _ in levels], steps)
        m.d.comb += steps.eq(scanning & queue.room)
        m.d.sync += scanning.eq(self.start | scanning & ~walk.ends)
        channel = walk.counters[0].value
        lane = channel[: layer.lanes.bit_length() - 1]

        def taken(name: str, source: Any, depth: int) -> Value:
            pops = steps & (lane == layer.lanes - 1)
            beat = backlog(m, name, source.payload, source.valid, pops, depth, layer.lut_ram_bits)
            lanes = Array(map(Value.cast, source.payload.shape()(beat)))
            return register(m, lanes[delayed(m, lane, BACKLOG_LATENCY, "lane")], f"{name}_taken")

        age, (deltas, winners) = BACKLOG_LATENCY + 1, waiting_beats(layer)
        delta, corner = taken("deltas", self.deltas, deltas), []
        winner = (
            taken("winners", self.winners, winners) if len(winner_lane(layer)) > 1 else Const(0)
        )
        pool_corner = walked_place(layer, walk, levels, geometry.origin)
        (columns, right), (rows, down) = geometry.pool
        for name, field in place_layout(layer):
            offsets = Array(
                Const(row * getattr(down, name) + column * getattr(right, name), field.shape)
                for row, column in product(range(rows), range(columns))
            )
            total = delayed(m, pool_corner[name], age, name) + offsets[winner]
            corner.append(total[: field.width])
        last = echo(m, walk.ends, age, "last")
        nonzero = level_layout(layer.levels)(delta).nonzero if layer.levels else delta.any()
        found = Cat(delta, delayed(m, channel, age, "channel"), *corner, last)
        m.d.comb += queue.word.eq(register(m, found, "found"))
        m.d.sync += queue.push.eq(echo(m, steps, age, "scanned") & nonzero | last)
        return m
