"""A table with a column for each pixel, as Kaggle's are."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.settings.data import DataSettings
from nlbp.tables import DataTable, TableCoding
from nlbp.tables.arrays import TARGET
from nlbp.tables.missing import drop_missing, refuse_missing, without_codes
from nlbp.tables.pixels import WHITE, shape_text
from nlbp.tables.table import listed
from nlbp_hdl.errors import NlbpError

from .folders import in_order
from .stack import Shape, Stack, check_size, slices

_LABELS = "label", "labels", "class", "target", TARGET


def from_table(
    table: DataTable, shape: Shape, settings: DataSettings, coding: TableCoding | None
) -> Stack:
    size, origin = math.prod(shape), coding and coding.origin
    check_size(table.source, len(table), shape)
    if origin and len(origin.columns) == len(table.columns) and not (origin.named and table.named):
        table = table.renamed(origin.columns)
    targets = _targets(table, settings, coding)
    known = coding.pixels.columns if coding and coding.pixels else ()
    if known and table.named and all(map(table.lookup, known)):
        names = list(map(table.find, known))
    else:
        # An autoencoder's targets are its pixels.
        others = {*targets * (len(targets) < size), table.lookup(settings.group or "")}
        names = _pixel_columns(table, shape, settings, others)

    table = without_codes(table, names, settings.missing_codes or ())
    if settings.missing == "drop":
        table = drop_missing(table, names)
    refuse_missing(table, names, "Give --missing drop to leave such images out")
    by_column: NDArray[Any] = np.empty((size, len(table)), np.uint8)
    for place, name in enumerate(names):
        numbers = table.numbers(name)
        if by_column.dtype == np.uint8 and not _are_bytes(numbers):
            by_column = by_column.astype(np.float32)
        by_column[place] = numbers

    def pieces() -> Iterator[NDArray[Any]]:
        return (piece.reshape(-1, *shape) for piece in slices(by_column.T))

    return Stack(table, shape, pieces, targets, columns=tuple(names))


def _are_bytes(numbers: NDArray[np.float64]) -> bool:
    return bool((np.clip(np.rint(numbers), 0, WHITE) == numbers).all())


def _targets(table: DataTable, settings: DataSettings, coding: TableCoding | None) -> list[str]:
    """Empty if it has none that can be told."""
    if coding and table.named and all(map(table.lookup, coding.target_columns)):
        return list(map(table.find, coding.target_columns))
    if settings.target and not settings.targets:
        return table.select(settings.target)
    return usual_labels(table)


def usual_labels(table: DataTable) -> list[str]:
    """The column that has one of their usual names, if any."""
    return [*filter(None, map(table.lookup, _LABELS))][:1]


def _pixel_columns(
    table: DataTable, shape: Shape, settings: DataSettings, others: Collection[str | None]
) -> list[str]:
    size = math.prod(shape)
    ignored = {*others, *table.row_names, *table.not_inputs}
    ignored.update(table.select(settings.ignore) if settings.ignore else ())
    names = table.select(settings.inputs) if settings.inputs else list(table.columns)
    names = [name for name in names if name not in ignored and not table.columns[name].empty]
    if table.named and not settings.inputs:
        # pixel0, pixel1 and so on, whatever stands beside them, and however they were sorted.
        families: dict[str, list[str]] = defaultdict(list)
        for name in names:
            families[re.sub(r"[0-9]+", "0", name)].append(name)
        if len(found := [each for each in families.values() if len(each) == size]) == 1:
            keys = [in_order(name) for name in found[0]]
            # With two numbers in a name, only the file knows which is the row.
            return sorted(found[0], key=in_order) if len(keys[0]) == 3 else found[0]
        # Another column must not make up for a pixel that is lacking.
        names = next((each for each in families.values() if 2 * len(each) > size), names)
    if len(names) != size:
        remedy = "Name its labels with --target, and other columns with --ignore"
        raise NlbpError(
            f"an image of {shape_text(shape)} has {size:,} values, and {table.source} has "
            f"{len(names):,} columns for them: {listed(names, 4)}"
            + f". {remedy}"
            * (len(names) > size and settings.data is not None)
        )
    return names
