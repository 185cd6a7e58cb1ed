"""A table in memory, with enough of its origin to point at a faulty cell."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp_hdl.errors import NlbpError

MAX_CELLS = 500_000_000
MAX_COLUMNS = 65_536
MAX_FILE_BYTES = 8 << 30

#: The most distinct values that a text column, or a target of classes, may have.
MAX_CATEGORIES = 1000

#: Beyond this, a variance would overflow.
_MAX_MAGNITUDE = 1e100

_MISSING = {"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "#div/0!", "#value!", "#ref!"}


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def spelt(text: str) -> str:
    """macOS saves é as a letter and an accent, and other systems as one character."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    """What is left of a name when letter case, spacing and Unicode's form do not count."""
    return " ".join(spelt(text).casefold().split())


def listed(names: Iterable[str], most: int = 12) -> str:
    """The first few names, for a message."""
    quoted = [repr(name[:40]) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))


class Distinct(NamedTuple):
    """A column's distinct values. Row r holds `spellings[codes[r]]`."""

    spellings: list[str]
    #: NaN for a spelling that is no number.
    numbers: NDArray[np.float64]
    codes: NDArray[np.intp]


@dataclass(frozen=True)
class Column:
    """Cells with few distinct values keep their spelling, and others only their number."""

    #: Per row: an index into `spellings` if there are any, else the number (NaN for none).
    cells: NDArray[Any]
    spellings: tuple[str, ...] = ()
    spelt_numbers: tuple[float, ...] = ()
    #: Without spellings: the text of the first few cells that are no number, by row number.
    oddities: Mapping[int, str] = field(default_factory=dict)

    def numbers(self) -> NDArray[np.float64]:
        if self.spellings:
            return np.array(self.spelt_numbers)[self.cells]
        return self.cells.astype(np.float64, copy=False)

    def distinct(self) -> Distinct:
        present, codes = np.unique(self.cells, return_inverse=True)
        if self.spellings:
            spellings = [self.spellings[cell] for cell in present]
            return Distinct(spellings, np.array(self.spelt_numbers)[present], codes)
        spellings = [str(cell).removesuffix(".0") for cell in present]
        return Distinct(spellings, present.astype(np.float64), codes)


@dataclass(frozen=True)
class Table:
    """Named columns of one length. A cell is checked only when a coding uses it."""

    columns: Mapping[str, Column]
    #: Each row's number in the file, from 1, or its index in the arrays.
    row_numbers: NDArray[np.int64]
    source: str
    #: Other names that a column answers to.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: Columns that may be the target, but never an input.
    not_inputs: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: ArrayLike | slice) -> "Table":
        """The given rows, by indices, mask or slice. Messages keep their original numbers."""
        chosen = np.arange(len(self))[rows]  # type: ignore[index]
        columns = {name: replace(c, cells=c.cells[chosen]) for name, c in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[chosen])

    def find(self, name: str) -> str:
        """The column that `name` means, whatever its letter case and spacing."""
        if name in self.columns:
            return name
        matches = [other for other in self.columns if folded(other) == folded(name)]
        if len(matches) == 1:
            return matches[0]
        if folded(name) in self.aliases:
            return self.aliases[folded(name)]
        close = difflib.get_close_matches(name, self.columns, n=1)
        raise NlbpError(
            f"{self.source} has no column {name!r}"
            + (f" (did you mean {close[0]!r}?)" if close else "")
            + f": its header names {listed(self.columns)}"
        )

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column that must hold a number in every row."""
        numbers = self.columns[name].numbers()
        usable = np.abs(numbers) <= _MAX_MAGNITUDE
        if not usable.all():
            row = int(np.argmin(usable))
            problem = "is not a number" if np.isnan(numbers[row]) else "is too large"
            raise self.fault(name, row, problem)
        return numbers

    def fault(self, name: str, row: int, problem: str) -> NlbpError:
        """The error for a cell: that it is missing, or else that it has `problem`."""
        column, number = self.columns[name], int(self.row_numbers[row])
        if column.spellings:
            text = column.spellings[column.cells[row]]
        else:
            text = column.oddities.get(number, str(column.cells[row]))
        cause = "missing value" if is_missing(text) else f"{text[:60]!r} {problem}"
        return NlbpError(f"{self.source}, row {number}, column {name!r}: {cause}")


def check_size(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise NlbpError(f"{source} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise NlbpError(f"{source} is over the limit of {MAX_CELLS:,} cells")
