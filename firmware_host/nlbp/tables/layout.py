"""Which of a file's first rows are titles, names and units, and where its data begins."""

import logging
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median, median_low, multimode
from typing import NamedTuple

from nlbp.tables.numbers import parse_number, possible_marks
from nlbp.tables.reading import Reading
from nlbp.tables.table import folded, is_missing, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_TYPICAL_ROWS, _MOST_UNIT_ROWS = 100, 4
#: Numbers, dates and times, sound or faulty, as against words.
_FIGURES = re.compile(r"\W*\d[\d\WT]*([AP]M|Z)?")
#: A spreadsheet's errors begin with `#` too.
REMARK = re.compile(r"(?!#(N/A|[A-Z/0]+[!?]|#{2,})$)[#%]")


class Row(NamedTuple):
    number: int
    #: Up to the last filled one.
    cells: list[str]

    @classmethod
    def of(cls, number: int, *cells: str) -> "Row":
        filled = [cell.strip() for cell in cells]
        while len(filled) > 1 and not filled[-1]:
            filled.pop()
        return cls(number, filled)

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Outline:
    #: A name for each column, which may be empty. None if the file has no header.
    names: list[str] | None
    #: The columns in all, and those that a usual row reaches.
    width: int
    usual_width: int
    #: The number of the first row of data.
    first_row: int
    #: Whether the first column is of figures, so that no row of data can begin with `#`.
    remarks: bool


def is_figures(cell: str) -> bool:
    return bool(_FIGURES.fullmatch(cell) or possible_marks(cell))


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_figures(cell)


class FirstRows:
    """A file's first rows. The last of them show what a row of data is like.

    The header is a row above the data that has words where the data has figures. Failing that,
    the first row of the data is looked at, and if it could be either, the user is asked.
    """

    def __init__(self, source: str, rows: list[Row], reading: Reading, spaced: bool) -> None:
        self._source, self._rows, self._reading, self._spaced = source, rows, reading, spaced
        later = rows[len(rows) // 2 :][-_TYPICAL_ROWS:]
        self._typical = [row for row in later if not re.match(r"#(\s|$)", row.cells[0])] or later
        self._width = max(multimode(len(row.cells) for row in self._typical))
        # A small number that the user gave is a column's place, and not its name.
        self._known = {
            folded(name)
            for name in reading.known
            if not name.strip().isdecimal() or int(name) > self._width
        }
        self._figures: list[int] = []
        #: For each column of words that repeat: how often each stands in it.
        self._categories: dict[int, Counter[str]] = {}
        for place in range(self._width):
            cells = [cell for row in self._typical if not is_missing(cell := row.cell(place))]
            if 2 * sum(map(is_figures, cells)) > len(cells):
                self._figures.append(place)
            elif _repeat(cells) or _repeat([cell for row in rows if (cell := row.cell(place))]):
                self._categories[place] = Counter(row.cell(place) for row in rows)
        marked = sum(bool(REMARK.match(row.cells[0])) for row in self._typical)
        self._remarks = 0 in self._figures and 2 * marked <= len(self._typical)
        #: Between the numbers of neighbouring rows: 2 where line ends are doubled.
        self._step = median_low([b.number - a.number for a, b in pairwise(later)] or [1])
        self._last_title = 0
        for row, following in pairwise(rows):
            # Titles and settings begin with a word, as the data does not, or are shorter than it.
            unlike = 0 in self._figures or 0 in self._rarities(row) or len(row.cells) < self._width
            word = is_word(row.cells[0]) and unlike
            remark = row.cells[0].split()[:1] == ["#"] and not marked
            if not (word or remark):
                break
            if remark or self._parted(row, following):
                self._last_title = row.number

    def outline(self) -> Outline:
        rows, wanted = self._rows, self._reading.header
        start = next((place for place, row in enumerate(rows) if self._is_data(row)), 0)
        place = self._header()
        if wanted == "no" and place is not None and place < start:
            log.warning("%s: left out row %d: it holds no data", self._source, rows[place].number)
        if wanted == "no" or (place is None and not wanted and not self._is_header(start)):
            self._announce_preamble(start)
            widths = Counter(len(row.cells) for row in rows[start:])
            width = max(n for n, count in widths.items() if n <= self._width or count > 1)
            return Outline(None, width, self._width, rows[start].number, self._remarks)

        place = start if place is None else place
        self._announce_preamble(place)
        first = place + 1
        while first < min(len(rows) - 1, place + 1 + _MOST_UNIT_ROWS) and self._is_units(first):
            units = rows[first]
            log.warning(
                "%s: took row %d for units: %s", self._source, units.number, listed(units.cells, 6)
            )
            first += 1
        if first == len(rows):
            raise NlbpError(f"{self._source} has a header but no rows")
        names = self._names(rows[place])
        if len(names) == self._width - 1 and self._has_row_names(first):
            names = ["", *names]
        # Spaces within a name would put all later names over the wrong columns.
        reached = any(len(row.cells) >= len(names) for row in rows[first:])
        usual = self._width if reached else len(names)
        return Outline(names, len(names), usual, rows[first].number, self._remarks)

    def _announce_preamble(self, end: int) -> None:
        if figures := [row for row in self._rows[:end] if self._is_like_data(row)]:
            log.warning("%s: took rows 1 to %d for a preamble", self._source, figures[-1].number)

    def _is_like_data(self, row: Row) -> bool:
        figures, words = self._count(row)
        return figures > words and not REMARK.match(row.cells[0])

    def _count(self, row: Row) -> tuple[int, int]:
        """The figures and the words that a row has in the columns of figures."""
        cells = [row.cell(place) for place in self._figures]
        return sum(map(is_figures, cells)), sum(map(is_word, cells))

    def _rarities(self, row: Row) -> list[int]:
        """The columns of categories in which only this row has its word."""
        columns = self._categories.items()
        return [at for at, counts in columns if counts[row.cell(at)] == 1 and row.cell(at)]

    def _parted(self, row: Row, following: Row) -> bool:
        return following.number - row.number > self._step

    def _spans(self, row: Row) -> bool:
        return len(self._names(row)) >= max(self._width - 1, min(self._width, 2))

    def _is_data(self, row: Row) -> bool:
        if row.number <= self._last_title:
            return False
        if not self._figures:
            return len(row.cells) >= self._width
        figures, words = self._count(row)
        remark = self._remarks and REMARK.match(row.cells[0])
        return figures > words and self._spans(row) and not remark

    def _names(self, row: Row) -> list[str]:
        cells = [row.cells[0].removeprefix("# "), *row.cells[1:]]
        if self._spaced:
            # Spaces also part `#` from numpy's header, and a unit from its name.
            cells = []
            for cell in row.cells[row.cells[0] in ("#", "%") :]:
                if cells and re.fullmatch(r"\(.*\)|\[.*\]", cell):
                    cells[-1] += f" {cell}"
                else:
                    cells.append(cell)
        return cells

    def _is_known(self, row: Row) -> bool:
        return any(folded(name) in self._known for name in self._names(row))

    def _header(self) -> int | None:
        """Of the rows above the first that is data beyond doubt, the one that names the columns."""
        rows, found = self._rows, []
        # Settings such as `Points,81` look like data, but the names that were given follow them.
        worded = takewhile(lambda row: is_word(row.cells[0]), rows)
        named = (at for at, row in enumerate(worded) if self._is_known(row) and self._count(row)[1])
        sought = next(named, 0)
        for place, row in enumerate(rows):
            plain = self._is_data(row) and not self._count(row)[1] and 0 not in self._rarities(row)
            if plain and place >= sought:
                break
            if self._may_be_names(row, rows[min(place + 1, len(rows) - 1)]):
                found.append(place)
        if not found:
            # Too few names are still names, and the rows will be refused for their length.
            first, *_ = rows
            close = place == 1 and not self._parted(first, row) and not self._spaced
            names = len(first.cells) > 1 and all(map(is_word, first.cells))
            return 0 if close and names and not REMARK.match(first.cells[0]) else None
        # An empty row or a short one parts a title from the names, and rows of units follow them.
        top = found[-1]
        while top - 1 in found and not self._parted(rows[top - 1], rows[top]):
            top -= 1

        widest = max(len(row.cells) for row in self._typical)

        def doubts(place: int) -> tuple[bool, ...]:
            row, names = rows[place], self._names(rows[place])
            sparse = 2 * sum(map(bool, names)) <= self._width
            short = len(names) < widest or (self._spaced and len(names) > widest)
            return not self._is_known(row), sparse, short, place < top, any(map(is_figures, names))

        return min(found, key=doubts)

    def _may_be_names(self, row: Row, following: Row) -> bool:
        names, (figures, words) = self._names(row), self._count(row)
        if not self._spans(row) or self._is_known(row):
            return self._spans(row)
        if row.cells[0][:1] in ("#", "%", "@") and (self._spaced or row.cells[0] != "#"):
            # A remark holds the names only as numpy puts them: one each, right above the data.
            fits = len(names) == self._width and not any(map(is_figures, names))
            return fits and bool(words) and self._is_data(following)
        if following.number <= self._last_title and self._count(following)[0]:
            return False  # one of a list of settings
        odd = len(names) < self._width or (self._spaced and len(names) > self._width)
        return words > figures and not (odd and self._parted(row, following))

    def _is_header(self, place: int) -> bool:
        """Whether the row that could be the first of the data holds names after all."""
        row, below = self._rows[place], self._rows[place + 1 :]
        rare, (figures, words) = len(self._rarities(row)), self._count(row)
        if self._is_known(row) and (self._figures or rare or not self._categories):
            return True
        if not self._figures:
            names, data = rare == len(self._categories), 4 * rare <= len(self._categories)
        elif figures and rare < len(self._categories):
            return False  # it is of a category, so its odd cells are faults
        else:
            numbered = self._counts_up([cell for cell in row.cells if is_figures(cell)])
            whole = all(cell.isdecimal() for other in below for cell in other.cells)
            apart = bool(below) and self._lies_apart(row, below)
            sure = bool(rare or words) or figures > 2
            names = not figures or (numbered and not whole) or (apart and (sure or numbered))
            data = not (words or apart or (numbered and figures > 2))
            if names and figures and not self._reading.curve:
                log.warning(
                    "%s: took the numbers in row %d for the columns' names; "
                    "if they are data, give --header no",
                    *(self._source, row.number),
                )
        if self._reading.curve:
            return not figures
        if not names and not data:
            raise NlbpError(
                f"{self._source}, row {row.number} could be names or data "
                f"({listed(row.cells, 6)}): give --header yes or --header no"
            )
        return names

    @staticmethod
    def _counts_up(cells: list[str]) -> bool:
        """pandas numbers the columns of a table that has no names."""
        counts = ([str(first + place) for place in range(len(cells))] for first in (0, 1))
        return len(cells) > 1 and cells in counts

    def _lies_apart(self, row: Row, below: list[Row]) -> bool:
        """Years, wavelengths and channels run one way, and are unlike the values below them."""
        own = {at: value for at in self._figures if not math.isnan(value := _value(row.cell(at)))}
        run = sorted(set(own.values()))
        if len(run) < 2 or list(own.values()) not in (run, run[::-1]):
            return False
        far = 0
        for place, value in own.items():
            values = [v for other in below if not math.isnan(v := _value(other.cell(place)))]
            far += len(values) > 2 and abs(value - median(values)) > 2 * (max(values) - min(values))
        return 2 * far > len(own)

    def _is_units(self, place: int) -> bool:
        row = self._rows[place]
        figures, words = self._count(row)
        if self._remarks and REMARK.match(row.cells[0]):
            return False  # a remark, which is left out wherever it stands
        classed = any(row.cell(at) for at in self._categories) and not self._rarities(row)
        return words > figures and (words > 1 or not (figures or classed))

    def _has_row_names(self, first: int) -> bool:
        """R's write.table gives each row a name, and their column none."""
        names = [row.cells[0] for row in self._rows[first:]]
        if len(set(names)) < len(names):
            return False
        if all(map(str.isdecimal, names)):
            return self._spaced or min(map(int, names)) <= 1
        return not any(map(possible_marks, names))


def _repeat(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells) and 2 * len(set(cells)) <= len(cells) + 2


def _value(cell: str) -> float:
    marks = possible_marks(cell)
    return parse_number(cell, marks[0]) if marks else math.nan
