"""Loads a bitstream into a board, with openFPGALoader, or on Windows a ULX3S with fujprog."""

import logging
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from nlbp_hdl.boards import Board, board_names, load_board
from nlbp_hdl.boards.families import FAMILIES
from nlbp_hdl.errors import NlbpError

from .report import REPORT, default_folder, file_digest, read_report

logger = logging.getLogger(__name__)

_LOADER = "openFPGALoader"
#: It says so, and still exits with 0, if a Gowin part or an iCE40 does not take its bitstream.
_FAILED = re.compile(r"(\b(FAIL|Fail)|^timeout)\s*$", re.MULTILINE)
#: fujprog's exit status tells only whether it found the board.
_COMPLETED = "Completed in"
_USE_FUJPROG = (
    f"on Windows, {_LOADER}'s USB driver takes the place of a ULX3S's only serial port. Keep or "
    "put back FTDI's driver, and put fujprog (https://github.com/kost/fujprog) on the PATH"
)
_BITSTREAMS = {family.bitstream for family in FAMILIES.values()}


def flash(
    source: Path | None = None,
    board: Board | str | Path | None = None,
    *,
    persist: bool = False,
    loader_name: str | None = None,
    cable: str | None = None,
) -> Path:
    """Load `source`, a bitstream or a build's folder, and return the bitstream's path.

    Either of `source` and `board` follows from the other, if nlbp made the build. With `persist`
    the bitstream goes into the flash, and is verified there. `loader_name` and `cable` are
    openFPGALoader's names for the board and for its programmer.
    """
    if board is not None and not isinstance(board, Board):
        board = load_board(board)
    if source is None:
        if board is None:
            raise NlbpError("say what to load: give --board, a build's folder or a bitstream")
        source = default_folder(board.name)
    bitstream, board = _identify(Path(source), board)

    routes = _routes(board, loader_name, cable)
    program = shutil.which(_LOADER)
    if platform.system() == "Windows" and all(route == ["--board", "ulx3s"] for route in routes):
        if _with_fujprog(bitstream, persist):
            return bitstream
        if program is None:
            raise NlbpError(f"the board was not loaded: check its cable. And {_USE_FUJPROG}")
        logger.warning("%s", _USE_FUJPROG)
    if program is None:
        raise NlbpError(
            f"{_LOADER} is not on the PATH; install it with 'apt install openfpgaloader' "
            "(Debian, Ubuntu) or 'brew install openfpgaloader' (macOS), or see "
            "https://trabucayre.github.io/openFPGALoader/guide/install.html"
        )
    if board.tools.flash_only and not persist:
        logger.warning("%s loads only through its flash, so this bitstream will stay", board.name)
    to_flash = persist or board.tools.flash_only
    reads_back = to_flash and not board.family.loader_verifies
    action = ["--write-flash" if to_flash else "--write-sram"]
    action += ["--verify"] * (to_flash and not reads_back)
    for route in routes:
        if _succeeds([program, *route, *action, str(bitstream.resolve())]):
            if reads_back:
                _read_back([program, *route], bitstream)
            return bitstream
    raise NlbpError(
        f"{_LOADER} could not load the board with {' or '.join(map(' '.join, routes))}; check the "
        f"cable, close programs that hold its port, and on Linux install {_LOADER}'s udev rules. "
        "Name another programmer with --cable"
    )


def _routes(board: Board, loader_name: str | None, cable: str | None) -> list[list[str]]:
    """The loader's options for each way in which the board may be attached."""
    names = (loader_name,) if loader_name else board.tools.loader
    if cable:
        return [[*(("--board", names[0]) if names else ()), "--cable", cable]]
    if not names:
        raise NlbpError(
            f"{board.name} has no tools.loader; add it, or give --loader-name or --cable"
        )
    cables = () if loader_name else board.tools.cables
    return [["--board", name] for name in names] + [
        ["--board", names[0], "--cable", each] for each in cables
    ]


def _run(command: list[str]) -> tuple[int, str]:
    """A loader's exit status and what it said, which is also shown as it comes."""
    said = ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
            said += line
    return process.returncode, said


def _succeeds(command: list[str]) -> bool:
    status, said = _run(command)
    return status == 0 and not _FAILED.search(said)


def _with_fujprog(bitstream: Path, persist: bool) -> bool:
    """It works through FTDI's own driver. Returns whether it has loaded the board."""
    if not (program := shutil.which("fujprog")):
        return False
    status, said = _run([program, "-j", "flash" if persist else "sram", str(bitstream.resolve())])
    if (loaded := status == 0 and _COMPLETED in said) and persist:
        logger.warning("the flash was not read back: cycle the power, and run `nlbp selftest`")
    return loaded


def _read_back(loader: list[str], bitstream: Path) -> None:
    written = bitstream.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "flash.bin"
        # Some versions report a failure after a good read, so only the bytes count.
        _succeeds([*loader, "--dump-flash", "--file-size", str(len(written)), str(dump)])
        held = dump.read_bytes()[: len(written)] if dump.exists() else b""
    if len(held) < len(written):
        raise NlbpError(
            f"{_LOADER} could not read the flash back, so it may not hold {bitstream}; "
            "check the cable, and flash again"
        )
    if held != written:
        first = next(at for at, byte in enumerate(written) if byte != held[at])
        raise NlbpError(
            f"the flash differs from {bitstream} at byte {first:,}, so the write failed; "
            "check the cable and that the flash is not protected, and flash again"
        )


def _identify(source: Path, board: Board | None) -> tuple[Path, Board]:
    """The bitstream that `source` means, and its board. A build's report settles both."""
    if not source.exists():
        raise NlbpError(f"there is no {source}; run nlbp build first")
    bitstream, built_for = source, None
    if source.is_dir() or (source.name in _BITSTREAMS and source.with_name(REPORT).exists()):
        folder = source if source.is_dir() else source.parent
        report = read_report(folder)
        if report.bitstream is None:
            raise NlbpError(f"the build in {folder} failed: {report.failure}")
        bitstream = folder / report.bitstream if source.is_dir() else source
        built_for = report.board
        if not bitstream.is_file():
            raise NlbpError(f"{bitstream} is gone; run nlbp build again")
        if report.bitstream_sha256 not in (None, file_digest(bitstream)):
            raise NlbpError(
                f"{bitstream} is not the file that its build made; run nlbp build again"
            )

    if board is None:
        if built_for is None or built_for not in board_names():
            raise NlbpError(f"give --board, to say which board {source} is for")
        board = load_board(built_for)
    if built_for not in (None, board.name):
        raise NlbpError(f"{source} was built for {built_for}, not for {board.name}")
    suffix = Path(board.family.bitstream).suffix
    if bitstream.suffix != suffix:
        raise NlbpError(f"{board.name} takes a {suffix} file, not {bitstream.name}")
    if not bitstream.stat().st_size:
        raise NlbpError(f"{bitstream} is empty")
    return bitstream, board
