"""The host's end of the link: a byte stream that loses nothing, over a line that may."""

from .ports import find_port
from .session import Link
from .transports import SerialLine, VirtualLine

__all__ = ["Link", "SerialLine", "VirtualLine", "find_port"]
