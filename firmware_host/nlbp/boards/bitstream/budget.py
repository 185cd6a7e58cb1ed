"""A netlist must hold what the engine's configuration implies, and no more than the part has."""

from nlbp_hdl.boards import Board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.cost import pipeline_cost

from .synthesis import Resources

_SPRAM_BITS = 256 * 1024
_LUT_RAM_BITS = 64
_CELLS = "block_rams", "single_port_rams", "multipliers"


def specified(board: Board) -> dict[str, int]:
    """What the data sheet promises. nextpnr may offer more, from a die that the part shares."""
    return board.fpga.model_dump(include={*_CELLS, "logic_cells"}, exclude_none=True)


def too_large(board: Board, name: str, used: int, remedy: str = "") -> NlbpError:
    is_pipeline = isinstance(board.engine, PipelineConfig)
    remedy = remedy or ("ask for more --cycles" if is_pipeline else "make the board's core smaller")
    return NlbpError(
        f"the design takes {used} {name}, but the {board.fpga.device} has "
        f"{getattr(board.fpga, name)}; {remedy}"
    )


def _core_needs(core: CoreConfig) -> tuple[int, int]:
    multipliers, formats = core.lanes * core.multipliers, core.formats
    if core.hard_multipliers is not None:
        multipliers = min(multipliers, core.hard_multipliers)
    lane = core.rows * formats.weight.width + core.pending_rows * formats.pending.width
    return multipliers, core.lanes * lane


def _pipeline_needs(config: PipelineConfig, buffer_bytes: int) -> tuple[int, int]:
    # Very shallow weights are rightly built from flip-flops.
    deep = [layer for layer in config.layers if layer.depth > 2]
    weights = sum(layer.depth * layer.block.rows * layer.block.columns for layer in deep)
    return pipeline_cost(config, buffer_bytes).multipliers, weights * config.formats.weight.width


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
    engine = board.engine
    if isinstance(engine, PipelineConfig):
        multipliers, needed = _pipeline_needs(engine, board.buffer_bytes)
    else:
        multipliers, needed = _core_needs(engine)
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
