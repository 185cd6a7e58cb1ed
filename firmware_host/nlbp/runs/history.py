"""A run's history: one record per epoch."""

import csv
import io
from collections.abc import Sequence
from math import isnan
from typing import NamedTuple, get_type_hints

import numpy as np

from nlbp_hdl.formats import Reals


class Record(NamedTuple):
    """One epoch. Errors and losses are per pattern. What was not measured is None."""

    epoch: int
    #: The rate before any line search: η, or the largest of the layers' own rates.
    eta: float
    #: The share of that rate that the line search took. 0 means that the step was undone.
    step_share: float
    #: The back end's own count, each pattern being judged just before it was learned.
    online_error: float
    all_right: float
    saturated_sum: int
    saturated_nudge: int
    saturated_scale: int
    saturated_weight: int
    unsettled: int
    cycles: int | None
    seconds: float
    #: From here on, measured with the weights as the epoch left them.
    train_accuracy: float | None = None
    error: float | None = None
    entropic_error: float | None = None
    loss: float | None = None
    test_accuracy: float | None = None
    test_error: float | None = None
    test_loss: float | None = None
    change: float | None = None
    gradient_norm: float | None = None


_KINDS = [int if hint in (int, int | None) else float for hint in get_type_hints(Record).values()]


def to_array(history: Sequence[Record]) -> Reals:
    """A row per epoch, with NaN for None."""
    return np.array(history, dtype=np.float64).reshape(len(history), len(Record._fields))


def from_array(rows: Reals) -> list[Record]:
    return [
        Record._make(
            None if isnan(cell) else kind(cell) for kind, cell in zip(_KINDS, row, strict=True)
        )
        for row in rows.tolist()
    ]


def to_csv(history: Sequence[Record]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([Record._fields, *history])
    return text.getvalue()


def from_csv(text: str) -> list[Record]:
    """The inverse of `to_csv`."""
    header, *rows = [row for row in csv.reader(io.StringIO(text)) if any(row)] or [[]]
    if tuple(header) != Record._fields:
        raise ValueError("its header is not the one that train writes")
    return from_array(np.array([[float(cell or "nan") for cell in row] for row in rows]))
