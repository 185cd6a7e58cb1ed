"""CSV and TSV, as spreadsheets and loggers save them."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from nlbp.tables.body import read_body
from nlbp.tables.cells import ColumnBuilder
from nlbp.tables.layout import Layout
from nlbp.tables.numbers import DecimalMark
from nlbp.tables.reading import Reading
from nlbp.tables.records import Records
from nlbp.tables.table import MAX_CELLS, MAX_FILE_BYTES, Table, check_size, unnamed
from nlbp.tables.times import STAMP
from nlbp.text import open_text
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

#: The reader is a block ahead of the rows, and room that stays unused costs no memory.
_SPARE = 2.5


def read_delimited(path: Path, reading: Reading) -> Table:
    source = str(path)
    with open_text(path, reading.encoding, MAX_FILE_BYTES) as file:
        records = Records(file)
        layout, blocks = read_body(source, records, reading.header, reading.known)
        names = _names(source, layout)
        likely_mark: DecimalMark = "," if records.separator == ";" else "."
        builder = ColumnBuilder(source, names, reading.decimal, likely_mark)
        kept: dict[str, list[pl.Series]] = {}
        count = 0
        for block in blocks:
            count += len(block)
            check_size(source, count, layout.width)
            rows, *cells = block.get_columns()
            expected = min(int(_SPARE * count / file.share_read), MAX_CELLS // layout.width)
            builder.add(cells, rows.to_numpy().astype(np.int64), expected)
            for name, column in zip(names, cells, strict=True):
                if count == len(block) and (
                    reading.keeps(name) or STAMP.fullmatch(column[0].strip())
                ):
                    kept[name] = []
                if name in kept:
                    kept[name].append(column)
    if not count:
        raise NlbpError(f"{source} has a header but no rows")
    columns = dict(zip(names, builder.finish(), strict=True))

    nameless = [name for name, given in zip(names, layout.names or names, strict=True) if not given]
    for name in nameless if layout.names else names:
        if columns[name].spellings == ("",):
            del columns[name]
        elif layout.names and name != names[0]:
            place = names.index(name) + 1
            raise NlbpError(f"{source}: column {place} has values but no name in the header")
    if layout.names is None and reading.header is None:
        log.warning(
            "%s has no header: row %d is data. If it holds names, give --header yes",
            *(source, layout.first_row),
        )
    return Table(
        columns,
        builder.row_numbers,
        source,
        named=layout.names is not None,
        row_names=frozenset(nameless),
        takes=_takes(builder.row_numbers),
        verbatim={name: pl.concat(parts) for name, parts in kept.items() if name in columns},
    )


def _takes(rows: np.ndarray) -> np.ndarray:
    """Doubled line ends put a blank line after every row, and those part nothing."""
    steps = np.diff(rows)
    return np.concatenate([[0], np.cumsum(steps > steps.min(initial=2))])


def _names(source: str, layout: Layout) -> list[str]:
    given = layout.names or [""] * layout.width
    for name, count in Counter(filter(None, given)).items():
        if count > 1:
            raise NlbpError(
                f"{source}, row {layout.header_row}: the header names {name!r} {count} times"
            )
    taken = set(given)
    return [
        name or unnamed(place) + "_" * (unnamed(place) in taken) for place, name in enumerate(given)
    ]
