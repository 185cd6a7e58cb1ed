"""A file's rows of data, without what stands above, between and below them."""

import logging
import re
from collections.abc import Collection, Iterator
from itertools import chain, pairwise

import polars as pl

from nlbp.tables.layout import Layout, Row, find_layout, is_remark, is_word
from nlbp.tables.reading import Header
from nlbp.tables.records import ROW, Records
from nlbp.tables.table import listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_SAMPLE_ROWS, _LEAST_ROWS, _SAMPLE_CELLS = 1000, 20, 100_000
_MOST_FOOTER_ROWS = 5
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)


def read_body(
    source: str, records: Records, header: Header | None, known: Collection[str], ask: bool = True
) -> tuple[Layout, Iterator[pl.DataFrame]]:
    """The layout, as `find_layout` has it, and the blocks of data: `ROW`, then its columns."""
    blocks = iter(records)
    if (first := next(blocks, None)) is None:
        raise NlbpError(f"{source} is empty")
    count = min(max(_SAMPLE_CELLS // first.width, _LEAST_ROWS), _SAMPLE_ROWS)
    rows = [Row.of(*cells) for cells in first.head(count).iter_rows()]
    layout = find_layout(source, rows, header, known, records.separator == " ", ask)
    return layout, _data(source, layout, chain([first], blocks))


def _data(source: str, layout: Layout, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    places = [str(place) for place in range(layout.width)]
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        if block[0, ROW] < layout.first_row:
            block = block.filter(pl.col(ROW) >= layout.first_row)
        if layout.remarks:
            block = _without_remarks(block)
        if following is None:
            block = _without_footer(source, layout, block)
        if beyond := block.columns[1 + layout.width :]:
            wide = block.filter(pl.any_horizontal(pl.col(beyond).str.strip_chars() != ""))
            for row in (Row.of(*cells) for cells in wide.head(1).iter_rows()):
                rest = "the header names" if layout.names else "the table has"
                raise NlbpError(
                    f"{source}, row {row.number}: {len(row.cells)} cells, "
                    f"but {rest} {layout.width} columns"
                )
        if absent := places[block.width - 1 :]:
            block = block.with_columns(pl.lit("").alias(place) for place in absent)
        if len(block):
            yield block[[ROW, *places]]


def _without_remarks(block: pl.DataFrame) -> pl.DataFrame:
    marked = block.filter(block["0"].str.contains(r"^\s*[#%]"))
    remarks = [
        row.number
        for row in (Row.of(*cells) for cells in marked.iter_rows())
        if is_remark(row.cells[0]) or (len(row.cells) == 1 and set(row.cells[0]) == {"#"})
    ]
    return block.filter(~pl.col(ROW).is_in(remarks)) if remarks else block


def _without_footer(source: str, layout: Layout, block: pl.DataFrame) -> pl.DataFrame:
    """Totals, and closing words such as `End of data`."""
    for _ in range(min(_MOST_FOOTER_ROWS, len(block) - 1)):
        row = Row.of(*block.row(-1))
        word = row.cells[0]
        lone = len(row.cells) == 1 and layout.width > (1 if layout.remarks else 2)
        if not (is_word(word) and (lone or _TOTAL.fullmatch(word))):
            break
        if (block["0"].str.strip_chars() == word).sum() > 1:
            break  # a category
        log.warning("%s: took row %d for a footer: %s", source, row.number, listed(row.cells, 6))
        block = block[:-1]
    return block
