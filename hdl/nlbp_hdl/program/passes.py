"""These names have moved. Import them from their own modules."""

from ..core.passes import PASS_WORDS, Pass, Then, Update, encode
from ..core.passes import pass_widths as field_widths

__all__ = ["PASS_WORDS", "Pass", "Then", "Update", "encode", "field_widths"]
