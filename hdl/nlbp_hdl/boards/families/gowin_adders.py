"""Mends and checks the adders that nextpnr 0.11.1 has packed for a Gowin part.

An adder's cell is a table of 16 bits, by its pins I0 to I3, where I2 is high. If the entry is set,
the carry passes through. If not, the carry out is one of the table's lowest four, by I0 and I1.
nextpnr writes some tables itself. A chain whose carry comes from logic gets a first cell that also
passes on the carry of whatever lies before it: its issue 1799. It also folds constant pins into the
table, which earlier versions did wrongly: see Apicula's issue 514.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from ...errors import NlbpError

_TABLE = "RAW_ALU_LUT"
#: The table of a cell that has no other: I0 + I1 if I3 is high, and else I0 − I1.
_ADD_OR_SUBTRACT = 0x609A
_CARRY_FROM_I0 = 0x000A
_PINS = "I0", "I1", "I3"
_LEVELS = {"GND": ("G", 0), "VCC": ("V", 1)}

#: A module in yosys's JSON, which nextpnr writes too.
Module = dict[str, Any]


def mend_adders(packed: Module, netlist: Module) -> None:
    """`netlist` is what nextpnr was given."""
    for _, cell, constants in _adders(packed, netlist):
        if constants is None:
            cell["parameters"][_TABLE] = f"{_CARRY_FROM_I0:016b}"


def check_adders(packed: Module, netlist: Module) -> None:
    """Each cell must do as the netlist says, whatever is on the pins that have no wire."""
    for name, cell, constants in _adders(packed, netlist):
        for *levels, carry in product((0, 1), repeat=4):
            pins = dict(zip(_PINS, levels, strict=True))
            if constants is None:
                is_right = _acts(_table(cell), pins, carry)[1] == pins["I0"]
            else:
                wired = {pin: it for pin, it in constants.items() if cell["connections"].get(pin)}
                got = _acts(_table(cell), pins | wired, carry)
                a, b, adds = (pins | constants).values()
                is_right = got[::-1] == divmod(a + (b if adds else 1 - b) + carry, 2)
            if not is_right:
                raise NlbpError(f"nextpnr has packed the adder {name} wrongly")


def _adders(packed: Module, netlist: Module) -> Iterator[tuple[str, Any, dict[str, int] | None]]:
    """Each with its constant pins, or with None if it only brings a carry from logic."""
    levels: dict[int | str, int] = {"0": 0, "1": 1}
    for cell in netlist["cells"].values():
        if cell["type"] in _LEVELS:
            port, level = _LEVELS[cell["type"]]
            levels[cell["connections"][port][0]] = level
    for name, cell in netlist["cells"].items():
        if cell["type"] == "ALU":
            bits = {pin: cell["connections"][pin][0] for pin in _PINS}
            constants = {pin: levels[bit] for pin, bit in bits.items() if bit in levels}
            yield name, packed["cells"][name], constants
    for name, cell in packed["cells"].items():
        if cell["parameters"].get("CIN_NETTYPE") == "LOGIC":
            yield name, cell, None


def _table(cell: Any) -> int:
    written = cell["parameters"].get(_TABLE)
    return _ADD_OR_SUBTRACT if written is None else int(written, 2)


def _acts(table: int, pins: dict[str, int], carry: int) -> tuple[int, int]:
    """The sum and the carry out."""
    low = pins["I0"] + 2 * pins["I1"]
    passes = table >> low + 4 + 8 * pins["I3"] & 1
    return passes ^ carry, carry if passes else table >> low & 1
