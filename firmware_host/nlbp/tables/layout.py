"""Which of a file's first rows are titles, names and units, and where its data begins."""

import logging
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, multimode
from typing import NamedTuple

from nlbp.tables.numbers import parse_number, possible_marks
from nlbp.tables.reading import Header
from nlbp.tables.table import folded, is_missing, listed, spelt
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_MOST_UNIT_ROWS = 4
#: Numbers, dates and times, sound or faulty, as against words.
_FIGURES = re.compile(r"\W*\d[\d\WT]*([AP]M|Z)?")


class Row(NamedTuple):
    number: int
    #: Up to the last filled one.
    cells: list[str]

    @classmethod
    def of(cls, number: int, *cells: str) -> "Row":
        filled = [cell.strip() for cell in cells]
        while filled and not filled[-1]:
            filled.pop()
        return cls(number, filled)

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Layout:
    #: A name for each column, which may be empty. None if the file has no header.
    names: list[str] | None
    width: int
    header_row: int
    #: The number of the first row of data.
    first_row: int
    #: Whether the first column is of figures, so that no row of data can begin with `#`.
    remarks: bool


def find_layout(
    source: str,
    rows: list[Row],
    header: Header | None,
    known: Collection[str],
    spaced: bool,
    ask: bool,
) -> Layout:
    """From a file's first rows. `known` are names that the header should hold.

    Where it is open whether there is a header, the user is told to give --header, if `ask` says
    that there is such a flag.
    """
    return _Sample(source, rows, known, spaced).layout(header, ask)


def is_remark(cell: str) -> bool:
    """Whether a row's first cell begins a comment. A spreadsheet's errors have a `#` too."""
    return cell.startswith(("#", "%")) and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|#{2,})", cell)


def is_figures(cell: str) -> bool:
    return bool(_FIGURES.fullmatch(cell) or possible_marks(cell))


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_figures(cell)


def _value(cell: str) -> float:
    marks = possible_marks(cell)
    return parse_number(cell, marks[0]) if marks else math.nan


class _Sample:
    """A file's first rows. The later half of them shows what a row of data is like."""

    def __init__(self, source: str, rows: list[Row], known: Collection[str], spaced: bool) -> None:
        self._source, self._rows, self._spaced = source, rows, spaced
        self._known = {folded(name) for name in known if not name.strip().isdigit()}
        self._known_numbers = {name.strip() for name in known if name.strip().isdigit()}
        later = rows[len(rows) // 2 :]
        typical = [row for row in later if not re.match(r"#(\s|$)", row.cells[0])] or later
        self._typical = typical
        self._width = max(multimode(len(row.cells) for row in typical))
        self._figures = [place for place in range(self._width) if self._holds_figures(place)]
        self._words = sorted(set(range(self._width)) - set(self._figures))
        marked = sum(row.cells[0].startswith(("#", "%")) for row in typical)
        self._remarks = 0 in self._figures and 2 * marked <= len(typical)

    def layout(self, header: Header | None, ask: bool) -> Layout:
        rows, start = self._rows, self._start()
        place = None if header == "no" else self._header_above(start)
        if place is None and header != "no" and (header or self._is_header(start, ask)):
            place = start
        above = rows[: start if place is None else place]
        if figures := [row for row in above if self._is_data(row)]:
            log.warning("%s: took rows 1 to %d for a preamble", self._source, figures[-1].number)
        remarks = self._remarks
        if place is None:
            if header == "no" and (names := self._header_above(start)) is not None:
                log.warning(
                    "%s: left out row %d, which holds no data", self._source, rows[names].number
                )
            width = max(len(row.cells) for row in (rows[start], *self._typical))
            width = self._width if len(rows[start].cells) <= self._width else width
            return Layout(None, width, 0, rows[start].number, remarks)

        first = place + 1
        while first < min(len(rows) - 1, place + 1 + _MOST_UNIT_ROWS) and self._is_units(first):
            first += 1
        for row in rows[place + 1 : first]:
            log.warning(
                "%s: took row %d for units: %s", self._source, row.number, listed(row.cells, 6)
            )
        if first == len(rows):
            raise NlbpError(f"{self._source} has a header but no rows")
        names_found = self._names(rows[place])
        if len(names_found) == self._width - 1 and self._has_row_names(first):
            names_found = ["", *names_found]
        return Layout(
            names_found, len(names_found), rows[place].number, rows[first].number, remarks
        )

    def _holds_figures(self, place: int) -> bool:
        cells = [cell for row in self._typical if not is_missing(cell := row.cell(place))]
        return 2 * sum(map(is_figures, cells)) > len(cells)

    def _count(self, row: Row) -> tuple[int, int]:
        """The figures and the words that a row has in the columns of figures."""
        cells = [row.cell(place) for place in self._figures]
        return sum(map(is_figures, cells)), sum(map(is_word, cells))

    def _spans(self, row: Row) -> bool:
        filled, width = sum(map(bool, row.cells)), self._width
        return len(row.cells) >= width and (2 * filled > width or filled == width - 1)

    def _is_data(self, row: Row) -> bool:
        figures, words = self._count(row)
        wide = len(row.cells) >= max(self._width - 1, min(self._width, 2))
        remark = self._remarks and is_remark(row.cells[0])
        return wide and not remark and figures > words and row.cells[0] != "TOA5"

    def _names(self, row: Row) -> list[str]:
        cells = row.cells
        if self._spaced:
            # Spaces also part `#` from numpy's header, and a unit from its name.
            cells = []
            for cell in row.cells[row.cells[0] in ("#", "%") :]:
                if cells and re.fullmatch(r"\(.*\)|\[.*\]", cell):
                    cells[-1] += f" {cell}"
                else:
                    cells.append(cell)
        return [spelt(cell) for cell in (*(c.removeprefix("# ") for c in cells[:1]), *cells[1:])]

    def _is_known(self, place: int) -> bool:
        """Whether a row holds a name that the user gave, and not just a value spelt like it."""
        return any(
            folded(name) in self._known and not self._recurs(place, column)
            for column, name in enumerate(self._names(self._rows[place]))
        )

    def _recurs(self, place: int, column: int) -> bool:
        """Whether a cell stands again below. A header that is itself repeated does not count."""
        row = self._rows[place]
        return any(
            other.cell(column) == row.cell(column) and other.cells != row.cells
            for other in self._rows[place + 1 :]
        )

    def _start(self) -> int:
        """The first row that may be data."""
        rows = self._rows
        fits = self._is_data if self._figures else self._spans
        start = next((place for place, row in enumerate(rows) if fits(row)), 0)
        # Settings such as `Points,81` look like data, but a row of names follows them.
        for place, (above, row) in enumerate(pairwise(rows[:-1]), 1):
            if self._is_known(place - 1) and len(above.cells) >= self._width - 1 > 0:
                return start if self._figures else place - 1
            if place > start:
                if not is_word(above.cells[0]):
                    break
                apart = row.number > above.number + 1 or not self._is_data(above)
                apart |= place == start + 1 and bool(self._count(above)[1])
                parted = bool(self._figures) and apart
                named = self._spans(row) and not self._count(row)[0]
                if named and (self._is_known(place) or (parted and not self._recurs(place, 0))):
                    return place + bool(self._figures)
        return start

    def _header_above(self, start: int) -> int | None:
        """Of the rows above the data, the one that names the columns."""
        rows, width = self._rows, self._width
        for place in range(start):
            wide_enough = len(rows[place].cells) >= min(max(2, width - 1), width)
            # A title may hold the name too, so a narrow row counts only if no other is wide.
            best = self._spans(rows[place]) or not any(map(self._spans, rows[place:start]))
            if wide_enough and best and self._is_known(place):
                return place
        if start and rows[start - 1].cells[0].lower() == "@data":
            return None  # ARFF declares its columns, and has no row of names
        wide = [place for place in range(start) if self._spans(rows[place])]
        if not wide:
            short = start > 0 and len(self._names(rows[start - 1])) == width - 1 > 1
            return start - 1 if short and rows[start - 1].cells[0][:1] != "#" else None
        # An empty row parts a title from the names, and rows of units follow them.
        top = wide[-1]
        while (
            top
            and rows[top - 1].number + 1 == rows[top].number
            and 2 * len(rows[top - 1].cells) > width
        ):
            top -= 1
        group = [place for place in wide if place >= top]

        def doubts(place: int) -> tuple[bool, ...]:
            row = rows[place]
            names = [name for name in self._names(row) if name]
            return (
                row.cells[0].startswith("#") and place != group[-1],
                len(set(names)) < len(names),
                any(map(is_figures, names)),
                self._spaced and len(names) != width,
            )

        return min(group, key=doubts)

    def _is_header(self, place: int, ask: bool) -> bool:
        """Whether the row that could be the first of the data holds names after all."""
        row, below = self._rows[place], self._rows[place + 1 :]
        if self._is_known(place):
            return True
        recurring = [c for c in self._words if row.cell(c) and self._recurs(place, c)]
        figures, words = self._count(row)
        if not self._figures:
            asked_for = any(folded(cell) in self._known for cell in row.cells)
            return len(recurring) < self._width if asked_for else 2 * len(recurring) <= self._width
        if not figures:
            return True
        if not below or recurring:
            return False
        numbered = self._numbers_are_names(row, below)
        # Categories repeat, so a word that is none of them is their column's name.
        strange = any(
            row.cell(c) and 2 * len({other.cell(c) for other in below}) <= len(below)
            for c in self._words
        )
        if numbered or (not row.cells[0] and self._counts_up(row.cells[1:])):
            if not (words or strange) and ask:
                log.warning(
                    "%s: took the numbers in row %d for the columns' names; "
                    "if they are data, give --header no",
                    *(self._source, row.number),
                )
            return bool(words or strange or ask)
        if ask and (words or (strange and self._far_out(row, below))):
            raise NlbpError(
                f"{self._source}, row {row.number} could be names or data "
                f"({listed(row.cells, 6)}): give --header yes or --header no"
            )
        return False

    @staticmethod
    def _counts_up(cells: list[str]) -> bool:
        """pandas numbers the columns of a table that has no names."""
        return len(cells) > 1 and any(
            cells == [str(first + place) for place in range(len(cells))] for first in (0, 1)
        )

    def _numbers_are_names(self, row: Row, below: list[Row]) -> bool:
        """Years, wavelengths and channels run one way, and are unlike the values below them."""
        cells = [row.cell(c) for c in self._figures if is_figures(row.cell(c))]
        named = {cell for cell in cells if cell in self._known_numbers}
        if any(int(cell) > self._width for cell in named):
            return True
        if self._counts_up(row.cells) or (len(cells) > 2 and self._counts_up(cells)):
            whole = all(cell.isdigit() for other in below for cell in other.cells)
            return len(cells) > 2 or not whole or self._far_out(row, below)
        values = [_value(cell) for cell in cells]
        if any(map(math.isnan, values)):
            return self._far_out(row, below)
        steps = [after - before for before, after in pairwise(values)]
        ordered = bool(steps) and (min(steps) > 0 or max(steps) < 0)
        return ordered and self._far_out(row, below)

    def _far_out(self, row: Row, below: list[Row]) -> bool:
        """Whether most of a row's figures lie far from those in the rest of their columns."""
        far = []
        for place in (c for c in self._figures if is_figures(row.cell(c))):
            values = [v for other in below if not math.isnan(v := _value(other.cell(place)))]
            if len(values) > 2:
                reach = 2 * (max(values) - min(values))
                far.append(not abs(_value(row.cell(place)) - median(values)) <= reach)
        return 2 * sum(far) > len(far)

    def _is_units(self, place: int) -> bool:
        row = self._rows[place]
        figures, words = self._count(row)
        if not self._figures or self._is_data(row) or (figures and words < 2):
            return False
        if self._remarks and is_remark(row.cells[0]):
            return False  # a remark, which is left out wherever it stands
        own = not any(row.cell(c) and self._recurs(place, c) for c in range(self._width))
        return bool(words) and (own or words > 1) and words > figures

    def _has_row_names(self, first: int) -> bool:
        """R's write.table gives each row a name, and their column none."""
        names = [row.cells[0] for row in self._rows[first:]]
        if len(set(names)) < len(names):
            return False
        if all(map(str.isdigit, names)):
            return self._spaced or sorted(map(int, names))[0] <= 1
        return not any(map(possible_marks, names))
