"""Excel's and OpenDocument's workbooks. A sheet's rows are sorted out as a text file's are."""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from nlbp.common.extras import require
from nlbp.tables.body import read_body
from nlbp.tables.reading import Reading
from nlbp.tables.records import ROW, without_empty_rows
from nlbp.tables.table import DataTable, check_size, folded
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_BLOCK_ROWS, _ROWS_FOR_MERIT = 20_000, 200
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(path: Path, reading: Reading) -> DataTable:
    calamine = require("python_calamine", "formats")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = [
            each.name
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and (reading.sheet or each.visible == calamine.SheetVisibleEnum.Visible)
        ]
        if len(names) > 1 and reading.sheet is None:
            names = _likeliest(path, book, names, reading)
        if not names:
            raise NlbpError(f"{path} is empty")
        chosen = reading.choose(str(path), "sheet", names)
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
    except calamine.CalamineError as error:
        raise NlbpError(f"{path} is not a workbook that can be read: {error}") from None
    check_size(str(path), sheet.total_height, sheet.total_width)
    return read_body(str(path), _blocks(sheet, reading.decimal or "."), reading)


def _likeliest(path: Path, book: Any, names: list[str], reading: Reading) -> list[str]:
    """Sheets that have the columns asked for, or else more than a few notes."""
    known = set(map(folded, reading.known))

    def merit(name: str) -> tuple[bool, ...]:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            nrows=_ROWS_FOR_MERIT
        )
        numbered = sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
        named = any(isinstance(c, str) and folded(c) in known for row in rows for c in row)
        return named, 2 * numbered >= len(rows) > 1, bool(rows)

    merits = {name: merit(name) for name in names}
    best = [name for name in names if merits[name] == max(merits.values())]
    if len(best) == 1 and sum(map(any, merits.values())) > 1:
        log.warning("%s: read the sheet %r; --sheet chooses another", path, best[0])
    return best


def _blocks(sheet: Any, mark: str) -> Iterator[pl.DataFrame]:
    """From the cell A1 on, so that rows and columns keep the sheet's numbers."""
    rows, count = iter(sheet.to_python(skip_empty_area=False)), 0
    while batch := list(islice(rows, _BLOCK_ROWS)):
        columns = enumerate(zip(*batch, strict=True))
        block = pl.DataFrame({str(at): [_text(c, mark) for c in cells] for at, cells in columns})
        if len(block := without_empty_rows(block.with_row_index(ROW, count + 1))):
            yield block
        count += len(batch)


def _text(cell: object, mark: str) -> str:
    if not isinstance(cell, float):
        return str(cell).upper() if isinstance(cell, bool) else str(cell)
    text = repr(cell).removesuffix(".0")
    # As text, 1.234 could be over a thousand.
    return (text + "0" * bool(_THREE_DECIMALS.fullmatch(text))).replace(".", mark)
