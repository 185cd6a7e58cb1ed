"""A layer's biases. They are kept apart, so that they cost its block no column."""

from typing import Any

import numpy as np
from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import Stages, register, shape
from .access import Place, access_signature, steady_writes
from .beats import beats, change_lane, fields, sums_signature
from .config import LayerConfig
from .counting import Counter, count_flags
from .products import narrowed
from .queues import BACKLOG_LATENCY, backlog
from .weights import Weights


class Biases(wiring.Component):
    """Adds the biases to `sums`, and rounds and saturates them to `fields`: h (eq. 1).

    changes: αδ for the patterns in order. A sweep that `learns` takes the oldest.
    learned: pulses when it has taken all of it.
    """

    #: From `sums` to `fields`.
    latency = BACKLOG_LATENCY + 2

    def __init__(self, layer: LayerConfig) -> None:
        self._layer = layer
        super().__init__(
            {
                "sums": In(sums_signature(layer)),
                "changes": In(beats(change_lane(layer.formats), layer.lanes)),
                "learned": Out(1),
                "fields": Out(fields(layer)),
                "access": In(access_signature(layer.formats)),
                "sum_saturations": Out(range(layer.lanes + 1)),
                "weight_saturations": Out(range(layer.lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, formats = self._layer, self._layer.formats
        init = None
        if layer.contents:
            spare = layer.beats * layer.lanes - layer.units
            init = np.pad(layer.contents.weights[:, 0], (0, spare)).reshape(layer.beats, -1)
        biases = Weights(layer, layer.lanes, layer.beats, layer.period, init=init)
        m.submodules.biases = biases
        visits = Stages(m, self._visit(m), "visit")
        early, now, later = (visits[BACKLOG_LATENCY + each] for each in (-biases.latency, 0, 1))
        writes = early.valid & (early.learns | early.writes)
        m.d.comb += biases.visit.eq(Cat(early.address, writes, early.writes & (early.lane == 0)))

        changes, pops = self.changes, self.sums.valid & self.sums.payload.learns
        depth = layer.waiting_deltas * layer.beats
        waiting = backlog(
            m,
            "changes",
            changes.payload,
            changes.valid,
            pops,
            depth,
            layer.lut_ram_bits,
            layer.lanes,
        )
        gives, flags = later.valid & later.forward, []
        weight = self.access.request.weight if steady_writes(layer) else now.weight
        for lane, bias in enumerate(biases.weights):
            written = Mux(now.lane == lane, weight, 0)
            change = changes.payload.shape()(waiting)[lane]
            m.d.comb += biases.changes[lane].eq(Mux(now.writes, written, change))
            sums = self.sums.payload.values.shape()(visits[BACKLOG_LATENCY - layer.lead].sums)
            total = sums[lane] + bias.shift_left(layer.sum_fraction - formats.weight.fraction)
            total = register(m, total, "total")
            field, overflows = narrowed(layer.described.field, total, layer.sum_fraction)
            m.d.comb += self.fields.payload[lane].eq(register(m, field, f"field_{lane}"))
            flags.append(gives & overflows)

        replies = now.valid & now.reads
        bias = Array(biases.weights)[now.lane]
        m.d.sync += [
            self.fields.valid.eq(gives),
            self.access.reply.valid.eq(replies),
            self.access.reply.weight.eq(Mux(replies, bias, 0)),
        ]
        m.d.comb += [
            self.sum_saturations.eq(count_flags(m, flags, "sum_saturations")),
            self.weight_saturations.eq(count_flags(m, list(biases.saturated), "saturations")),
        ]
        return m

    def _visit(self, m: Module) -> data.View:
        """A beat of sums, or the host's access."""
        layer, sums, request = self._layer, self.sums, self.access.request
        beat = Counter(m, "beat", layer.beats, sums.valid)
        m.d.sync += self.learned.eq(beat.wraps & sums.payload.learns)
        unit = Place(m, "unit", layer.units, layer.lanes, request.valid)
        parts = {
            "valid": (1, sums.valid | request.valid),
            "forward": (1, sums.valid & sums.payload.forward),
            "learns": (1, sums.valid & sums.payload.learns),
            "reads": (1, request.valid & ~request.writes),
            "writes": (1, request.valid & request.writes),
            "address": (range(layer.beats), Mux(request.valid, unit.fold, beat.value)),
            "lane": (range(layer.lanes), unit.lane),
            "weight": (shape(layer.formats.weight), request.weight),
            "sums": (sums.payload.values.shape(), sums.payload.values),
        }
        visit = Signal(data.StructLayout({name: each[0] for name, each in parts.items()}))
        m.d.comb += [visit[name].eq(value) for name, (_, value) in parts.items()]
        return visit
