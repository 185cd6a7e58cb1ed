"""One TOML file describes a board: its FPGA, pins, clock, core and tool options."""

import json
import tomllib
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    InstanceOf,
    ValidationError,
    field_validator,
    model_validator,
)

from ..config import CoreConfig
from ..errors import NlbpError
from ..formats import Formats
from ..link.settings import (
    BRIDGES,
    DEFAULT_BAUD,
    FULL_SPEED,
    HIGH_SPEED,
    LinkSettings,
    Speed,
    check_link,
)
from ..pipeline.config import PipelineConfig
from ..pipeline.job import PipelineJob
from .families import Family, family_of
from .fpga import Count, Fpga, Section, Word
from .pll import MHZ, PllSetting, solve_pll

# A wheel carries the descriptions beside this module; a checkout has them at its root.
_PACKAGED = Path(__file__).with_name("constraints")
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "constraints"

#: These go into pin files and tool scripts, so they are kept to what cannot be syntax there.
Pin = Annotated[str, Field(pattern=r"^~?\w+(:\d+)?(\.\w+)*$")]
Option = Annotated[str, Field(pattern=r"^[\w.=+-]+$")]
Seed = Annotated[int, Field(ge=0, lt=1 << 31)]
Domain = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Megahertz = Annotated[float, Field(gt=0, le=1000)]
#: Full speed allows 0.25%, some of which is left to the crystal.
_USB_TOLERANCE = 0.002


class Pins(Section):
    """Resources of an amaranth-boards `platform`, or package pins if there is none."""

    platform: Annotated[str, Field(pattern=r"^\w+\.\w+$")] | None = None
    oscillator: Pin
    #: The oscillator is on the iCE40 pad that the PLL takes over.
    oscillator_on_pll_pad: bool = False
    rx: Pin
    tx: Pin
    life: Pin | None = None
    activity: Pin | None = None
    fault: Pin | None = None
    #: Outputs that the board needs held active, and inactive.
    on: tuple[Pin, ...] = ()
    off: tuple[Pin, ...] = ()
    #: Pins that must not sink to the pull-down of an unused pin, but that others may drive.
    pull_up: tuple[Pin, ...] = ()


class UlpiPins(Section):
    """A high-speed PHY that makes its own 60 MHz."""

    data: Annotated[tuple[Pin, ...], Field(min_length=8, max_length=8)]
    clk: Pin
    dir: Pin
    nxt: Pin
    stp: Pin
    reset: Pin


class WirePins(Section):
    """A socket that is wired to the FPGA, for full speed."""

    d_p: Pin
    d_n: Pin
    pullup: Pin


class Usb(Section):
    """The package pins of one kind of USB."""

    ulpi: UlpiPins | None = None
    wires: WirePins | None = None

    @property
    def speed(self) -> Speed:
        return HIGH_SPEED if self.ulpi else FULL_SPEED

    @property
    def block_rams(self) -> int:
        """For the endpoints' packets. Those of full speed fit LUT RAM."""
        return 3 if self.ulpi else 0

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.ulpi) == bool(self.wires):
            raise ValueError("give either [usb.ulpi] or [usb.wires]")
        return self


class Tools(Section):
    seed: Seed = 1
    #: Further options of the family's synthesis command, such as synth_ecp5.
    yosys: tuple[Option, ...] = ()
    nextpnr: tuple[Option, ...] = ()
    #: A reset of fewer flip-flops is made of logic.
    least_reset: Count = 0
    #: openFPGALoader's names for the board's revisions, in the order to try them.
    loader: tuple[Word, ...] = ()
    #: Its names for the cables of further revisions, to try with the first of `loader`.
    cables: tuple[Word, ...] = ()
    #: The programmer is wired to the flash only.
    flash_only: bool = False


class Floorplan(Section):
    """Where an ECP5's blocks of four multipliers, and of four RAMs, are on nextpnr's grid.

    A kind with no rows is left to the placer.
    """

    columns: tuple[Count, ...]
    multiplier_rows: tuple[Count, ...] = ()
    ram_rows: tuple[Count, ...] = ()


class PipelineFloorplan(Floorplan):
    """The RAMs are those of a one-hot layer, and have columns of their own."""

    ram_columns: tuple[Count, ...] = ()


class StripeFloorplan(Floorplan):
    """Each group of a narrow first layer's lanes has a stripe of neighbouring `columns`."""

    stripes: Annotated[int, Field(gt=0)]


class NarrowBuild(Section):
    """What differs for a pipeline with narrow operands, which has more logic and more RAMs."""

    clock_mhz: Megahertz
    logic_cells: Count
    seed: Seed = 1
    least_reset: Count = 0
    #: By default, those of `[tools]`.
    nextpnr: tuple[Option, ...] | None = None
    floorplan: StripeFloorplan | None = None


class PipelineBuild(Section):
    """How a pipeline is planned and built for the board."""

    clock_mhz: Megahertz
    #: The most logic cells that the planner may use. A fuller chip would not route.
    logic_cells: Count
    #: By default, the core's.
    buffer_bytes: Annotated[int, Field(gt=0, le=65536)] | None = None
    lut_ram_bits: Count = 2048
    seed: Seed = 1
    least_reset: Count = 0
    nextpnr: tuple[Option, ...] | None = None
    #: By default, the family's for a design that places every multiplier itself.
    yosys: tuple[Option, ...] | None = None
    floorplan: PipelineFloorplan | None = None
    narrow: NarrowBuild | None = None

    def of(self, job: PipelineJob) -> "NarrowBuild | PipelineBuild":
        return self.narrow if job.is_narrow and self.narrow else self


class Board(Section):
    """A board, and the core that is built for it."""

    version: Literal[1]
    name: str
    oscillator_mhz: Megahertz
    #: The clock asked for. `clock_hz` is the one that the PLL makes.
    clock_mhz: Megahertz
    #: Further clock domains, by name, for a device that has them. Each takes a PLL.
    clocks_mhz: dict[Domain, Megahertz] = Field(default_factory=dict)
    #: The serial bridge, if it is one of `BRIDGES`. A rate that it cannot make is refused.
    bridge: str | None = None
    #: The fastest rate of the board's serial bridge.
    max_baud: Annotated[int, Field(gt=0)] = DEFAULT_BAUD
    buffer_bytes: Annotated[int, Field(gt=0, le=65536)]
    fpga: Fpga
    pins: Pins
    tools: Tools = Tools()
    floorplan: Floorplan | None = None
    core: CoreConfig
    pipeline: PipelineBuild | None = None
    usb: Usb | None = None
    #: See `with_link`.
    builds_usb: bool = False

    @property
    def family(self) -> Family:
        return family_of(self.fpga)

    @property
    def engine(self) -> CoreConfig | PipelineConfig:
        """What a build puts on the board."""
        return self.core

    @property
    def pipeline_build(self) -> PipelineBuild:
        if self.pipeline is None:
            able = " or ".join(name for name in board_names() if load_board(name).pipeline)
            raise NlbpError(
                f"{self.name} takes no pipeline, as its description has no [pipeline] section: "
                f"use {able}, or --engine programmable"
            )
        return self.pipeline

    @property
    def pipeline_buffer_bytes(self) -> int:
        return self.pipeline_build.buffer_bytes or self.buffer_bytes

    def with_pipeline(self, config: PipelineConfig) -> "PipelineBoard":
        """This board, with the pipeline and its clock in place of the core."""
        yosys, build = self.pipeline_build.yosys, self.pipeline_build.of(config)
        yosys = self.family.lean_synthesis if yosys is None else yosys
        own = {"seed": build.seed, "yosys": yosys, "least_reset": build.least_reset}
        own["nextpnr"] = self.tools.nextpnr if build.nextpnr is None else build.nextpnr
        tools = self.tools.model_copy(update=own)
        changes = {"clock_mhz": build.clock_mhz, "tools": tools, "floorplan": build.floorplan}
        changes |= {"buffer_bytes": self.pipeline_buffer_bytes, "planned": config}
        return PipelineBoard.model_validate(dict(self) | changes)

    def with_link(self, link: str) -> Self:
        """This board, to be built with the UART alone, or with USB as well."""
        link = check_link(link)
        if link == "usb" and not self.usb:
            able = " or ".join(name for name in board_names() if load_board(name).usb)
            raise NlbpError(
                f"{self.name} has no USB of its own, as its description has no [usb] section: "
                f"use {able}, or --link uart"
            )
        return self.model_copy(update={"builds_usb": link == "usb"})

    @property
    def built_usb(self) -> Usb | None:
        return self.usb if self.builds_usb else None

    @property
    def built_ulpi(self) -> UlpiPins | None:
        return self.built_usb.ulpi if self.built_usb else None

    def link(self, baud: int = DEFAULT_BAUD) -> LinkSettings:
        bridge = BRIDGES[self.bridge] if self.bridge else None
        return LinkSettings(self.clock_hz, self.buffer_bytes, baud, self.max_baud, bridge)

    @property
    def plls(self) -> dict[str, PllSetting]:
        """By clock domain."""
        limits, reference_hz = self.family.pll_limits, round(self.oscillator_mhz * MHZ)
        wanted = {"sync": self.clock_mhz} | self.clocks_mhz
        return {name: solve_pll(limits, reference_hz, mhz * MHZ) for name, mhz in wanted.items()}

    @property
    def usb_pll(self) -> PllSetting | None:
        """It makes the faster of full speed's two clocks. A high-speed PHY makes its own."""
        if not (self.usb and self.usb.wires):
            return None
        wanted_hz = FULL_SPEED.clocks_hz["usb_io"]
        return solve_pll(self.family.pll_limits, round(self.oscillator_mhz * MHZ), wanted_hz)

    @property
    def clocks_hz(self) -> dict[str, float]:
        """Of every clock domain that is built."""
        rates = {domain: setting.output_hz for domain, setting in self.plls.items()}
        if self.built_usb and (setting := self.usb_pll):
            return rates | {"usb_io": setting.output_hz, "usb": setting.output_hz / 4}
        return rates | (HIGH_SPEED.clocks_hz if self.built_usb else {})

    @property
    def pll(self) -> PllSetting:
        return self.plls["sync"]

    @property
    def clock_hz(self) -> float:
        return self.pll.output_hz

    @field_validator("fpga")
    @classmethod
    def _known_part(cls, fpga: Fpga) -> Fpga:
        family_of(fpga).router_options(fpga)
        return fpga

    @model_validator(mode="after")
    def _reachable_clocks(self) -> Self:
        if taken := {"sync", "comb", "far", *FULL_SPEED.clocks_hz} & set(self.clocks_mhz):
            raise ValueError(f"clocks_mhz cannot name the domain {min(taken)}, which is in use")
        if self.clocks_mhz and self.family.allowances:
            raise ValueError("only an ECP5 can be timed with more than one clock")
        rates = sorted(setting.output_hz for setting in self.plls.values())
        if any(faster < 1.02 * slower for slower, faster in pairwise(rates)):
            raise ValueError("two clocks are within 2% of each other; use one domain for both")
        return self

    @model_validator(mode="after")
    def _usb_in_reach(self) -> Self:
        if self.usb and not self.family.takes_usb:
            raise ValueError("only an ECP5 takes a [usb] section")
        wanted_hz = FULL_SPEED.clocks_hz["usb_io"]
        if (setting := self.usb_pll) and abs(setting.output_hz / wanted_hz - 1) > _USB_TOLERANCE:
            raise ValueError(
                f"full-speed USB needs {wanted_hz / MHZ:g} MHz, but the nearest that the PLL makes "
                f"from this oscillator is {setting.output_hz / MHZ:g}"
            )
        return self

    @model_validator(mode="after")
    def _known_bridge(self) -> Self:
        if self.bridge is not None and self.bridge not in BRIDGES:
            raise ValueError(f"bridge must be one of {', '.join(BRIDGES)}, or be left out")
        return self

    @model_validator(mode="after")
    def _lut_ram_for_rows(self) -> Self:
        if self.core.keeps_rows and not self.family.has_lut_ram:
            raise ValueError("core.keeps_rows needs a part with LUT RAM")
        return self

    @model_validator(mode="after")
    def _floorplan_for_ecp5(self) -> Self:
        builds = self, self.pipeline, self.pipeline and self.pipeline.narrow
        if any(build and build.floorplan for build in builds) and not self.family.takes_floorplan:
            raise ValueError("only an ECP5 takes a floorplan")
        return self


class PipelineBoard(Board):
    planned: InstanceOf[PipelineConfig]

    @property
    def engine(self) -> PipelineConfig:
        return self.planned


def board_names() -> list[str]:
    """The boards that come with nlbp."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_board(board: str | Path) -> Board:
    """The board of that name, or the one described by that .toml file."""
    path = Path(board)
    if str(board).lower() in board_names():
        path = _FOLDER / f"{str(board).lower()}.toml"
    elif path.suffix.lower() != ".toml":
        raise NlbpError(
            f"there is no board '{board}'; choose from {', '.join(board_names())}, "
            "or give the path of a .toml description"
        )
    try:
        return _parse(path.stem, path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise NlbpError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise NlbpError(f"{path}: save the file as UTF-8") from None
    except ValidationError as error:
        raise NlbpError(f"{path}: {_explain(error)}") from None
    except (tomllib.TOMLDecodeError, NlbpError) as error:
        raise NlbpError(f"{path}: {error}") from None


def _parse(name: str, text: str) -> Board:
    table = {"name": name} | tomllib.loads(text)
    if table["name"] != name:
        raise NlbpError("a board takes its name from its file; remove the key 'name'")
    if isinstance(core := table.get("core"), dict):
        formats = {each.name: core.pop(each.name) for each in fields(Formats) if each.name in core}
        core["formats"] = core.get("formats", {}) | formats
        if type(units := core.get("serial_units")) is int and units > 0:
            # A program counts on their addresses wrapping round.
            core["serial_units"] = 1 << (units - 1).bit_length()
    # Strict validation takes tables for dataclasses, and arrays for tuples, only from JSON.
    return Board.model_validate_json(json.dumps(table, default=str))


def _explain(error: ValidationError) -> str:
    plain = {
        "missing": "is missing",
        "extra_forbidden": "is not a known key",
        "unexpected_keyword_argument": "is not a known key",
        "string_pattern_mismatch": "has a character or a form that is not allowed",
    }
    return "; ".join(
        (
            ".".join(str(part) for part in problem["loc"] if part != "formats")
            + (f" {plain[problem['type']]}" if problem["type"] in plain else f": {problem['msg']}")
        ).removeprefix(": ")
        for problem in error.errors()
    ).replace("Value error, ", "")
