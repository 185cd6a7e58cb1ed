"""What a caller knows of a table's file before it is read."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from nlbp.tables.numbers import DecimalMark
from nlbp_hdl.errors import NlbpError

Header = Literal["yes", "no"]


@dataclass(frozen=True)
class Reading:
    """Whatever is None is left to the file to show."""

    decimal: DecimalMark | None = None
    header: Header | None = None
    encoding: str | None = None
    separator: str | None = None
    #: A workbook's sheet, or an array file's variable.
    sheet: str | None = None
    #: Names that the header should hold. They tell it from titles, and from data.
    known: Collection[str] = ()
    #: Whether a column's cells are wanted as the file has them, too.
    keeps: Callable[[str], bool] = lambda name: False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise NlbpError(f"--decimal takes . or , and not {self.decimal!r}")
        if self.header not in (None, "yes", "no"):
            raise NlbpError(f"--header takes yes or no, and not {self.header!r}")
