"""Numbers as spreadsheets print them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

DecimalMark = Literal[".", ","]

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_PLAIN = {mark: re.compile(rf"[-+0-9eE {mark}]*") for mark in _MARKS}
_PRINTED = {
    mark: re.compile(
        rf"[-+]?(\d+|(?!.*[eE])[1-9]\d{{0,2}}([{other}'’\s]\d{{2,3}})*[{other}'’\s]\d{{3}}|(?=[{mark}]\d))"
        rf"([{mark}]\d*)?([eE][-+]?\d+|\s?%)?"
    )
    for mark, other in (".,", ",.")
}
#: Three decimals could be a thousand, and are not plain.
_PLAIN_DECIMAL = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
#: Full-width forms, and the typographer's minus.
_AS_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
_CURRENCY = re.compile(r"\s?[$€£¥₹]\s?")


def parse_number(text: str, mark: DecimalMark) -> float:
    """The value of a cell such as `1.5e3`, `1,234.5`, `12%`, `3-` or `($3)`. NaN if it has none."""
    text = _CURRENCY.sub("", text.translate(_AS_ASCII), count=1).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not _PRINTED[mark].fullmatch(text):
        return math.nan
    return float(re.sub(rf"[^-+\deE%{mark}]", "", text).replace(mark, ".").replace("%", "e-2"))


def parse_numbers(cells: Sequence[str], mark: DecimalMark) -> NDArray[np.float64]:
    """`parse_number` of each cell, quickly where all are plain."""
    if _PLAIN[mark].fullmatch("".join(cells)):
        plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.fromiter(map(float, plain), np.float64, len(cells))
    return np.array([parse_number(cell, mark) for cell in cells], dtype=np.float64)


def possible_marks(text: str) -> list[DecimalMark]:
    """The decimal marks under which a cell is a number."""
    if text.isdecimal():
        return list(_MARKS)
    if plain := _PLAIN_DECIMAL.fullmatch(text):
        return ["." if plain[1] == "." else ","]
    return [mark for mark in _MARKS if not math.isnan(parse_number(text, mark))]


def shown_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark that cells give away: `1,5` does, while `15` and `1,500` do not."""
    votes = Counter(marks[0] for marks in map(possible_marks, cells) if len(marks) == 1)
    return votes.most_common(1)[0][0] if votes else None
