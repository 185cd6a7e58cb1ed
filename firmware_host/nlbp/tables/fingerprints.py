"""64 bits that stand for a row, a window or a word, wherever in whatever file it is found.

Run folders keep them, so the arithmetic here must never change.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.labels import loose
from nlbp.tables.series import Series
from nlbp.tables.table import Column, DataTable

Prints = NDArray[np.uint64]
NOTHING: Prints = np.zeros(0, np.uint64)
#: Stands among a run's fingerprints for the unknown rows that it learned outside `train`.
FOREIGN: Prints = np.zeros(1, np.uint64)

#: 2⁶⁴ over the golden ratio. It is odd, so it has an inverse.
_BASE = 0x9E3779B97F4A7C15
_MISSING = np.uint64(1 << 32)


def _mixed(values: Prints) -> Prints:
    """A bijection in which each bit moves all the others."""
    values = values + np.uint64(1)
    for shift in 32, 29:
        values *= np.uint64(_BASE)
        values ^= values >> np.uint64(shift)
    return values


def word_prints(words: Iterable[str]) -> Prints:
    digests = b"".join(hashlib.sha256(word.encode()).digest()[:8] for word in words)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def _number_prints(numbers: NDArray[np.float64]) -> Prints:
    """In single precision, so that a table is known again when another program has saved it."""
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32) + np.float32(0)  # which turns −0 into 0
    return np.where(np.isnan(singles), _MISSING, singles.view(np.uint32))


def cell_prints(column: Column) -> Prints:
    if not column.spellings:
        return _number_prints(column.numbers())
    numbers = np.array(column.spelt_numbers)
    prints, words = _number_prints(numbers), np.flatnonzero(np.isnan(numbers))
    prints[words] = word_prints(loose(column.spellings[at]) for at in words)
    return np.where(column.missing(), _MISSING, prints[column.cells])


def row_prints(table: DataTable, names: Sequence[str], before: Prints | None = None) -> Prints:
    """Of the cells in these columns, in this order, after those whose prints are `before`."""
    prints = np.zeros(len(table), np.uint64) if before is None else before
    for name in names:
        prints = _mixed(prints ^ cell_prints(table.columns[table.find(name)]))
    return prints


def window_prints(
    inputs: Prints, targets: Prints, series: Series, ends: NDArray[np.intp]
) -> Prints:
    """From the rows' prints: a polynomial over each window, whose cost does not grow with it."""

    def powers(base: int) -> Prints:
        return np.cumprod(np.full(len(inputs), base, np.uint64), dtype=np.uint64)

    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(inputs * powers(_BASE))])
    starts = ends + 1 - series.window
    windows = (sums[ends + 1] - sums[starts]) * powers(pow(_BASE, -1, 1 << 64))[starts]
    return _mixed(_mixed(windows) ^ targets[ends + series.ahead])


def all_distinct(prints: Prints) -> bool:
    ordered = np.sort(prints)
    return bool((ordered[1:] != ordered[:-1]).all())


def numbered_copies(prints: Prints) -> Prints:
    """A print of its own for each copy of a row. The first keeps the row's."""
    if all_distinct(prints):
        return prints
    order = np.argsort(prints, kind="stable")
    ordered, copies = prints[order], np.zeros(len(prints), np.uint64)
    copies[order] = np.arange(len(prints)) - np.searchsorted(ordered, ordered)
    return np.where(copies == 0, prints, _mixed(prints ^ _mixed(copies)))


def among(prints: Prints, known: Prints) -> NDArray[np.bool_]:
    """Which prints are in `known`, which is sorted."""
    if not len(known):
        return np.zeros(len(prints), np.bool_)
    return np.asarray(known[np.minimum(np.searchsorted(known, prints), len(known) - 1)] == prints)
