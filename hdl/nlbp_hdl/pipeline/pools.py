"""A convolution's pools. Its places come pool by pool, and its channels within each place."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..layers import SHARE_BITS
from ..shared.registers import echo, register, shape
from .beats import beats, give, signals
from .counting import Counter, Tally, Walk
from .layer_config import LayerConfig
from .logic_products import Term, in_groups
from .queues import store
from .scanner import winner_lane


def _place_beats(layer: LayerConfig) -> int:
    return layer.geometry.conv.channels // layer.lanes


def _places(m: Module, layer: LayerConfig, valid: Value) -> tuple[Counter, Signal]:
    """The place in its pool of each beat that is `valid`, and whether it is the first."""
    walk = Walk(m, "pool", (_place_beats(layer), layer.geometry.conv.pooled), valid)
    opens = Signal(init=1)
    with m.If(walk.counters[0].wraps):
        m.d.sync += opens.eq(walk.counters[1].last)
    return walk.counters[1], opens


def _so_far(m: Module, layer: LayerConfig, valid: Value, new: Signal) -> Value:
    """What was `new` for the same channels at the place before."""
    for _ in range(_place_beats(layer)):
        new = register(m, new, "so_far", valid)
    return new


def share_latency(layer: LayerConfig) -> int:
    return max(1, _share(layer).bit_count().bit_length())


def _share(layer: LayerConfig) -> int:
    return round((1 << SHARE_BITS) / layer.geometry.conv.pooled)


def _shared(m: Module, layer: LayerConfig, value: Value, name: str) -> Value:
    """Divided by the places in a pool, `share_latency` cycles later."""
    share = _share(layer)
    terms = [Term(value, bit) for bit in range(share.bit_length()) if share >> bit & 1]
    terms.append(Term(Value.cast(1), SHARE_BITS - 1))
    while len(terms) > 1:
        terms = in_groups(m, terms, 2, name)
    return terms[0].value.shift_left(terms[0].shift).shift_right(SHARE_BITS)


class MaxPool(wiring.Component):
    """`o` is the greatest h of each pool, and `winners` its place: the first, if there is a tie."""

    latency = 1

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        winners = Out(beats(winner_lane(layer), layer.lanes))
        super().__init__({"i": In(signals(layer)), "o": Out(signals(layer)), "winners": winners})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, valid = self._layer, self.i.valid
        place, opens = _places(m, layer, valid)
        best = data.StructLayout(
            {"field": shape(layer.formats.signal), "place": winner_lane(layer)}
        )
        for lane, field in enumerate(self.i.payload):
            new = Signal(best.size, name=f"best_{lane}")
            old = best(_so_far(m, layer, valid, new))
            m.d.comb += new.eq(Mux(opens | (field > old.field), Cat(field, place.value), old))
            given = best(register(m, new, f"given_{lane}"))
            m.d.comb += [
                self.o.payload[lane].eq(given.field),
                self.winners.payload[lane].eq(given.place),
            ]
        m.d.sync += self.o.valid.eq(valid & place.last)
        m.d.comb += self.winners.valid.eq(self.o.valid)
        return m


class AveragePool(wiring.Component):
    """`o` is the mean V of each pool. Going down, `spread` gives each place its share of `errors`.

    moving: it is giving those.
    """

    def __init__(self, layer: LayerConfig) -> None:
        self._layer, self.latency = layer, 1 + share_latency(layer)
        ports = {"i": In, "o": Out, "errors": In, "spread": Out}
        super().__init__(
            {name: it(signals(layer)) for name, it in ports.items()} | {"moving": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, valid, pooled = self._layer, self.i.valid, self._layer.geometry.conv.pooled
        place, opens = _places(m, layer, valid)
        for lane, activity in enumerate(self.i.payload):
            total = Signal(signed(len(activity) + pooled.bit_length()), name=f"total_{lane}")
            m.d.comb += total.eq(Mux(opens, 0, _so_far(m, layer, valid, total)) + activity)
            mean = _shared(m, layer, register(m, total, "whole"), f"mean_{lane}")
            m.d.comb += self.o.payload[lane].eq(mean)
        m.d.comb += self.o.valid.eq(echo(m, valid & place.last, self.latency, "valid"))
        self._spread(m)
        return m

    def _spread(self, m: Module) -> None:
        """Errors may come in every cycle, and each leaves once for each place. So they wait."""
        layer, count = self._layer, _place_beats(self._layer)
        shares = signals(layer).create()
        lanes = [_shared(m, layer, it, f"share_{n}") for n, it in enumerate(self.errors.payload)]
        give(m, self.errors, shares, lanes, share_latency(layer))
        depth, width = layer.waiting_deltas * layer.beats, len(shares.payload.as_value())
        write, read = store(m, "shares", width, depth, layer.lut_ram_bits)
        comes = Counter(m, "comes", count, shares.valid).wraps
        walk = Walk(m, "spread", (count, layer.geometry.conv.pooled, depth // count), self.moving)
        m.d.comb += [
            write.en.eq(shares.valid),
            write.addr.eq(Counter(m, "tail", depth, shares.valid).value),
            write.data.eq(shares.payload),
            self.moving.eq(Tally(m, "pools", depth // count, comes, walk.counters[1].wraps).any),
            read.addr.eq(walk.sum(range(depth), (1, 0, count))),
            self.spread.payload.eq(register(m, read.data, "spread")),
            self.spread.valid.eq(echo(m, self.moving, 2, "spreads")),
        ]
