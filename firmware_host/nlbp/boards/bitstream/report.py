"""report.json: what a build made, and from what."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from nlbp_hdl.errors import NlbpError

REPORT = "report.json"


class CriticalPath(BaseModel):
    """The slowest path from register to register, after routing."""

    model_config = ConfigDict(frozen=True)

    start: str
    end: str
    logic_ns: float
    routing_ns: float
    #: The nets along it, in order.
    nets: tuple[str, ...]


class PipelineFacts(BaseModel):
    """What a pipeline was built for."""

    model_config = ConfigDict(frozen=True)

    network: str
    cycles_per_pattern: int
    delays: tuple[int, ...]
    error_levels: tuple[int, ...]
    forward_bits: tuple[int, ...] = ()
    activity_bits: tuple[int, ...] = ()
    #: Per layer, the rows and columns that it handles in one cycle.
    blocks: tuple[tuple[int, int], ...]
    #: The most that it can replay.
    kept_patterns: int = 0


class BuildReport(BaseModel):
    """A failed build has a `failure`, no `bitstream`, and the figures that it got to."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    board: str
    engine: Literal["programmable", "pipeline"] = "programmable"
    pipeline: PipelineFacts | None = None
    #: Of all that the build depends on but a seed that was given to it. See `is_current`.
    digest: str
    seed: int
    baud: int
    #: A build with USB has the UART too.
    link: Literal["uart", "usb"] = "uart"
    clock_mhz: float
    fmax_mhz: float | None = None
    #: What each seed that was tried reached, in order.
    fmax_mhz_by_seed: dict[int, float] = {}
    #: What further clock domains reached.
    fmax_mhz_by_domain: dict[str, float] = {}
    #: The ns to spare at a high-speed PHY's pins, by what they demand.
    pin_slack_ns: dict[str, float] = {}
    #: After a miss, the fastest clock of the PLL that the best seed met.
    would_hold_mhz: float | None = None
    resources: dict[str, int] = {}
    #: What the part has of the resources that it limits.
    available: dict[str, int] = {}
    critical_path: CriticalPath | None = None
    #: The file's name in the build's folder.
    bitstream: str | None = None
    bitstream_sha256: str | None = None
    failure: str | None = None
    seconds: float = 0
    #: The versions of the packages that did the work.
    tools: dict[str, str] = {}


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def default_folder(board_name: str) -> Path:
    return Path("build") / board_name


def read_report(folder: Path) -> BuildReport:
    path = Path(folder) / REPORT
    try:
        return BuildReport.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise NlbpError(f"there is no finished build in {folder}; run nlbp build") from None
    except ValidationError:
        raise NlbpError(
            f"{path} is damaged, or from another version of nlbp; run nlbp build again"
        ) from None
