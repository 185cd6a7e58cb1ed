"""Makes a foreign network one of ours, with the same predictions.

It expects the table's numbers as they are, and the core expects them scaled into its range. So
the scaling's inverse goes into the first layer, and that of a regression's target into the last.
"""

import logging
from pathlib import Path

import numpy as np

from nlbp.exchange.check import Answers, exact_classes
from nlbp.exchange.original import Original
from nlbp.exchange.read import Perceptron, read_perceptron
from nlbp.exchange.rescale import rescaled
from nlbp.nettalk.coding import Coding
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.coding import guess_task
from nlbp.tables.columns import Categories, Scaled
from nlbp.tables.series import pieces
from nlbp.tables.table import listed
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats, Reals
from nlbp_sim.backend import Backend, State
from nlbp_sim.curves import LOGISTIC, TANH, Curve
from nlbp_sim.floating import FloatModel
from nlbp_sim.network import Network
from nlbp_sim.patterns import Patterns
from nlbp_sim.twin import FixedModel

from .data_settings import DataSettings
from .datasets import Dataset, is_table, load_dataset, table_dataset
from .foreign_classes import output_labels, places
from .rows import Rows, read_rows

log = logging.getLogger(__name__)

_SOFTMAXES = "Softmax", "LogSoftmax"
_HIDDEN = {"Tanh", "Sigmoid", "Relu"}
_CALIBRATION_PATTERNS = 2000
#: The share of rows whose class must be regained, for the scores to be scaled down.
_WORTH_SCALING = 0.005
_MOST_HALVINGS = 12
_NEAR_THE_TOP = 0.9


def adopt(
    path: Path, settings: DataSettings, formats: Formats, floating: bool
) -> tuple[Run, Dataset]:
    original = Original(path)
    model = read_perceptron(original)
    *hidden, last = model.activations
    if len(set(hidden)) > 1 or not set(hidden) <= _HIDDEN or last == "Relu":
        found = ", ".join(kind or "nothing" for kind in model.activations)
        raise NlbpError(
            f"{path}: its layers end in {found}, but the core's hidden layers share one of "
            "Tanh, Sigmoid and Relu, and its outputs have no Relu"
        )
    output = TANH if last == "Tanh" else LOGISTIC
    data, order = _dataset(settings, original, model, output)
    coding, weights = data.coding, model.weights
    sample = data.train.patterns.sample(_CALIBRATION_PATTERNS)
    answers = Answers(original, model, sample, coding)

    regression = isinstance(coding, TableCoding) and coding.regression
    if isinstance(coding, TableCoding):
        _unscale_inputs(weights[0], coding)
        weights[-1] = _quantities(model, coding) if regression else _classes(model, order)
    else:
        weights[-1] = _signed_rows(model)
    curve: Curve = TANH if (hidden or [last])[0] == "Tanh" else LOGISTIC
    if "Relu" in hidden:
        widest = max(coding.inputs, *map(len, weights))
        rows = (piece.dense() for piece in pieces(data.train.patterns, widest))
        relus = rescaled(weights, rows, sample.dense(), formats, classes=not regression)
        weights, curve = relus.weights, relus.curve
    sizes = coding.inputs, *map(len, weights)
    network = Network(sizes, curve, None if regression and not last else output)
    run = Run(network, coding, State(weights), formats=formats, floating=floating)
    if isinstance(coding, TableCoding) and regression:
        answers.check_values(run, coding)
    elif isinstance(coding, TableCoding):
        answers.check_classes(run, order)
        _fit_scores(path, run, coding, sample)
    return run, data


def _dataset(
    settings: DataSettings, original: Original, model: Perceptron, output: Curve
) -> tuple[Dataset, list[int]]:
    """Also, for each of a table's classes, the file's output."""
    count, last = len(model.tail.unit), model.activations[-1]
    if not is_table(settings):
        data = load_dataset(settings, output)
        _check_sizes(original, count, data.coding, data.coding.output_count)
        return data, []

    rows = read_rows(settings)
    softmax = last in _SOFTMAXES
    task = settings.task or ("regression" if len(rows.targets) > 1 else None)
    if task is None:
        scores = original.labels or settings.classes or softmax or count > 1
        task = "classification" if scores else guess_task(rows.table, rows.targets[0])
    if task == "classification" and len(rows.targets) == 1:
        labels = output_labels(original, rows, max(count, 2))
        coding = rows.fit(output, task, labels)
        _check_sizes(original, count, coding, count)
        assert isinstance(coding.target, Categories)
        return table_dataset(rows, coding), np.argsort(places(coding.target, labels)).tolist()

    if softmax:
        raise NlbpError(f"{original.path} ends in {last}, which gives classes, and no quantity")
    coding = rows.fit(output, task)
    _check_sizes(original, count, coding, coding.output_count)
    if last:
        coding = _through_curve(original.path, coding, model, rows, output)
    return table_dataset(rows, coding), []


def _check_sizes(
    original: Original, outputs: int, coding: Coding | TableCoding, needed: int
) -> None:
    if original.width != coding.inputs:
        remedy = "name the network's own table with --data and --target"
        if isinstance(coding, TableCoding):
            remedy = f"they are {listed(part.name for part in coding.parts)}; --inputs chooses"
        raise NlbpError(
            f"{original.path} takes {original.width} inputs, and the data has {coding.inputs}: "
            + remedy
        )
    if outputs != needed:
        raise NlbpError(f"{original.path} has {outputs} outputs, and the data needs {needed}")


def _through_curve(
    path: Path, coding: TableCoding, model: Perceptron, rows: Rows, curve: Curve
) -> TableCoding:
    """The output units keep their curve, so the targets take the file's own scale."""
    if not model.tail.scale.all():
        raise NlbpError(f"{path} multiplies an output by zero")
    targets = [
        Scaled(name=name, offset=shift, scale=1 / scale)
        for name, scale, shift in zip(coding.target_columns, *model.tail.parts[1:], strict=True)
    ]
    margin = (curve.high - curve.low) / 20
    for target in targets:
        wanted = target.encode(rows.table)
        if beyond := np.sum((wanted < curve.low - margin) | (wanted > curve.high + margin)):
            log.warning(
                "%s: %s values of %r lie beyond what the network's %s can give",
                *(rows.table.source, f"{beyond:,}", target.name, model.activations[-1]),
            )
    return coding.model_copy(update={"target": targets[0], "more_targets": tuple(targets[1:])})


def _unscale_inputs(weights: Reals, coding: TableCoding) -> None:
    for place, part in enumerate(coding.parts, 1):
        weights[:, 0] += weights[:, place] * part.offset
        weights[:, place] *= 1 / part.scale if part.scale else 0


def _quantities(model: Perceptron, coding: TableCoding) -> Reals:
    weights = model.weights[-1]
    if model.activations[-1]:
        return weights[model.tail.unit]
    weights[:, 0] -= [target.offset for target in coding.quantities]
    return weights * [[target.scale] for target in coding.quantities]


def _signed_rows(model: Perceptron) -> Reals:
    """A row for each of the file's outputs, which rises with it: 1 − σ(h) is σ(−h)."""
    weights, index = model.weights[-1], model.tail.unit
    if model.activations[-1] in _SOFTMAXES and len(weights) == 2 and len(index) == 1:
        weights = weights - weights[::-1]
    if not np.array_equal(index, np.arange(len(weights))):
        weights = weights[index]
    return weights * np.sign(model.tail.scale)[:, None]


def _classes(model: Perceptron, order: list[int]) -> Reals:
    weights, index = _signed_rows(model), model.tail.unit
    if len(index) == 2 and index[0] == index[1]:
        weights = weights[1:]  # scikit-learn gives two classes as 1 − p and p
    if len(weights) == 1:
        return weights * (1 if order[0] == 0 else -1)
    weights = weights[order]
    if len(weights) == 2:
        return weights[1:] - weights[:1]
    # Softmax ignores what all its inputs share. Without that, fewer of them saturate.
    return weights - weights.mean(axis=0) if model.activations[-1] in _SOFTMAXES else weights


def _fit_scores(path: Path, run: Run, coding: TableCoding, sample: Patterns) -> None:
    """Large scores are clipped, or tie at the curve's top. Smaller ones keep the best class."""
    model: Backend = (
        FloatModel(run.network, run.rule)
        if run.floating
        else FixedModel(run.network, run.rule, run.formats)
    )
    wanted, (*others, last), kept = exact_classes(run, sample), run.weights, []
    for halvings in range(_MOST_HALVINGS):
        model.load(State([*others, last / 2**halvings]))
        outputs = model.outputs(sample)
        kept.append(np.mean(coding.classes(outputs) == wanted))
        fits = run.floating or np.abs(last).max() / 2**halvings <= run.formats.weight.reach
        if fits and (len(last) == 1 or coding.class_scores(outputs).max() < _NEAR_THE_TOP):
            break  # from here on, only the luck of rounding could regain a row
    if max(kept) - kept[0] > _WORTH_SCALING:
        halvings = int(np.argmax(np.array(kept) >= max(kept) - _WORTH_SCALING / 2))
        last /= 2**halvings
        log.warning(
            "%s: its scores are too large for the core, and were divided by %d, "
            "which keeps each row's class",
            *(path, 2**halvings),
        )
