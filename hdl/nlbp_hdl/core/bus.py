"""These names have moved. Import them from their own modules."""

from ..shared.bus import Load
from ..shared.memories import memory
from .image import Image

__all__ = ["Image", "Load", "memory"]
