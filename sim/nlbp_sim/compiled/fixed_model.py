"""The `fixed` back end."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nlbp_hdl.curves import EXPONENTIALS, RECIPROCALS
from nlbp_hdl.formats import Formats, Integers
from nlbp_hdl.job import Learning
from nlbp_sim.backend import Epoch, EpochReport
from nlbp_sim.golden import Arithmetic
from nlbp_sim.model import Values
from nlbp_sim.network import Network
from nlbp_sim.pattern_stream import Portion
from nlbp_sim.patterns import Data, Patterns
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule

from .fused import FusedEpochs
from .model import CompiledModel


class FixedModel(CompiledModel):
    """A `Backend` that learns the golden model's bits."""

    quantiser: Quantiser

    def __init__(self, network: Network, rule: Rule, formats: Formats) -> None:
        quantiser = Quantiser(network, rule, formats)
        self._tables = quantiser.tables
        softmax = np.append(EXPONENTIALS, RECIPROCALS)
        layers: list[dict[str, Any]] = [
            {"table": self._tables.get(index, softmax).astype(np.int32)}
            for index in range(len(network.layers))
        ]
        job = {
            "weight_bits": formats.weight.width,
            "weight_fraction": formats.weight.fraction,
            "step_bits": formats.step.width,
            "step_fraction": formats.step.fraction,
            "index_bits": formats.index_bits,
        }
        super().__init__(quantiser, Arithmetic(formats), job, layers)
        #: The patterns of the last epoch, and the fused loop for them if there is one.
        self._fused: tuple[Patterns | None, FusedEpochs | None] = None, None
        self._copies_are_stale = False

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        return (self._learn_fused(data.patterns, each) or each.learn(self, data) for each in epochs)

    def sweep(self, patterns: Patterns | None, part: Portion) -> None:
        if self._copies_are_stale:
            self._renew_copies()
            self._copies_are_stale = False
        super().sweep(patterns, part)

    def _learn_fused(self, patterns: Patterns, epoch: Epoch) -> EpochReport | None:
        if self.rule.narrow and patterns is not self._fused[0]:
            patterns.check(self.stack[0].inputs, self.stack[-1].units)
            self._fused = patterns, FusedEpochs.of(self.quantiser, self.memory, patterns)
        if not (fused := self._fused[1]):
            return None
        self.finish_stream()
        self._copies_are_stale = True
        return fused.learn(epoch)

    def takes_over(self, learning: Learning) -> None:
        # When a lazy row is released decides how it rounds, so an input of zero still counts.
        self.job["keeps_zeros"] = self.job["lazy"]
        # A δ of zero changes nothing, but a rate above 1 or an own rule may count a saturation.
        gentle = all(each.rate.code < self.formats.step.one for each in learning.layers)
        self.job["rests"] = gentle and not self.rule.own

    def _own_deltas(self, layer: int, fields: Values, errors: Values) -> Integers:
        golden, rule = Arithmetic(self.formats), self.rule.neuron("integers")
        given = fields.astype(np.int64), errors.astype(np.int64)
        deltas = golden.neuron_delta(self._tables[layer][0], *given, rule=rule)
        self.job["nudge"] += golden.saturations["nudge"]
        return deltas

    def _arrays(self, patterns: Patterns) -> tuple[Values, Values, Values]:
        values, targets = patterns.codes
        return values, patterns.index_array, targets
