"""The plain model in fixed point."""

from typing import Any

from nlbp_hdl.formats import Formats, Integers
from nlbp_hdl.job import SATURATIONS

from ..network import Network
from ..plain import PlainModel
from ..quantise import Quantiser
from ..rule import Rule
from .modules import Arithmetic


class GoldenModel(PlainModel):
    """The `Backend` that defines the right answer."""

    core: Arithmetic
    quantiser: Quantiser

    def __init__(self, network: Network, rule: Rule, formats: Formats) -> None:
        super().__init__(Quantiser(network, rule, formats), Arithmetic(formats))
        self.tables = self.quantiser.tables

    def counters(self) -> dict[str, Any]:
        return super().counters() | {k: self.core.saturations.pop(k, 0) for k in SATURATIONS}

    def _activate(self, layer: int, field: Integers) -> Integers:
        if layer in self.tables:
            return self.core.table(self.tables[layer][0], field)
        return self.core.softmax(field) if self.stack[layer].softmax else field

    def _delta(self, layer: int, field: Integers, error: Integers) -> Integers:
        if self.rule.kind == "backprop":
            return self.core.backprop_neuron_delta(self.tables[layer][1], field, error)
        neuron = self.rule.neuron("integers")
        return self.core.neuron_delta(self.tables[layer][0], field, error, rule=neuron)
