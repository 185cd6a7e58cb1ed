"""Gather cells of text into columns, a block of rows at a time, without keeping the text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlbp.tables.numbers import DecimalMark, parse_numbers, possible_marks, shown_mark
from nlbp.tables.reading import Reading
from nlbp.tables.table import (
    FEW_NUMBERS,
    MAX_CATEGORIES,
    MAX_CELLS,
    MISSING,
    Column,
    DataTable,
    check_size,
    distinct_names,
    is_missing,
    spelt,
)
from nlbp.tables.times import STAMP
from nlbp_hdl.errors import NlbpError

_ODDITIES_KEPT = 1000
_CELLS_FOR_MARK = 2000
#: The reader is a block ahead of the rows, and room that stays unused costs no memory.
_SPARE = 2.5
#: No number holds one of these, so names and time stamps need no closer look.
_NO_NUMBER = r"[a-df-zA-DF-Z:/_]|\d-\d"
#: Among readings these are missing ones. Among words they are categories, as `-` is beside `+`.
_NO_READING = "-", "--", "---", "none", "-nan", "inf", "-inf", "ovf", "#num!"


def _as_readings(spellings: Iterable[str]) -> tuple[str, ...]:
    return tuple("" if spelling.lower() in _NO_READING else spelling for spelling in spellings)


def to_numbers(cells: pl.Series, mark: DecimalMark) -> NDArray[np.float64]:
    """`parse_number` of each cell. Polars does the plain ones."""
    plain = cells if mark == "." else cells.str.replace_many([".", ","], ["?", "."])
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        numbers = plain.str.strip_chars().cast(pl.Float64, strict=False)
    found = numbers.to_numpy()
    if len(odd := np.flatnonzero(~np.isfinite(found))):
        found = found.copy()
        found[odd] = np.nan
        odd = odd[~cells[odd].str.contains(_NO_NUMBER).to_numpy()]
        texts = cells[odd].unique()
        values = pl.Series(parse_numbers(texts.to_list(), mark))
        found[odd] = cells[odd].replace_strict(texts, values, return_dtype=pl.Float64).to_numpy()
    return found


class _Growing:
    """One column: codes of spellings at first, and numbers once there are too many of those."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.codes: dict[str, int] = {}
        self.blocks: list[NDArray[Any]] = []
        #: The numbers that take the blocks' place, with room for the rows to come.
        self._numbers, self._count = np.empty(0), 0
        #: Set when that happens.
        self.mark: DecimalMark | None = None
        self.oddities: dict[int, str] = {}
        #: From then on: the rows whose cells are missing.
        self.absent: list[NDArray[np.int64]] = []
        #: The cells seen so far as the file has them, and the code of each.
        self._seen, self._seen_codes = pl.Enum([]), np.zeros(0, dtype=np.int64)

    def shown_mark(self) -> DecimalMark | None:
        return self.mark or shown_mark(list(self.codes)[:_CELLS_FOR_MARK])

    def add(self, cells: pl.Series, rows: NDArray[np.int64], expected: int) -> None:
        if not self.mark:
            self.blocks.append(self._coded(cells))
            return
        numbers, start = to_numbers(cells, self.mark), self._count
        self._count += len(numbers)
        if self._count > len(self._numbers):
            kept, self._numbers = self._numbers[:start], np.empty(max(expected, 2 * self._count))
            self._numbers[:start] = kept
        self._numbers[start : self._count] = numbers
        if len(odd := np.flatnonzero(np.isnan(numbers))):
            texts = cells[odd].str.strip_chars()
            absent = texts.str.to_lowercase().is_in(MISSING + _NO_READING)
            self.absent.append(rows[odd][absent.to_numpy()])
            room = _ODDITIES_KEPT - len(self.oddities)
            odd_texts = _as_readings(texts[:room])
            self.oddities.update(zip(rows[odd[:room]].tolist(), odd_texts, strict=True))

    def cells(self) -> NDArray[Any]:
        return self._numbers[: self._count] if self.mark else np.concatenate(self.blocks)

    def _coded(self, cells: pl.Series) -> NDArray[Any]:
        places = cells.cast(self._seen, strict=False)
        if places.has_nulls():
            new = cells.filter(places.is_null()).unique(maintain_order=True)
            codes = [self.codes.setdefault(spelt(cell), len(self.codes)) for cell in new.to_list()]
            self._seen = pl.Enum(pl.concat([self._seen.categories, new]))
            self._seen_codes = np.append(self._seen_codes, codes)
            places = cells.cast(self._seen)
        kind = np.min_scalar_type(len(self.codes))
        return self._seen_codes.astype(kind)[places.to_physical().to_numpy()]

    def forget_spellings(self, mark: DecimalMark, rows: NDArray[np.int64]) -> None:
        spellings, codes = _as_readings(self.codes), self.cells()
        numbers = to_numbers(pl.Series(spellings), mark)[codes]
        for place in np.flatnonzero(np.isnan(numbers))[:_ODDITIES_KEPT]:
            self.oddities[int(rows[place])] = spellings[codes[place]]
        self.absent = [rows[np.array([is_missing(spelling) for spelling in spellings])[codes]]]
        self.mark, self.blocks, self.codes, self._seen = mark, [], {}, pl.Enum([])
        self._numbers, self._count = numbers, len(numbers)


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

    def add(self, columns: Sequence[pl.Series], rows: NDArray[np.int64], expected: int = 0) -> None:
        """`expected` is a guess at the rows in all. A good one spares copying the numbers."""
        if not self._rows and len(rows) > _CELLS_FOR_MARK:
            # A few rows show which columns are numbers, and those then skip the spellings.
            for part in slice(_CELLS_FOR_MARK), slice(_CELLS_FOR_MARK, None):
                self.add([cells[part] for cells in columns], rows[part], expected)
            return
        self._rows.append(rows)
        for column, cells in zip(self._columns, columns, strict=True):
            column.add(cells, rows, expected)
        if varied := [column for column in self._columns if len(column.codes) > MAX_CATEGORIES]:
            for column, mark in zip(varied, self._marks(varied), strict=True):
                column.forget_spellings(mark, self.row_numbers)

    def finish(self) -> list[Column]:
        finished, rows = [], self.row_numbers
        for column, mark in zip(self._columns, self._marks(self._columns), strict=True):
            cells, column.blocks = column.cells(), []
            spellings = tuple(column.codes)
            numbers = tuple(parse_numbers(spellings, mark).tolist())
            if np.isfinite(numbers).sum() > max(FEW_NUMBERS, len(numbers) / 2):
                spellings = _as_readings(spellings)
            absent = np.isin(rows, np.concatenate(column.absent)) if column.oddities else None
            finished.append(Column(cells, spellings, numbers, column.oddities, absent))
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
                row = self.row_numbers[np.argmax(column.cells() == code)]
                raise NlbpError(
                    f"{self._source}, row {row}, column {column.name!r}: in {spelling!r}, "
                    f"{other!r} could mark decimals or thousands. Save the numbers without "
                    "thousands separators, or with four decimals, or give --decimal."
                )
        return self._likely_mark


def gather(
    source: str,
    given_names: Sequence[str],
    blocks: Iterable[pl.DataFrame],
    reading: Reading,
    likely_mark: DecimalMark = ".",
    share_read: Callable[[], float] = lambda: 1.0,
) -> DataTable:
    """A block's columns are `ROW`, `GAPS`, and the cells for each name."""
    check_size(source, 1, len(given_names))
    names = distinct_names([spelt(name) for name in given_names])
    builder = ColumnBuilder(source, names, reading.decimal, likely_mark)
    kept: dict[str, list[pl.Series]] = {}
    gaps, count = [], 0
    for block in blocks:
        count += len(block)
        check_size(source, count, len(names))
        rows, above, *cells = block.get_columns()
        gaps.append(above.to_numpy())
        expected = min(int(_SPARE * count / share_read()), MAX_CELLS // len(names))
        builder.add(cells, rows.to_numpy().astype(np.int64), expected)
        for name, column in zip(names, cells, strict=True):
            if count == len(block) and (reading.keeps(name) or STAMP.fullmatch(column[0].strip())):
                kept[name] = []
            if name in kept:
                kept[name].append(column)
    if not count:
        raise NlbpError(f"{source} has a header but no rows")
    # Doubled line ends put a blank line after every row, and those part nothing.
    steps = np.diff(np.concatenate(gaps))
    usual = int(2 * np.count_nonzero(steps) > len(steps) and np.median(steps))
    return DataTable(
        dict(zip(names, builder.finish(), strict=True)),
        builder.row_numbers,
        source,
        verbatim={name: pl.concat(parts) for name, parts in kept.items()},
        takes=np.concatenate([[0], np.cumsum(steps > usual)]),
    )
