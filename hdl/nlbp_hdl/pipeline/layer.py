"""One layer of the cascade: activity goes up through it, and error comes down."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..protocol import Region
from ..shared.bus import Load
from ..shared.registers import register, relayed
from .beats import signals
from .biases import Biases
from .config import LayerConfig, PipelineConfig
from .dense import DenseSynapse
from .neuron import Neurons
from .one_hot import OneHotSynapse
from .rounder import Rounder
from .scalers import Gain, Rate


def join(m: Module, source: Any, *sinks: Any) -> None:
    """Streams that are always ready can be forked freely. A lane may widen or narrow."""
    for sink in sinks:
        m.d.comb += sink.valid.eq(source.valid)
        m.d.comb += [a.eq(b) for a, b in zip(sink.payload, source.payload, strict=True)]


def passed_on(m: Module, layer: LayerConfig, load: Any) -> Any:
    """A relay would keep even the bits that a layer with `contents` has no use for."""
    return Load(register(m, load, "load")) if layer.contents else relayed(m, load)


class Layer(wiring.Component):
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
        ahead = config.input_capacity(0) + config.delays[0]
        kind = OneHotSynapse if layer.alphabet else DenseSynapse
        self.synapse = kind(layer, config.input_capacity(index), ahead)
        self.biases = Biases(layer)
        self._rate = Rate(layer)
        self._rounder = Rounder(layer) if layer.levels else None
        self._gain = Gain(layer) if config.nudged_output or not is_output else None
        self._neuron = None
        if not (is_output and config.topology.linear_output):
            region = Region.OUTPUT_TABLE if is_output else Region.HIDDEN_TABLE
            self._neuron = Neurons(layer, region, config.circuit if self._gain else None)
        super().__init__(
            {"load": In(Load), "activities": Out(signals(layer)), "errors": In(signals(layer))}
        )

    @property
    def latency(self) -> int:
        """Cycles from a pattern's last inputs to its last activities."""
        return sum(part.latency for part in (self.synapse, self.biases, self._neuron) if part)

    @property
    def saturations(self) -> dict[str, list[Value]]:
        synapse, biases, gain, neuron = self.synapse, self.biases, self._gain, self._neuron
        counts = {
            "sum": [biases.sum_saturations],
            "nudge": [neuron.saturations] if gain and neuron else [],
            "scale": [gain.saturations] if gain else [],
            "weight": [synapse.weight_saturations, biases.weight_saturations],
        }
        if isinstance(synapse, DenseSynapse):
            counts["sum"].append(synapse.sum_saturations)
            counts["scale"].append(synapse.scale_saturations)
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
        if neuron:
            join(m, biases.fields, neuron.fields)
        join(m, neuron.activities if neuron else biases.fields, self.activities)

        deltas = self.errors
        if self._gain and neuron:
            join(m, deltas, self._gain.i)
            join(m, self._gain.o, neuron.errors)
            deltas = neuron.deltas
        if self._rounder:
            join(m, deltas, self._rounder.i)
            deltas = self._rounder.o
        join(m, deltas, rate.i)
        join(m, rate.o, biases.changes)
        join(m, rate.o if self._layer.alphabet else deltas, synapse.deltas)
        return m
