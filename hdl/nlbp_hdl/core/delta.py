"""These names have moved. Import them from their own modules."""

from ..shared.delta import look_up_at_once

__all__ = ["look_up_at_once"]
