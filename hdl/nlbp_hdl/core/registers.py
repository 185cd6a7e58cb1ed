"""These names have moved. Import them from their own modules."""

from ..shared.registers import delayed, echo, register, shape

__all__ = ["delayed", "echo", "register", "shape"]
