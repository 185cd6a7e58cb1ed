"""One layer of the cascade: activity goes up through it, and error comes down."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..protocol import Region
from ..shared.bus import Load
from ..shared.registers import register, relayed
from .beats import beats, give, signals
from .biases import Biases
from .config import LayerConfig, PipelineConfig
from .kinds import synapse_of
from .narrow import narrow_activity
from .neuron import Neurons
from .rounder import Rounder
from .scalers import Gain, Rate
from .softmax import Softmax


def join(m: Module, source: Any, *sinks: Any) -> None:
    """Streams that are always ready can be forked freely. A lane may widen or narrow."""
    for sink in sinks:
        m.d.comb += sink.valid.eq(source.valid)
        m.d.comb += [a.eq(b) for a, b in zip(sink.payload, source.payload, strict=True)]


def passed_on(m: Module, layer: LayerConfig, load: Any) -> Any:
    """A relay would keep even the bits that a layer with `contents` has no use for."""
    return Load(register(m, load, "load")) if layer.contents else relayed(m, load)


class PipelineLayer(wiring.Component):
    """The `synapse`, its `biases` and a neuron, with what lies between them.

        inputs → synapse → biases → neuron → activities
                    ↑        ↑       │  ↑
                    └─ rounder, rate ┘  └ gain ← errors

    The inputs, and the errors for the layer below, are the synapse's own ports.
    saturations: by kind, counts that add up to the layer's.
    """

    def __init__(self, config: PipelineConfig, index: int) -> None:
        self._layer = layer = config.layers[index]
        is_output = layer is config.layers[-1]
        self.synapse = synapse_of(layer)(layer, config.room(index))
        self.biases = Biases(layer)
        self._rate = Rate(layer)
        self._rounder = Rounder(layer) if layer.levels else None
        self._gain = Gain(layer) if config.nudged_output or not is_output else None
        self._neuron = None
        self._softmax = Softmax(layer) if layer.described.softmax else None
        if layer.described.has_table:
            region = Region.OUTPUT_TABLE if is_output else Region.HIDDEN_TABLE
            self._neuron = Neurons(layer, region, config.circuit if self._gain else None)
        given = beats(layer.activity_bits, layer.lanes) if layer.activity_bits else signals(layer)
        super().__init__({"load": In(Load), "activities": Out(given), "errors": In(signals(layer))})

    @property
    def latency(self) -> int:
        """Cycles from a pattern's last inputs to its last activities."""
        parts = self.synapse, self.biases, self._neuron, self._softmax
        return sum(part.latency for part in parts if part)

    @property
    def saturations(self) -> dict[str, list[Value]]:
        counts = {
            "sum": [self.biases.sum_saturations],
            "nudge": [self._neuron.saturations] if self._gain and self._neuron else [],
            "scale": [self._gain.saturations] if self._gain else [],
            "weight": [self.synapse.weight_saturations, self.biases.weight_saturations],
        }
        if not self._layer.alphabet:
            counts["sum"].append(self.synapse.sum_saturations)
            counts["scale"].append(self.synapse.scale_saturations)
        return counts

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        synapse, biases, neuron, rate = self.synapse, self.biases, self._neuron, self._rate
        m.submodules.biases = biases
        load = passed_on(m, self._layer, self.load)
        parts = {"synapse": synapse, "neuron": neuron, "gain": self._gain}
        for name, part in (parts | {"rounder": self._rounder, "rate": rate}).items():
            if part is not None:
                m.submodules[name] = part
                m.d.comb += part.load.eq(load)

        wiring.connect(m, synapse.sums, biases.sums)
        if self._softmax:
            m.submodules.softmax = self._softmax
        if curve := neuron or self._softmax:
            join(m, biases.fields, curve.fields)
        made, bits = curve.activities if curve else biases.fields, self._layer.activity_bits
        seen = (
            narrow_activity(self._layer.formats, bits, it) if bits else it for it in made.payload
        )
        give(m, made, self.activities, seen, 0)

        deltas = self.errors
        if self._gain and neuron:
            join(m, deltas, self._gain.i)
            join(m, self._gain.o, neuron.errors)
            deltas = neuron.deltas
        if self._rounder:
            join(m, deltas, self._rounder.i)
            deltas = self._rounder.o
        join(m, deltas, rate.i)
        join(m, synapse.changes if self._layer.passes_changes else rate.o, biases.changes)
        join(m, rate.o if self._layer.alphabet else deltas, synapse.deltas)
        if skip := self._layer.skip:
            join(m, rate.o if skip.alphabet else deltas, synapse.skip_deltas)
        return m
