"""The `float` back end."""

from collections.abc import Iterator, Sequence

import numpy as np

from nlbp_hdl.formats import Reals

from ..backend import Epoch, EpochReport, State, starting_weights
from ..curves import LOGISTIC, TANH, Curve
from ..generators import key, negative, shuffle, xorshift
from ..network import Network
from ..packed import Packing, aligned_zeros
from ..patterns import Data
from ..rule import Rule, largest_level
from ..stretches import stretches
from . import loops
from .analog import Analog


class FloatModel:
    """`Reference`'s compiled twin. With `analog`, the network trains through imperfect neurons."""

    def __init__(self, network: Network, rule: Rule, analog: Analog | None = None) -> None:
        self.network, self.rule, self._analog = network, rule, analog or Analog()
        self._packing = packing = Packing(network.topology, 1)
        self._late_layers = rule.late_layers(network.topology)
        shape = network.topology.layers, packing.widest
        swing = network.activation.high - network.activation.low
        self._job = np.zeros(1, dtype=loops.JOB)
        self._set(
            layers=network.topology.layers,
            backprop=rule.kind == "backprop",
            central=rule.central,
            nudged_output=rule.cost == "squared" and network.output is not None,
            iterations=network.iterations,
            tolerance=network.tolerance,
            midpoint=network.midpoint,
            pending=rule.pending,
            momentum=rule.momentum,
            analog=analog is not None,
            compensated=self._analog.compensated,
            noise=self._analog.noise * swing,
            hidden=_kind(network.activation),
            output=_kind(network.output),
        )
        # Both curves are given the same knots, which include those of each.
        curves = network.activation, network.output or network.activation
        knots = np.union1d(*(curve.knots for curve in curves))
        self._net = loops.Net(
            blocks=packing.blocks,
            weights=aligned_zeros((packing.size,), np.float64),
            pending=aligned_zeros((packing.size,), np.float64),
            stamps=np.zeros(packing.widest, dtype=np.int64),
            points=np.array([[knots, curve(knots)] for curve in curves]),
            mismatch=self._analog.errors(shape, swing, multiplier=rule.kind == "backprop"),
            fields=np.zeros(shape),
            activities=np.ones(shape),
            deltas=np.zeros(shape),
            spare=np.zeros((loops.SPARES, packing.widest)),
            columns=np.zeros(packing.widest, dtype=np.int64),
            every=np.arange(packing.widest, dtype=np.int64),
        )

    def draw(self, seed: int, bounds: Sequence[float]) -> None:
        self.load(starting_weights(self.network.topology, seed, bounds))

    def load(self, state: State) -> None:
        self._net.weights[:] = self._packing.pack(state.weights, np.float64)
        self._net.pending[:] = (
            self._packing.pack(state.velocities, np.float64) if state.velocities else 0
        )

    def state(self) -> State:
        velocities = self._packing.unpack(self._net.pending) if self.rule.pending else None
        return State(self._packing.unpack(self._net.weights), velocities)

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        rule, arrays = self.rule, data.patterns.arrays(self.network.sizes)
        for epoch in epochs:
            order = shuffle(epoch.order_key, len(data))
            draws = xorshift(epoch.noise_key, len(data))
            signs = 1.0 - 2 * (negative(draws) & rule.alternates)
            lambdas = np.array(rule.lambdas(epoch.etas))
            lazy = rule.momentum > 0 and rule.batch == 1 and epoch.etas[0] > 0
            self._set(error=0, all_right=0, unsettled=0, lazy=lazy, random=epoch.noise_key)
            for count, batch, shares in stretches(rule, epoch.etas, len(data), epoch.piece):
                for layer, weights in self._packing.synapses(self._net.weights) if shares else ():
                    weights *= 1 - shares[layer]
                self._set(batch=batch)
                self._net.stamps[:] = 0
                rates = np.array(epoch.etas) / (1 - rule.momentum) / batch
                stretch = self._job, self._net, rates, lambdas, *arrays, order[:count], signs
                if rule.late:
                    loops.learn_late(*stretch, draws, *self._late_arrays(lambdas))
                else:
                    loops.learn(*stretch)
                order, signs = order[count:], signs[count:]
            error, all_right, unsettled = self._job[["error", "all_right", "unsettled"]][0].tolist()
            yield EpochReport(error, all_right, unsettled=unsettled)

    def outputs(self, data: Data) -> Reals:
        outputs = np.empty((len(data), self.network.sizes[-1]))
        self._set(random=key(self._analog.seed, "reading"))
        loops.run(self._job, self._net, *data.patterns.arrays(self.network.sizes)[:2], outputs)
        return outputs

    def close(self) -> None:
        pass

    def _late_arrays(self, lambdas: Reals) -> tuple[np.ndarray, Reals]:
        """Each layer's `loops.LATE`, and room for the patterns in flight."""
        # Where δ is the error itself, no λ has scaled it.
        scales = [*lambdas[:-1], lambdas[-1] if self._job["nudged_output"][0] else 1.0]
        pairs = zip(self._late_layers, scales, strict=True)
        late = np.array([(*own, largest_level(scale) / scale) for own, scale in pairs], loops.LATE)
        in_flight = 1 + late[0]["delay"]
        return late, np.zeros((in_flight, len(late), loops.KEPT, self._packing.widest_layer))

    def _set(self, **values: float) -> None:
        for name, value in values.items():
            self._job[name] = value


def _kind(curve: Curve | None) -> int:
    if curve is None:
        return loops.LINEAR
    return {TANH.function: loops.TANH, LOGISTIC.function: loops.LOGISTIC}.get(
        curve.function, loops.POINTS
    )
