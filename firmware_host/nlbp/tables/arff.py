"""Weka's ARFF. SciPy's reader takes no sparse rows, strings or accents, so it is read here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from nlbp.common.text import TextFile
from nlbp.tables.cells import gather
from nlbp.tables.reading import Reading
from nlbp.tables.records import BETWEEN, in_blocks
from nlbp.tables.table import DataTable
from nlbp_hdl.errors import NlbpError

Lines = Iterator[tuple[int, str]]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_SPACED = re.compile(rf"{_QUOTED}|[^\s,]+")
_CELL = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_SPECIAL = re.compile(r"""['"{%]""")
_BEFORE_REMARK = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_WEIGHT = re.compile(r",\s*\{[\d.eE+-]+\}$")


@dataclass
class _Attribute:
    name: str
    nominal: bool = False
    #: What a sparse row means by leaving it out.
    zero: str = "0"
    #: A relational attribute's own. Its cell is a little table of them.
    inner: list["_Attribute"] = field(default_factory=list)


def read_arff(file: TextFile, reading: Reading) -> DataTable:
    source = str(file.path)
    lines = ((n, text) for n, line in file.lines() if (text := line.strip()) and text[0] != "%")
    attributes = _attributes(source, lines, "@data")
    if (first := next(lines, None)) is None:
        raise NlbpError(f"{source} has a header but no rows")
    names = []
    for attribute, cell in zip(attributes, _cells(source, *first, attributes), strict=True):
        rows = range(1, cell.count("\n") + 2)
        names += [f"{a.name}_{row}" for a in attribute.inner for row in rows] or [attribute.name]
    flat = not any(attribute.inner for attribute in attributes)

    def row(number: int, line: str) -> tuple[int, int, str]:
        if flat and line.count(",") == len(names) - 1 and not _SPECIAL.search(line):
            return number, 0, line.replace(",", BETWEEN)
        cells: list[str] = []
        for attribute, cell in zip(
            attributes, _cells(source, number, line, attributes), strict=True
        ):
            if attribute.inner:
                # A row of the little table is a channel. As in a window, the steps come in turn.
                bag = [_cells(source, number, each, attribute.inner) for each in cell.split("\n")]
                cells += chain.from_iterable(zip(*bag, strict=True))
            else:
                cells.append(cell.replace("\n", " "))
        if len(cells) != len(names):
            raise NlbpError(
                f"{source}, line {number}: {len(cells)} values, but the first row has "
                f"{len(names)}. A relational attribute must have one size in every row"
            )
        return number, 0, BETWEEN.join(cells)

    blocks = in_blocks((row(*line) for line in chain([first], lines)), len(names))
    table = gather(source, names, blocks, replace(reading, decimal="."))
    return table.with_classes([*table.columns][-1]) if attributes[-1].nominal else table


def _attributes(source: str, lines: Lines, end: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith(end) and attributes:
            return attributes
        if declared := _ATTRIBUTE.match(line):
            attribute, kind = _Attribute(_unquoted(declared[1])), declared[2]
            if kind.startswith("{"):
                attribute.nominal, attribute.zero = True, _unquoted(_CELL.findall(kind[1:-1])[0])
            elif kind.lower().startswith("relational"):
                attribute.inner = _attributes(source, lines, "@end")
            attributes.append(attribute)
        elif line.lower().startswith("@attribute") or not (attributes or line[0] == "@"):
            raise NlbpError(f"{source}, line {number}: {line[:60]!r} declares no attribute")
    raise NlbpError(f"{source} is ARFF, but lacks its attributes or the {end} below them")


def _cells(source: str, number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    if "%" in line and (kept := _BEFORE_REMARK.match(line)):
        line = kept[0].strip()
    if _WEIGHT.search(line):
        raise NlbpError(f"{source}, line {number}: nlbp cannot learn from ARFF's weights of rows")
    if line.startswith("{") and line.endswith("}"):
        cells = [attribute.zero for attribute in attributes]
        for entry in filter(str.strip, _CELL.findall(line[1:-1])):
            index, *value = entry.split(maxsplit=1)
            if not (value and index.isdecimal() and int(index) < len(cells)):
                raise NlbpError(f"{source}, line {number}: {entry!r} is no attribute and its value")
            cells[int(index)] = _unquoted(value[0])
        return cells
    # Weka takes spaces and tabs for commas, and a comma at the line's end for nothing.
    for cells in _CELL.findall(line), _SPACED.findall(line):
        if len(cells) == len(attributes):
            return [_unquoted(cell) for cell in cells]
    raise NlbpError(
        f"{source}, line {number}: {len(cells)} values, but {len(attributes)} attributes"
    )


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    escapes = {"n": "\n", "t": "\t", "r": ""}
    return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), cell[1:-1])
