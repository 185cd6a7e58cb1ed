"""Lines of text as rows of cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import polars as pl

from nlbp.common.text import TextFile
from nlbp.tables.dialect import find_separator, semicolons_only_close
from nlbp.tables.reading import Reading
from nlbp.tables.table import check_size
from nlbp_hdl.errors import NlbpError

#: The column of a block that holds each row's number in the file, from 1.
ROW = "row"
#: The column that holds a count of the blank lines, or the segments, above each row.
GAPS = "gaps"
#: ASCII's unit separator, which no cell holds.
BETWEEN = "\x1f"

_SAMPLE_LINES = 1000
_BLOCK_CHARACTERS = 8 << 20
#: A block has a cost for each column, so a wide table takes longer ones.
_BLOCK_ROWS, _LONGEST_BLOCK = 1000, 128 << 20
_MOST_BLOCK_CELLS = 100_000_000
_REMARK_AFTER_NUMBERS = re.compile(r"(?m)^([-+ \t.,;]*+\d[-+\d \t.,;eE]*+)#(?![A-Z/0]+[!?]|N/A).*")
_CLOSING = re.compile(r"(?m);+ *$")
_QUOTED = r'"(?:[^"]|"")*"'


class Records:
    """Blocks of rows whose cells are text. Empty rows are left out, and short ones are padded."""

    def __init__(self, file: TextFile, reading: Reading) -> None:
        self._file, self._curve, self._source = file, reading.curve, str(file.path)
        self._text = self._read(_BLOCK_CHARACTERS)
        lines = [line for line in self._text.split("\n", _SAMPLE_LINES)[:-1] if line.strip()]
        self._closed = reading.separator != ";" and semicolons_only_close(lines)
        lines = [_CLOSING.sub("", line) for line in lines] if self._closed else lines
        self.separator = find_separator(self._source, lines, reading)
        longest = max(map(len, lines), default=0)
        self._size = min(max(_BLOCK_CHARACTERS, _BLOCK_ROWS * longest), _LONGEST_BLOCK)
        usual = re.sub(_QUOTED, "q", lines[len(lines) // 2]) if lines else ""
        width = len(usual.split(self.separator.strip(" ") or None))
        # A row that is wider costs a second look at its block.
        self._rows, self._width = 0, max(width, 1)
        check_size(self._source, 1, width)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        text, self._text = self._text, ""
        text += self._read(max(self._size - len(text), 0))
        while text:
            block = self._split(self._regular(text)).with_row_index(ROW, self._rows + 1)
            self._rows += len(block)
            if len(block := without_empty_rows(block)):
                yield block
            text = self._read(self._size)

    def _read(self, size: int) -> str:
        text = self._file.read(size)
        return _REMARK_AFTER_NUMBERS.sub(r"\1", text) if self._curve else text

    def _regular(self, text: str) -> str:
        """Polars takes only RFC 4180, and people align columns and leave quotes in words."""
        text = _CLOSING.sub("", text) if self._closed else text
        if self.separator == " ":
            lines = pl.Series(text.split("\n")).str.strip_chars(" \t")
            if '"' in text:
                lines = lines.str.replace_all(rf"({_QUOTED})?[ \t]+|({_QUOTED})$", "${1}${2} ")
                lines = lines.str.strip_chars_end(" ")
            elif "\t" in text or "  " in text:
                lines = lines.str.replace_all(r"[ \t]+", " ")
            text = lines.str.join("\n").item()
        ends = re.escape(self.separator).replace("\\\t", "\\t").replace("\\ ", " ") + r"\n"
        regular = rf'\A(?:(?:{_QUOTED}|[^"{ends}]*)[{ends}])*\z'
        if '"' not in text or pl.Series([text]).str.contains(regular).item():
            return text
        if self.separator != " ":
            text = re.sub(rf"(?<![^{ends}]) *({_QUOTED}) *(?=[{ends}])", r"\1", text)
        # The block may end within a cell of several lines, and the reader then asks for more.
        own, more = io.StringIO(text).readlines(), iter(lambda: self._read(0), "")
        reader = csv.reader(chain(own, more), delimiter=self.separator, strict=True)
        rows: list[list[str]] = []
        try:
            while reader.line_num < len(own):
                rows.append(next(reader))
        except csv.Error:
            raise NlbpError(
                f"{self._source}, row {self._rows + len(rows) + 1}: check the quotes: a cell "
                "begins with one, and does not end with one"
            ) from None
        csv.writer(out := io.StringIO(), delimiter=self.separator, lineterminator="\n").writerows(
            rows
        )
        return out.getvalue()

    def _split(self, text: str) -> pl.DataFrame:
        try:
            return split_cells(text, self.separator, self._width)
        except pl.exceptions.PolarsError:
            pass  # a row is wider than all before it
        widths = [line.count(self.separator) + 1 for line in re.sub(_QUOTED, "", text).split("\n")]
        self._width = max(widths)
        check_size(self._source, 1, self._width)
        if self._width * len(widths) > _MOST_BLOCK_CELLS:
            row = self._rows + widths.index(self._width) + 1
            raise NlbpError(
                f"{self._source}, row {row}: {self._width:,} cells, far more than the rows around"
            )
        return split_cells(text, self.separator, self._width)


def split_cells(text: str, separator: str, width: int, quote: str | None = '"') -> pl.DataFrame:
    """The columns are named by their places, from 0."""
    # The added line keeps polars from taking text such as `x^2` for compressed data.
    return pl.read_csv(
        b"\n" + text.encode(),
        has_header=False,
        separator=separator,
        quote_char=quote,
        schema={str(place): pl.String for place in range(width)},
        missing_columns="insert",
        empty_string_is_null=False,
        truncate_ragged_lines=False,
    )[1:].fill_null("")


def in_blocks(rows: Iterable[tuple[int, int, str]], width: int) -> Iterator[pl.DataFrame]:
    """From each row's number, its `GAPS`, and at most `width` cells with `BETWEEN` between."""
    rows = iter(rows)
    while batch := list(islice(rows, max(_BLOCK_ROWS, _BLOCK_CHARACTERS // 8 // width))):
        numbers, gaps, lines = zip(*batch, strict=True)
        block = split_cells("\n".join(lines) + "\n", BETWEEN, width, quote=None)
        yield block.select(pl.Series(ROW, numbers), pl.Series(GAPS, gaps), pl.all())


def without_empty_rows(block: pl.DataFrame) -> pl.DataFrame:
    if (block["0"].str.strip_chars() == "").any():
        return block.filter(pl.any_horizontal(pl.exclude(ROW).str.strip_chars() != ""))
    return block
