"""The rule in plain numpy, over a real or a fixed arithmetic. Slow, and written to be read."""

from .model import PlainModel

__all__ = ["PlainModel"]
