"""Keeps a table's rows as whole beats, so that a pipeline can replay a beat in every cycle."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import Carriage
from ..shared.memories import ResultQueue
from ..shared.packing import PackedFront
from ..shared.registers import delayed, echo, register
from ..shared.shuffle import Places
from ..shared.store import Store
from .config import PipelineConfig
from .counting import Counter, times
from .fronts import ValueFront, beat_ports, has_targets, is_carriage


class RowFront(wiring.Component):
    """A `ValueFront` that can keep packed rows, and after `start` replay `count` of them.

    With the carriage `PACKED`, the rows that it would keep go on at once.

    working: it is at work, and not held up.
    """

    flags = ValueFront.flags

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        super().__init__(
            {
                "words": In(stream.Signature(16)),
                "start": In(1),
                "count": In(range(config.kept_rows + 1)),
                "working": Out(1),
                **beat_ports(config),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.packed = packed = PackedFront()
        m.submodules.front = front = ValueFront(config)
        m.submodules.places = places = Places(config.kept_rows)
        m.submodules.queue = queue = ResultQueue(len(places.place), depth_bits=6)
        wiring.connect(m, wiring.flipped(self.words), packed.words)
        wiring.connect(m, packed.kept, packed.packed)
        wiring.connect(m, packed.values, front.words)
        mode = packed.mode
        m.d.comb += [
            *(part.load.eq(self.load) for part in (packed, front, places)),
            places.start.eq(self.start),
            places.count.eq(self.count),
            places.in_order.eq(mode.in_order),
            places.room.eq(queue.room),
            queue.push.eq(echo(m, places.found, 1, "found")),
            queue.word.eq(register(m, places.place, "place")),
            self.working.eq(places.working | packed.working),
        ]

        passes = is_carriage(m, self.load, Carriage.PACKED)
        keeps = register(m, mode.keeps & ~passes, "keeps")
        beats = config.row_beats
        stores = {
            name: Store(len(getattr(self, name).payload.as_value()), config.kept_rows * count)
            for name, count in beats.items()
        }
        goes = stores["inputs"].room & stores["targets"].room & queue.o.valid
        beat = Counter(m, "beat", max(beats.values()), goes)
        m.d.comb += queue.o.ready.eq(beat.wraps)
        wanted = {"inputs": goes, "targets": goes & has_targets(m, self.load)}
        for name, store in stores.items():
            m.submodules[f"kept_{name}"] = store
            asks = wanted[name] & (beat.value < beats[name])
            _ask(m, store, asks, times(queue.o.payload, beats[name]), beat.value)
            given, taken = getattr(front, name), getattr(self, name)
            store.append(m, given.payload, given.valid & keeps, packed.restart)
            m.d.comb += [given.ready.eq(keeps | taken.ready), store.o.ready.eq(taken.ready)]
            m.d.comb += taken.valid.eq(store.o.valid | given.valid & ~keeps)
            with m.If(mode.rows):
                m.d.comb += taken.payload.eq(store.o.payload.word)
            with m.Else():
                m.d.comb += taken.payload.eq(given.payload)
        return m


def _ask(m: Module, store: Store, asks: Value, first: Value, beat: Value) -> None:
    address = register(m, first, "first") + delayed(m, beat, 1, "beat_asked")
    m.d.comb += [
        store.ask.eq(echo(m, asks, 2, "asks")),
        store.address.eq(register(m, address[: len(store.address)], "address")),
    ]
