"""Which files nlbp may replace: those that it wrote for the same purpose.

A file is known by its content, and so wherever it has been copied to.
"""

import errno
import os
import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from nlbp_hdl.errors import NlbpError

from . import run_names
from .writing import is_stream, write_together

_HEAD_BYTES = 1 << 20


class Purpose(NamedTuple):
    #: Completes "it is not ...".
    what: str
    recognises: Callable[[Path], object]

    def check(self, path: Path, overwrite: bool) -> None:
        """Refuse a path that must not be written. A run's own files never may be."""
        if is_stream(path):
            return
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
        real = Path(os.path.realpath(path))
        in_a_run = all(
            (real.parent / name).exists() for name in (run_names.CONFIG, run_names.WEIGHTS)
        )
        if in_a_run and real.name.lower() in run_names.NAMES:
            raise NlbpError(f"{path} is one of a run's own files: choose another name")
        # An empty file, as mktemp makes, has nothing to lose.
        if not overwrite and path.exists() and path.stat().st_size and not self.recognises(path):
            raise NlbpError(
                f"{path} exists, and is not {self.what}: choose another name, or add --overwrite"
            )


class Output(NamedTuple):
    path: Path
    content: bytes
    purpose: Purpose


def check_outputs(outputs: Sequence[Output], overwrite: bool) -> None:
    places = [os.path.realpath(each.path) for each in outputs]
    for (path, _, purpose), place in zip(outputs, places, strict=True):
        if places.count(place) > 1:
            raise NlbpError(f"{path} would be written twice: choose another name")
        purpose.check(path, overwrite)


def write_outputs(outputs: Sequence[Output], overwrite: bool) -> None:
    """All of them, or none."""
    check_outputs(outputs, overwrite)
    write_together({path: content for path, content, _ in outputs})


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def beginning(pattern: bytes) -> Callable[[Path], object]:
    """Recognises the files that begin with a match of this regular expression."""
    return lambda path: re.match(pattern, head(path))


def plot_of(sizes: Callable[[int, int], bool]) -> Callable[[Path], object]:
    """Recognises Matplotlib's PNGs by their width and height, which each of our plots fixes."""

    def recognises(path: Path) -> bool:
        found = re.match(rb"(?s)\x89PNG.{8}IHDR(.{8}).{13}tEXtSoftware\0Matplotlib", head(path))
        return found is not None and sizes(*struct.unpack(">II", found[1]))

    return recognises
