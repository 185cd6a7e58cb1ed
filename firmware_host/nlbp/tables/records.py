"""Lines of text as rows of cells. Tables and curves both come through here."""

import re
from collections.abc import Iterator
from statistics import multimode

import polars as pl

from nlbp.tables.numbers import possible_marks
from nlbp.tables.table import check_size
from nlbp.text import TextFile
from nlbp_hdl.errors import NlbpError

#: The column of a block that holds each row's number in the file, from 1.
ROW = "row"

#: Where several fit, the first wins: a comma may be a decimal mark, and the others cannot.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 1000
_BLOCK_CHARACTERS = 8 << 20
#: A block has a cost for each column, so a wide table takes longer ones.
_BLOCK_ROWS, _LONGEST_BLOCK = 1000, 128 << 20
_MOST_BLOCK_CELLS = 100_000_000
_REMARK_AFTER_NUMBERS = re.compile(r"(?m)^([-+ \t.,;]*+\d[-+\d \t.,;eE]*+)#(?![A-Z/0]+[!?]|N/A).*")
_QUOTED = r'"(?:[^"]|"")*"'


class _OpenQuote(Exception):
    """A cell's opening quote, at `place`, has no closing one at a cell's end."""

    def __init__(self, place: int) -> None:
        self.place = place


class Records:
    """Blocks of rows whose cells are text. Empty rows are left out, and short ones are padded.

    A file of `readings` holds only numbers, so `#` may begin a remark after them.
    """

    def __init__(self, file: TextFile, readings: bool = False) -> None:
        self._file, self._readings, self._source = file, readings, str(file.path)
        self._text = self._read(_BLOCK_CHARACTERS)
        lines = [line for line in self._text.split("\n", _SAMPLE_LINES)[:-1] if line.strip()]
        self.separator = _separator(lines, readings)
        longest = max(map(len, lines), default=0)
        self._size = min(max(_BLOCK_CHARACTERS, _BLOCK_ROWS * longest), _LONGEST_BLOCK)
        self._rows, self._width = 0, 1

    def __iter__(self) -> Iterator[pl.DataFrame]:
        text, self._text = self._text, ""
        text += self._read(max(self._size - len(text), 0))
        while text:
            block = self._split(self._regular(text)).with_row_index(ROW, self._rows + 1)
            self._rows += len(block)
            if (block[:, 1].str.strip_chars() == "").any():
                block = block.filter(pl.any_horizontal(pl.exclude(ROW).str.strip_chars() != ""))
            if len(block):
                yield block
            text = self._read(self._size)

    def _read(self, size: int) -> str:
        text = self._file.read(size)
        return _REMARK_AFTER_NUMBERS.sub(r"\1", text) if self._readings else text

    def _regular(self, text: str) -> str:
        """Polars takes only RFC 4180, and people align columns and leave quotes in words."""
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
        while True:
            try:
                return _requoted(text, ends)
            except _OpenQuote as quote:
                # The block may have ended within a cell of several lines.
                unclosed = re.fullmatch(r'(?:[^"]++|"")*+', text[quote.place + 1 :])
                if unclosed and len(text) - quote.place < _BLOCK_CHARACTERS:
                    rest = self._up_to_a_quote()
                    if '"' in rest:
                        text += rest
                        continue
                row = self._rows + re.sub(_QUOTED, "", text[: quote.place]).count("\n") + 1
                raise NlbpError(
                    f"{self._source}, row {row}: check the quotes: a cell begins with one, "
                    "and does not end with one"
                ) from None

    def _up_to_a_quote(self) -> str:
        lines, size = [], 0
        while size < _BLOCK_CHARACTERS and (line := self._read(0)):
            lines.append(line)
            size += len(line)
            if '"' in line:
                break
        return "".join(lines)

    def _split(self, text: str) -> pl.DataFrame:
        try:
            return self._cells(text)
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
        return self._cells(text)

    def _cells(self, text: str) -> pl.DataFrame:
        # The added line keeps polars from taking text such as `x^2` for compressed data.
        return pl.read_csv(
            b"\n" + text.encode(),
            has_header=False,
            separator=self.separator,
            schema={str(place): pl.String for place in range(self._width)},
            missing_columns="insert",
            empty_string_is_null=False,
            truncate_ragged_lines=False,
        )[1:].fill_null("")


def _requoted(text: str, ends: str) -> str:
    """Without spaces around quoted cells, and with quotes around cells such as `5" pipe`."""

    def mend(cell: re.Match[str]) -> str:
        if cell["open"]:
            raise _OpenQuote(cell.start("open"))
        return cell["quoted"] or '"' + cell["bare"].replace('"', '""') + '"'

    padding = "" if ends[0] == " " else " *+"
    return re.sub(
        rf'(?<![^{ends}]){padding}(?:(?P<quoted>"(?:[^"]++|"")*+"){padding}(?![^{ends}])'
        rf'|(?P<bare>[^"{ends}]++"[^{ends}]*+)|(?P<open>"))',
        mend,
        text,
    )


def _separator(lines: list[str], readings: bool) -> str:
    """A space stands for any run of spaces and tabs."""
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-/:-@|~])"?', lines[0])):
        return declared[1]
    one_name = not any(s in line for line in lines[:1] for s in _SEPARATORS)
    if (
        one_name
        and not (readings or _spaced_numbers(lines[:1]))
        and all(map(possible_marks, lines[1:]))
    ):
        return ";" if any("," in line for line in lines) else ","  # a single column of numbers
    bare = [re.sub(r'"[^"]*"', '""', line) for line in lines]
    # An instrument's settings may stand above the table, but the later lines are its own.
    later = [line for line in bare[len(bare) // 2 :] if not line.startswith("# ")] or bare

    def regularity(separator: str) -> int:
        """How many lines it splits into the commonest number of cells, if that is several."""
        commonest = max(multimode(line.count(separator) for line in later), default=0)
        return sum(line.count(separator) == commonest for line in bare) if commonest else 0

    # Commas in a preamble must not outvote the separator between numbers such as 1,5.
    best = max(_SEPARATORS, key=regularity)
    for separator in _SEPARATORS[:-1] if best == "," else "":
        cells = [cell for line in later for cell in line.split(separator) if "," in cell]
        if regularity(separator) and all(map(possible_marks, cells)):
            best = separator
    if regularity(best):
        if best == "\t":
            return " " if _tabs_only_align(later, readings) else best
        return " " if best == "," and _spaced_numbers(later) else best
    middle = later[len(later) // 2].split() if later else []
    return " " if len(middle) > 1 and ('""' in middle or any(map(possible_marks, middle))) else ","


def _spaced_numbers(lines: list[str]) -> bool:
    """Whether every line is several numbers with nothing but space between them."""
    return all(
        len(cells) > 1 and all(possible_marks(cell) and cell[-1] != "," for cell in cells)
        for cells in map(str.split, lines)
    )


def _tabs_only_align(lines: list[str], readings: bool) -> bool:
    """Whether spaces part the numbers too, or some lines have a tab more than others."""
    rows = [line.strip(" ").split("\t") for line in lines]
    joined = [any(_spaced_numbers([cell]) and not possible_marks(cell) for cell in r) for r in rows]
    if all(joined) and len({len(line.split()) for line in lines}) == 1 and not rows[0][2:]:
        return True
    if readings and any(joined):
        return _spaced_numbers(lines)
    # A table with empty cells has as many tabs in every line, and fewer numbers in some.
    tabs, numbers = {len(row) for row in rows}, {len(line.split()) for line in lines}
    doubled = any("\t\t" in line.strip() for line in lines)
    return len(tabs) > 1 and len(numbers) == 1 and doubled and _spaced_numbers(lines)
