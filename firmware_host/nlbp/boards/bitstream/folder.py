"""The folder in which the tools work. They replace no file there that is not theirs."""

from pathlib import Path

from nlbp_hdl.boards.families import FAMILIES
from nlbp_hdl.boards.families.family import TOP
from nlbp_hdl.errors import NlbpError

from .report import REPORT

#: Every build has left its script for yosys, so that tells a build's folder.
_MARK = f"{TOP}.ys"
#: What a later build must not find of an earlier one.
PRODUCTS = (
    *(REPORT, "nextpnr.log", "pack.log"),
    *(name for family in FAMILIES.values() for name in (family.bitstream, family.layout)),
)
_WRITTEN = (
    *PRODUCTS,
    *("yosys.log", "cells.json", "timing.json"),
    *(f"{TOP}.{kind}" for kind in ("il", "json", "sdf", "partial")),
    *(name for family in FAMILIES.values() for name in (family.pin_file, *family.maps)),
)


def claim(folder: Path, *more: str) -> None:
    """Make `folder` a build's, unless a file that the tools write, or one of `more`, is there."""
    foreign = [name for name in (*_WRITTEN, *more) if (folder / name).exists()]
    if (folder / _MARK).exists():
        # The one name that a user may well give to a file there later.
        foreign = [it for it in foreign if it == REPORT and not _is_report(folder / it)]
    if foreign:
        raise NlbpError(
            f"{folder / foreign[0]} is not from a build of nlbp's, and would be replaced: "
            "move it away, or choose another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _is_report(path: Path) -> bool:
    """Of any version, even if it is damaged."""
    content = path.read_bytes()
    return not content or b'"digest"' in content
