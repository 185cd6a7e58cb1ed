"""An array in a file, whose shape is known at once and whose rows are read a piece at a time."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nlbp_hdl.errors import NlbpError

#: So many numbers are held at once.
PIECE = 1 << 18
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, TokenError),
)
#: Reads a file up to its numbers. Gives their shape and type, and whether columns come first.
Header = Callable[[IO[bytes]], tuple[tuple[int, ...], np.dtype[Any], bool]]


class Block:
    def __init__(
        self, source: str, opened: Callable[[], AbstractContextManager[IO[bytes]]], header: Header
    ) -> None:
        self.source, self._opened, self._header = source, opened, header
        with opened() as file:
            self.shape, self.dtype, self._by_columns = header(file)

    def pieces(self) -> Iterator[NDArray[Any]]:
        count, *row = self.shape
        size = count if self._by_columns else PIECE // max(math.prod(row), 1)
        with self._opened() as file:
            self._header(file)
            for start in range(0, count, size := max(size, 1)):
                shape = min(size, count - start), *row
                length = math.prod(shape) * self.dtype.itemsize
                if len(content := file.read(length)) < length:
                    raise self._unlike("is cut short")
                piece = np.frombuffer(content, self.dtype)
                yield piece.reshape(shape, order="F" if self._by_columns else "C")
            # Only at its end is a packed file's checksum read.
            if file.read(1):
                raise self._unlike("has more than that")

    def whole(self) -> NDArray[Any]:
        return gathered(self.pieces(), self.shape, self.dtype.newbyteorder("="))

    def _unlike(self, fault: str) -> NlbpError:
        sides = " × ".join(f"{side:,}" for side in self.shape)
        return NlbpError(f"{self.source} should hold {sides} numbers, and {fault}")


def gathered(pieces: Iterator[NDArray[Any]], shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """`np.concatenate`, in half the memory."""
    whole, start = np.empty(shape, dtype), 0
    for piece in pieces:
        whole[start : start + len(piece)] = piece
        start += len(piece)
    return whole


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except NlbpError:
        raise
    except _DAMAGE as error:
        reason = str(error)[:100]
        raise NlbpError(f"{path} is not a NumPy file of numbers or strings: {reason}") from None


def numpy_blocks(path: Path) -> dict[str, Block]:
    """The arrays of an NPZ file by their names, or that of an NPY file with no name."""

    @contextmanager
    def opened(member: str) -> Iterator[IO[bytes]]:
        with path.open("rb") as raw, _naming_damage(path):
            with zipfile.ZipFile(raw).open(member) if member else raw as file:
                yield file

    def header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
        read = (
            npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        )
        shape, by_columns, dtype = read(file)
        return shape, dtype, by_columns

    def block(member: str) -> Block:
        return Block(str(path), lambda: opened(member), header)

    with path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return {"": block("")}
    if not zipfile.is_zipfile(path):
        return {}
    with _naming_damage(path), zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return {member.removesuffix(".npy"): block(member) for member in members}
