"""The `fixed` back end."""

from collections.abc import Iterator, Sequence

import numpy as np

from nlbp_hdl.formats import NOISE_BITS, Formats, Reals
from nlbp_hdl.job import NOISE_PER_UNIT, SATURATIONS, Learning, in_lanes

from ..backend import Epoch, EpochReport, State
from ..generators import shuffle, xorshift
from ..golden import Arithmetic, GoldenModel
from ..network import Network
from ..packed import Packing, aligned_zeros
from ..patterns import Data
from ..quantise import Quantiser
from ..rule import Rule
from . import loops
from .emit import WIDTH
from .kernels import JOB, Work
from .narrow import DIGIT_ROWS
from .passes import RATES, SPARES, Net

_COUNTERS = ["squared_low", "squared_high", "all_right", "unsettled", *SATURATIONS]


class FixedModel:
    """A `Backend` that learns the golden model's bits."""

    def __init__(self, network: Network, rule: Rule, formats: Formats) -> None:
        self.network, self.rule, self.formats = network, rule, formats
        self._quantiser = quantiser = Quantiser(network, rule, formats)
        self._packing = packing = Packing(network.topology, WIDTH)
        layers, widest = network.topology.layers, packing.widest
        self._late_layers = rule.late_layers(network.topology)
        in_flight = 1 << max(rule.delays, default=0).bit_length()
        ring = in_flight * layers, packing.widest_layer
        digits = packing.size + DIGIT_ROWS * packing.widest_layer if rule.error_levels else 0
        tables = np.zeros((layers, 2, formats.table_size), dtype=np.int32)
        for layer, curve in enumerate(network.curves):
            if curve:
                tables[layer] = quantiser.table(curve)
        self._job = np.zeros(1, dtype=JOB)
        self._set(
            weight_bits=formats.weight.width,
            weight_fraction=formats.weight.fraction,
            step_bits=formats.step.width,
            step_fraction=formats.step.fraction,
            index_bits=formats.index_bits,
            layers=layers,
            in_flight=in_flight,
            linear_output=network.output is None,
            backprop=rule.kind == "backprop",
            iterations=network.iterations,
            tolerance=quantiser.tolerance,
            midpoint=quantiser.midpoint,
        )
        self._net = Net(
            blocks=packing.blocks,
            weights=aligned_zeros((packing.size,), np.int32),
            pending=np.zeros(packing.size * rule.pending, dtype=np.int64),
            tables=tables,
            decay=quantiser.decay,
            stamps=np.zeros(widest, dtype=np.int64),
            fields=aligned_zeros(ring, np.int32),
            activities=aligned_zeros(ring, np.int32),
            errors=aligned_zeros(ring, np.int32),
            quiet=np.zeros(ring[0], dtype=np.bool_),
            digits=aligned_zeros((digits,), np.int32),
            deltas=aligned_zeros((layers, widest), np.int32),
            spare=aligned_zeros((SPARES, widest), np.int32),
            work=Work(
                sums=aligned_zeros((widest,), np.int64),
                starts=np.zeros(widest, dtype=np.int64),
                values=np.zeros(widest, dtype=np.int32),
                single=np.zeros(1, dtype=np.int32),
            ),
            columns=np.zeros(widest, dtype=np.int64),
            every=np.arange(widest, dtype=np.int64),
        )

    def draw(self, seed: int, bounds: Sequence[float]) -> None:
        golden = GoldenModel(self.network, self.rule, self.formats)
        golden.draw(seed, bounds)
        self.load(golden.state())

    def load(self, state: State) -> None:
        weights, velocities = self._quantiser.codes(state)
        self._net.weights[:] = self._packing.pack(weights, np.int32)
        if self.rule.pending:
            codes = self._packing.pack(velocities, np.int64)
            self._net.pending[:] = Arithmetic(self.formats).pending(codes)

    def state(self) -> State:
        velocities = Arithmetic(self.formats).velocity(self._net.pending)
        return self._quantiser.state(
            self._packing.unpack(self._net.weights),
            self._packing.unpack(velocities) if self.rule.pending else [],
        )

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        arrays = self._arrays(data)
        learn = loops.learn_late if self.rule.late else loops.learn
        one_hot = self.rule.late and self._one_hot(*arrays[:2])
        for epoch in epochs:
            self._set(**dict.fromkeys(_COUNTERS, 0))
            order, draws = (
                shuffle(epoch.order_key, len(data)),
                xorshift(epoch.noise_key, len(data) + 1),
            )
            for count, learning in self._quantiser.stretches(epoch.etas, len(data), epoch.piece):
                if learning.shrinks:
                    self._shrink(learning, int(draws[0]))
                self._net.stamps[:] = 0
                learn(
                    self._job,
                    self._net,
                    self._rates(learning, one_hot),
                    *arrays,
                    order[:count],
                    draws,
                )
                order, draws = order[count:], draws[count:]
            counts = {name: int(self._job[name][0]) for name in _COUNTERS}
            squared_error = counts["squared_low"] + (counts["squared_high"] << 32)
            yield EpochReport(
                squared_error / 2 / self.formats.signal.one**2,
                counts["all_right"],
                {kind: counts[kind] for kind in SATURATIONS},
                counts["unsettled"],
            )

    def outputs(self, data: Data) -> Reals:
        outputs = np.empty((len(data), self.network.sizes[-1]))
        loops.run(self._job, self._net, *self._arrays(data)[:2], outputs)
        return outputs

    def close(self) -> None:
        pass

    def _shrink(self, learning: Learning, draw: int) -> None:
        """Weight decay. It is rare enough for numpy, and nothing in it can saturate."""
        fraction = self.formats.weight.fraction
        dropped = self.formats.product.fraction - fraction
        for layer, weights in self._packing.synapses(self._net.weights):
            gain, rate = learning.shrinks[layer]
            noise = np.full(weights.shape[1], 1 << NOISE_BITS - 1)
            if learning.stochastic:
                noise = (draw + NOISE_PER_UNIT * np.arange(len(noise))) & (1 << NOISE_BITS) - 1
            held = (weights.astype(np.int64) * gain + (1 << fraction - 1)) >> fraction
            weights += ((noise << dropped >> NOISE_BITS) - rate * held) >> dropped

    def _arrays(self, data: Data) -> tuple[np.ndarray, ...]:
        _, indices, _ = data.patterns.arrays(self.network.sizes)
        values, targets = data.patterns.codes
        return values, indices, targets

    def _set(self, **values: int) -> None:
        for name, value in values.items():
            self._job[name] = value

    def _rates(self, learning: Learning, one_hot: bool) -> np.ndarray:
        shared = [
            "nudged_output",
            "central",
            "stochastic",
            "pending",
            "batch",
            "release",
            "lowest_learner",
        ]
        self._set(**{name: getattr(learning, name) for name in shared})
        self._set(lazy=learning.lazy and not learning.layers[0].frozen)
        # A rate below 1 cannot saturate a step, or take a product beyond 32 bits. So a δ of zero
        # may be skipped, and no count of saturations changes.
        shortcuts = not learning.stochastic and all(
            each.rate.code < self.formats.step.one for each in learning.layers
        )
        self._set(one_hot=one_hot and shortcuts)
        rows = []
        for layer, (delay, levels) in enumerate(self._late_layers):
            gain, rate, shift, top = learning.layers[layer]
            queued = shortcuts and levels > 0 and not in_lanes(layer)
            rows.append((*gain, *rate, shift, top, delay, levels, queued))
        return np.array(rows, RATES)

    def _one_hot(self, values: np.ndarray, indices: np.ndarray) -> bool:
        """Whether all inputs in use are 1, and so few that a sum of their weights fits 32 bits."""
        few = values.shape[1] < 1 << 31 - Formats().weight.width
        return len(indices) > 0 and few and bool((values == self.formats.signal.one).all())
