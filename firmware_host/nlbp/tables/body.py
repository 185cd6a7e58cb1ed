"""A table from rows of cells that do not say which of them are names, and which data."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from nlbp.tables.cells import gather
from nlbp.tables.layout import REMARK, FirstRows, Outline, Row, is_word
from nlbp.tables.reading import Reading
from nlbp.tables.records import GAPS, ROW
from nlbp.tables.table import DataTable, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_SAMPLE_ROWS, _LEAST_ROWS, _SAMPLE_CELLS = 1000, 20, 100_000
_MOST_FOOTER_ROWS = 5
#: With a greater share of broken rows, it is the separator or the header that is wrong.
_MOST_BROKEN = 0.2
#: The rows that a scope's settings may take, beside its readings.
_MOST_SETTINGS = 40
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)


def read_body(
    source: str,
    blocks: Iterable[pl.DataFrame],
    reading: Reading,
    separator: str | None = None,
    share_read: Callable[[], float] = lambda: 1.0,
) -> DataTable:
    """`blocks` are as `Records` gives them."""
    blocks = iter(blocks)
    if (first := next(blocks, None)) is None:
        raise NlbpError(f"{source} is empty")
    count = min(max(_SAMPLE_CELLS // first.width, _LEAST_ROWS), _SAMPLE_ROWS)
    rows = [Row.of(*cells) for cells in first.head(count).iter_rows()]
    outline = FirstRows(source, rows, reading, separator == " ").outline()
    body = _Body(source, outline, reading, separator == " ")
    names = outline.names or [""] * outline.width
    data = body.data(chain([first], blocks))
    table = gather(source, names, data, reading, "," if separator == ";" else ".", share_read)
    table = replace(table, broken=body.broken, named=outline.names is not None)
    if outline.names:
        place = next((at for at, each in enumerate(table.columns.values()) if not each.empty), 0)
        return replace(table, row_names=frozenset([[*table.columns][place]] * (not names[place])))
    if reading.header is None and not reading.curve:
        log.warning(
            "%s has no header: row %d is data. If it holds names, give --header yes",
            *(source, outline.first_row),
        )
    return replace(table, not_inputs=_settings_beside(table, reading))


def _settings_beside(table: DataTable, reading: Reading) -> frozenset[str]:
    """A scope lists its settings in the first columns, then leaves one empty, then gives times."""
    names = list(table.columns)
    gap = next((place for place, name in enumerate(names) if table.columns[name].empty), 0)
    settings = [~table.columns[name].missing() for name in names[:gap]]
    if not settings or any(s[min(_MOST_SETTINGS, len(s) // 2) :].any() for s in settings):
        return frozenset()
    steps = np.diff(table.columns[names[gap + 1]].numbers()) if names[gap + 2 :] else np.zeros(1)
    timed = bool((steps > 0).all())
    if not reading.curve:
        log.warning(
            "%s: left out columns 1 to %d: they hold an instrument's settings%s",
            *(table.source, gap + 1 + timed, ", and its times" * timed),
        )
    return frozenset(names[: gap + 1 + timed])


class _Body:
    """The rows of data, without what stands above, between and below them."""

    def __init__(self, source: str, outline: Outline, reading: Reading, spaced: bool) -> None:
        self._source, self._outline, self._reading, self._spaced = source, outline, reading, spaced
        self.broken: dict[int, str] = {}
        self._count = 0

    def data(self, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        outline = self._outline
        places = [str(place) for place in range(outline.width)]
        for block, following in pairwise(chain(blocks, [None])):
            assert block is not None
            if absent := places[block.width - 1 :]:
                block = block.with_columns(pl.lit("").alias(place) for place in absent)
            if block[0, ROW] < outline.first_row:
                block = block.filter(pl.col(ROW) >= outline.first_row)
            block = self._without_names(block)
            # Remarks are still counted here, so that they part no recordings.
            gaps = block[ROW].to_numpy() - np.arange(self._count, self._count + len(block))
            self._count += len(block)
            block = self._without_remarks(block.with_columns(pl.Series(GAPS, gaps)))
            if following is None:
                block = self._without_footer(block)
            if len(block):
                yield self._without_broken_cells(block)[[ROW, GAPS, *places]]

    def _without_names(self, block: pl.DataFrame) -> pl.DataFrame:
        """A logger that starts again writes its header again, which then parts two recordings."""
        names = self._outline.names or []
        if len(names) < 2 or not is_word(names[-1]) or names[-1] not in block[str(len(names) - 1)]:
            return block
        return block.filter(
            pl.any_horizontal(pl.col(str(place)) != name for place, name in enumerate(names))
        )

    def _without_remarks(self, block: pl.DataFrame) -> pl.DataFrame:
        remarks = [
            row.number
            for row in _rows(block.filter(block["0"].str.contains(r"^\s*[#%]")))
            if (REMARK.match(row.cells[0]) and self._outline.remarks)
            or (self._spaced and row.cells[0] in ("#", "%"))
            or (len(row.cells) == 1 and re.fullmatch(r"#+|[#%]+ .*", row.cells[0]))
        ]
        return block.filter(~pl.col(ROW).is_in(remarks)) if remarks else block

    def _without_footer(self, block: pl.DataFrame) -> pl.DataFrame:
        """Totals, and closing words such as `End of data`."""
        for row in reversed(_rows(block[1:].tail(_MOST_FOOTER_ROWS))):
            place, word = next((at, cell) for at, cell in enumerate(row.cells) if cell)
            lone = len(row.cells) == 1 or (self._spaced and all(map(is_word, row.cells)))
            lone &= self._outline.width > (1 if self._outline.remarks else 2)
            if not (is_word(word) and (lone or _TOTAL.fullmatch(word))):
                break
            if (block[str(place)].str.strip_chars() == word).sum() > 1:
                break  # a category
            log.warning(
                "%s: took row %d for a footer: %s", self._source, row.number, listed(row.cells, 6)
            )
            block = block[:-1]
        return block

    def _without_broken_cells(self, block: pl.DataFrame) -> pl.DataFrame:
        """In a row with too many cells, no one can say which is which."""
        outline = self._outline
        beyond = block.columns[1 + outline.width : -1]
        faults = [pl.col(at).str.strip_chars() != "" for at in beyond]
        if self._spaced:
            # Nor in a short one, where spaces leave no trace of the cell that is lacking.
            faults.append(pl.col(str(min(outline.usual_width, outline.width) - 1)) == "")
        if not faults or not len(broken := block.filter(pl.any_horizontal(faults))):
            return block
        whole = "the header names" if outline.names else "the table has"
        whole += f" {outline.width} columns"
        if len(self.broken) + len(broken) > max(_MOST_BROKEN * self._count, self._count > 2):
            row, *_ = _rows(broken.head(1))
            raise NlbpError(
                f"{self._source}, row {row.number}: {len(row.cells)} cells, but {whole}. If its "
                f"cells are parted otherwise, {self._reading.remedy('--separator or --header')}"
            )
        self.broken |= {row.number: f"{len(row.cells)} cells, but {whole}" for row in _rows(broken)}
        sound = ~pl.col(ROW).is_in(broken[ROW].to_list())
        return block.with_columns(pl.when(sound).then(pl.exclude(ROW, GAPS))).fill_null("")


def _rows(block: pl.DataFrame) -> list[Row]:
    return [Row.of(*cells) for cells in block.drop(GAPS).iter_rows()]
