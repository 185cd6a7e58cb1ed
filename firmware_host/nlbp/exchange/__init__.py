"""Networks to and from ONNX."""

from .foreign import refuse_foreign_model
from .write import export_onnx

__all__ = ["export_onnx", "refuse_foreign_model"]
