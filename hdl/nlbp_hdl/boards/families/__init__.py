"""The families of FPGA that nlbp builds for. Each is one `Family`, in one file."""

from ..fpga import Fpga
from .ecp5 import Ecp5
from .family import Family, Primitives
from .gowin import Gowin
from .ice40 import Ice40

FAMILIES: dict[str, Family] = {family.name: family for family in (Ecp5(), Ice40(), Gowin())}

__all__ = ["FAMILIES", "Family", "Primitives", "family_of"]


def family_of(fpga: Fpga) -> Family:
    for family in FAMILIES.values():
        if fpga.device.startswith(family.prefixes):
            return family
    examples = ", ".join(family.example for family in FAMILIES.values())
    raise ValueError(f"{fpga.device} is of no known family; those are such as {examples}")
