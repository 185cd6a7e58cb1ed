"""These names have moved. Import them from their own modules."""

from ..shared.multiplier import Multiplier

__all__ = ["Multiplier"]
