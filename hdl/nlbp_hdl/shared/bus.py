"""How the host's words reach registers and memories."""

from typing import Any

from amaranth import Module, Shape, Signal
from amaranth.lib import data

from ..protocol import REGISTERS, Region

#: One word on its way to an address in a `Region`.
Load = data.StructLayout({"valid": 1, "region": 3, "address": 16, "word": 16})
#: A register is chosen by so many of the address's bits. Each more costs every register logic.
REGISTER_ADDRESS_BITS = 4


def loads(load: data.View, region: Region) -> Any:
    return load.valid & (load.region == region)


def _check_register_map() -> None:
    """A word for an address beyond the decoded bits would reach another register."""
    owners: dict[int, str] = {}
    for name, entry in REGISTERS.items():
        for address in range(entry.address, entry.address + entry.words):
            if address >> REGISTER_ADDRESS_BITS:
                raise ValueError(
                    f"the register {name} needs address {address}, but the bus has "
                    f"{1 << REGISTER_ADDRESS_BITS}: raise REGISTER_ADDRESS_BITS"
                )
            if owners.setdefault(address, name) != name:
                raise ValueError(f"the registers {owners[address]} and {name} share an address")


def host_register(m: Module, load: data.View, name: str, init: int = 0) -> Signal:
    """The register `name` of the register map."""
    _check_register_map()
    entry, address = REGISTERS[name], load.address[:REGISTER_ADDRESS_BITS]
    value = Signal(Shape(entry.bits, entry.signed), name=name, init=init, reset_less=True)
    for word in range(entry.words):
        with m.If(loads(load, Region.REGISTERS) & (address == entry.address + word)):
            m.d.sync += value[16 * word : 16 * word + 16].eq(load.word)
    return value
