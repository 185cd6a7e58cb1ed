"""Holds an imported network to the file that it came from, on the user's rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlbp.runs.run import AnyCoding, Run
from nlbp.tables import TableCoding
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_sim.floating import FloatModel
from nlbp_sim.patterns import Patterns

from .original import Original
from .read import Perceptron

#: Of an output's size: far above single precision's noise, and far below any real difference.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-3, 3e-2
_MIDDLES = {"Sigmoid": 0.5, "Softmax": 0.5, "LogSoftmax": np.log(0.5)}


class Answers:
    """What the file itself gives for some patterns. `model`, as it was read, must give the same."""

    def __init__(
        self, original: Original, model: Perceptron, patterns: Patterns, coding: AnyCoding
    ) -> None:
        self._original, self._patterns, rows = original, patterns, patterns.dense()
        if isinstance(coding, TableCoding):
            offsets, scales = np.transpose([(part.offset, part.scale) for part in coding.parts])
            rows = np.divide(rows, scales, out=0 * rows, where=scales != 0) + offsets
        whole = np.dtype(original.number).kind != "f"
        self._rows = (np.rint(rows) if whole else rows).astype(original.number)
        self._scores = original.scores(self._rows)
        half = original.number == np.float16
        size = np.abs(self._scores).max(axis=0)
        self._slack = (_HALF_PRECISION_TOLERANCE if half else _TOLERANCE) * size + 1e-6 * size.max()
        self._widened = whole
        self._check(np.abs(model(self._rows.astype(np.float64)) - self._scores))
        middle = _MIDDLES.get(model.activations[-1] or "", 0.0)
        #: Above this, a lone output means the second class.
        self._threshold = middle * model.tail.scale[0] + model.tail.shift[0]

    def check_values(self, run: Run, coding: TableCoding) -> None:
        values = coding.values(_outputs(run, self._patterns)).reshape(self._scores.shape)
        self._check(np.abs(values - self._scores))

    def check_classes(self, run: Run, order: list[int]) -> None:
        """`order` gives the file's output for each class. A tie may go either way."""
        scores = self._scores
        if scores.shape[1] == 1:
            scores = np.hstack([np.full_like(scores, self._threshold), scores])
        chosen = np.array(order)[exact_classes(run, self._patterns)]
        self._check((scores.max(axis=1) - scores[np.arange(len(scores)), chosen])[:, None], True)

    def _check(self, errors: Reals, any_output: bool = False) -> None:
        def wrong() -> NDArray[np.bool_]:
            return ~(errors <= (self._slack.max() if any_output else self._slack)).all(axis=1)

        if wrong().any() and not self._widened:
            # Inputs far from zero lose digits in the file's own arithmetic.
            nudged = self._original.scores(np.nextafter(self._rows, np.inf, dtype=self._rows.dtype))
            self._slack += 4 * np.abs(nudged - self._scores).max(axis=0)
            self._widened = True
        if wrong().any():
            raise NlbpError(
                f"{self._original.path} cannot be imported: the core's form of it differs from the "
                f"file's own answers in {wrong().sum():,} of {len(errors):,} rows, "
                f"by up to {errors.max():.3g}"
            )


def exact_classes(run: Run, patterns: Patterns) -> NDArray[np.intp]:
    """From the output units' sums, which cannot saturate."""
    sums = _outputs(replace(run, network=replace(run.network, output=None)), patterns)
    return sums.argmax(axis=1) if sums.shape[1] > 1 else (sums[:, 0] > 0).astype(np.intp)


def _outputs(run: Run, patterns: Patterns) -> Reals:
    model = FloatModel(run.network, run.rule)
    model.load(run.state)
    return model.outputs(patterns)
