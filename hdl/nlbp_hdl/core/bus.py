"""This name has moved. Import it from its own module."""

from ..shared.memories import memory

__all__ = ["memory"]
