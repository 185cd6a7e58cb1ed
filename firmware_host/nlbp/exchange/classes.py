"""Which of a table's classes each output of a foreign network stands for."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nlbp.tables import DataTable, table_from_arrays
from nlbp.tables.columns import Categories
from nlbp.tables.table import listed
from nlbp_hdl.errors import NlbpError

from .original import Original

log = logging.getLogger(__name__)


def output_labels(
    original: Original, table: DataTable, target: str, given: Sequence[str] | None, count: int
) -> list[str]:
    """A label for each of `count` outputs. The rows may lack some. `given` is --classes."""
    path, found = original.path, Categories.fit(table, target)
    names = [name.strip() for name in given] if given else original.classes
    if names:
        known = Categories.fit(_as_table(names, target), target)
        if not len(known.labels) == len(names) == count:
            raise NlbpError(f"{path} has {count} classes, which cannot be {listed(names)}")
        with suppress(*[NlbpError] * (not given)):
            # Where the rows have a class, it keeps their spelling.
            own = dict(zip(places(known, found.labels), found.labels, strict=True))
            pairs = zip(places(known, names), names, strict=True)
            return [own.get(place, name) for place, name in pairs]

    numbers = set(found.numbers)
    first = next((first for first in (0, 1) if numbers <= set(range(first, first + count))), None)
    if len(found.labels) == count:
        labels = list(found.labels)
    elif first is not None and not (names and names != [str(n) for n in range(count)]):
        spelt = dict(zip(found.numbers, found.labels, strict=True))
        labels = [spelt.get(number, str(number)) for number in range(first, first + count)]
    else:
        known_as = f" ({listed(names)})" if names else ""
        raise NlbpError(
            f"{path} has {count} classes{known_as}, and {table.source} has {len(found.labels)} "
            f"({listed(found.labels)}): name them all in the outputs' order, with --classes"
        )
    if names or first is None or len(found.labels) < count:
        log.warning(
            "%s: took its outputs for %s, in that order; --classes gives another",
            *(path, listed(labels)),
        )
    return labels


def places(categories: Categories, labels: Sequence[str]) -> list[int]:
    """Each label's place among the categories, however it is spelt."""
    return list(categories.encode(_as_table(labels, categories.name)).tolist())


def _as_table(labels: Sequence[str], name: str) -> DataTable:
    return replace(table_from_arrays(np.array(labels)).renamed([name]), source="the classes")
