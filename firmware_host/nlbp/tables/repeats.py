"""Whether a table's repeats are copies, which would leak, or its nature, which new rows share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.fingerprints import Prints, all_distinct, cell_prints, row_prints
from nlbp.tables.table import DataTable, Mask

#: A column has levels, and not measurements, with up to this many distinct fractions.
_LEVELS = 32
#: Rows meet by chance if they do so at most this many times as often as shuffled columns would.
_CHANCE = 2.0
#: Rows that come so often on average are all that there are, if the columns allow few others.
_OFTEN, _ROOM = 8, 1000
#: So few distinct rows are a truth table or a font, if each comes a few times.
_FEW_ROWS, _FEW_TIMES = 32, 3
#: A row that takes this share of a table is its state of rest, as a row of zeros may be.
_RESTING = 0.02
#: A signal is periodic if its windows come `_OFTEN`, or so often while it is smooth.
_PERIODS, _SMOOTH = 2.0, 0.2


def natural_rows(table: DataTable, inputs: Sequence[str], prints: Prints, window: int = 1) -> Mask:
    """Which of the patterns with these `prints` would come again in new data."""
    if all_distinct(prints):
        return np.zeros(len(prints), np.bool_)
    _, codes, counts = np.unique(prints, return_inverse=True, return_counts=True)
    if _meet_by_chance(table, inputs, counts, window):
        return np.ones(len(prints), np.bool_)
    resting = counts >= max(_RESTING * len(prints), _OFTEN * float(np.median(counts)))
    return resting[codes]


def natural_windows(
    table: DataTable, inputs: Sequence[str], target: str, prints: Prints, window: int
) -> Mask:
    """`natural_rows` for a series. A periodic signal repeats by nature too."""
    times = np.unique(prints, return_counts=True)[1].mean()
    numbers = table.columns[target].numbers()
    numbers = numbers[np.isfinite(numbers)]
    smooth = len(numbers) > 2 and np.diff(numbers).var() < _SMOOTH * numbers.var()
    if times >= _OFTEN or (times > _PERIODS and smooth and table.takes.min() == table.takes.max()):
        return np.ones(len(prints), np.bool_)
    return natural_rows(table, inputs, prints, window)


def _meet_by_chance(
    table: DataTable, inputs: Sequence[str], counts: NDArray[np.intp], window: int
) -> bool:
    """Whether the inputs have so few levels that rows must repeat."""
    log_room = 0.0
    for name in inputs:
        column = table.columns[name]
        levels = np.unique(cell_prints(column), return_counts=True)[1]
        if len(levels) > min(_LEVELS, len(counts) / 2) and (column.numbers() % 1 > 0).any():
            return False
        log_room -= window * np.log(np.sum((levels / len(table)) ** 2))
        if len(counts) > _FEW_ROWS and log_room > np.log(_ROOM * float(len(table)) ** 2):
            return False
    if window == 1:
        counts = np.unique(row_prints(table, inputs), return_counts=True)[1]
    rows, times = counts.sum(), counts.mean()
    if len(counts) <= _FEW_ROWS and times >= _FEW_TIMES:
        return True
    if times >= _OFTEN and log_room <= np.log(_ROOM * len(counts)):
        return True
    meetings = max(np.sum(counts * (counts - 1.0)), 1.0) / (rows * (rows - 1.0))
    # One copied row is no sign of a table's nature, however small its levels.
    return bool(times > 1.05 and np.log(meetings / _CHANCE) <= -log_room)
