"""A netlist must hold what the engine's configuration implies, and no more than the part has."""

from nlbp_hdl.boards import Board
from nlbp_hdl.errors import NlbpError

from ..engines import engine_of
from .synthesis import Resources

_SPRAM_BITS = 256 * 1024
_LUT_RAM_BITS = 64
_CELLS = "block_rams", "single_port_rams", "multipliers"


def specified(board: Board) -> dict[str, int]:
    """What the data sheet promises. nextpnr may offer more, from a die that the part shares."""
    return board.fpga.model_dump(include={*_CELLS, "logic_cells"}, exclude_none=True)


def too_large(board: Board, name: str, used: int, remedy: str = "") -> NlbpError:
    remedy = remedy or engine_of(board.engine).if_too_large
    return NlbpError(
        f"the design takes {used} {name}, but the {board.fpga.device} has "
        f"{getattr(board.fpga, name)}; {remedy}"
    )


def check_room(board: Board, resources: Resources, remedy: str = "") -> None:
    for name in _CELLS:
        if (used := getattr(resources, name)) > getattr(board.fpga, name):
            raise too_large(board, name, used, remedy)


def check_multipliers(what: str, needed: int, resources: Resources) -> None:
    if resources.multipliers < needed:
        raise NlbpError(
            f"{what} needs {needed} hard multipliers, but the netlist has "
            f"{resources.multipliers}; synthesis lost some, or built them from logic"
        )


def check_resources(board: Board, resources: Resources) -> None:
    check_room(board, resources)
    multipliers, needed = engine_of(board.engine).cost(board.buffer_bytes)
    check_multipliers("the core", multipliers, resources)

    held = (
        resources.block_rams * board.family.block_ram_bits
        + resources.single_port_rams * _SPRAM_BITS
        + resources.lut_rams * _LUT_RAM_BITS
    )
    if held < needed:
        raise NlbpError(
            f"the core needs {needed:,} bits of RAM, but the netlist has {held:,}; "
            "synthesis lost a memory, or built it from logic"
        )
