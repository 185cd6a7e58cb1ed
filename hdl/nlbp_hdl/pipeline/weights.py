"""A memory of weights that adds changes to them."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Integers
from ..shared.registers import Stages, add, delayed, saturate, shape
from .beats import change_lane
from .config import LayerConfig
from .queues import shallow, store

#: Cycles between two visits to an address that are enough for any `Weights`.
WIDEST_SPACING = 5


def read_latency(layer: LayerConfig, depth: int, spacing: int) -> int:
    """Cycles from an address to its weights, if an address comes round every `spacing` cycles.

    A change must be back in the memory by then, so a short sweep leaves no time for registers.
    """
    return 2 if spacing > 3 and depth > shallow(layer.lut_ram_bits) else min(1, spacing - 1)


class Weights(wiring.Component):
    """`lanes` weights to a word. Visits to one address are at least `spacing` cycles apart.

    visit: reads a word, or zeros if it `clears`. If it `writes`, the word takes `changes`.
    weights, changes: follow the visit by `latency` cycles. If `change` gives their
        shape, they have one more fraction bit than a weight, and are rounded as they are added.
    look: with `looks`, reads another word into `seen`, or zeros unless it is `valid`.
        If the layer shares its port, a look and a visit take turns.
    saturated: a flag for each weight that has met its limit.

    `init` has a row of weights for each word.
    """

    def __init__(
        self,
        layer: LayerConfig,
        lanes: int,
        depth: int,
        spacing: int,
        change: Shape | None = None,
        looks: bool = False,
        init: Integers | None = None,
    ) -> None:
        self._layer, self._depth, self._looks = layer, depth, looks
        self._registers_sum, self._rounds = spacing > 2, change is not None
        self.latency = read_latency(layer, depth, spacing)
        word = data.ArrayLayout(shape(layer.formats.weight), lanes)
        self._init = [] if init is None else [word.const(row).as_bits() for row in init.tolist()]
        super().__init__(
            {
                "visit": In(data.StructLayout({"address": range(depth), "writes": 1, "clears": 1})),
                "weights": Out(word),
                "changes": In(data.ArrayLayout(change or change_lane(layer.formats), lanes)),
                "look": In(data.StructLayout({"address": range(depth), "valid": 1})),
                "seen": Out(word),
                "saturated": Out(lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, clocked = self._layer, self.latency == 2
        shared, width = self._looks and layer.shared_port, len(self.weights.as_value())
        ports = [
            store(m, name, width, self._depth, layer.lut_ram_bits, clocked, self._init)
            for name in ("words", "copy")[: 1 + (self._looks and not shared)]
        ]
        (_, read), (_, other) = ports[0], ports[-1]
        visits = Stages(m, self.visit, "visit", resets=False)

        def fetched(word: Value, blank: Value, name: str) -> Value:
            blank = delayed(m, blank, clocked, f"{name}_blank")
            return delayed(m, Mux(blank, 0, word), min(1, self.latency), name)

        m.d.comb += read.addr.eq(self.visit.address)
        m.d.comb += self.weights.eq(fetched(read.data, self.visit.clears, "held"))
        if self._looks:
            with m.If(self.look.valid if shared else 1):
                m.d.comb += other.addr.eq(self.look.address)
            m.d.comb += self.seen.eq(fetched(other.data, ~self.look.valid, "looked"))

        now, changed = visits[self.latency + self._registers_sum], []
        for lane, (weight, change) in enumerate(zip(self.weights, self.changes, strict=True)):
            total = (
                add(weight, change.shift_right(1), change[0]) if self._rounds else weight + change
            )
            total = delayed(m, total, self._registers_sum, f"total_{lane}")
            nearest, overflows = saturate(total, len(weight))
            changed.append(nearest)
            m.d.comb += self.saturated[lane].eq(overflows & now.writes)
        for write, _ in ports:
            m.d.comb += [write.en.eq(now.writes), write.addr.eq(now.address)]
            m.d.comb += write.data.eq(Cat(changed))
        return m
