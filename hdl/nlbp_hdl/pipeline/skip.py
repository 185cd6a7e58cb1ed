"""A last layer that also weighs the network's inputs."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from ..shared.registers import register
from .beats import sum_lane
from .dense import DenseSynapse
from .layer_config import LayerConfig, Room
from .one_hot import OneHotSynapse
from .prices import Cost
from .synapse import SweepAllowance
from .tiles import tree_depth

#: The ports that each of the two synapses has for itself.
_APART = "inputs", "deltas", "access"
_COUNTS = "sum_saturations", "scale_saturations", "weight_saturations"


def _kind(path: LayerConfig) -> type[DenseSynapse | OneHotSynapse]:
    return OneHotSynapse if path.alphabet else DenseSynapse


class SkipSynapse(wiring.Component):
    """A `DenseSynapse`, and one for the skip path that sweeps in step with it. Their sums add up.

    skip_inputs: the network's inputs, as the first layer takes them.
    skip_deltas, skip_access: as `deltas` and `access`, for the skip path.
    """

    TRIES_MORE_ROWS = False

    def __init__(self, layer: LayerConfig, room: Room) -> None:
        self._layer, path = layer, layer.skip_path
        self._own = own = DenseSynapse(layer, room)
        self._path = other = _kind(path)(path, room._replace(inputs=room.skipped))
        own.lag, other.lag = (max(own.latency, other.latency) - it.latency for it in (own, other))
        self.latency = own.latency + 1
        shared = "load", "intake", "learned_below", "progress", "errors", "sums", *_APART
        super().__init__(
            {name: own.signature.members[name] for name in shared}
            | {f"skip_{name}": other.signature.members[name] for name in _APART}
            | {
                name: Out(len(getattr(own, name)) + len(other.weight_saturations))
                for name in _COUNTS
            }
        )

    @staticmethod
    def allowances(layer: LayerConfig) -> SweepAllowance:
        lag = max(0, tree_depth(layer.skip_path.block.columns) - tree_depth(layer.block.columns))
        forward, backward = DenseSynapse.allowances(layer)
        return SweepAllowance(forward + lag + 1, backward + lag)

    @staticmethod
    def cost(layer: LayerConfig, room: Room) -> Cost:
        path = layer.skip_path
        other = _kind(path).cost(path, room._replace(inputs=room.skipped))
        adders = Cost(logic_cells=300 + sum_lane(layer).width * layer.lanes)
        return DenseSynapse.cost(layer, room) + other + adders

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.own, m.submodules.path = own, path = self._own, self._path
        wiring.connect(m, own.skip, path.skip)
        wiring.connect(m, own.errors, wiring.flipped(self.errors))
        for name in _APART:
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(own, name))
            wiring.connect(m, wiring.flipped(getattr(self, f"skip_{name}")), getattr(path, name))
        m.d.comb += [own.load.eq(self.load), path.load.eq(self.load), own.intake.eq(self.intake)]
        m.d.comb += [own.learned_below.eq(self.learned_below), self.progress.eq(own.progress)]
        for name in _COUNTS:
            both = getattr(own, name) + getattr(path, name, 0)
            m.d.comb += getattr(self, name).eq(register(m, both, name))

        given, sums = own.sums.payload, self.sums.payload
        finer = self._layer.sum_fraction - self._layer.skip_path.sum_fraction
        m.d.sync += self.sums.valid.eq(own.sums.valid)
        m.d.comb += [
            sums[name].eq(register(m, given[name], name)) for name in ("forward", "learns")
        ]
        for lane, skipped in enumerate(path.sums.payload.values):
            total = given.values[lane] + skipped.shift_left(finer)
            m.d.comb += sums.values[lane].eq(register(m, total, f"sum_{lane}"))
        return m
