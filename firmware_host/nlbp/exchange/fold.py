"""Makes a foreign network one of ours, with the same predictions.

It expects the table's numbers as they are, and ours expects them scaled into its range. So the
scaling's inverse goes into the weights on the inputs, and that of a regression's target into the
last layer.
"""

import logging
from dataclasses import replace
from functools import partial
from math import ceil, inf, log2
from pathlib import Path

import numpy as np

from nlbp.data.words.coding import Coding
from nlbp.runs.run import Run
from nlbp.settings.data import DataSettings
from nlbp.tables import TableCoding
from nlbp.tables.pixels import Pixels
from nlbp.tables.series import pieces
from nlbp_hdl.curves import LOGIT, SOFTMAX, Curve
from nlbp_hdl.formats import Formats, Reals
from nlbp_sim.backend import State
from nlbp_sim.curves import LOGISTIC, TANH
from nlbp_sim.network import Network
from nlbp_sim.patterns import Patterns

from .check import Answers, outputs_of, scores_of
from .forms import fields_of
from .inputs import fold_inputs, inputs_for, normalised
from .original import Original
from .rescale import best_of, rescaled
from .trace import Traced

log = logging.getLogger(__name__)

_CALIBRATION_PATTERNS = 2000
#: With convolutions, rows are taken for so many products: to choose among scalings, and to find
#: the units' ranges. ONNX's evaluator is slower still.
_SAMPLE_WORK, _RANGE_WORK, _LEAST_PATTERNS, _CHECKED_PATTERNS = 3e8, 4e9, 128, 24
#: The chance of a wrong label. Without it, the surest scores would always seem the best.
_DOUBT = 1e-3
#: The share of rows whose class must be regained, for the scores to be scaled down.
_WORTH_SCALING = 0.005
_MOST_HALVINGS = 12
#: Up to this field, a tanh or a logistic curve is steep enough to tell two scores apart.
_STEEP = 1.0


def target_curve(model: Traced) -> Curve:
    """The curve whose ends are the targets of classes."""
    return TANH if model.layers[-1].curve == TANH else LOGISTIC


def folded_run(
    original: Original,
    model: Traced,
    coding: TableCoding | Coding,
    patterns: Patterns,
    order: list[int],
    formats: Formats,
    floating: bool,
    settings: DataSettings,
) -> Run:
    """`order` has the file's output for each of a table's classes. `model` is used up.

    The run's coding may put a border round images, which `patterns` then lack.
    """
    curve, table = model.layers[-1].curve, coding if isinstance(coding, TableCoding) else None
    checked = sample = patterns.sample(_CALIBRATION_PATTERNS)
    if model.head:
        products = sum(layer.products for layer in model.layers)
        sample, patterns = (
            each.sample(max(int(work / products), _LEAST_PATTERNS))
            for each, work in ((sample, _SAMPLE_WORK), (patterns, _RANGE_WORK))
        )
        checked = sample.sample(_CHECKED_PATTERNS)
    inputs, pixels = inputs_for(original, model, coding), table.pixels if table else None
    if table and pixels:
        loss = partial(_loss, model, table, order, sample)
        inputs = normalised(original, model, inputs, pixels, settings, sample.dense(), loss)
    answers, threshold = Answers(original, checked.dense(), inputs), _threshold(model)
    answers.check_reading(model)
    pixels = fold_inputs(original.path, model, inputs, pixels)
    if table and pixels and pixels.border:
        coding = table = table.model_copy(update={"pixels": pixels})
        checked, sample, patterns = (framed(each, pixels) for each in (checked, sample, patterns))
        answers.allow_for_a_border()
    if regression := bool(table and table.regression):
        assert table
        last = _quantities(model, table)
    else:
        last = _classes(model, order) if table else _signed_rows(model)
        # Bare sums for several classes are logits: PyTorch keeps their softmax in its loss.
        curve = SOFTMAX if len(order) > 2 and curve in (None, SOFTMAX) else target_curve(model)
    if curve == SOFTMAX:
        last = last - last.mean(axis=0)  # it ignores what its fields share, so fewer saturate
    model.weights[-1] = last
    model.layers[-1] = replace(model.layers[-1], units=len(last), curve=curve)

    widest = max(coding.inputs, *(layer.units for layer in model.layers))
    rows = (piece.dense() for piece in pieces(patterns, widest))
    model = rescaled(model, rows, sample.dense(), formats, classes=not regression)
    run = Run(
        Network.of(model.layers[0].takes, model.layers),
        coding,
        _state(model),
        formats=formats,
        floating=floating,
    )
    if regression:
        answers.check_outputs(replace(run, floating=True), checked)
    elif table:
        classes = best_of(fields_of(model, checked.dense())[-1])
        answers.check_classes(np.array(order)[classes], threshold)
        sums = fields_of(model, sample.dense())[-1]
        return _with_fitting_scores(original.path, run, model, sample, sums)
    return run


def _state(model: Traced) -> State:
    weights: list[Reals] = []
    for index, (layer, whole) in enumerate(zip(model.layers, model.weights, strict=True)):
        ends = np.cumsum([matrix.columns for matrix in layer.matrices(index)])
        weights += map(np.ascontiguousarray, np.hsplit(whole, ends)[:-1])
    return State(weights)


def _threshold(model: Traced) -> float:
    curve = model.layers[-1].curve
    middle = (curve.low + curve.high) / 2 if curve else 0.0
    _, scale, shift = model.tail
    return float((np.log(middle) if model.logarithms else middle) * scale[0] + shift[0])


def framed(patterns: Patterns, pixels: Pixels) -> Patterns:
    return replace(patterns, inputs=pixels.width, values=pixels.framed(patterns.values))


def _loss(
    model: Traced, coding: TableCoding, order: list[int], sample: Patterns, rows: Reals
) -> float:
    """The file's, if it is given `rows` for the sample."""
    assert sample.targets is not None
    if coding.regression:
        wanted = coding.values(sample.targets).reshape(len(rows), -1)
        return float(np.mean((scores_of(model, rows) - wanted) ** 2))
    sums = fields_of(replace(model, weights=[*model.weights[:-1], _classes(model, order)]), rows)[
        -1
    ]
    sums = np.hstack([0 * sums, sums]) if sums.shape[1] == 1 else sums
    costs = np.logaddexp.reduce(sums, axis=1, keepdims=True) - sums
    loss = (
        costs[np.arange(len(rows)), coding.classes(sample.targets)].mean() + _DOUBT * costs.mean()
    )
    return float(loss) if np.isfinite(loss) else inf


def _quantities(model: Traced, coding: TableCoding) -> Reals:
    weights = model.weights[-1]
    if model.layers[-1].curve:
        return weights[model.tail.unit]
    weights[:, 0] -= [target.offset for target in coding.quantities]
    return weights * [[target.scale] for target in coding.quantities]


def _signed_rows(model: Traced) -> Reals:
    """A row for each of the file's outputs, which rises with it: 1 − σ(h) is σ(−h)."""
    weights, index = model.weights[-1], model.tail.unit
    if model.layers[-1].softmax and len(weights) == 2 and len(set(index)) == 1:
        weights = weights - weights[::-1]
    return weights[index] * np.sign(model.tail.scale)[:, None]


def _classes(model: Traced, order: list[int]) -> Reals:
    weights, index = _signed_rows(model), model.tail.unit
    if len(index) == 2 and index[0] == index[1]:
        weights = weights[1:]  # scikit-learn gives two classes as 1 − p and p
    if len(weights) == 1:
        return weights * (1 if order[0] == 0 else -1)
    weights = weights[order]
    return weights[1:] - weights[:1] if len(weights) == 2 else weights


def _with_fitting_scores(path: Path, run: Run, model: Traced, sample: Patterns, sums: Reals) -> Run:
    """Large weights are clipped, and large sums tie at a curve's top. Halves keep the class."""
    assert isinstance(run.coding, TableCoding)
    (*others, last), softmax = model.weights, model.layers[-1].softmax
    excess = [1.0]
    if not run.floating:
        excess.append(np.abs(last).max() / run.formats.weight.reach)
    if len(last) > 1 and not (softmax and run.floating):
        excess.append(np.abs(sums).max() / (LOGIT.reach if softmax else _STEEP))
    if max(excess) == 1:
        return run

    def halved(times: int) -> Run:
        return replace(run, state=_state(replace(model, weights=[*others, last / 2**times])))

    kept = np.array(
        [
            np.mean(run.coding.classes(outputs_of(halved(times), sample)) == best_of(sums))
            for times in range(1 + min(ceil(log2(max(excess))), _MOST_HALVINGS))
        ]
    )
    if kept.max() - kept[0] <= _WORTH_SCALING:
        return run
    times = int(np.argmax(kept >= kept.max() - _WORTH_SCALING / 2))
    log.warning(
        "%s: its last layer is too large for nlbp's range, and was divided by %d, "
        "which keeps each row's class and changes its scores",
        *(path, 2**times),
    )
    return halved(times)
