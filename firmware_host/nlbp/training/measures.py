"""How well a back end's present weights do."""

from typing import NamedTuple

import numpy as np

from nlbp.data.words.coding import Coding
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp_hdl.curves import SOFTMAX
from nlbp_hdl.formats import Formats, Reals
from nlbp_sim.backend import Backend
from nlbp_sim.curves import Curve
from nlbp_sim.patterns import Data, Text

from .pieces import outputs_of

#: An output at the very end of its range would cost infinitely much. This is half its last bit.
_LEAST_SHARE = 0.25 / Formats().signal.one


class Measures(NamedTuple):
    """Errors are per pattern. The loss is that of the run's cost."""

    accuracy: float | None
    error: float
    entropic_error: float | None
    loss: float

    def beats(self, other: "Measures") -> bool:
        """By the accuracy, where that differs."""
        if self.accuracy is None or other.accuracy is None or self.accuracy == other.accuracy:
            return not other.loss <= self.loss
        return self.accuracy > other.accuracy


def entropic_error(curve: Curve, targets: Reals, outputs: Reals) -> float:
    """Eq. 21, with V and ζ the right way round, for any curve's range."""
    wanted, got = ((x - curve.low) / (curve.high - curve.low) for x in (targets, outputs))
    wanted, got = np.clip(wanted, 0, 1), np.clip(got, _LEAST_SHARE, 1 - _LEAST_SHARE)
    total = 0.0
    # A softmax's other scores already stand for a class's absence.
    for share, guess in [(wanted, got), (1 - wanted, 1 - got)][: 1 if curve == SOFTMAX else 2]:
        present = share > 0
        total += float(share[present] @ np.log(share[present] / guess[present]))
    return total / len(targets)


def judge(run: Run, data: Data, outputs: Reals) -> Measures:
    assert data.patterns.targets is not None
    targets, curve = data.patterns.targets.astype(np.float64), run.network.output
    # A diverging float run has an infinite error, which is reported as such.
    with np.errstate(over="ignore", invalid="ignore"):
        error = float(((targets - outputs) ** 2).sum() / 2 / len(data))
        entropic = entropic_error(curve, targets, outputs) if curve else None
    accuracy = None
    if isinstance(run.coding, Coding) and isinstance(data, Text):
        accuracy = run.coding.score(data, outputs).phonemes
    elif isinstance(run.coding, TableCoding):
        accuracy = run.coding.score(data.patterns, outputs)
    loss = error if entropic is None or run.rule.cost == "squared" else entropic
    return Measures(accuracy, error, entropic, loss)


def measure(run: Run, backend: Backend, data: Data) -> Measures:
    return judge(run, data, outputs_of(backend, data))
