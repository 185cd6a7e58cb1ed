"""Holds an imported network to the file that it came from, on the user's rows."""

import numpy as np
from numpy.typing import NDArray

from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel
from nlbp_sim.patterns import Patterns

from .forms import fields_of
from .inputs import Inputs
from .original import Original
from .trace import Traced

#: Of an output's size: far above single precision's noise, and far below any real difference.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 1e-3, 3e-2


def outputs_of(run: Run, patterns: Patterns) -> Reals:
    parts = run.network, run.rule
    model = FloatModel(*parts) if run.floating else FixedModel(*parts, run.formats)
    model.load(run.state)
    return model.outputs(patterns)


def scores_of(model: Traced, rows: Reals) -> Reals:
    """The file's, as it has been read."""
    last, curve = fields_of(model, rows)[-1], model.layers[-1].curve
    if model.logarithms:
        last = last - np.logaddexp.reduce(last, axis=1, keepdims=True)
    elif curve:
        last = curve(last)
    unit, scale, shift = model.tail
    return last[:, unit] * scale + shift


class Answers:
    """What the file itself gives for some patterns."""

    def __init__(self, original: Original, values: Reals, inputs: Inputs) -> None:
        self._original, rows = original, inputs.rows(values)
        whole = np.dtype(original.number).kind != "f"
        self._rows = (np.rint(rows) if whole else rows).astype(original.number)
        self._scores = original.scores(self._rows)
        half = original.number == np.float16
        size = np.nan_to_num(np.abs(self._scores)).max(axis=0)
        self._slack = (_HALF_PRECISION_TOLERANCE if half else _TOLERANCE) * size + 1e-6 * size.max()
        self._widened = whole

    def check_reading(self, model: Traced) -> None:
        self._check(np.abs(scores_of(model, self._rows.astype(np.float64)) - self._scores))

    def allow_for_a_border(self) -> None:
        """Its grey is rounded to a byte."""
        self._slack *= _HALF_PRECISION_TOLERANCE / _TOLERANCE

    def check_outputs(self, run: Run, patterns: Patterns) -> None:
        """A regression's values, or the activities of an export of our own."""
        outputs = outputs_of(run, patterns)
        if isinstance(run.coding, TableCoding) and run.coding.regression:
            outputs = run.coding.values(outputs).reshape(self._scores.shape)
        outside = np.isnan(self._scores) & self._original.own
        self._check(np.where(outside, 0, np.abs(outputs - self._scores)))

    def check_classes(self, chosen: NDArray[np.intp], threshold: float) -> None:
        """`chosen` has an output of the file for each row. A tie may go either way.

        Above `threshold`, a lone output means the second class.
        """
        scores = self._scores
        if scores.shape[1] == 1:
            scores = np.hstack([np.full_like(scores, threshold), scores])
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
                f"{self._original.path} cannot be imported: nlbp's form of it differs from the "
                f"file's own answers in {wrong().sum():,} of {len(errors):,} rows, "
                f"by up to {errors.max():.3g}"
            )
