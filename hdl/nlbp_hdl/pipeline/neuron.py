"""The paper's neuron module, a beat of units at a time."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import Region
from ..shared.bus import Load, loads
from ..shared.delta import CentralDifference, DeltaCircuit, ForwardDifference, look_up_at_once
from ..shared.registers import delayed, echo, register, relayed, shape
from ..shared.table import Table, table_write
from .beats import beats, give, signals
from .counting import Counter, count_flags
from .layer_config import LayerConfig, folds
from .queues import BACKLOG_LATENCY, backlog

_LOOK_UP = 2
_LookUp = Callable[[Value, str], Value]


class Neurons(wiring.Component):
    """`activities` are V = g(h) (eq. 1), and `deltas` are the δ of `circuit`: by default eq. 24.

    It keeps each of the `fields` until its turn among the `errors` comes. Every look-up has a
    copy of the layer's table, which `load` writes to `region`.

    Each lane has a circuit of its own. With none, the neuron makes no δ.
    """

    #: From `fields` to `activities`.
    latency = _LOOK_UP

    def __init__(
        self,
        layer: LayerConfig,
        region: Region,
        circuit: type[DeltaCircuit] | None = ForwardDifference,
    ) -> None:
        self._layer, self._region, self._circuit = layer, region, circuit
        look_ups = len(circuit.signs) if circuit else 0
        super().__init__(
            {
                "load": In(Load),
                "fields": In(signals(layer)),
                "activities": Out(beats(shape(layer.formats.entry), layer.lanes)),
                "errors": In(signals(layer)),
                "deltas": Out(signals(layer)),
                "saturations": Out(range(look_ups * layer.lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, fields, load = self._layer, self.fields, self.load
        write = Signal(table_write(layer.formats, 1), reset_less=True)
        if not layer.contents:
            mine = loads(load, self._region)
            if layer.paged:
                mine &= load.address[layer.formats.index_bits :] == layer.index
            m.d.sync += [write.valid.eq(mine), write.address.eq(load.address)]
            m.d.sync += write.entry.eq(load.word)

        activities, look_ups = [], []
        for group in layer.groups:
            near = relayed(m, write, f"relay_{group.start}") if len(layer.groups) > 1 else write
            for lane in group:
                look_ups.append(self._tables(m, near, lane))
                entry = look_ups[lane](fields.payload[lane], "activity")
                activities.append(register(m, entry, f"activity_{lane}"))
        # Lanes past the last unit must give nothing to the layer above.
        beat, shown = Counter(m, "beat", layer.beats, fields.valid).value, []
        for lane, activity in enumerate(activities):
            used = folds(layer.units - lane, layer.lanes)
            spare = delayed(m, beat >= used, _LOOK_UP, "spare") if used < layer.beats else 0
            shown.append(Mux(spare, 0, activity))
        give(m, fields, self.activities, shown, _LOOK_UP)
        if self._circuit:
            self._backward(m, look_ups, activities)
        return m

    def _tables(self, m: Module, write: data.View, lane: int) -> _LookUp:
        """Each of a lane's look-ups takes a copy of the table, or the free port of the last."""
        layer, free = self._layer, list[Table]()

        def look_up(field: Value, name: str) -> Value:
            if free:
                table = free.pop()
                m.d.comb += table.second_field.eq(field)
                return table.second_entry
            shared = layer.shares_tables and self._circuit is not None
            init = layer.contents.table.tolist() if layer.contents else ()
            table = Table(layer.formats, init=init, serves_two=shared)
            m.submodules[f"{name}_{lane}_table"] = table
            m.d.comb += [table.field.eq(field), table.write.eq(write)]
            free.extend([table] * shared)
            return table.entry

        return look_up

    def _backward(self, m: Module, look_ups: list[_LookUp], activities: list[Signal]) -> None:
        layer, errors, made, kind = self._layer, self.errors, self.activities, self._circuit
        assert kind is not None
        kept = {"field": shape(layer.formats.signal)}
        parts = [[delayed(m, field, _LOOK_UP, "field") for field in self.fields.payload]]
        if 0 in kind.signs:
            kept["activity"] = shape(layer.formats.entry)
            parts.append(activities)
        entry, depth = Cat(map(Cat, zip(*parts, strict=True))), layer.delay * layer.beats
        recalled = data.ArrayLayout(data.StructLayout(kept), layer.lanes)(
            backlog(
                m, "kept", entry, made.valid, errors.valid, depth, layer.lut_ram_bits, layer.lanes
            )
        )
        nudging = echo(m, errors.valid, BACKLOG_LATENCY + kind.nudge_latency, "nudging")

        deltas, flags = [], []
        for lane, unit in enumerate(recalled):
            m.submodules[f"circuit_{lane}"] = circuit = kind(layer.formats)
            error = delayed(m, errors.payload[lane], BACKLOG_LATENCY, f"error_{lane}")
            m.d.comb += [circuit.field.eq(unit.field), circuit.error.eq(error)]
            activity = unit.activity if "activity" in kept else None
            overflows = look_up_at_once(m, circuit, look_ups[lane], activity)
            flags += [nudging & flag for flag in overflows]
            delta = circuit.delta
            if kind not in (ForwardDifference, CentralDifference):
                # Spare lanes, and samples that are not to be learned from, have an ε of zero.
                # A user's circuit is tried at only some h, so it is not trusted with that.
                delta = Mux(delayed(m, error.any(), kind.latency(), "teaches"), delta, 0)
            deltas.append(register(m, delta, f"delta_{lane}"))
        give(m, errors, self.deltas, deltas, BACKLOG_LATENCY + kind.latency() + 1)
        if flags:
            m.d.comb += self.saturations.eq(count_flags(m, flags, "saturations"))
