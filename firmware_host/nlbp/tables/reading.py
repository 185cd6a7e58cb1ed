"""What a caller knows of a table's file before it is read."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from nlbp.tables.numbers import DecimalMark
from nlbp.tables.table import MAX_FILE_BYTES, folded, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

Header = Literal["yes", "no"]
Subset = Literal["train", "test"]

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Reading:
    """Whatever is None is left to the file to show."""

    decimal: DecimalMark | None = None
    header: Header | None = None
    encoding: str | None = None
    #: One character, or its name. A space stands for any run of spaces and tabs.
    separator: str | None = None
    #: A workbook's sheet, or an array file's variable.
    sheet: str | None = None
    #: Which of arrays such as `x_train` and `x_test` are meant.
    part: Subset | None = None
    #: Names that the header should hold. They tell it from titles, and from data.
    known: Collection[str] = ()
    #: Whether a column's cells are wanted as the file has them, too.
    keeps: Callable[[str], bool] = lambda name: False
    #: A curve's file holds only numbers, and the flags for tables do not reach it.
    curve: bool = False
    #: In bytes, packed or not.
    limit: int = MAX_FILE_BYTES

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise NlbpError(f"--decimal takes . or , and not {self.decimal!r}")
        if self.header not in (None, "yes", "no"):
            raise NlbpError(f"--header takes yes or no, and not {self.header!r}")
        if self.separator is not None:
            mark = SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0':
                raise NlbpError(
                    f"--separator takes a character such as ; or tab or space, and not {mark!r}"
                )
            object.__setattr__(self, "separator", mark)

    def remedy(self, flags: str) -> str:
        return "save the curve by itself, as plain CSV" if self.curve else f"give {flags}"

    def choose(self, source: str, kind: str, names: Sequence[str]) -> str:
        """The sheet or variable that is meant, by its name or its number from 1."""
        if self.sheet is None:
            if len(names) > 1:
                raise NlbpError(
                    f"{source} has the {kind}s {listed(names)}: {self.remedy('--sheet NAME')}"
                )
            return names[0]
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        meant = numbered | {folded(name): name for name in names} | {name: name for name in names}
        if found := meant.get(self.sheet, meant.get(folded(self.sheet))):
            return found
        if len(names) > 1:
            raise NlbpError(f"{source} has no {kind} {self.sheet!r}, only {listed(names)}")
        # One --sheet serves all the files of a run.
        log.warning("%s has no %s %r: read its only one, %r", source, kind, self.sheet, names[0])
        return names[0]
