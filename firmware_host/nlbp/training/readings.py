"""A measured curve's readings, from the two columns of a file that hold them."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from nlbp.runs.curves import Measurement
from nlbp.tables.body import read_body
from nlbp.tables.cells import to_numbers
from nlbp.tables.records import ROW, Records
from nlbp.tables.table import Column, Table, listed, unnamed, words_of
from nlbp.text import open_text
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals

log = logging.getLogger(__name__)

MAX_CURVE_BYTES = 64 << 20

#: Matched against the words of a column's name.
_BOOKKEEPING = re.compile(
    r"(.* )?(index|idx|no|nr|time|timestamp|seconds?|x axis|point|step|status)( .*)?"
)
_INPUT = re.compile(r"h|x|(.* )?([vi]?in|input|source|sweep|set|forced?)( .*)?")
_OUTPUT = re.compile(r"g|g h|y|(.* )?([vi]?out|output|reading|meas|measured?)( .*)?")


def read_readings(
    path: Path, columns: str | Sequence[str] | None, encoding: str | None
) -> Measurement:
    known = [columns, *columns.split(",")] if isinstance(columns, str) else columns or ()
    with open_text(path, encoding, MAX_CURVE_BYTES) as file:
        records = Records(file, readings=True)
        layout, blocks = read_body(str(path), records, None, known, ask=False)
        if not (parts := list(blocks)):
            raise NlbpError(f"{path} is empty: it holds no points of a curve")
    body = pl.concat(parts)
    cells: dict[str, pl.Series] = {}
    for place, name in enumerate(layout.names or [""] * layout.width):
        cells[name if name and name not in cells else unnamed(place)] = body[str(place)]
    numbers = {name: Column(_numbers(column)) for name, column in cells.items()}
    table = Table(numbers, body[ROW].to_numpy().astype(np.int64), str(path))

    chosen = _choose(table) if columns is None else table.select(columns)
    if len(chosen) != 2:
        raise NlbpError(f"--activation-columns takes an input and an output, not {listed(chosen)}")
    readings = np.array([numbers[name].cells for name in chosen])
    for row in np.flatnonzero(~np.isfinite(readings).all(axis=0))[:1].tolist():
        found = listed(cells[name][row].strip() for name in chosen)
        raise NlbpError(f"{path}, line {table.row_numbers[row]}: {found} are not two numbers")
    if (overflown := np.abs(readings).max(axis=0) > 1e37).any():
        raise NlbpError(
            f"{path}, line {table.row_numbers[overflown.argmax()]}: a reading above 1e37 is an "
            "instrument's mark for an overflow: take that line out"
        )
    return Measurement(readings, (chosen[0], chosen[1]))


def _numbers(cells: pl.Series) -> Reals:
    """Readings have no thousands to group, so a comma is a decimal mark. Nor are they debts."""
    plain = cells.str.strip_chars().str.strip_chars_end(",;")
    found = to_numbers(plain.str.replace(r"^([^.]*),", "${1}.").str.replace(r"^\(", "?"), ".")
    return np.where(np.isfinite(found), found, np.nan)


def _choose(table: Table) -> list[str]:
    """The input and the output, where the file leaves no doubt."""
    values = {name: column.cells for name, column in table.columns.items()}
    filled = [name for name in values if np.isfinite(values[name]).mean() > 0.5]
    names = list(values) if len(values) == 2 else filled
    if len(names) > 2:
        first, *_ = names
        if all(np.array_equal(values[first], values[name]) for name in names[2::2]):
            # ngspice's wrdata puts a column of x before each vector.
            return _announced(table, names[:2])
        varying = [name for name in names if np.nanmin(values[name]) < np.nanmax(values[name])]
        names = [name for name in varying if not _is_bookkeeping(table, name)]
        names = names if len(names) > 1 else varying
    inputs, outputs = ([n for n in names if k.fullmatch(words_of(n))] for k in (_INPUT, _OUTPUT))
    if len(names) > 2 and len(inputs) == len(outputs) == 1 and inputs != outputs:
        names = inputs + outputs
    elif len(names) == 2 and words_of(names[1]) == "h":
        names.reverse()
    elif len(names) == 2:
        doubtful = len(filled) > 2 or names[1] in inputs or names[0] in outputs
        # What was swept goes in even steps.
        if doubtful and _unevenness(values[names[1]]) < _unevenness(values[names[0]]) / 10:
            return _announced(table, names[::-1])
    if len(names) < 2:
        raise NlbpError(f"{table.source}: a curve needs two columns of numbers, h and g(h)")
    if len(names) > 2:
        raise NlbpError(
            f"{table.source} has the columns {listed(values)}: choose the curve's input and "
            "output by name or number, as in --activation-columns 1,2"
        )
    return _announced(table, names) if len(filled) > 2 else names


def _unevenness(cells: Reals) -> float:
    steps = np.abs(np.diff(cells))
    return float(np.std(steps) / np.mean(steps)) if steps.any() else np.inf


def _is_bookkeeping(table: Table, name: str) -> bool:
    cells = table.columns[name].cells
    counts = cells[0] in (0, 1) and (np.diff(cells) == 1).all()
    return bool(counts or _BOOKKEEPING.fullmatch(words_of(name)))


def _announced(table: Table, names: list[str]) -> list[str]:
    log.warning(
        "%s: of its %d columns, the curve is %r against %r; --activation-columns chooses others",
        *(table.source, len(table.columns), names[1], names[0]),
    )
    return names
