"""The golden model, noting every value that it meets."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nlbp_hdl.formats import Integers
from nlbp_hdl.layers import Matrix

from ..plain.sums import Step
from .model import GoldenModel


@dataclass
class Seen:
    values: dict[str, list[Integers]] = field(default_factory=lambda: defaultdict(list))
    #: Updates that were not zero to begin with, and those of them that rounded to zero.
    updates: int = 0
    zeros: int = 0
    #: The sum of their exact sizes, likewise.
    change: float = 0.0
    lost: float = 0.0


class Probe(GoldenModel):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.layers = [Seen() for _ in self.stack]

    def _activate(self, layer: int, field: Integers) -> Integers:
        self.layers[layer].values["h"].append(field)
        return super()._activate(layer, field)

    def _delta(self, layer: int, field: Integers, error: Integers) -> Integers:
        self.layers[layer].values["ε"].append(error)
        return super()._delta(layer, field, error)

    def _round(self, layer: int, delta: Integers, step: Step) -> Integers:
        delta, signal = super()._round(layer, delta, step), self.formats.signal
        # A rounded δ counts in units of its largest level, and the others are signals.
        codes = (delta << step.learning.layers[layer].top) // signal.one
        self.layers[layer].values["δ"].append(np.minimum(codes, signal.highest))
        return delta

    def _update(
        self, matrix: Matrix, columns: Integers, below: Integers, delta: Integers, step: Step
    ) -> None:
        seen, learning = self.layers[matrix.layer], step.learning
        if not self.stack[matrix.layer].levels:
            seen.values["δ"].append(delta.ravel())
        store = self.pending if learning.pending else self.weights
        before = store[matrix][:, columns]
        super()._update(matrix, columns, below, delta, step)
        products = np.atleast_2d(delta).T @ np.atleast_2d(below)
        exact = np.abs(products * float(learning.layers[matrix.layer].rate.code))
        seen.updates += int(np.count_nonzero(exact))
        seen.change += exact.sum()
        vanished = (store[matrix][:, columns] == before) & (exact > 0)
        seen.zeros += int(np.count_nonzero(vanished))
        # What stochastic rounding drops from one update, it adds to another.
        seen.lost += exact[vanished].sum() * (not learning.stochastic)
