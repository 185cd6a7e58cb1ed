"""What the rest of nlbp may ask about a family of FPGAs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from amaranth import Instance, Module, Signal, Value, signed

from ...errors import NlbpError
from ...shared.registers import register
from ..fpga import Fpga
from ..pll import PllLimits, PllSetting

#: The stem of every file that the tools make, and the name of the top module.
TOP = "nlbp"


class Tool(NamedTuple):
    """A program that comes as a function in a Python package."""

    name: str
    package: str
    #: As `module:function`. It takes the arguments as a list. A `module` alone is run as a script.
    entry: str


class CellDelays(NamedTuple):
    """The delays of a cell that has registers behind all its pins."""

    setup_ns: float
    output_ns: float
    #: From its input registers to its output registers.
    inside_ns: float = 0


class Allowances(NamedTuple):
    """The delays to assume where the router has none, or has smaller ones."""

    #: By the type of the cell after packing.
    blocks: Mapping[str, CellDelays]
    #: Through any other cell that has no delay, and for a register's pin that has no setup time.
    logic_ns: float


class Family(ABC):
    """A family's primitives, PLL, tools, files and cells. It holds no state."""

    name: ClassVar[str]
    #: How its devices' names begin, and the whole of one.
    prefixes: ClassVar[tuple[str, ...]]
    example: ClassVar[str]
    #: The board whose part stands for the family, where no part is named.
    typical_board: ClassVar[str]

    #: Of each signed operand of one hard multiplier.
    multiplier_bits: ClassVar[int]
    #: The widths of a block RAM with a read port and a write port, and its depth at each.
    block_ram_shapes: ClassVar[Mapping[int, int]]
    #: Whether LUTs can be RAMs of 16 × 4 bits.
    has_lut_ram: ClassVar[bool]
    #: Whether a block RAM is known to build well with two ports that read.
    has_dual_ports: ClassVar[bool] = False
    takes_floorplan: ClassVar[bool] = False
    takes_usb: ClassVar[bool] = False
    pll_limits: ClassVar[PllLimits]

    #: The attributes of a 3.3 V pin, and those that add a pull-up.
    plain_pin: ClassVar[Mapping[str, Any]]
    pull_up: ClassVar[Mapping[str, Any]]

    router: ClassVar[Tool]
    packer: ClassVar[Tool]
    #: Whether the router works out a clock's rate from the pin file and the PLL's dividers.
    router_finds_clocks: ClassVar[bool] = True
    #: Where the router's timing has gaps, a routed design is timed again with these.
    allowances: ClassVar[Allowances | None] = None
    #: Whether some of the router's hold violations are none, so that only the second timing counts.
    reports_false_holds: ClassVar[bool] = False
    pin_file: ClassVar[str]
    #: The router's output, which the packer turns into the bitstream.
    layout: ClassVar[str]
    bitstream: ClassVar[str]
    #: Whether the loader's --verify can be trusted to fail. If not, the flash is read back.
    loader_verifies: ClassVar[bool] = True
    #: The files beside this one that synthesis reads.
    maps: ClassVar[tuple[str, ...]] = ()
    #: Options of synthesis for a design that places every multiplier itself.
    lean_synthesis: ClassVar[tuple[str, ...]] = ()

    #: By resource, how the types of its cells begin, and how much of it one takes.
    cells: ClassVar[Mapping[str, Mapping[str, int]]]
    #: What the router's report calls a logic cell, and whether a flip-flop alone takes one.
    logic_cell: ClassVar[str]
    flip_flop_takes_cell: ClassVar[bool] = False

    @property
    def block_ram_bits(self) -> int:
        return max(width * depth for width, depth in self.block_ram_shapes.items())

    @abstractmethod
    def platform(self, fpga: Fpga) -> tuple[type, dict[str, Any]]:
        """Amaranth's platform class for the part, and the members that it needs."""

    @abstractmethod
    def multiplier(self, a: Value, b: Value, product: Value) -> Instance:
        """One hard multiplier at its full width, with its own registers on both sides."""

    @abstractmethod
    def pll(self, setting: PllSetting, reference: Any, clock: Value, locked: Value) -> Instance:
        """A PLL that makes `clock` from `reference`."""

    @abstractmethod
    def synthesis(self, fpga: Fpga, options: Sequence[str]) -> list[str]:
        """The commands that map a design to the part's cells."""

    def synthesis_files(self) -> dict[str, str]:
        """What those commands read, by name."""
        return {name: (files(__package__) / name).read_text(encoding="utf-8") for name in self.maps}

    @abstractmethod
    def router_options(self, fpga: Fpga) -> list[str]:
        """Those that name the part, the pin file and the layout."""

    def sparing_resets(self, commands: list[str], least: int) -> list[str]:
        """The `synthesis`, but a reset of fewer than so many flip-flops is made of logic.

        All those of an ECP5's tile share their reset. With hundreds of small groups in a full
        chip, the placer runs out of tiles for them, and searches for ever.
        """
        return commands

    def finish_layout(self, fpga: Fpga, layout: Path) -> None:  # noqa: B027
        """Make the router's output ready for the packer."""

    @abstractmethod
    def packer_options(self, fpga: Fpga, bitstream: str) -> list[str]:
        """Those that turn the layout into the file `bitstream`."""


def one_of(key: str, value: str, known: Mapping[str, str]) -> str:
    if value not in known:
        raise NlbpError(f"fpga.{key} must be one of {', '.join(known)}, not {value}")
    return known[value]


class Primitives:
    """What gateware may ask of a platform whose part has hard multipliers."""

    fpga_family: Family
    #: How many hard multipliers the gateware has asked for.
    multipliers_made = 0

    @classmethod
    def of(cls, family: Family) -> "Primitives":
        """A platform that has nothing else, for a design with no pins."""
        platform = cls()
        platform.fpga_family = family
        return platform

    def multiplier(self, a: Value, b: Value, product: Value) -> Module:
        """Signed `a` × signed `b`, two cycles later, from one hard multiplier. It has no reset.

        The low bits of an operand that is too wide for the cell are multiplied in logic.
        """
        self.multipliers_made += 1
        m, bits = Module(), self.fpga_family.multiplier_bits
        a, b = a.as_signed(), b.as_signed()
        low_a, low_b = (max(0, len(operand) - bits) for operand in (a, b))
        high_a, high_b = Signal(signed(bits)), Signal(signed(bits))
        high_product = Signal(signed(2 * bits))
        m.d.comb += [high_a.eq(a.shift_right(low_a)), high_b.eq(b.shift_right(low_b))]
        m.submodules.cell = self.fpga_family.multiplier(high_a, high_b, high_product)
        total = high_product.shift_left(low_a + low_b)
        for name, low, other, shift in ("a", a[:low_a], b, 0), ("b", b[:low_b], high_a, low_a):
            if len(low):
                rest = register(m, low, f"low_{name}") * register(m, other, f"by_{name}")
                total += register(m, rest, f"rest_{name}").shift_left(shift)
        m.d.comb += product.eq(total)
        return m
