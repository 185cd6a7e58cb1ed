"""LabVIEW's measurement files, .lvm: a header, then segments with or without their own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from nlbp.common.text import TextFile
from nlbp.tables.cells import gather
from nlbp.tables.numbers import DecimalMark
from nlbp.tables.reading import Reading
from nlbp.tables.records import BETWEEN, in_blocks
from nlbp.tables.table import DataTable
from nlbp_hdl.errors import NlbpError

_X, _COMMENT = "X_Value", "Comment"
#: A row of data begins with its x, or with an empty cell.
_TAG = re.compile(r"(?!NaN|Inf)[A-Za-z*]")


def read_lvm(file: TextFile, reading: Reading) -> DataTable:
    segments = _Segments(file)
    rows = iter(segments)
    if (first := next(rows, None)) is None:
        raise NlbpError(f"{file.path} is a LabVIEW file, but has no rows below a line of {_X}")
    names, tags = segments.names, segments.tags
    marks: dict[str, DecimalMark] = {".": ".", ",": ","}
    reading = replace(
        reading, decimal=marks.get(tags.get("Decimal_Separator", ""), reading.decimal)
    )
    table = gather(str(file.path), names, in_blocks(chain([first], rows), len(names)), reading)

    # That column is always there, and would be `last`.
    table = table.only([n for n, c in table.columns.items() if n != _COMMENT or not c.empty])
    axis = tags.get("X_Dimension", "Time") == "Time" or tags.get("X_Columns") == "No"
    aside = (name for name in table.columns if name == _COMMENT or (axis and name.startswith(_X)))
    return replace(table, not_inputs=frozenset(aside))


class _Segments:
    """The rows of data. `tags` and `names` are whole once the first has come."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self.tags: dict[str, str] = {}
        self.names: list[str] = []

    def __iter__(self) -> Iterator[tuple[int, int, str]]:
        declared = re.search(r"^Separator(.)", self._file.peek(1000), re.MULTILINE)
        separator = declared[1] if declared else "\t"
        segment, special, parted = 0, False, False
        for number, line in self._file.lines():
            line = line.rstrip(separator + " ")
            if line.startswith(("***Start_Special", "***End_Special")):
                special = line.startswith("***Start")
            elif special:
                continue
            elif not line or _TAG.match(line) or not self.names:
                self._note(number, line.split(separator))
                parted = True
            else:
                segment, parted = segment + parted, False
                cells = line.split(separator, len(self.names) - 1)
                if separator in cells[-1] and self.names[-1] != _COMMENT:
                    raise NlbpError(f"{self._file.path}, line {number}: more cells than channels")
                yield number, segment, BETWEEN.join(cells)

    def _note(self, number: int, cells: list[str]) -> None:
        if cells[0] != _X:
            self.tags.setdefault(cells[0], "".join(cells[1:2]))
        elif self.names and cells != self.names:
            raise NlbpError(
                f"{self._file.path}, line {number}: this segment has other channels than the "
                "first. Save each set of channels in a file of its own"
            )
        else:
            self.names = cells
