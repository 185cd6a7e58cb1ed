"""Gather cells of text into columns, a block of rows at a time, without keeping the text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.numbers import DecimalMark, parse_numbers, possible_marks, shown_mark
from nlbp.tables.table import MAX_CATEGORIES, Column, spelt
from nlbp_hdl.errors import NlbpError

_ODDITIES_KEPT = 1000
_CELLS_FOR_MARK = 2000


class _Growing:
    """One column: codes of spellings at first, and numbers once there are too many of those."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.codes: dict[str, int] = {}
        self.blocks: list[NDArray[Any]] = []
        #: Set when the blocks turn into numbers.
        self.mark: DecimalMark | None = None
        self.oddities: dict[int, str] = {}

    def shown_mark(self) -> DecimalMark | None:
        return self.mark or shown_mark(list(self.codes)[:_CELLS_FOR_MARK])

    def add(self, cells: Sequence[str], rows: Sequence[int]) -> None:
        if not self.mark:
            codes = [self.codes.setdefault(spelt(cell), len(self.codes)) for cell in cells]
            self.blocks.append(np.array(codes, dtype=np.min_scalar_type(len(self.codes))))
            return
        numbers = parse_numbers(cells, self.mark)
        for place in np.flatnonzero(np.isnan(numbers))[: _ODDITIES_KEPT - len(self.oddities)]:
            self.oddities[rows[place]] = cells[place].strip()
        self.blocks.append(numbers)

    def forget_spellings(self, mark: DecimalMark, rows: NDArray[np.int64]) -> None:
        spellings, codes = list(self.codes), np.concatenate(self.blocks)
        numbers = parse_numbers(spellings, mark)[codes]
        for place in np.flatnonzero(np.isnan(numbers))[:_ODDITIES_KEPT]:
            self.oddities[int(rows[place])] = spellings[codes[place]]
        self.mark, self.blocks, self.codes = mark, [numbers], {}


class ColumnBuilder:
    """`mark` is the decimal mark if that is known. Otherwise the cells must show it, and
    `likely_mark` serves for cells such as `1.500` where none does."""

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        mark: DecimalMark | None = None,
        likely_mark: DecimalMark = ".",
    ) -> None:
        self._source, self._mark, self._likely_mark = source, mark, likely_mark
        self._columns = [_Growing(name) for name in names]
        self._rows: list[NDArray[np.int64]] = []

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        return np.concatenate(self._rows)

    def add(self, columns: Sequence[Sequence[str]], rows: Sequence[int]) -> None:
        self._rows.append(np.array(rows, dtype=np.int64))
        for column, cells in zip(self._columns, columns, strict=True):
            column.add(cells, rows)
        if varied := [column for column in self._columns if len(column.codes) > MAX_CATEGORIES]:
            for column, mark in zip(varied, self._marks(varied), strict=True):
                column.forget_spellings(mark, self.row_numbers)

    def finish(self) -> list[Column]:
        finished = []
        for column, mark in zip(self._columns, self._marks(self._columns), strict=True):
            cells, column.blocks = np.concatenate(column.blocks), []
            spellings = tuple(column.codes)
            numbers = tuple(parse_numbers(spellings, mark).tolist())
            finished.append(Column(cells, spellings, numbers, column.oddities))
        return finished

    def _marks(self, wanted: list[_Growing]) -> list[DecimalMark]:
        """A column's own cells decide its decimal mark, or else the other columns, if agreed."""
        if self._mark:
            return [self._mark] * len(wanted)
        shown = {column: column.shown_mark() for column in self._columns}
        marks = {mark for mark in shown.values() if mark}
        agreed = marks.pop() if len(marks) == 1 else None
        return [shown[column] or agreed or self._assume_mark(column) for column in wanted]

    def _assume_mark(self, column: _Growing) -> DecimalMark:
        other = "," if self._likely_mark == "." else "."
        for spelling, code in column.codes.items():
            if other in spelling and possible_marks(spelling):
                row = self.row_numbers[np.argmax(np.concatenate(column.blocks) == code)]
                raise NlbpError(
                    f"{self._source}, row {row}, column {column.name!r}: in {spelling!r}, "
                    f"{other!r} could mark decimals or thousands. Save the numbers without "
                    "thousands separators, or with four decimals, or train with --decimal."
                )
        return self._likely_mark
