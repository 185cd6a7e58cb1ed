"""The rule in floating point: a reference to read beside the paper, and its compiled twin."""

from .analog import Analog
from .circuit import Circuit
from .model import FloatModel
from .reference import Reference

__all__ = ["Analog", "Circuit", "FloatModel", "Reference"]
