"""The plain model's compiled twin: the same results, hundreds of times sooner."""

from .fixed_model import FixedModel

__all__ = ["FixedModel"]
