"""A trained network that goes on learning from rows as they come."""

from .opening import open_stream
from .row_stream import Counters, Stream

__all__ = ["Counters", "Stream", "open_stream"]
