"""The settings that say how a table's file is read."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from .fields import Folded, option, yes_or_no
from .groups import Encoded


class ReadingSettings(Encoded):
    """What a file may leave open. Each field is a keyword of `read_table`."""

    header: Annotated[Literal["yes", "no"] | None, Folded, BeforeValidator(yes_or_no)] = option(
        "Tables", "yes|no", "Whether the first row holds names, where the file leaves that open."
    )
    decimal: Literal[".", ","] | None = option(
        "Tables", ".|,", "A table's decimal mark, where its cells leave that open."
    )
    separator: str | None = option(
        "Tables",
        "CHARACTER|tab|space",
        "What parts a row's cells, where the file leaves that open.",
    )
    sheet: str | None = option(
        "Tables", "NAME", "A workbook's sheet, or an array file's variable, where it has several."
    )
