"""Whether a table's rows drift, so that a row's neighbours would give its target away."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.columns import holds_text
from nlbp.tables.table import DataTable
from nlbp_hdl.formats import Reals

_LEAST_ROWS = 30
#: A long table is judged by so many pairs of neighbours, and a wide one by so many columns.
_PAIRS, _COLUMNS = 10_000, 64
#: The correlations of neighbours that show drift: the target's, one input's, and all inputs' mean.
_TARGET, _ONE_INPUT, _ALL_INPUTS = 0.3, 0.7, 0.4
#: Chance gives a correlation of about 1/√pairs, and hardly ever this many times that.
_CHANCE = 4.0
#: A sorted or swept column takes this share of its steps in one direction.
_ONE_WAY = 0.85


def drifts(
    table: DataTable, inputs: Sequence[str], target: str, classes: NDArray[np.intp] | None
) -> bool:
    """Whether neighbours are alike in target and inputs, beyond what sorting the rows explains.

    `classes` numbers each row's class, if the target is one.
    """
    if len(table) < _LEAST_ROWS or not inputs:
        return False
    firsts = np.unique(np.linspace(0, len(table) - 2, min(len(table) - 1, _PAIRS)).astype(np.intp))
    rows = np.concatenate([firsts, firsts + 1])
    chance = _CHANCE / np.sqrt(len(firsts))
    keys = []
    if classes is None:
        kinds, ranks = np.zeros(len(rows), np.intp), _ranks(table.columns[target].numbers()[rows])
        persistence = _correlation(ranks, np.ones(len(firsts), np.bool_))
        keys += [ranks] * _is_one_way(ranks, kinds)
    else:
        kinds = classes[rows]
        alike = np.sum((np.bincount(kinds) / len(rows)) ** 2)
        persistence = (np.mean(np.equal(*_pairs(kinds))) - alike) / max(1 - alike, 1e-9)
    if persistence < max(_TARGET, chance):
        return False

    free = []
    for name in inputs[:: -(-len(inputs) // _COLUMNS)]:
        numbers = table.columns[name].numbers()
        if name != target and not holds_text(table, name):
            ranks = _ranks(numbers[rows])
            levels = len(np.unique(ranks))
            if _is_one_way(ranks, kinds) or (2 * levels <= len(firsts) + 1 and _is_grid(numbers)):
                keys.append(ranks)
            elif levels > 2:
                free.append(ranks)
    if not free:
        return False
    left = _unexplained(np.column_stack(free), keys, kinds)
    likeness = [_correlation(column, np.equal(*_pairs(kinds))) for column in left.T]
    return bool(
        max(likeness) > max(_ONE_INPUT, chance) or np.mean(likeness) > max(_ALL_INPUTS, chance)
    )


def _pairs(values: NDArray[np.generic]) -> tuple[NDArray, NDArray]:
    return values[: len(values) // 2], values[len(values) // 2 :]


def _ranks(numbers: Reals) -> Reals:
    """From −1 to 1. Ranks keep a long tail from deciding anything."""
    _, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(counts) - counts)[codes] / len(numbers) - 1


def _correlation(values: Reals, counted: NDArray[np.bool_]) -> float:
    these, nexts = (half[counted] for half in _pairs(values))
    spread = these.var() + nexts.var()
    return float(1 - np.mean((these - nexts) ** 2) / spread) if spread > 1e-12 else 0.0


def _is_one_way(ranks: Reals, kinds: NDArray[np.intp]) -> bool:
    """Whether a column is sorted, perhaps afresh in each class or in each sweep."""
    steps = np.subtract(*_pairs(ranks))[np.equal(*_pairs(kinds))]
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(max(rises, falls) > _ONE_WAY * (rises + falls))


def _is_grid(numbers: Reals) -> bool:
    """Whether each value comes as often as the others, as the levels of an experiment do."""
    counts = np.unique(numbers, return_counts=True)[1]
    return bool(counts.min() == counts.max() > 1)


def _unexplained(columns: Reals, keys: list[Reals], kinds: NDArray[np.intp]) -> Reals:
    """What is left of the columns beside their class's mean, and a cubic in each sorted column."""
    both = np.column_stack([columns, *(key**power for key in keys for power in (1, 2, 3))])
    sums = np.zeros((kinds.max() + 1, both.shape[1]))
    np.add.at(sums, kinds, both)
    both -= sums[kinds] / np.bincount(kinds)[kinds, None]
    columns, terms = np.hsplit(both, [columns.shape[1]])
    return columns - terms @ np.linalg.lstsq(terms, columns, rcond=None)[0] if keys else columns
