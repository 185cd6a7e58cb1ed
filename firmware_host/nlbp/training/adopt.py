"""The network of an ONNX file, and the data that it goes on with."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from nlbp.data.datasets import Dataset, is_table, load_dataset, table_dataset
from nlbp.data.rows import Rows, read_rows
from nlbp.data.words.coding import Coding
from nlbp.exchange.check import Answers
from nlbp.exchange.classes import output_labels, places
from nlbp.exchange.fold import folded_run, target_curve
from nlbp.exchange.original import Original
from nlbp.exchange.own import described_run
from nlbp.exchange.read import read_network
from nlbp.exchange.trace import Traced
from nlbp.runs.run import Run
from nlbp.settings.data import DataSettings
from nlbp.tables import TableCoding
from nlbp.tables.coding import guess_task
from nlbp.tables.columns import Categories, Scaled
from nlbp.tables.table import listed
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_sim.curves import Curve

log = logging.getLogger(__name__)

#: Enough to show that an export's graph was edited.
_CHECKED_PATTERNS = 32


def adopt(
    path: Path, settings: DataSettings, formats: Formats, floating: bool
) -> tuple[Run, Dataset]:
    original = Original(path)
    if original.own:
        return _own(original, settings)
    model = read_network(original)
    data, order = _dataset(settings, original, model)
    patterns = data.train.patterns
    return folded_run(original, model, data.coding, patterns, order, formats, floating), data


def _own(original: Original, settings: DataSettings) -> tuple[Run, Dataset]:
    """It comes back as its run folder would."""
    if settings.classes:
        raise NlbpError(f"{original.path} is nlbp's, and knows its classes: leave out --classes")
    run = described_run(original)
    network = run.network
    data = load_dataset(settings, network.output or network.activation, run.coding)
    _check_sizes(original, network.sizes[-1], data.coding, data.coding.output_count)
    Answers(original, data.train.patterns.sample(_CHECKED_PATTERNS), run.coding).check_outputs(run)
    return replace(run, coding=data.coding), data


def _dataset(
    settings: DataSettings, original: Original, model: Traced
) -> tuple[Dataset, list[int]]:
    """Also, for each of a table's classes, the file's output."""
    count, last = len(model.tail.unit), model.layers[-1].curve
    output = target_curve(model)
    if not is_table(settings):
        data = load_dataset(settings, output)
        _check_sizes(original, count, data.coding, data.coding.output_count)
        return data, []

    rows = read_rows(settings)
    softmax = model.layers[-1].softmax
    task = settings.task or ("regression" if len(rows.targets) > 1 else None)
    if task is None:
        scores = original.labels or settings.classes or softmax or count > 1
        task = "classification" if scores else guess_task(rows.table, rows.targets[0])
    if task == "classification" and len(rows.targets) == 1:
        labels = output_labels(
            original, rows.table, rows.targets[0], settings.classes, max(count, 2)
        )
        coding = rows.fit(output, task, labels)
        _check_sizes(original, count, coding, count)
        assert isinstance(coding.target, Categories)
        return table_dataset(rows, coding), np.argsort(places(coding.target, labels)).tolist()

    if softmax:
        raise NlbpError(f"{original.path} ends in a softmax, which gives classes, and no quantity")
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
    path: Path, coding: TableCoding, model: Traced, rows: Rows, curve: Curve
) -> TableCoding:
    """The output units keep their curve, so the targets take the file's own scale."""
    if not model.tail.scale.all():
        raise NlbpError(f"{path} multiplies an output by zero")
    targets = [
        Scaled(name=name, offset=shift, scale=1 / scale)
        for name, scale, shift in zip(coding.target_columns, *model.tail[1:], strict=True)
    ]
    margin = (curve.high - curve.low) / 20
    for target in targets:
        wanted = target.encode(rows.table)
        if beyond := np.sum((wanted < curve.low - margin) | (wanted > curve.high + margin)):
            log.warning(
                "%s: %s values of %r lie beyond what the network's %s can give",
                *(rows.table.source, f"{beyond:,}", target.name, curve.name),
            )
    return coding.model_copy(update={"target": targets[0], "more_targets": tuple(targets[1:])})
